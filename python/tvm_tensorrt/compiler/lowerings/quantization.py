"""Quantize and dequantize."""

import math
from collections.abc import Callable, Sequence

from ...errors import Unsupported
from ...ir import sizes
from ...ir.packed import PackedArray
from ...ir.tensor import Tensor, constant, limits
from ...operators.primitives import maximum, minimum
from ..layers import quantized
from ..layers.casting import BYTES, HALVES, before_narrowing
from ..layers.quantized import FP8, in_float32, scaling, shift_of, unfused, with_kernel_form
from ..layers.tensor import require_float
from .registry import register_lowering

Rounding = Callable[[Tensor], Tensor]


def as_scalar(parameter: Tensor) -> Tensor:
    """A scale or zero point with one value for the whole tensor loses its axes."""
    if parameter.is_constant and parameter.data.size:
        first = parameter.data.flat[0]
        return constant(first, parameter.dtype) if (parameter.data == first).all() else parameter
    return parameter.reshape([]) if sizes.product(parameter.shape) == 1 else parameter


def _obstacle(x: Tensor, scale: Tensor, zero_point: Tensor) -> str:
    """Why TensorRT's layers cannot scale a computed tensor so."""
    if scale.rank or zero_point.rank:
        return "TensorRT scales only weights by channel"
    if not (scale.is_constant and scale.data > 0):
        return "the scale of its input is not a constant above 0"
    return "" if x.rank else "its input is a scalar"


def spread(parameter: Tensor, axis: int, rank: int) -> Tensor:
    """A scale or zero point in float32, ready to broadcast."""
    parameter = as_scalar(parameter).cast("float32")
    if parameter.rank > 1:
        raise Unsupported("it has a scale for each block", "quantize per tensor or per channel")
    return parameter.along(axis, rank) if parameter.rank else parameter


def to_bytes(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, dtype: str, nearest: Rounding
) -> Tensor:
    """Exact bytes. A dequantize reads their kernel form, which may be a step off near a tie."""
    require_float(x)
    if dtype == "int32" and x.is_constant and scale.is_constant:  # a bias
        steps = nearest(x.widened() / spread(scale, axis, x.rank))
        return (steps + spread(zero_point, axis, x.rank)).cast(dtype)
    if dtype not in BYTES:
        raise Unsupported(f"it quantizes to {dtype}", "quantize to int8")
    scale, zero_point = as_scalar(scale), as_scalar(zero_point)
    narrow = x.dtype in HALVES and scale.dtype == x.dtype  # then the model rounds the quotient
    kernel_form = None
    if x.data is None and zero_point.is_constant and not _obstacle(x, scale, zero_point):
        wide = scale.cast("float32")
        if shifted := float(zero_point.data) - shift_of(dtype):
            values = x.widened()
            # An odd offset would send each half to its other neighbour. With any other scale, the
            # kernel's rounded reciprocal decides halves anyway, and it is worth keeping it fused.
            if shifted % 2 and math.frexp(float(wide.data))[0] == 0.5:
                values = nearest(values / wide) * wide
            kernel_form = in_float32(scaling("quantize", values + wide * shifted, wide, "int8"))
        else:
            kernel_form = _symmetric(x, scale, "int8")
        if dtype == "int8" and not (shifted or narrow) and nearest is Tensor.round:
            return kernel_form
    steps = x.widened() / spread(scale, axis, x.rank)
    if narrow:
        steps = steps.cast(x.dtype).widened()
    steps = nearest(steps) + spread(zero_point, axis, x.rank)
    low, high = limits(dtype)
    result = in_float32(maximum(minimum(steps, high), low).cast(dtype))
    if kernel_form and (whole := before_narrowing(result)):
        with_kernel_form(whole, kernel_form, shift_of(dtype))
    return result


def _symmetric(x: Tensor, scale: Tensor, dtype: str) -> Tensor:
    """The layer multiplies by a reciprocal in its input's type, and bfloat16 is too coarse."""
    if x.dtype == scale.dtype == "float16" and quantized.holds(x.dtype, scale.cast("float32")):
        return scaling("quantize", x, scale, dtype)
    return scaling("quantize", x.widened(), scale.cast("float32"), dtype)


@register_lowering("quantize")
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, result_dtype: str) -> Tensor:
    """To int8 or uint8. Halves round to even, as in ONNX."""
    return to_bytes(x, scale, zero_point, axis, result_dtype, Tensor.round)


@register_lowering("dequantize")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int,
    result_dtype: str,
    block: int = 0,
    packed: str = "",
    shape: Sequence[int] = (),
) -> Tensor:
    """Weights also of int4, fp4 and fp8, and in blocks."""
    if packed:
        if not (x.is_constant and zero_point.is_constant):
            raise Unsupported(f"its {packed} weights or their zero point are no constant")
        x = quantized.packed(PackedArray(x.data, packed, tuple(shape)), x.name)
    zero_point = as_scalar(zero_point)
    scale = scale if block else as_scalar(scale)
    if x.dtype not in BYTES and not packed:
        obstacle = "an operand has more than 8 bits"
    elif x.is_constant and zero_point.is_constant and x.rank and (block or scale.rank <= 1):
        axis = x.axis(axis) if scale.rank or zero_point.rank else 0
        return quantized.dequantized_weight(x, scale, zero_point, axis, block, result_dtype)
    elif not (obstacle := _obstacle(x, scale, zero_point)) and x.data is None:
        return quantized.dequantized_bytes(x, scale, zero_point, result_dtype)
    elif x.data is None and x.rank and not (scale.rank or zero_point.rank or scale.is_constant):
        steps = quantized.dequantized_bytes(x, constant(1, "float32"), zero_point, "float32")
        return in_float32(unfused((steps * scale.cast("float32")).cast(result_dtype), obstacle))
    steps = x.cast("float32") - spread(zero_point, axis, x.rank)
    return in_float32(unfused((steps * spread(scale, axis, x.rank)).cast(result_dtype), obstacle))


@register_lowering("tensorrt.round_to_fp8")
def round_to_fp8(x: Tensor, scale: Tensor, zero_point: Tensor, result_dtype: str) -> Tensor:
    """ONNX's QuantizeLinear to fp8 with its DequantizeLinear. One constant scale."""
    require_float(x)
    scale = as_scalar(scale)
    if obstacle := _obstacle(x, scale, zero_point):
        raise Unsupported(obstacle)
    own = result_dtype if quantized.holds(result_dtype, scale) else "float32"
    steps = _symmetric(x, scale, FP8)
    return scaling("dequantize", steps, scale.cast(own), own).cast(result_dtype)
