"""What TensorRT does better as one layer reaches it as one, from ONNX in either generation."""

import numpy as np
import pytest

from tests.gpu.own_layer_cases import OWN_LAYERS
from tests.models.small import Small

pytestmark = pytest.mark.usefixtures("simulate")


@pytest.mark.parametrize("name", OWN_LAYERS)
def test_it_is_one_layer(name, tmp_path):
    kind, case = OWN_LAYERS[name]
    case.check(tmp_path)
    kinds = case.layer_kinds(tmp_path)
    assert kind in kinds and not {"matrix_multiply", "scatter"} & {*kinds}
    assert name != "group-norm" or kinds == [kind]


_WRITE = "n=Shape(new) all=Expand(at,n) y=ScatterElements<axis=2>(c,all,new)"


@pytest.mark.once
@pytest.mark.parametrize(
    ("body", "rows"),
    [
        (f"(y, z) {{ {_WRITE} z=Neg(c) }}", [3]),
        (f"(z) {{ {_WRITE} z=Neg(y) }}", [3]),
        (f"(y) {{ {_WRITE} }}", [3, 0]),
    ],
    ids=["the old cache is read", "the new one is not given", "the rows are apart"],
)
def test_a_cache_is_copied_where(body, rows, tmp_path):
    count = len(rows)
    case = Small(
        f"(float[1,2,5,4] c, float[1,2,{count},4] new, int64[{count},1] at) => {body}",
        [[(1, 2, 5, 4), (1, 2, count, 4), np.reshape(rows, (count, 1))]],
    )
    case.check(tmp_path)
    assert "scatter" in case.layer_kinds(tmp_path)
