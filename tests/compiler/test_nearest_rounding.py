"""Only Relay's resize2d ignores its rounding where the factor is whole."""

import pytest

from tests.compiler.either import case, op
from tests.harness import T


@pytest.mark.parametrize("rounding", ["round", "ceil", "round_prefer_floor"])
@pytest.mark.parametrize("size", [(8, 15), (8, 7), (8, 15, 6)], ids=str)
def test_asymmetric_resizing_rounds_as_tvm_does(simulate, size, rounding):
    resize = getattr(op.image, f"resize{len(size)}d")
    how = {"method": "nearest_neighbor", "coordinate_transformation_mode": "asymmetric"}
    shape = (4, 5, 3)[: len(size)]
    case(lambda x: resize(x, size, rounding_method=rounding, **how), T(1, 2, *shape)).check()
