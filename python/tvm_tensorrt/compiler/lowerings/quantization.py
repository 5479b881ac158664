"""Quantize and dequantize. Symmetric int8 becomes Q/DQ layers, and the rest is arithmetic."""

import ml_dtypes
import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ..layers.arithmetic import maximum, minimum, unary
from ..layers.casting import BYTES, HALVES, before_narrowing, cast, single
from ..layers.movement import along, reshape
from ..layers.tensor import Tensor, add_layer, constant, normalize_axis, require_float
from .registry import register_lowering


def _fits_layer(x: Tensor, scale: Tensor, zero_point: Tensor) -> bool:
    """TensorRT's Q/DQ is symmetric, takes no scalar, and scales only weights by channel."""
    if not (x.rank and scale.is_constant and zero_point.is_constant):
        return False
    if sizes.product(scale.shape) != 1 and not (x.is_constant and scale.rank == 1):
        return False
    return bool(np.all(np.asarray(scale.data) > 0)) and not np.any(np.asarray(zero_point.data))


def _layer(kind: str, x: Tensor, scale: Tensor, axis: int, dtype: str) -> Tensor:
    if sizes.product(scale.shape) == 1:
        return add_layer(kind, [x, reshape(scale, [])], dtype, x.shape)
    return add_layer(kind, [x, scale], dtype, x.shape, axis=normalize_axis(axis, x.rank))


def _spread(parameter: Tensor, axis: int, rank: int) -> Tensor:
    parameter = cast(parameter, "float32")
    if sizes.product(parameter.shape) == 1:
        return reshape(parameter, [])
    if parameter.rank != 1:
        raise Unsupported("it has a scale for each block", "quantize per tensor or per channel")
    return along(parameter, [normalize_axis(axis, rank)], rank)


@register_lowering("quantize", precise=True)
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, result_dtype: str) -> Tensor:
    """To int8 or uint8. Halves round to even, as in ONNX."""
    require_float(x)
    if result_dtype not in BYTES:
        raise Unsupported(f"it quantizes to {result_dtype}", "quantize to int8")
    narrow = x.dtype in HALVES and scale.dtype == x.dtype  # then the model rounds the quotient
    steps = single(x) / _spread(scale, axis, x.rank)
    if narrow:
        steps = cast(steps, x.dtype)
    if result_dtype == "int8" and x.data is None and _fits_layer(x, scale, zero_point):
        if narrow:  # the layer would multiply by a 16-bit reciprocal, and miss by a step
            return _layer("quantize", steps, constant(1, x.dtype), axis, "int8")
        return _layer("quantize", single(x), cast(scale, "float32"), axis, "int8")
    steps = unary("round", single(steps))
    steps += _spread(zero_point, axis, x.rank)
    limits = np.iinfo(result_dtype)
    return cast(maximum(minimum(steps, limits.max), limits.min), result_dtype)


@register_lowering("dequantize", precise=True)
def dequantize(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, result_dtype: str
) -> Tensor:
    if x.dtype == "int8" and not before_narrowing(x) and _fits_layer(x, scale, zero_point):
        # The layer's scale has the dtype of its result, where a small one would lose its digits.
        least = np.asarray(scale.data).min()
        fits = scale.dtype == result_dtype or least >= ml_dtypes.finfo(result_dtype).tiny
        dtype = result_dtype if fits else "float32"
        return cast(_layer("dequantize", x, cast(scale, dtype), axis, dtype), result_dtype)
    steps = cast(x, "float32") - _spread(zero_point, axis, x.rank)
    return cast(steps * _spread(scale, axis, x.rank), result_dtype)
