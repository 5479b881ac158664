"""Quantize and dequantize. Symmetric int8 becomes Q/DQ layers, and the rest is arithmetic."""

import numpy as np

from .. import sizes
from ..errors import Unsupported
from ..layers.arithmetic import maximum, minimum, unary
from ..layers.casting import BYTES, before_narrowing, cast, single
from ..layers.movement import along, reshape
from ..layers.tensor import Tensor, add_layer, normalize_axis, require_float
from .registry import register_lowering


def _is_symmetric(scale: Tensor, zero_point: Tensor) -> bool:
    if not (scale.is_constant and zero_point.is_constant):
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
    if result_dtype == "int8" and x.rank and x.data is None and _is_symmetric(scale, zero_point):
        return _layer("quantize", x, cast(scale, x.dtype), axis, "int8")
    steps = unary("round", single(x) / _spread(scale, axis, x.rank))
    steps += _spread(zero_point, axis, x.rank)
    limits = np.iinfo(result_dtype)
    return cast(maximum(minimum(steps, limits.max), limits.min), result_dtype)


@register_lowering("dequantize", precise=True)
def dequantize(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, result_dtype: str
) -> Tensor:
    if (
        x.dtype == "int8"
        and x.rank
        and not before_narrowing(x)
        and _is_symmetric(scale, zero_point)
    ):
        return _layer("dequantize", x, cast(scale, result_dtype), axis, result_dtype)
    steps = cast(x, "float32") - _spread(zero_point, axis, x.rank)
    return cast(steps * _spread(scale, axis, x.rank), result_dtype)
