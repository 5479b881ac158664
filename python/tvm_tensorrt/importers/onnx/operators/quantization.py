"""Quantize and dequantize. hosts/quantizing.py has the operators that they become."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ....errors import Unsupported
from ....ir import sizes
from ....ir.conditions import require_same_shape
from ....ir.graph import numpy_dtype
from ....ir.packed import BITS, PackedArray, less_128
from ....ir.tensor import FLOATS, INTEGERS, Tensor, constant, current, limits
from ....operators.primitives import arange, full, maximum, minimum, where
from ..node import Node, bytes_of, converts, unpacked

BYTES = ("int8", "uint8")
_FP8 = "float8_e4m3fn"


@dataclass(eq=False, repr=False, kw_only=True)
class _Fp8(Tensor):
    """Computed values of a type that Relay lacks. A dequantize reads what was quantized."""

    source: Tensor
    scale: Tensor
    scale_axis: int


def _parameter(values: Tensor, x: Tensor, axis: int, block: int) -> Tensor:
    """A scale or zero point as a scalar, or else checked against the tensor."""
    values = unpacked(values)
    if values.is_constant and values.dtype not in (*FLOATS, *INTEGERS):
        values = constant(values.data.astype("float32"), name=values.name)
    if all(size == 1 for size in values.shape):
        return values.reshape(())
    axis = x.axis(axis)
    wanted = x.shape[axis : axis + 1]
    if block:
        wanted = x.shape_with(axis, (x.shape[axis] + block - 1) // block)
    if values.rank != len(wanted):
        raise Unsupported(f"its scale or zero point {values} does not fit {x} along axis {axis}")
    require_same_shape(values.shape, wanted)
    return values


def _parameters(
    x: Tensor, scale: Tensor, zero: Tensor | None, axis: int, block: int
) -> tuple[Tensor, Tensor, int, int]:
    if block < 0:
        raise Unsupported(f"its block size {block} is negative")
    scale = _parameter(scale, x, axis, block)
    zero = zero and _parameter(zero, x, axis, block)
    if zero is None or zero.is_all(0):
        zero = constant(0, "int32")
    if not (scale.rank or zero.rank):
        return scale, zero, 0, 0
    return scale, zero, x.axis(axis), block


def spread(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point, ready to broadcast against the tensor."""
    if all(size == 1 for size in parameter.shape):
        return parameter.reshape(())
    if block:
        return parameter.take(arange(x.shape[axis]) / block, axis)
    return parameter.along(axis, x.rank)


def _call(
    name: str, x: Tensor, scale: Tensor, zero: Tensor, axis: int, dtype: str, block: int = 0
) -> Tensor:
    packed = x.dtype if x.dtype in BITS else ""
    attrs = {"axis": axis, "dtype": dtype}
    floats = {x.dtype, dtype} - {"int8"} | {scale.dtype}
    plain = floats == {"float32"} and x.rank and name != "round_to_fp8" and not block
    symmetric = plain and zero.is_all(0) and scale.is_constant and (scale > 0).is_all(True)
    fits = not scale.rank or x.shape[axis] == scale.shape[0]
    if symmetric and fits and name in current().emitters:
        # TVM's own passes know its own operator.
        zero = full(scale.shape, 0, current().zero_point_dtype)
        if name == "quantize":
            del attrs["dtype"]
        return current().call(name, [x, scale, zero], x.shape, dtype, **attrs)
    attrs |= {"block": block, "packed": packed, "shape": list(x.shape) if packed else []}
    operands = [bytes_of(x) if packed else x, scale, zero]
    return current().call(f"tensorrt.{name}", operands, x.shape, dtype, **attrs)


def _rounded(scaled: Tensor, zero: Tensor, dtype: str) -> Tensor:
    """Whole numbers in a type's range. They come as bytes if they fit, and else as int32."""
    rounded = scaled.widened().round()
    rounded = rounded + zero.cast(rounded.dtype)
    low, high = limits(dtype)
    return rounded.clip(low, high).cast(
        dtype if dtype in BYTES else "int8" if high < 127 else "int32"
    )


def quantized(
    x: Tensor, scale: Tensor, zero: Tensor | None, dtype: str = "", axis: int = 1, block: int = 0
) -> Tensor:
    """The quotient has the precision of the scale."""
    dtype = dtype or ("uint8" if zero is None else zero.dtype)
    scale, zero, axis, block = _parameters(x, scale, zero, axis, block)
    x = x.cast(scale.dtype)
    if x.data is None and not block and x.dtype != "float64":
        if dtype in BYTES:
            return _call("quantize", x, scale, zero, axis, dtype)
        if dtype == _FP8 and zero.is_all(0):
            return _Fp8(dtype, x.shape, source=x, scale=scale, scale_axis=axis)
    scaled, zero = x / spread(scale, x, axis, block), spread(zero, x, axis, block)
    if "int" in dtype:
        whole = _rounded(scaled, zero, dtype)
        if whole.is_constant:
            return constant(whole.data, dtype, x.name)
        result = whole.cast(dtype) if dtype in INTEGERS else Tensor(dtype, x.shape)
        return result if result is whole else replace(result, wide=whole)
    if not (scaled.is_constant and zero.is_constant):
        raise Unsupported(f"tensors of type {dtype} are supported only as weights")
    values = scaled.data.astype("float32") + zero.data
    return constant(values.clip(*limits(dtype)), dtype, x.name)


