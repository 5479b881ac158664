"""Sampling images at computed places, and pooling their regions."""

from typing import Any

from ...ir.tensor import Tensor, constant
from ...operators import regions
from ...operators.primitives import arange
from ...operators.sampling import grid_sample
from .arguments import in_any_layout, per_axis, size_list
from .elementwise import round_
from .registry import register_lowering


@register_lowering("grid_sample", precise=True)
@in_any_layout
def grid_sample_(x: Tensor, grid: Tensor, method: str, padding_mode: str, **attrs: Any) -> Tensor:
    return grid_sample(x, grid.move_axis(1, -1), method, padding_mode, attrs["align_corners"])


@register_lowering("affine_grid", precise=True)
def affine_grid(matrices: Tensor, target_shape: Any, align_corners: bool = True) -> Tensor:
    shape = size_list(target_shape, "size")
    column = (*matrices.shape[:2], *[1] * len(shape))
    *gains, result = (matrices.narrow(2, i, 1).reshape(column) for i in range(len(shape) + 1))
    for axis, (size, gain) in enumerate(zip(shape, gains[::-1], strict=True), 2):
        steps, length = arange(size).cast("float32"), constant(size, "float32")
        places = steps * 2 / (length - 1) - 1 if align_corners else (steps * 2 + 1) / length - 1
        result += gain * places.cast(gain.dtype).along(axis, result.rank)
    return result


def _boxes(rois: Tensor, attrs: dict[str, Any]) -> tuple[Tensor, Tensor, list[int]]:
    """The corners in pixels, each box's image, and the numbers of bins."""
    corners, images = rois.narrow(1, 1, 4) * attrs["spatial_scale"], rois.at(1, 0).cast("int32")
    return corners, images, per_axis(attrs["pooled_size"], 2)


@register_lowering("vision.roi_align", precise=True)
@in_any_layout
def roi_align(x: Tensor, rois: Tensor, sample_ratio: int, mode: str, **attrs: Any) -> Tensor:
    aligned = attrs.get("aligned", False)
    return regions.roi_align(x, *_boxes(rois, attrs), sample_ratio, aligned, mode == "max")


@register_lowering("vision.roi_pool", precise=True)
@in_any_layout
def roi_pool(x: Tensor, rois: Tensor, nudge: float = 0, **attrs: Any) -> Tensor:
    corners, images, bins = _boxes(rois, attrs)
    # Relay, which nudges the bins' edges, rounds halves away from zero. Relax rounds them upward.
    corners = round_(corners, False) if nudge else (corners + 0.5).floor()
    return regions.roi_pool(x, corners, images, bins, nudge)
