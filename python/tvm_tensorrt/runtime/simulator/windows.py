"""Layers that slide a window over their input's last two or three axes."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .reader import Layer, computes, widen
from .reduction import lowest

# A convolution copies its input once for each tap, this many elements at a time.
_COLUMN_LIMIT = 1 << 24


def _last_axes(slices: Iterable[slice]) -> tuple[Any, ...]:
    return (..., *slices)


@dataclass
class _Window:
    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    paddings: list[tuple[int, int]]

    @classmethod
    def read(cls, layer: Layer, size: Any, dilation: Any = ()) -> "_Window":
        def dims(values: Any, default: int) -> tuple[int, ...]:
            # One that was never set may have another length than the window.
            return ((default,) * len(size) + tuple(values or ()))[-len(size) :]

        paddings = zip(dims(layer.pre_padding, 0), dims(layer.post_padding, 0), strict=True)
        return cls(tuple(size), dims(layer.stride_nd, 1), dims(dilation, 1), list(paddings))

    def span(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def slide(self, sizes: Sequence[int]) -> list[int]:
        """The number of positions along each axis."""
        counts = []
        for axis, (size, stride) in enumerate(zip(sizes, self.stride, strict=True)):
            span, padding = self.span(axis), sum(self.paddings[axis])
            if span > size + padding:
                raise ValueError(f"a window of {span} does not fit in {size} padded by {padding}")
            counts.append((size + padding - span) // stride + 1)
        return counts

    def taps(self, counts: Sequence[int]) -> Iterator[tuple[Any, ...]]:
        """For each element of the window, the index of what it meets at every position."""
        axes = [
            [slice(i * step, i * step + (count - 1) * stride + 1, stride) for i in range(size)]
            for size, stride, step, count in zip(
                self.size, self.stride, self.dilation, counts, strict=True
            )
        ]
        return map(_last_axes, itertools.product(*axes))


def pad(x: np.ndarray, widths: Sequence[tuple[int, int]], value: float = 0) -> np.ndarray:
    """Pads the last axes; a negative width trims."""
    sizes = x.shape[-len(widths) :]
    kept = [slice(max(-a, 0), n - max(-b, 0)) for n, (a, b) in zip(sizes, widths, strict=True)]
    x = x[_last_axes(kept)]
    if all(max(width) <= 0 for width in widths):
        return x
    added = [(max(a, 0), max(b, 0)) for a, b in widths]
    return np.pad(x, [(0, 0)] * (x.ndim - len(widths)) + added, constant_values=value)


def _convolve(x: np.ndarray, kernel: np.ndarray, window: _Window, groups: int) -> np.ndarray:
    """(N, C, ...) with (O, C/groups, taps) to (N, O, ...)."""
    (batch, channels), outputs = x.shape[:2], len(kernel)
    counts = window.slide(x.shape[2:])
    x = pad(x, window.paddings)
    taps, positions = list(window.taps(counts)), math.prod(counts)
    chunk = max(1, _COLUMN_LIMIT // max(1, batch * channels * positions))
    y = None
    for first in range(0, len(taps), chunk):
        some = taps[first : first + chunk]
        columns = np.stack([x[tap] for tap in some], 2) if len(some) > 1 else x[some[0]]
        depth = channels // groups * len(some)
        rows = np.ascontiguousarray(kernel[..., first : first + chunk])
        columns = np.ascontiguousarray(columns).reshape(batch, groups, depth, positions)
        product = rows.reshape(groups, outputs // groups, depth) @ columns
        y = product if y is None else y + product
    assert y is not None
    return y.reshape(batch, outputs, *counts)


def _deconvolve(x: np.ndarray, kernel: np.ndarray, window: _Window, groups: int) -> np.ndarray:
    """(N, C, ...) with (C, O/groups, taps) to (N, O, ...)."""
    (batch, channels), sizes, outputs = x.shape[:2], x.shape[2:], kernel.shape[1] * groups
    full = [(size - 1) * window.stride[i] + window.span(i) for i, size in enumerate(sizes)]
    y = np.zeros((batch, outputs, *full), np.float32)
    columns = np.ascontiguousarray(x).reshape(batch, groups, channels // groups, math.prod(sizes))
    for index, tap in enumerate(window.taps(sizes)):
        rows = np.ascontiguousarray(kernel[..., index]).reshape(groups, channels // groups, -1)
        y[tap] += (rows.mT @ columns).reshape(batch, outputs, *sizes)
    return pad(y, [(-pre, -post) for pre, post in window.paddings])


@computes("CONVOLUTION", "IConvolutionLayer")
@computes("DECONVOLUTION", "IDeconvolutionLayer")
def _convolution(layer: Layer, x: np.ndarray, kernel: Any = None, bias: Any = None) -> np.ndarray:
    window = _Window.read(layer, layer.kernel_size_nd, layer.dilation_nd)
    groups, outputs = layer.num_groups, layer.num_output_maps
    rank, taps = len(window.size), math.prod(window.size)
    kernel = widen(layer.array("kernel")) if kernel is None else kernel
    bias = widen(layer.array("bias")) if bias is None else bias
    leading, channels = x.shape[: -rank - 1], x.shape[-rank - 1]
    x = x.reshape(math.prod(leading), *x.shape[-rank - 1 :])
    if layer.kind == "CONVOLUTION":
        y = _convolve(x, kernel.reshape(outputs, channels // groups, taps), window, groups)
    else:
        y = _deconvolve(x, kernel.reshape(channels, outputs // groups, taps), window, groups)
    if bias.size:
        y += bias.reshape(outputs, *[1] * rank)
    return y.reshape(*leading, *y.shape[1:])


@computes("POOLING", "IPoolingLayer")
def _pooling(layer: Layer, x: np.ndarray) -> np.ndarray:
    window = _Window.read(layer, layer.window_size_nd)
    sizes = x.shape[-len(window.size) :]
    counts, paddings = window.slide(sizes), window.paddings

    def combine(function: np.ufunc, padded: np.ndarray) -> np.ndarray:
        if math.prod(counts) == 1:  # a global pool has too many taps to visit
            whole = padded[_last_axes(map(slice, window.size))]
            return function.reduce(whole, tuple(range(-len(counts), 0)), keepdims=True)
        first, *others = window.taps(counts)
        result = padded[first].copy()
        for tap in others:
            function(result, padded[tap], out=result)
        return result

    if layer.type == "MAX":
        return combine(np.maximum, pad(x, paddings, lowest(x.dtype)))
    counted = pad(np.ones(sizes, np.float32), paddings, not layer.average_count_excludes_padding)
    return combine(np.add, pad(x.astype(np.float32), paddings)) / combine(np.add, counted)
