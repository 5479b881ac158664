"""The check of layer graphs against TensorRT 10.8's headers."""

import numpy as np
import pytest

from tests.documented import undocumented
from tests.drivers.networks import Net

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("kind", "dtype", "more", "result", "attrs", "rule"),
    [
        ("unary", "int32", [], "int32", {"operation": "neg"}, "the operation's dtypes"),
        ("cast", "int8", [], "float32", {}, "the layer's dtypes"),
        ("cast", "float32", [], "int8", {}, "only a quantize layer"),
        ("cast", "uint8", [], "int32", {}, "to and from floats"),
        ("quantize", "float32", [np.float32([1, 2])], "int8", {"axis": 0}, "only weights"),
        ("topk", "float32", [], "float32", {"k": 2, "axis": 0}, "last four axes"),
    ],
)
def test_it_names_the_broken_rule(kind, dtype, more, result, attrs, rule):
    net, shape = Net(), [2, 1, 1, 1, 1]
    net.layer(kind, [net.input(dtype, shape), *map(net.constant, more)], shape, result, **attrs)
    (line,) = undocumented(net.finish().graph())
    assert rule in line
