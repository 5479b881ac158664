import numpy as np
import pytest

from tests.importers.onnx.models import parse
from tests.importers.onnx.test_unknown_sizes import assert_one_region

pytestmark = pytest.mark.usefixtures("simulate")


@pytest.mark.parametrize("how", ['mode="linear"', 'mode="cubic", exclude_outside=1'])
def test_antialiasing_shrinks_and_enlarges_any_size(how):
    model = parse(
        f"(float[1, 2, H, W] x) => (y) {{ y = Resize<{how}, antialias=1>(x, , , size) }}",
        size=np.int64([1, 2, 8, 6]),
    )
    assert_one_region(model, (1, 2, 23, 17), (1, 2, 5, 48), (1, 2, 8, 1))
