"""A stored graph on a TensorRT that lacks some of its layers."""

import numpy as np
import pytest

from tests.drivers.cases import CASES, Case
from tests.runtime.graphs import invoke
from tvm_tensorrt import runtime
from tvm_tensorrt.runtime.drivers.builder import build

pytestmark = pytest.mark.once


@pytest.mark.parametrize("version", ["10.3.0.30", "10.16.1.11", "11.1.0.1"])
@pytest.mark.parametrize("name", [x for x in CASES if x.startswith(("attention", "kv_cache"))])
def test_they_are_spelled_out(spy, name, version):
    spy.info |= {"flavour": "tensorrt", "version": version}
    case = Case(name)
    result = np.zeros_like(case.expected[0])
    invoke(runtime.create_module(case.graph()), *case.feed, result, name="region")
    np.testing.assert_allclose(result, case.expected[0], 1e-5, 2e-6)

    layer, network = case.document["layers"][-1], spy.networks[-1]
    lacks = version.startswith("10." if layer["attrs"].get("lower_right") else "10.3")
    assert (network["layers"][-1]["kind"] != layer["kind"]) == lacks
    assert build(network, spy.constants)[0]


@pytest.mark.parametrize(
    ("key", "message"), [([2, 3, 5, 8], "divide the query's"), ([2, 5, 8], "must have rank 4")]
)
def test_attention_needs_its_heads(key, message):
    graph = Case("attention-plain").graph()
    graph.document["inputs"][1]["shape"] = key
    with pytest.raises(ValueError, match=message):
        runtime.create_module(graph)
