"""Relay's operators on quantized tensors."""

import functools
from typing import Any

from ...ir.tensor import Tensor, constant
from ...operators.primitives import binary, concat
from ..layers.arithmetic import activation
from ..layers.casting import BYTES
from ..layers.tensor import add_layer
from .arguments import constant_value
from .elementwise import half_away
from .fixed_point import scaled
from .linear import matmul_
from .quantization import dequantize, spread, to_bytes
from .registry import LOWERINGS, register_lowering

_ONE = constant(1, "float32")
_DEPTH = 4


def _real(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int = -1) -> Tensor:
    return dequantize(x, scale, zero_point, axis, "float32")


def _half_up(x: Tensor) -> Tensor:
    return (x + 0.5).floor()


def _stored(x: Tensor, scale: Tensor, zero_point: Tensor, dtype: str) -> Tensor:
    return to_bytes(x, scale, zero_point, 0, dtype, _half_up)


@register_lowering("qnn.quantize")
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, result_dtype: str) -> Tensor:
    """Relay's own operator rounds halves away from zero."""
    return to_bytes(x, scale, zero_point, axis, result_dtype, half_away)


def _convolution(name: str, x: Tensor, kernel: Tensor, *rest: Tensor, **attrs: Any) -> Tensor:
    return LOWERINGS[name].function(x, kernel, zeros=rest[:2], **attrs)


@register_lowering("qnn.dense", "qnn.batch_matmul", precise=True)
def dense(x: Tensor, w: Tensor, x_zero: Tensor, w_zero: Tensor, *_: Tensor) -> Tensor:
    return matmul_(x, w, "int32", transpose_b=True, zeros=(x_zero, w_zero))


def _as_floats(x: Tensor, depth: int = _DEPTH) -> Tensor | None:
    """An integer product with its bias as floats, with no trip through int32 to part them."""
    if x.is_constant:
        return x.cast("float32")
    if not (layer := x.layer) or not depth:
        return None
    if layer.kernel_form and layer.kernel_form.tensor.is_float:
        return layer.kernel_form.tensor
    if layer.kind == "shuffle" and (source := _as_floats(layer.inputs[0], depth - 1)):
        return add_layer("shuffle", [source, *layer.inputs[1:]], "float32", x.shape, **layer.attrs)
    if x.made_by("elementwise", operation="sum"):
        a, b = (_as_floats(operand, depth - 1) for operand in layer.inputs)
        return a and b and a + b
    return None


@register_lowering("qnn.requantize", precise=True)
def requantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    new_scale: Tensor,
    new_zero_point: Tensor,
    axis: int,
    rounding: str,
    compute_dtype: str,
    result_dtype: str,
) -> Tensor:
    """To int32 exactly. To bytes in float32, so a result near a half may be one step off."""
    nearest = half_away if rounding == "TONEAREST" else _half_up
    zero, new_zero = (spread(z, axis, x.rank) for z in (zero_point, new_zero_point))
    scale, new_scale = (spread(s, axis, x.rank) for s in (scale, new_scale))
    if x.dtype in BYTES:
        steps = _real(x, _ONE, zero_point, axis)
    else:
        steps = (_as_floats(x) or x.cast("float32")) - zero
    steps *= scale / new_scale
    if result_dtype in BYTES:
        return to_bytes(steps, _ONE, new_zero_point, axis, result_dtype, nearest)
    if compute_dtype == "float32":
        return (nearest(steps) + new_zero).cast(result_dtype)
    old, new = (constant_value(s, "scale").astype("float64") for s in (scale, new_scale))
    centered = x.cast("int32") - zero.cast("int32")
    return scaled(centered, old / new, rounding == "TONEAREST") + new_zero.cast("int32")


def _binary(name: str, a: Tensor, b: Tensor, *parameters: Tensor, **attrs: Any) -> Tensor:
    a_scale, a_zero, b_scale, b_zero, scale, zero_point = parameters
    x = _real(a, a_scale, a_zero, attrs["lhs_axis"])
    y = _real(b, b_scale, b_zero, attrs["rhs_axis"])
    return _stored(binary(name.replace("mul", "multiply"), x, y), scale, zero_point, a.dtype)


def _unary(name: str, steps: Tensor, *parameters: Tensor, **attrs: Any) -> Tensor:
    x = _real(steps, *parameters[:2])  # type: ignore[arg-type]
    if name == "hardswish":
        result = x * activation("hard_sigmoid", x, 1 / 6, 0.5)
    else:
        result = LOWERINGS[name](x, **attrs)
    return _stored(result, parameters[2], parameters[3], steps.dtype)


for _function, _names in (
    (_convolution, "conv2d conv2d_transpose"),
    (_binary, "add subtract mul"),
    (_unary, "abs avg_pool2d erf exp hardswish leaky_relu log rsqrt sigmoid softmax sqrt tanh"),
):
    for _name in _names.split():
        register_lowering(f"qnn.{_name}", precise=True)(functools.partial(_function, _name))


@register_lowering("qnn.concatenate", precise=True)
def concatenate_(*inputs: Tensor, axis: int) -> Tensor:
    *parts, scale, zero_point = inputs
    count = len(parts) // 3
    floats = [_real(x, own, zero) for x, own, zero in (parts[i::count] for i in range(count))]
    return _stored(concat(floats, axis), scale, zero_point, parts[0].dtype)
