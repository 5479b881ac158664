"""The operators of detection models."""

import itertools
from collections.abc import Iterator

import numpy as np

from ....hosts.builder import current
from ....hosts.tensor import Refusal, Tensor, constant
from ....ir.sizes import Size, product
from .. import primitives
from ..node import Node, converts, known
from .indexing import true_places
from .windows import window_of


def _column(x: Tensor, index: int, axis: int = -1) -> Tensor:
    return primitives.squeeze(primitives.narrow(x, axis, index, 1), axis)


@converts("NonMaxSuppression")
def _suppress(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
) -> Tensor:
    first, second = primitives.narrow(boxes, 2, 0, 2), primitives.narrow(boxes, 2, 2, 2)
    if node["center_point_box"]:
        first, second = first - second / 2, first + second / 2
    limit = 0 if most is None else known(most, "max_output_boxes_per_class").item()
    if limit <= 0 or 0 in scores.shape:
        return primitives.full((0, 3), 0, "int64")
    # TVM suppresses at the threshold and not only above it, and not at all with a threshold of 0.
    iou = np.float32(0 if overlap is None else known(overlap, "iou_threshold").item())
    iou = max(np.nextafter(iou, np.float32(2)), np.float32(1e-30))
    # It also never suppresses a box whose score is not positive, so it gets ranks for scores.
    ranks = primitives.cast(
        scores.shape[2] - primitives.argsort(primitives.argsort(scores, descending=True)), "float32"
    )
    if threshold is not None:
        ranks = primitives.where(scores > primitives.reshape(threshold, ()), ranks, 0)
    corners = primitives.concat(
        [primitives.minimum(first, second), primitives.maximum(first, second)], 2
    )
    limits = constant(min(limit, 2**31 - 1), "int64"), constant(iou), constant(0.5, "float32")
    # Only in TensorFlow's format is the result as large as Relax's type for it says.
    batch, room = scores.shape[0], product(scores.shape[1:])
    types = {0: ((batch, room, 2), "int64"), 2: ((batch,), "int64")}
    pairs, counts = current().call_for_tuple("suppress", [corners, ranks, *limits], types)
    places = true_places(
        primitives.reshape(
            primitives.arange(room) < primitives.unsqueeze(counts, 1), [batch * room]
        )
    )
    pairs = primitives.take(primitives.reshape(pairs, (batch * room, 2)), places, 0)
    return primitives.concat([primitives.unsqueeze(places / room, 1), pairs], 1)


def _neighbours(places: Tensor, size: Size) -> Iterator[tuple[Tensor, Tensor]]:
    """The two indices around each place and their weights, which are 0 outside the axis."""
    low = primitives.unary("floor", places)
    for tap, weight in ((low, 1 - (places - low)), (low + 1, places - low)):
        inside = (tap >= 0) & (tap < size)
        yield (
            primitives.cast(primitives.where(inside, tap, 0), "int64"),
            primitives.where(inside, weight, 0),
        )


def _bilinear(x: Tensor, images: Tensor, rows: Tensor, columns: Tensor) -> list[Tensor]:
    """The four weighted neighbours in NCHW images of each place, with the channels last."""
    _, channels, height, width = x.shape
    pixels = primitives.reshape(
        primitives.move_axis(x, 1, -1), (x.shape[0] * height * width, channels)
    )
    corners = itertools.product(_neighbours(rows, height), _neighbours(columns, width))
    return [
        primitives.take(pixels, (images * height + row) * width + column, 0)
        * primitives.unsqueeze(a * b, -1)
        for (row, a), (column, b) in corners
    ]


@converts("RoiAlign")
def _roi_align(node: Node, x: Tensor, rois: Tensor, images: Tensor) -> Tensor:
    aligned = node.get("coordinate_transformation_mode") == "half_pixel"
    rois, ratio = rois * node["spatial_scale"] - 0.5 * aligned, node["sampling_ratio"]
    axes = []
    # Samples are laid out as (region, bin row, bin column, sample row, sample column).
    for index, bins in enumerate((node["output_height"], node["output_width"])):
        start, end = (primitives.along(_column(rois, k - index), 0, 5) for k in (1, 3))
        step = (end - start if aligned else primitives.maximum(end - start, 1)) / bins
        count = constant(ratio, x.dtype) if ratio > 0 else primitives.unary("ceil", step)
        (most,) = primitives.sizes_of(
            primitives.maximum(primitives.reduce("max", count, range(count.rank)), 1)
        )
        bin_, sample = (
            primitives.along(primitives.cast(primitives.arange(n), x.dtype), axis + index, 5)
            for n, axis in ((bins, 1), (most, 3))
        )
        places, size = (
            start + bin_ * step + (sample + 0.5) * step / primitives.maximum(count, 1),
            x.shape[2 + index],
        )
        seen = (places >= -1) & (places <= size)
        axes.append(
            (
                primitives.where(seen, primitives.clip(places, 0, size - 1), -2),
                sample < count,
                count,
            )
        )
    (rows, row_used, row_count), (columns, column_used, column_count) = axes
    terms = _bilinear(x, primitives.along(primitives.cast(images, "int64"), 0, 5), rows, columns)
    used = primitives.unsqueeze(row_used & column_used, -1)
    if node["mode"] == "max":
        peak = primitives.maximum(primitives.maximum(*terms[:2]), primitives.maximum(*terms[2:]))
        result = primitives.reduce("max", primitives.where(used, peak, -np.inf), [3, 4])
        result = primitives.where(
            primitives.unsqueeze((row_count > 0) & (column_count > 0), -1), result, 0
        )
    else:
        total = primitives.reduce(
            "sum", primitives.where(used, sum(terms[1:], terms[0]), 0), [3, 4]
        )
        result = total / primitives.unsqueeze(primitives.maximum(row_count * column_count, 1), -1)
    return primitives.move_axis(primitives.squeeze(result, 3, 4), 3, 1)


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
        raise Refusal(f"it takes 2 spatial axes, not {x}")
    window, groups, parts = (
        window_of(node, w.shape[2:], x.shape[2:]),
        node["group"],
        node["offset_group"],
    )
    (batch, channels), grid = x.shape[:2], offsets.shape[2:]
    # Samples are laid out as (image and offset group, kernel row, kernel column, row, column).
    layout = (batch * parts, *window.kernel, *grid)
    offsets = primitives.reshape(offsets, (*layout[:3], 2, *grid))
    places = []
    for index in (0, 1):
        taps = primitives.along(
            primitives.arange(window.kernel[index]) * window.dilations[index], 1 + index, 5
        )
        starts = primitives.arange(grid[index]) * window.strides[index] - window.pads[index][0]
        places.append(
            primitives.cast(taps + primitives.along(starts, 3 + index, 5), x.dtype)
            + _column(offsets, index, 3)
        )
    x = primitives.reshape(x, (layout[0], channels // parts, *x.shape[2:]))
    terms = _bilinear(x, primitives.along(primitives.arange(layout[0]), 0, 5), *places)
    samples = sum(terms[1:], terms[0])
    if mask is not None:
        samples = samples * primitives.reshape(mask, (*layout, 1))
    depth = product(w.shape[1:])
    columns = primitives.reshape(
        primitives.move_axis(samples, -1, 1), (batch, groups, depth, product(grid))
    )
    result = primitives.matmul(
        primitives.reshape(w, (groups, w.shape[0] // groups, depth)), columns
    )
    result = primitives.reshape(result, (batch, w.shape[0], *grid))
    return result if bias is None else result + primitives.along(bias, 1, 4)
