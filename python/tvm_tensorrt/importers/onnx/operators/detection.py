"""The operators of detection models that sample an image."""

from ....errors import Unsupported
from ....ir.tensor import Tensor
from ....operators import regions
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