def _as_signed(x: Tensor, zero: Tensor) -> tuple[Tensor, Tensor]:
    """A weight in a type that TensorRT takes, converted once and for all."""
    if x.dtype == "uint8" and zero.is_constant:
        x, shift = constant(less_128(x.data), name=x.name), 128
    elif x.dtype == "uint4":
        codes = PackedArray(bytes_of(x).data ^ 0x88, "int4", x.shape)  # type: ignore[arg-type]
        x, shift = Tensor("int4", x.shape, codes, name=x.name), 8
    elif x.dtype in ("int2", "uint2"):
        return constant(x.data.astype("int8"), "int4", x.name), zero
    else:
        return x, zero
    zero = zero.cast("float32" if zero.is_float else "int32") - shift
    return x, constant(0, "int32") if zero.is_all(0) else zero


def dequantized(
    x: Tensor, scale: Tensor, zero: Tensor | None, dtype: str = "", axis: int = 1, block: int = 0
) -> Tensor:
    dtype = dtype or scale.dtype
    scale, zero, axis, block = _parameters(x, scale, zero, axis, block)
    if isinstance(x, _Fp8):
        return _from_fp8(x, scale, zero, dtype, axis, block)
    if x.wide:
        x = x.wide
    elif x.is_constant and x.rank > 1 and sizes.product(x.shape):  # a vector is a bias or the like
        x, zero = _as_signed(x, zero)
        if x.dtype == "int8" or x.dtype in BITS:
            return _call("dequantize", x, scale, zero, axis, dtype, block)
    if x.data is None and x.dtype in INTEGERS and not block and dtype != "float64":
        if x.dtype not in BYTES:
            x, zero = x.cast("int32"), zero.cast("float32")
        return _call("dequantize", x, scale, zero, axis, dtype)
    values = unpacked(x).cast("float32") - _floats(zero, x, axis, block)
    return (values * _floats(scale, x, axis, block)).cast(dtype)


def _from_fp8(x: _Fp8, scale: Tensor, zero: Tensor, dtype: str, axis: int, block: int) -> Tensor:
    """One operator stands for both nodes only if this one undoes the quantize."""
    same = x.scale is scale or (
        x.scale.is_constant and scale.is_constant and np.array_equal(x.scale.data, scale.data)
    )
    rounded = functools.partial(_call, "round_to_fp8", x.source, x.scale, constant(0, "int32"))
    if same and zero.is_all(0) and (axis, block) == (x.scale_axis, 0):
        return rounded(axis, dtype)
    steps = rounded(x.scale_axis, "float32") / _floats(x.scale, x, x.scale_axis, 0)
    values = (steps - _floats(zero, x, axis, block)) * _floats(scale, x, axis, block)
    return values.cast(dtype)


def _floats(parameter: Tensor, x: Tensor, axis: int, block: int) -> Tensor:
    return spread(parameter.cast("float32"), x, axis, block)


@converts("QuantizeLinear")
@converts("QuantizeLinear", domain="com.microsoft")
@converts("TRT_FP8QuantizeLinear", "TRT_INT4QuantizeLinear", domain="trt")
def _quantize_linear(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    named = {"TRT_FP8QuantizeLinear": _FP8, "TRT_INT4QuantizeLinear": "int4"}.get(node.op)
    dtype = named or node.dtype("output_dtype", "uint8" if zero is None else zero.dtype)
    if not node.get("saturate", 1) and "float8" in dtype:
        raise Unsupported("it does not saturate, and TensorRT always does")
    own = scale.dtype if scale.dtype in FLOATS else "float32"
    scale = scale.cast(node.dtype("precision", own))
    return quantized(x, scale, zero, dtype, node.get("axis", 1), node.get("block_size", 0))


@converts("DequantizeLinear", packed=True)
@converts("DequantizeLinear", domain="com.microsoft", packed=True)
@converts("TRT_FP8DequantizeLinear", "TRT_INT4DequantizeLinear", domain="trt", packed=True)
def _dequantize_linear(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    if node.op == "TRT_FP8DequantizeLinear" and x.dtype in BYTES and x.is_constant:
        x = constant(x.data.view(numpy_dtype(_FP8)), name=x.name)  # ModelOpt's compressed weights
    dtype = node.dtype("output_dtype", scale.dtype if scale.dtype in FLOATS else "float32")
    return dequantized(x, scale, zero, dtype, node.get("axis", 1), node.get("block_size", 0))


@converts("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low = minimum(x.min(range(x.rank), keep=False), 0)
    high = maximum(x.max(range(x.rank), keep=False), 0)
    scale = where(high > low, (high - low) / 255, 1)
    zero = _rounded(0 - low / scale, constant(0, "int32"), "uint8")
    return quantized(x, scale, zero), scale, zero
