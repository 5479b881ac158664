"""Operators on quantized tensors. Each becomes dequantize, the operator on floats, and quantize."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import PrecisionWarning, Unsupported
from ....ir.packed import PackedArray
from ....ir.sizes import product
from ....ir.tensor import Tensor, constant, current
from ....operators.primitives import concat, look_up, where, with_size
from ..node import CONVERTERS, Node, converts, known, unpacked
from .convolution import convolution
from .quantization import BYTES, dequantized, dynamic_quantize, quantized, spread

_DOMAIN = "com.microsoft"


def _padded(inputs: Sequence[Any], count: int) -> list[Any]:
    """With None for each optional input that is left off the end."""
    return [*inputs, *[None] * count][:count]


def _real(x: Tensor, scale: Tensor | None, zero: Tensor | None, axis: int = 0) -> Tensor:
    """In float32, whatever the scale. Without one, the whole numbers themselves."""
    scale = constant(1, "float32") if scale is None else scale.widened()
    if not any(p and p.rank > 1 and product(p.shape) != 1 for p in (scale, zero)):
        return dequantized(x, scale, zero, "float32", axis)
    values = x.cast("float32")  # parameters for each matrix of a batch
    return (values if zero is None else values - zero.cast("float32")) * scale


def _stored(y: Tensor, scale: Tensor, zero: Tensor | None, dtype: str = "") -> Tensor:
    return quantized(y, scale.widened(), zero, dtype)


def _centered(x: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    """In int32. A weight passes through a dequantize, so that the module keeps its bytes."""
    if x.is_constant and (zero is None or zero.is_constant):
        return _real(x, None, zero, axis).cast("int32")
    if zero is not None and zero.rank <= 1:
        zero = spread(zero, x, axis)
    x = x.cast("int32")
    return x if zero is None else x - zero.cast("int32")


@converts("MatMulInteger")
def _matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return _centered(a, a_zero, -2) @ _centered(b, b_zero, -1)


@converts("ConvInteger")
def _conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    return convolution(node, _centered(x, x_zero, 1), _centered(w, w_zero, 0))


@converts("MatMulIntegerToFloat", domain=_DOMAIN)
def _matmul_to_float(
    node: Node, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, *rest: Tensor | None
) -> Tensor:
    a_zero, b_zero, bias = _padded(rest, 3)
    total = _matmul_integer(node, a, b, a_zero, b_zero).cast("float32")
    factor = a_scale.widened() * b_scale.widened()
    result = (total * factor).cast(a_scale.dtype)
    return result if bias is None else result + bias


@converts("DynamicQuantizeMatMul", domain=_DOMAIN)
def _dynamic_matmul(node: Node, x: Tensor, b: Tensor, b_scale: Tensor, *rest: Any) -> Tensor:
    a, a_scale, a_zero = dynamic_quantize(node, x)
    return _matmul_to_float(node, a, b, a_scale, b_scale, a_zero, *rest)


@converts("QLinearMatMul")
def _qlinear_matmul(node: Node, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    if a.dtype not in BYTES or zero.dtype not in BYTES:
        raise Unsupported("8-bit floats are not supported")
    result = _real(a, a_scale, a_zero, -2) @ _real(b, b_scale, b_zero, -1)
    return _stored(result, scale, zero)


def _bias(bias: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
    scale = x_scale.widened() * w_scale.widened()
    return bias.cast("float32") * scale


def _channels_first(node: Node, x: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
    if not node.get("channels_last"):
        return layer(x)
    return layer(x.move_axis(-1, 1)).move_axis(1, -1)


@converts("QLinearConv")
@converts("QLinearConv", domain=_DOMAIN)
def _qlinear_conv(node: Node, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *rest = inputs
    node.attributes.setdefault("group", 1)
    bias = _bias(rest[0], x_scale, w_scale) if rest else None
    layer = functools.partial(convolution, node, w=_real(w, w_scale, w_zero), bias=bias)
    return _stored(_channels_first(node, _real(x, x_scale, x_zero), layer), scale, zero)


@converts("QGemm", domain=_DOMAIN)
def _qgemm(node: Node, *inputs: Any) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = _padded(inputs, 9)
    flip_a, flip_b = (bool(node.get(name)) for name in ("transA", "transB"))
    x, w = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero, int(not flip_b))
    x, w = (t.move_axis(0, 1) if f else t for t, f in ((x, flip_a), (w, flip_b)))
    result = x @ w
    if bias is not None:
        result = result + _bias(bias, a_scale, b_scale)
    result = result * node.get("alpha", 1.0)
    return (
        result if scale is None else _stored(result, scale, zero, zero.dtype if zero else a.dtype)
    )


@converts("QLinearAdd", "QLinearMul", domain=_DOMAIN)
def _qlinear_binary(node: Node, *inputs: Any) -> Tensor:
    a, b = _real(*inputs[:3]), _real(*inputs[3:6])
    scale, zero = _padded(inputs[6:], 2)
    return _stored(a + b if node.op == "QLinearAdd" else a * b, scale, zero, inputs[0].dtype)


# The attributes that ONNX's own operator of the same name needs, and that these may leave out.
_UNARY: dict[str, dict[str, Any]] = {
    "AveragePool": {}, "GlobalAveragePool": {}, "LeakyRelu": {"alpha": 0.01}, "Sigmoid": {},
    "Softmax": {"axis": -1},
}  # fmt: skip


@converts(*(f"QLinear{name}" for name in _UNARY), domain=_DOMAIN)
def _qlinear_unary(
    node: Node, x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Any = None
) -> Tensor:
    name = node.op.removeprefix("QLinear")
    attributes = _UNARY[name] | node.attributes
    plain = replace(node, op=name, version=node.get("opset", 13), attributes=attributes)
    layer = functools.partial(CONVERTERS["", name], plain)
    return _stored(_channels_first(node, _real(x, x_scale, x_zero), layer), scale, zero, x.dtype)


@converts("QLinearConcat", domain=_DOMAIN)
def _qlinear_concat(node: Node, scale: Tensor, zero: Tensor, *inputs: Tensor) -> Tensor:
    parts = [_real(*inputs[at : at + 3]) for at in range(0, len(inputs), 3)]  # type: ignore[arg-type]
    return _stored(concat(parts, node["axis"]), scale, zero)


@converts("QLinearWhere", domain=_DOMAIN)
def _qlinear_where(node: Node, condition: Tensor, *inputs: Any) -> Tensor:
    return _stored(where(condition, _real(*inputs[:3]), _real(*inputs[3:6])), *inputs[6:])


@converts("DynamicQuantizeLSTM", domain=_DOMAIN)
def _quantized_lstm(node: Node, x: Tensor, w: Tensor, r: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    def weights(steps: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        scale, zero = (p.reshape((steps.shape[0], 1, -1)) for p in (scale, zero))
        values = steps.cast("float32") - zero.cast("float32")
        return (values * scale).move_axis(1, 2)

    reason = "TensorRT has no LSTM that quantizes its state at each step"
    message = f"{current().label} is quantized but runs in floats: {reason}"
    warnings.warn(message, PrecisionWarning, stacklevel=1)
    inputs = [x, weights(w, *rest[5:7]), weights(r, *rest[7:9]), *rest[:5]]
    attributes = {"direction": "forward"} | node.attributes
    plain = replace(node, op="LSTM", inputs=inputs, attributes=attributes)
    return CONVERTERS["", "LSTM"](plain, *inputs)


def _fields(x: Tensor, name: str, bits: int, rows: int, count: int) -> np.ndarray:
    """Unsigned numbers that are packed into the bytes of each row, the first in the lowest bits."""
    data = known(x, name).reshape(rows, -1, 1)
    fields = data >> np.arange(0, 8, bits, dtype="uint8") & 2**bits - 1
    return fields.reshape(rows, -1)[:, :count]


def _from_fields(
    data: Tensor, scale: Tensor, zero: Tensor | None, bits: int, rows: int, block: int
) -> Tensor:
    """A matrix as onnxruntime stores it in uint8, with blocks along its rows."""
    if bits not in (2, 4, 8) or data.dtype != "uint8":
        raise Unsupported(
            f"it takes weights of 2, 4 or 8 bits in uint8, not {bits} in {data.dtype}"
        )
    codes = known(data, "with the weights")
    width = codes.size * 8 // bits // rows
    scale = scale.reshape((rows, -(-width // block)))
    if zero is None:
        zero = constant(2 ** (bits - 1), "int32")
    elif zero.dtype == "uint8":
        zero = constant(_fields(zero, "with the zero points", bits, rows, scale.shape[1]))  # type: ignore[arg-type]
    else:
        zero = zero.reshape(scale.shape)
    if bits == 4:
        values: Any = PackedArray(codes.ravel(), "uint4", (rows, width))
        steps = Tensor("uint4", (rows, width), values, name=data.name)
    else:
        dtype = "uint8" if bits == 8 else "uint4"
        steps = constant(_fields(data, "with the weights", bits, rows, width), dtype, data.name)
    return dequantized(steps, scale, zero, axis=1, block=block)


@converts("MatMulNBits", domain=_DOMAIN)
def _matmul_nbits(node: Node, x: Tensor, data: Tensor, scale: Tensor, *rest: Any) -> Tensor:
    node.ignore("accuracy_level")  # allows a coarser product, and does not ask for one
    zero, groups, bias = _padded(rest, 3)
    depth, columns, block, bits = node["K"], node["N"], node["block_size"], node.get("bits", 4)
    if min(depth, columns, block) < 1:
        raise Unsupported(f"K={depth}, N={columns} and block_size={block} must all be above 0")
    width = -(-depth // block) * block
    if product(data.shape) * 8 != columns * width * bits:
        raise Unsupported(
            f"its weights {data} are not {columns} rows of {width} values of {bits} bits"
        )
    x = with_size(x, -1, depth)
    if groups is not None:
        order = known(groups, "g_idx")[:depth]
        if (order != np.arange(depth) // block).any():
            raise Unsupported("its g_idx reorders the blocks, which is not supported")
    x = x.pad([(0, 0)] * (x.rank - 1) + [(0, width - depth)])
    weights = _from_fields(data, scale, zero, bits, columns, block)
    result = x @ weights.transpose((1, 0))
    return result if bias is None else result + bias


@converts("GatherBlockQuantized", domain=_DOMAIN, packed=True)
def _gather_blocks(
    node: Node, data: Tensor, indices: Tensor, scale: Tensor, zero: Tensor | None = None
) -> Tensor:
    block, bits = node.get("block_size", 128), node.get("bits", 4)
    axis = data.axis(node.get("quantize_axis", 1))
    if data.dtype != "uint8":
        table = dequantized(data, scale, zero and unpacked(zero), axis=axis, block=block)
    elif axis == data.rank - 1:
        table = _from_fields(data, scale, zero, bits, product(data.shape[:-1]), block)  # type: ignore[arg-type]
        table = table.reshape((*data.shape[:-1], table.shape[1]))
    else:
        raise Unsupported("blocks of uint8 must lie along the last axis")
    return look_up(table, indices, node.get("gather_axis", 0))
