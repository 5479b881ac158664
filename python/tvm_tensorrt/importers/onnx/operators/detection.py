"""The operators of detection models: they sample an image, or suppress boxes that overlap."""

from ....errors import Unsupported
from ....ir.conditions import require_same_shape
from ....ir.tensor import Tensor, constant
from ....operators import regions, suppression
from ....operators.primitives import full
from ....operators.sampling import grid_sample
from ..node import Node, converts, converts_to
from .convolution import window_of

converts_to("GridSample", grid_sample, "mode", "padding_mode", "align_corners")


@converts("RoiAlign")
def _roi_align(node: Node, x: Tensor, rois: Tensor, images: Tensor) -> Tensor:
    aligned = node.get("coordinate_transformation_mode") == "half_pixel"
    peak = node["mode"] == "max"
    rois = rois * node["spatial_scale"] - 0.5 * aligned
    bins = node["output_height"], node["output_width"]
    return regions.roi_align(x, rois, images, bins, node["sampling_ratio"], aligned, peak, peak)


@converts("DeformConv")
def _deformable(
    node: Node,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    node.ignore("kernel_shape")
    if x.rank != 4:
        raise Unsupported(f"it takes 2 spatial axes, not {x}")
    window = window_of(node, w.shape[2:], x.shape[2:])
    groups = node["group"], node["offset_group"]
    result = regions.deformable_convolution(x, w, offsets, mask, window, *groups)
    return result if bias is None else result + bias.along(1, 4)


@converts("NonMaxSuppression")
def _suppress(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
) -> Tensor:
    centred = bool(node["center_point_box"])
    if (boxes.rank, scores.rank) != (3, 3):
        raise Unsupported(f"its boxes {boxes} and scores {scores} must have 3 axes")
    require_same_shape(boxes.shape, (scores.shape[0], scores.shape[2], 4))
    most = constant(0, "int64") if most is None else most.reshape(())
    if 0 in scores.shape or (most.is_constant and most.data <= 0):
        return full((0, 3), 0, "int64")
    overlap = constant(0, "float32") if overlap is None else overlap.reshape(())
    if threshold is None:
        candidates = full(scores.shape, True, "bool")
    else:
        candidates = scores > threshold.reshape(())
    boxes = boxes.narrow(2, 0, 4)
    kept = suppression.kept_boxes(
        boxes, scores, candidates, most, overlap, lambda two: two.overlap > two.threshold, centred
    )
    return suppression.as_rows(kept)
