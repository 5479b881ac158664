"""Layers that work element by element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from ...ir.graph import numpy_dtype
from ..drivers import library
from .reader import Layer, along, computes, widen

_ERF_STEPS = 1024  # per unit; erf is 1 in float32 from 4 on


@functools.cache
def _erf_table() -> tuple[np.ndarray, np.ndarray]:
    points = np.arange(4 * _ERF_STEPS + 1) / _ERF_STEPS
    slopes = 2 / math.sqrt(math.pi) * np.exp(-points * points)
    return np.array([math.erf(x) for x in points], np.float32), slopes.astype(np.float32)


def erf(x: np.ndarray) -> np.ndarray:
    """NumPy has none: a second-order expansion about the nearest tabulated point."""
    values, slopes = _erf_table()
    magnitude = np.minimum(np.abs(x), np.float32(4))
    nearest = np.rint(magnitude * _ERF_STEPS)
    index = nearest.astype(np.intp)
    point = nearest / _ERF_STEPS
    offset = magnitude - point
    change = slopes.take(index, mode="clip") * offset * (1 - point * offset)
    return np.copysign(values.take(index, mode="clip") + change, x)


def _gelu_tanh(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


_ACTIVATIONS: dict[str, Callable] = {
    "RELU": lambda x, a, b: np.maximum(x, 0),
    "SIGMOID": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "TANH": lambda x, a, b: np.tanh(x),
    "LEAKY_RELU": lambda x, a, b: np.where(x >= 0, x, a * x),
    "ELU": lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x)),
    "SELU": lambda x, a, b: b * np.where(x > 0, x, a * np.expm1(x)),
    "SOFTSIGN": lambda x, a, b: x / (1 + np.abs(x)),
    "SOFTPLUS": lambda x, a, b: a * np.logaddexp(b * x, 0),
    "CLIP": lambda x, a, b: np.maximum(a, np.minimum(b, x)),
    "HARD_SIGMOID": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "SCALED_TANH": lambda x, a, b: a * np.tanh(b * x),
    "THRESHOLDED_RELU": lambda x, a, b: np.where(x > a, x, 0),
    "GELU_ERF": lambda x, a, b: 0.5 * x * (1 + erf(x * math.sqrt(0.5))),
    "GELU_TANH": lambda x, a, b: _gelu_tanh(x),
}

_SAME_NAME = """exp log sqrt abs ceil floor sign isinf isnan sin cos tan sinh cosh tanh asin acos
    atan asinh acosh atanh"""
_UNARY: dict[str, Callable] = {
    **{name.upper(): getattr(np, name) for name in _SAME_NAME.split()},
    "RECIP": np.reciprocal,
    "NEG": np.negative,
    "ERF": erf,
    "NOT": np.logical_not,
    "ROUND": np.rint,
}


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # toward zero


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return np.power(a, b)
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.abs(b)))


_ELEMENTWISE: dict[str, Callable] = {
    "SUM": np.add,
    "PROD": np.multiply,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "SUB": np.subtract,
    "DIV": _divide,
    "POW": _power,
    "FLOOR_DIV": lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "XOR": np.logical_xor,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "LESS": np.less,
}


@computes("ACTIVATION", "IActivationLayer")
def _activation(layer: Layer, x: np.ndarray) -> np.ndarray:
    return _ACTIVATIONS[layer.type](x, layer.alpha, layer.beta)


@computes("UNARY", "IUnaryLayer")
def _unary(layer: Layer, x: np.ndarray) -> np.ndarray:
    return _UNARY[layer.op](x)


@computes("ELEMENTWISE", "IElementWiseLayer")
def _elementwise(layer: Layer, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _ELEMENTWISE[layer.op](a, b)


@computes("SELECT")
def _select(layer: Layer, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(condition, a, b)


@computes("PARAMETRIC_RELU")
def _parametric_relu(layer: Layer, x: np.ndarray, slope: np.ndarray) -> np.ndarray:
    return np.where(x >= 0, x, x * np.broadcast_to(slope, x.shape))


@computes("ATTENTION_OUTPUT")  # the layer before it does the work
@computes("IDENTITY")
@computes("CAST")
def _identity(layer: Layer, x: np.ndarray) -> np.ndarray:
    return x  # `Program` rounds to the output's dtype


def _spread(scale: np.ndarray, x: np.ndarray, axis: int) -> np.ndarray:
    """A scale for the tensor, for each channel or for each block, shaped against x."""
    if scale.size == 1:
        return scale.reshape(())
    if scale.ndim < x.ndim:
        return along(scale, axis % x.ndim, x.ndim)
    for block_axis, (size, blocks) in enumerate(zip(x.shape, scale.shape, strict=True)):
        scale = scale.repeat(size // blocks, block_axis)
    return scale


@computes("QUANTIZE", "IQuantizeLayer")
def _quantize(layer: Layer, x: np.ndarray, scale: np.ndarray, zero: Any = None) -> np.ndarray:
    """TensorRT builds only with a zero point of zero."""
    dtype, target = (library.dtype_name(side[0].dtype) for side in (layer.inputs, layer.outputs))
    whole = "int" in target
    limits = (ml_dtypes.iinfo if whole else ml_dtypes.finfo)(numpy_dtype(target))
    # The kernel does not divide: it multiplies by the reciprocal, in the input's precision.
    reciprocal = widen(np.asarray(1 / _spread(scale, x, layer.axis)).astype(numpy_dtype(dtype)))
    steps = widen(np.asarray(x * reciprocal).astype(numpy_dtype(dtype)))
    # `Program` rounds to a float dtype.
    return np.clip(np.rint(steps) if whole else steps, float(limits.min), float(limits.max))


@computes("DEQUANTIZE", "IDequantizeLayer")
def _dequantize(layer: Layer, x: np.ndarray, scale: np.ndarray, zero: Any = None) -> np.ndarray:
    return x.astype(np.float32) * _spread(scale, x, layer.axis)
