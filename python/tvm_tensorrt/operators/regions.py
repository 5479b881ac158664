"""The operators of detection models that sample regions of an image."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..ir.shapes import common
from ..ir.sizes import Size, at_most, product
from ..ir.tensor import Tensor, constant
from . import padded
from .primitives import arange, assume, checked, concat, equal, maximum, reduce, where, while_loop
from .windows import Window


def _neighbours(places: Tensor, size: Size) -> Iterator[tuple[Tensor, Tensor]]:
    """The two indices around each place and their weights, which are 0 outside the axis."""
    low = places.floor()
    for tap, weight in ((low, 1 - (places - low)), (low + 1, places - low)):
        inside = (tap >= 0) & (tap < size)
        yield where(inside, tap, 0).cast("int64"), where(inside, weight, 0)


def _bilinear(x: Tensor, images: Tensor, rows: Tensor, columns: Tensor) -> list[Tensor]:
    """The four weighted neighbours in NCHW images of each place, with the channels last."""
    _, channels, height, width = x.shape
    pixels = x.move_axis(1, -1).reshape((x.shape[0] * height * width, channels))
    corners = itertools.product(_neighbours(rows, height), _neighbours(columns, width))
    return [
        pixels.take((images * height + row) * width + column, 0) * (a * b).unsqueeze(-1)
        for (row, a), (column, b) in corners
    ]


def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    bins: Sequence[int],
    ratio: int,
    aligned: bool,
    takes_peak: bool,
    peak_of_terms: bool = False,
) -> Tensor:
    """Pools each box, given in pixels, of the image with that number.

    A bin has ``ratio`` samples a side, or one for each pixel. Unless ``aligned``, a box is at least
    a pixel wide. ONNX's peak is that of the four weighted terms of a sample, not of their sum.
    Samples are laid out as (region, bin row, bin column, sample row, sample column).
    """
    shape = (common(rois.shape[0], images.shape[0]), *bins)
    rois, images = (assume(y, (shape[0], *y.shape[1:])) for y in (rois, images))
    images = checked(images, x.shape[0])
    if not any(map(padded.counts().is_trimmed, (rois, images))):
        rois, images = padded.filled(rois, 0), padded.filled(images, 0)
    images = images.cast("int64").along(0, 5)
    firsts, steps, counts = [], [], []
    for side in (0, 1):
        start, end = (rois.at(-1, k - side).along(0, 5) for k in (1, 3))
        step = (end - start if aligned else maximum(end - start, 1)) / bins[side]
        firsts.append(start + _numbers(bins[side], 1 + side, x.dtype) * step)
        steps.append(step)
        counts.append(constant(ratio, x.dtype) if ratio > 0 else step.ceil())

    def pooled(*samples: Tensor) -> Tensor:
        """The sum or the peak of these samples of each bin."""
        places = []
        for side, size in enumerate(x.shape[2:]):
            offset = (samples[side] + 0.5) * steps[side] / maximum(counts[side], 1)
            at = firsts[side] + offset
            seen = (at >= -1) & (at <= size)
            places.append(where(seen, at.clip(0, size - 1), -2))
        terms = _bilinear(x, images, *places)
        used = ((samples[0] < counts[0]) & (samples[1] < counts[1])).unsqueeze(-1)
        values = functools.reduce(maximum if peak_of_terms else Tensor.__add__, terms)
        values = where(used, values, -np.inf if takes_peak else 0)
        return reduce("max" if takes_peak else "sum", values, [3, 4])

    if ratio > 0:
        result = pooled(*(_numbers(ratio, axis, x.dtype) for axis in (3, 4)))
    elif not takes_peak and _is_small(x, rois.shape[0], bins[0]):
        weights = [*map(_weights, firsts, steps, counts, x.shape[2:])]
        # A pixel that is not finite must spoil only the bins that it is in, and not every sum.
        result = _by_products(where(x.abs() < np.inf, x, 0), images, weights)
        for sign in (1, -1):  # A NaN counts as both infinities, whose sum is NaN again.
            flaws = where(x * sign < np.inf, 0, constant(1, x.dtype))
            result = where(_by_products(flaws, images, weights) > 0, result + sign * np.inf, result)
    else:
        result = _over_samples(pooled, counts, takes_peak)
    if takes_peak:
        filled = ((counts[0] > 0) & (counts[1] > 0)).unsqueeze(-1)
        result = where(filled, result, 0)
    else:
        total = maximum(counts[0] * counts[1], 1).cast(result.dtype)
        result = (result / total.unsqueeze(-1)).cast(x.dtype)
    result = padded.padded(result.squeeze(3, 4), (*shape, x.shape[1]))
    return result.move_axis(3, 1)


def _numbers(count: int, axis: int, dtype: str) -> Tensor:
    return arange(count).cast(dtype).along(axis, 5)


def _is_small(x: Tensor, regions: Size, rows: int) -> bool:
    """Whether weighing every pixel for every region costs less than a loop and its waits."""
    batch, channels, height, width = x.shape
    held = (regions if isinstance(regions, int) else 256) * rows * channels * width
    return at_most(batch * height * width, 2**12) and at_most(held, 2**27)


def _weights(first: Tensor, step: Tensor, count: Tensor, size: Size) -> Tensor:
    """By region, bin and pixel along one side: how much that pixel gives to the bin's samples.

    Samples are over half a pixel apart, so at most six in a row come near one pixel.
    """
    first, step, count = (
        y.widened().reshape((y.shape[0], product(y.shape[1:]), 1, 1)) for y in (first, step, count)
    )
    pixels, gap = arange(size).cast(first.dtype).unsqueeze(1), step / maximum(count, 1)
    samples = maximum(((pixels - 1 - first) / gap - 0.5).floor(), 0) + arange(6).cast(first.dtype)
    at = first + (samples + 0.5) * step / maximum(count, 1)
    share = maximum(1 - (at.clip(0, size - 1) - pixels).abs(), 0)
    return where((samples < count) & (at >= -1) & (at <= size), share, 0).sum([3], keep=False)


def _by_products(x: Tensor, images: Tensor, weights: list[Tensor]) -> Tensor:
    """The sum of each bin's samples, which is separable."""
    (batch, channels, height, width), (down, across) = x.shape, weights
    regions, rows, _ = down.shape
    is_own = equal(images.reshape((regions, 1, 1, 1)), arange(batch).unsqueeze(1))
    down = where(is_own, down.unsqueeze(2), 0).reshape((regions * rows, batch * height))
    lines = down @ x.widened().move_axis(1, -1).reshape((batch * height, width * channels))
    sums = across.unsqueeze(1) @ lines.reshape((regions, rows, width, channels))
    return sums.unsqueeze(3, 4)


def _over_samples(pooled: Callable[..., Tensor], counts: list[Tensor], takes_peak: bool) -> Tensor:
    """Takes one sample of every bin in each step, for as long as the largest region has more."""

    def most(count: Tensor) -> Tensor:
        count = count.widened()
        finite = where(count < 2**15, count, 0).cast("int32")
        return maximum(finite.max(range(5), keep=False), 1)

    rows, columns = map(most, counts)

    def sample(index: Tensor) -> Tensor:
        row = index / columns
        places = row, index - row * columns
        return pooled(*(at.cast(counts[0].dtype) for at in places))

    def body(_: Tensor, index: Tensor, total: Tensor) -> list[Tensor]:
        total = maximum(total, sample(index)) if takes_peak else total + sample(index)
        return [index + 1 < rows * columns, index + 1, total]

    zero, one = constant(0, "int32"), constant(1, "int32")
    return while_loop(body, [one < rows * columns, one, sample(zero)])[2]


def roi_pool(
    x: Tensor, corners: Tensor, images: Tensor, bins: Sequence[int], nudge: float = 0
) -> Tensor:
    """The peak in each bin of each box, whose corners are whole numbers. An empty bin gives 0."""
    result, filled = x.take(checked(images, x.shape[0]), 0), constant(True)
    for side, count in enumerate(bins):
        start, end = (corners.at(-1, k - side).along(0, 4) for k in (1, 3))
        step, axis = maximum(end - start + 1, 1) / count, 2 + side
        places = arange(x.shape[axis]).cast(step.dtype).along(axis, 4) - start
        masks = [
            (places >= (step * i + nudge).floor()) & (places < (step * (i + 1) - nudge).ceil())
            for i in range(count)
        ]
        peaks = [where(m, result, -np.inf).max([axis]) for m in masks]
        result = concat(peaks, axis)
        filled &= concat([m.max([axis]) for m in masks], axis)
    return where(filled, result, 0)


def deformable_convolution(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    mask: Tensor | None,
    window: Window,
    groups: int,
    parts: int,
) -> Tensor:
    """Of NCHW images. Each of ``parts`` groups of channels has offsets of its own."""
    (batch, channels), grid = x.shape[:2], offsets.shape[2:]
    # Samples are laid out as (image and offset group, kernel row, kernel column, row, column).
    layout = (batch * parts, *window.kernel, *grid)
    offsets = offsets.reshape((*layout[:3], 2, *grid))
    places = []
    for index in (0, 1):
        taps = (arange(window.kernel[index]) * window.dilations[index]).along(1 + index, 5)
        starts = arange(grid[index]) * window.strides[index] - window.pads[index][0]
        centres = (taps + starts.along(3 + index, 5)).cast(x.dtype)
        places.append(centres + offsets.at(3, index))
    x = x.reshape((layout[0], channels // parts, *x.shape[2:]))
    terms = _bilinear(x, arange(layout[0]).along(0, 5), *places)
    samples = sum(terms[1:], terms[0])
    if mask is not None:
        samples = samples * mask.reshape((*layout, 1))
    depth = product(w.shape[1:])
    columns = samples.move_axis(-1, 1).reshape((batch, groups, depth, product(grid)))
    result = w.reshape((groups, w.shape[0] // groups, depth)) @ columns
    return result.reshape((batch, w.shape[0], *grid))
