"""What TVM computes for the importer's quantized operators, in either generation.

TVM's own lack blocks, packed weights, 8-bit floats and 16-bit scales, and Relay's rounds halves
away from zero. Each operator here takes a tensor, a scale and a zero point. Those two are scalars,
vectors along ``axis``, or have one value for each ``block`` of elements along it.

| Operator | Gives |
| --- | --- |
| ``tensorrt.quantize`` | int8 or uint8 |
| ``tensorrt.dequantize`` | floats; a ``packed`` weight comes as bytes, and has a ``shape`` |
| ``tensorrt.round_to_fp8`` | floats that went to E4M3 and back, a type that Relay lacks |
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tvm import te

from ..ir.packed import BITS

QUANTIZE, DEQUANTIZE, ROUND_TO_FP8 = OPERATORS = tuple(
    f"tensorrt.{name}" for name in ("quantize", "dequantize", "round_to_fp8")
)
_FIELDS = {"float8_e4m3fn": (4, 3), "float4_e2m1fn": (2, 1)}  # the bits of exponent and mantissa


def result_shape(x: Any, attrs: Mapping[str, Any]) -> Sequence[Any]:
    return [int(size) for size in attrs["shape"]] if str(attrs["packed"]) else x


def compute(name: str, attrs: Mapping[str, Any], x: Any, scale: Any, zero: Any) -> Any:
    axis, block = int(attrs["axis"]), int(attrs["block"])
    dtype, packed = str(attrs["dtype"]), str(attrs["packed"])
    shape = result_shape(x.shape, attrs)

    def parameter(values: Any, at: Sequence[Any]) -> Any:
        if block and len(values.shape):
            at = [i // block if own == axis else i for own, i in enumerate(at)]
        else:
            at = [at[axis] for _ in values.shape]
        return values(*at).astype("float32")

    def element(*at: Any) -> Any:
        value = _unpacked(x, packed, shape, at) if packed else x(*at).astype("float32")
        step, middle = parameter(scale, at), parameter(zero, at)
        if name == DEQUANTIZE:
            return ((value - middle) * step).astype(dtype)
        quotient = (value / step).astype(scale.dtype).astype("float32")
        if name == ROUND_TO_FP8:
            return (_nearest_fp8(quotient) * step).astype(dtype)
        limits = np.iinfo(dtype)
        return _clip(te.nearbyint(quotient) + middle, limits.min, limits.max).astype(dtype)

    return te.compute(shape, element, name=name.removeprefix("tensorrt."))


def _clip(value: Any, low: float, high: float) -> Any:
    return te.max(te.min(value, float(high)), float(low))


def _power_of_two(exponent: Any) -> Any:
    return (te.const(1, "int32") << exponent).astype("float32")


def _nearest_fp8(value: Any) -> Any:
    value = _clip(value, -448, 448)
    # Values are 2^-9 apart up to 2^-5, and twice as far after each further power of two.
    doublings = sum((te.abs(value) >= 2.0**power).astype("int32") for power in range(-5, 9))
    spacing = _power_of_two(doublings) * 2.0**-9
    return te.nearbyint(value / spacing) * spacing


def _unpacked(data: Any, dtype: str, shape: Sequence[int], at: Sequence[Any]) -> Any:
    index: Any = functools.reduce(lambda a, b: a * b[0] + b[1], zip(shape, at, strict=True), 0)
    if BITS[dtype] == 8:
        code = data(index).astype("int32")
    else:
        code = data(index // 2).astype("int32") >> (index % 2 * 4).astype("int32") & 15
    if dtype == "int4":
        return ((code ^ 8) - 8).astype("float32")
    width, digits = _FIELDS[dtype]
    exponent, mantissa = code >> digits & 2**width - 1, code & 2**digits - 1
    whole = (te.min(exponent, 1) * 2**digits + mantissa).astype("float32")
    size = whole * _power_of_two(te.max(exponent, 1)) * 2.0 ** (1 - 2 ** (width - 1) - digits)
    return size * (1 - 2 * (code >> width + digits)).astype("float32")
