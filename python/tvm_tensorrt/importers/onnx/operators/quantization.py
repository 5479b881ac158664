"""Quantized operators.

Symmetric int8 becomes TVM's quantize and dequantize, from which TensorRT makes int8 kernels.
Every other form is exact arithmetic on wider types.
"""

import numpy as np

from ....hosts.builder import current
from ....hosts.tensor import INTEGERS, Refusal, Tensor
from ....ir.sizes import product
from .. import primitives
from ..node import Node, converts
from .convolution import convolution


def _spread(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point for the tensor, for each index of an axis, or for each block of it."""
    if block:
        return primitives.take(parameter, primitives.arange(x.shape[axis]) / block, axis)
    if all(size == 1 for size in parameter.shape):
        return primitives.reshape(parameter, ())
    return primitives.along(parameter, axis, x.rank)


def _symmetric(
    name: str, x: Tensor, scale: Tensor, zero: Tensor | None, node: Node, dtype: str
) -> Tensor | None:
    """TVM's own operator, where it applies."""
    if node.get("block_size") or not (zero is None or zero.is_all(0)):
        return None
    if (
        not scale.is_constant
        or scale.dtype != "float32"
        or not x.rank
        or not (scale > 0).is_all(True)
    ):
        return None
    single = all(size == 1 for size in scale.shape)
    scale = primitives.reshape(scale, ()) if single else scale
    axis = 0 if single else primitives.axis_of(node.get("axis", 1), x.rank)
    zero = primitives.full(scale.shape, 0, current().zero_point_dtype)
    attrs = {"dtype": dtype} if name == "dequantize" else {}
    return current().call(name, [x, scale, zero], x.shape, dtype, axis=axis, **attrs)


def _quantize(scaled: Tensor, zero: Tensor | None, dtype: str) -> Tensor:
    rounded = primitives.round_half_even(primitives.widened(scaled))
    if zero is not None:
        rounded = rounded + primitives.cast(zero, rounded.dtype)
    limits = np.iinfo(dtype)
    return primitives.cast(primitives.clip(rounded, int(limits.min), int(limits.max)), dtype)


@converts("QuantizeLinear")
@converts("QuantizeLinear", domain="com.microsoft")
def _quantize_linear(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype = node.dtype("output_dtype", "uint8" if zero is None else zero.dtype)
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    node.ignore("saturate")
    if dtype not in INTEGERS:
        raise Refusal(f"tensors of type {dtype} are not supported")
    precision = node.dtype("precision", scale.dtype)
    if (x.dtype, precision, dtype) == ("float32", "float32", "int8") and not x.is_constant:
        result = _symmetric("quantize", x, scale, zero, node, dtype)
        if result is not None:
            return result
    scaled = primitives.cast(x, precision) / _spread(
        primitives.cast(scale, precision), x, axis, block
    )
    return _quantize(scaled, zero and _spread(zero, x, axis, block), dtype)


@converts("DequantizeLinear")
@converts("DequantizeLinear", domain="com.microsoft")
def _dequantize_linear(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype = node.dtype("output_dtype", scale.dtype)
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    if (x.dtype, dtype) == ("int8", "float32"):
        result = _symmetric("dequantize", x, scale, zero, node, dtype)
        if result is not None:
            return result
    values = _centered(x, zero and _spread(zero, x, axis, block))
    return primitives.cast(
        values * _spread(primitives.cast(scale, "float32"), x, axis, block), dtype
    )


@converts("DynamicQuantizeLinear")
def _dynamic_quantize(node: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low = primitives.minimum(primitives.reduce("min", x, range(x.rank), keep=False), 0)
    high = primitives.maximum(primitives.reduce("max", x, range(x.rank), keep=False), 0)
    scale = primitives.where(high > low, (high - low) / 255, 1)
    zero = _quantize(0 - low / scale, None, "uint8")
    return _quantize(x / scale, zero, "uint8"), scale, zero


def _centered(x: Tensor, zero: Tensor | None, dtype: str = "float32") -> Tensor:
    return (
        primitives.cast(x, dtype)
        if zero is None
        else primitives.cast(x, dtype) - primitives.cast(zero, dtype)
    )


def _exact_type(terms: object) -> str:
    """float32 where it holds every sum of so many products of bytes, since TensorRT runs that."""
    return "float32" if isinstance(terms, int) and terms * 255**2 < 2**24 else "int32"


def _per_row(parameter: Tensor) -> Tensor:
    return (
        primitives.unsqueeze(parameter, 1)
        if parameter.rank == 1 and parameter.shape != (1,)
        else parameter
    )


@converts("MatMulInteger")
def _matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    dtype = _exact_type(a.shape[-1])
    a, b = _centered(a, a_zero and _per_row(a_zero), dtype), _centered(b, b_zero, dtype)
    return primitives.cast(primitives.matmul(a, b), "int32")


@converts("ConvInteger")
def _conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    dtype = _exact_type(product(w.shape[1:]))
    x, w = _centered(x, x_zero, dtype), _centered(w, w_zero and _spread(w_zero, w, 0), dtype)
    return primitives.cast(convolution(node, x, w), "int32")


@converts("QLinearMatMul")
def _qlinear_matmul(node: Node, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    if zero.dtype not in INTEGERS or a.dtype not in INTEGERS:
        raise Refusal("8-bit floats are not supported")
    total = primitives.cast(_matmul_integer(node, a, b, a_zero, b_zero), "float32")
    factor = primitives.widened(_per_row(a_scale) * b_scale / scale)
    return _quantize(total * factor, zero, zero.dtype)


@converts("QLinearConv")
def _qlinear_conv(node: Node, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    total = _conv_integer(node, x, w, x_zero, w_zero)
    if bias:
        total = total + primitives.along(bias[0], 1, total.rank)
    factor = _spread(x_scale * w_scale / scale, total, 1)
    return _quantize(primitives.cast(total, "float32") * factor, zero, zero.dtype)
