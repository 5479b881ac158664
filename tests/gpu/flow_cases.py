"""ONNX graphs that branch, loop, select by data or mix precisions, for the prepared cases.

Each result has a fixed shape, so that the graph is one region and no padding is compared.
"""

import numpy as np

from tests.gpu.own_layer_cases import OWN_LAYERS
from tests.models.small import FAR, Small
from tests.models.test_control import WHOLE
from tests.models.test_half import NARROW

_ROWS = "keep=Greater(s,zero) rows=Compress<axis=0>(x,keep)"
_NUMBERS = {"zero": np.float32(0), "at0": [0]}
_MASKS = [[(9, 4), np.float32([1, -1, -1, 2, 3, -1, 1, -2, 1]) + shift] for shift in (0, -9, 9)]
_PLACES = np.arange(1500, dtype="float32")
_ROW_OF_SQUARES = _PLACES[None, :, None] * np.float32([0, 3, 0, 3]) + np.float32([0, 0, 10, 10])


def _boxes_and_scores(seed):
    """Whole numbers, so that many scores tie and many overlaps equal the threshold."""
    random = np.random.default_rng(seed)
    shapes = (2, 40, 4), (2, 3, 40)
    return [random.integers(-2, 6, shape).astype("float32") for shape in shapes]


_SELECTIONS = {
    "reductions-of-rows": Small(
        f"""(float[9,4] x, float[9] s) => (total, peak) {{ {_ROWS}
            total=ReduceSum(rows,at0) more=Concat<axis=0>(rows,low) peak=ReduceMax(more,at0) }}""",
        _MASKS, _NUMBERS | {"low": np.full((1, 4), -9, "float32")},
    ),
    "assignment-by-mask": Small(
        """(float[9,4] x, float[9] s) => (y) { keep=Greater(s,zero) found=NonZero(keep)
            at=Transpose(found) rows=GatherND(x,at) soft=Softmax<axis=0>(rows)
            y=ScatterND(x,at,soft) }""",
        _MASKS, {"zero": np.float32(0)},
    ),
    "best-of-the-selected": Small(
        """(float[9] x, float[9] s) => (y) { keep=Greater(s,zero) rows=Compress(x,keep)
            n=Shape(rows) k=Min(n,three) best,at=TopK(rows,k) y=ReduceSum(best) }""",
        [[(9,), s] for _, s in _MASKS], {"zero": np.float32(0), "three": [3]},
    ),
    "sort-of-any-length": Small(
        "(float[N] x) => (y, at) { k=Shape(x) y,at=TopK(x,k) }",
        [[np.arange(n, dtype="float32") * 7 % 11] for n in (37, 1, 64)],
    ),
    "suppression": Small(
        """(float[2,40,4] b, float[2,3,40] s) => (y) {
            kept=NonMaxSuppression(b,s,far,half,zero) flat=Cast<to=1>(kept)
            running=CumSum(flat,first) y=ReduceSum(running,at0) }""",
        [_boxes_and_scores(seed) for seed in (0, 1)],
        _NUMBERS | {"far": [FAR], "half": np.float32(0.5), "first": 0}, tolerance=1e-7,
    ),
    # In the first call each box decides on the next, and in the second many scores tie.
    "suppression-in-several-steps": Small(
        """(float[1,1500,4] b, float[1,1,1500] s) => (y) {
            kept=NonMaxSuppression(b,s,most,half) flat=Cast<to=1>(kept)
            running=CumSum(flat,first) y=ReduceSum(running,at0) }""",
        [[_ROW_OF_SQUARES, np.float32([[scores]])] for scores in (-_PLACES, _PLACES * 7 % 11)],
        {"at0": [0], "most": [60], "half": np.float32(0.5), "first": 0}, tolerance=1e-7,
    ),
    "regions-of-a-large-image": Small(
        """(float[1,1,65,64] x, float[2,4] rois) => (y) {
            y=RoiAlign<output_height=2, output_width=2>(x,rois,images) }""",
        [[_PLACES[:65, None] * np.ones((1, 1, 1, 64), "f"), np.float32([[0, 1, 5, 9], [2] * 4])]],
        {"images": [0, 0]},
    ),
    "regions-of-interest": Small(
        f"""(float[9,4] x, float[9] s) => (y) {{ {_ROWS}
            sides=Abs(rows) rois=CumSum(sides,last) images=Compress(owners,keep)
            bins=RoiAlign<output_height=2, output_width=2, spatial_scale=4.0>(map,rois,images)
            y=ReduceSum(bins,at0) }}""",
        _MASKS, _NUMBERS | {"map": (2, 3, 8, 8), "owners": [0, 1, 1] * 3, "last": 1},
    ),
}  # fmt: skip

FLOWS = {
    **{f"control/{name}": case for name, (_, case) in WHOLE.items()},
    **{f"layer/{name}": case for name, (_, case) in OWN_LAYERS.items()},
    **{f"selection/{name}": case for name, case in _SELECTIONS.items()},
    **{f"precision/{name}": case for name, case in NARROW.items()},
}
