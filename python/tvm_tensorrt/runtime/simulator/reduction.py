"""Layers that combine the elements along some axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .reader import Layer, axes_of, computes


def lowest(dtype: np.dtype) -> float:
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: np.dtype) -> float:
    return np.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max


def _sum(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    # NumPy adds float32 one by one along outer axes, which loses more than a GPU's tree does.
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else np.int64, keepdims=True)


def _mean(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    count = np.prod([x.shape[axis] for axis in axes])
    # The mean of nothing is NaN, or 0 for integers.
    return (_sum(x, axes) / (count if x.dtype.kind == "f" else max(count, 1))).astype(x.dtype)


_REDUCTIONS: dict[str, Callable] = {
    "SUM": _sum,
    "AVG": _mean,
    "PROD": lambda x, axes: x.prod(axes, keepdims=True),
    "MAX": lambda x, axes: x.max(axes, keepdims=True, initial=lowest(x.dtype)),
    "MIN": lambda x, axes: x.min(axes, keepdims=True, initial=_highest(x.dtype)),
}


@computes("REDUCE", "IReduceLayer")
def _reduce(layer: Layer, x: np.ndarray) -> np.ndarray:
    result = _REDUCTIONS[layer.op](x, axes := axes_of(layer.axes))
    return result if layer.keep_dims else result.squeeze(axes)


@computes("SOFTMAX", "ISoftMaxLayer")
def _softmax(layer: Layer, x: np.ndarray) -> np.ndarray:
    (axis,) = axes_of(layer.axes)
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    powers /= powers.sum(axis, keepdims=True)
    return powers


@computes("NORMALIZATION", "INormalizationLayer")
def _normalization(layer: Layer, x: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> np.ndarray:
    axes, groups = axes_of(layer.axes), layer.num_groups

    def standardize(x: np.ndarray, over: tuple[int, ...]) -> np.ndarray:
        centred = x - _mean(x, over)
        return centred / np.sqrt(_mean(centred * centred, over) + layer.epsilon)

    if groups == 1:
        return standardize(x, axes) * np.broadcast_to(scale, x.shape) + bias
    per_group = x.shape[1] // groups
    grouped = x.reshape(x.shape[0], groups, per_group, *x.shape[2:])
    y = standardize(grouped, tuple(sorted({2, *(axis + 1 for axis in axes if axis > 1)})))
    if scale.shape[1] == groups:  # the layer's first version has one value for each group
        scale, bias = scale.repeat(per_group, 1), bias.repeat(per_group, 1)
    return y.reshape(x.shape) * scale + bias


@computes("LRN", "ILRNLayer")
def _lrn(layer: Layer, x: np.ndarray) -> np.ndarray:
    window, padding = layer.window_size, [(0, 0)] * x.ndim
    padding[-3] = (window // 2, window // 2)
    squares = np.pad(x * x, padding)
    total = sum(squares[..., i : i + x.shape[-3], :, :] for i in range(window))
    return x / (layer.k + layer.alpha / window * total) ** layer.beta


@computes("CUMULATIVE", "ICumulativeLayer")
def _cumulative(layer: Layer, x: np.ndarray, axis: np.ndarray) -> np.ndarray:
    direction = -1 if layer.reverse else 1
    x = np.moveaxis(x, axis.item(), 0)[::direction]
    sums = x.cumsum(0, np.float64 if x.dtype.kind == "f" else np.int64)
    if layer.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::direction], 0, axis.item())


@computes("TOPK", "ITopKLayer")
def _topk(layer: Layer, x: np.ndarray, dynamic_k: Any = None) -> tuple[np.ndarray, np.ndarray]:
    (axis,) = axes_of(layer.axes)
    k = layer.k if dynamic_k is None else dynamic_k.item()
    if k > x.shape[axis]:
        raise ValueError(f"k is {k} and the axis has {x.shape[axis]} elements")
    keys = x if layer.op == "MIN" else -x if x.dtype.kind == "f" else ~x
    indices = np.argsort(keys, axis, kind="stable").take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices
