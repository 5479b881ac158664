"""Casts, and the wider types that carry what TensorRT's layers do not take."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import folding
from ...ir.packed import less_128
from ...ir.tensor import Tensor, constant
from .tensor import add_layer

BYTES = ("int8", "uint8")
HALVES = ("float16", "bfloat16")


def cast(x: Tensor, dtype: str) -> Tensor:
    """Convert as TVM does: floats truncate, and integers wrap."""
    if x.dtype == dtype:
        return x
    if (data := folding.cast(x, dtype)) is not None:
        return constant(data, dtype, x.name)
    if x.dtype in BYTES:
        return cast(_widen(x), dtype)
    if dtype in BYTES:
        wide = cast(x, "int32")
        if x.is_float or x.dtype == "bool":
            return _narrow(wide, dtype)
        low = np.iinfo(dtype).min
        return _narrow(wide - (wide - low) // 256 * 256, dtype)
    return _cast_layer(x, dtype)


def _cast_layer(x: Tensor, dtype: str) -> Tensor:
    return add_layer("cast", [x], dtype, x.shape)


# Bytes exist only at a region's edges and next to Q/DQ layers. Between those they travel as int32.
# TensorRT converts them only to and from floats: uint8 by a cast, and int8, which it takes for a
# quantized float, by Q/DQ with this scale.
_UNIT = constant(1, "float32")


def _convert(x: Tensor, dtype: str) -> Tensor:
    """Between float32 and bytes."""
    if "int8" not in (x.dtype, dtype):
        return _cast_layer(x, dtype)
    if not x.rank:  # Q/DQ takes no scalar
        vector = _convert(add_layer("shuffle", [x], x.dtype, [1], reshape=[1]), dtype)
        return add_layer("shuffle", [vector], dtype, [], reshape=[])
    return add_layer("quantize" if dtype == "int8" else "dequantize", [x, _UNIT], dtype, x.shape)


def signed_floats(x: Tensor) -> Tensor:
    """A constant of bytes as floats from -128 to 127, computed only where they are read."""
    data = less_128(x.data) if x.dtype == "uint8" else x.data
    return _convert(constant(data, "int8", x.name), "float32")


def _narrow(x: Tensor, dtype: str) -> Tensor:
    x.narrowed_to = dtype
    return _convert(_cast_layer(x, "float32"), dtype)


def before_narrowing(x: Tensor) -> Tensor | None:
    """The int32 tensor that these bytes were made from, if any."""
    outer = x.made_by("cast") or x.made_by("quantize")
    if not outer or (outer.kind == "quantize" and outer.inputs[1] is not _UNIT):
        return None
    inner = outer.inputs[0].made_by("cast")
    return inner.inputs[0] if inner else None


def _widen(x: Tensor) -> Tensor:
    return before_narrowing(x) or _cast_layer(_convert(x, "float32"), "int32")


def moves_values(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a function that only picks and moves elements take bytes."""

    @functools.wraps(function)
    def carried(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        quantized = x.dtype == "int8" and not before_narrowing(x)  # stays int8 for its dequantize
        if x.dtype not in BYTES or x.data is not None or quantized:
            return function(x, *args, **kwargs)
        return narrowed(function(cast(x, "int32"), *args, **kwargs), x.dtype)

    return carried


def widened(x: Tensor) -> Tensor:
    """``x`` in a type that TensorRT computes with."""
    return cast(x, "int32") if x.dtype in BYTES else x


def narrowed(x: Tensor, dtype: str) -> Tensor:
    """Undo ``widened`` for values that are still in ``dtype``'s range."""
    return _narrow(x, dtype) if dtype in BYTES and x.data is None else cast(x, dtype)
