"""Arithmetic, comparisons, logic and casts."""

import functools

import numpy as np

from ....errors import Unsupported
from ....ir.tensor import DTYPES, Tensor
from ....operators.primitives import binary, full, maximum, minimum, unary, where
from ..node import Node, converts

_FLOAT_FUNCTIONS = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Sigmoid Sin"
_UNARY = {op: op.lower() for op in f"{_FLOAT_FUNCTIONS} Sinh Sqrt Tan Tanh Abs Sign IsNaN".split()}
_UNARY |= {"Neg": "negative", "Not": "logical_not", "BitwiseNot": "bitwise_not", "Relu": "relu"}
_BINARY = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
}


@converts(*_UNARY)
def _unary(node: Node, x: Tensor) -> Tensor:
    if node.op == "Erf" and not x.is_float:
        return unary("erf", x.cast("float32")).cast(x.dtype)
    if node.op in (*_FLOAT_FUNCTIONS.split(), "Sinh", "Tan", "IsNaN") and x.dtype == "bfloat16":
        return unary(_UNARY[node.op], x.widened()).cast("bool" if node.op == "IsNaN" else x.dtype)
    return unary(_UNARY[node.op], x)


def _aligned(node: Node, a: Tensor, b: Tensor) -> Tensor:
    """Before operator set 7, an attribute says where the second operand's axes start."""
    axis = node.get("axis")
    if not node.get("broadcast") or axis is None:
        return b
    return b.reshape(b.shape + (1,) * (a.rank - b.rank - a.axis(axis)))


@converts(*_BINARY)
def _binary(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == "bool" and node.op in ("Add", "Mul"):  # as PyTorch's exporter writes them
        return a | b if node.op == "Add" else a & b
    return binary(_BINARY[node.op], a, _aligned(node, a, b))


@converts("Max", "Min", "Sum", "Mean")
def _variadic(node: Node, *xs: Tensor) -> Tensor:
    name = {"Max": "maximum", "Min": "minimum"}.get(node.op, "add")
    result = functools.reduce(functools.partial(binary, name), xs)
    return result / len(xs) if node.op == "Mean" else result


@converts("Pow")
def _power(node: Node, x: Tensor, exponent: Tensor) -> Tensor:
    exponent = _aligned(node, x, exponent)
    if x.is_float:
        if exponent.dtype != x.dtype:
            wide = x.widened()
            return binary("power", wide, exponent.cast(wide.dtype)).cast(x.dtype)
        return binary("power", x, exponent)
    if not exponent.rank and (count := next((n for n in range(1, 9) if exponent.is_all(n)), 0)):
        return functools.reduce(Tensor.__mul__, [x] * count)
    return binary("power", x.cast("float64"), exponent.cast("float64")).cast(x.dtype)


@converts("Mod")
def _modulo(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if not a.is_float:
        return binary("mod" if node["fmod"] else "floor_mod", a, b)
    rest = binary("mod", a.widened(), b.widened()).cast(a.dtype)
    if node["fmod"]:
        return rest
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


@converts("BitShift")
def _shift(node: Node, x: Tensor, count: Tensor) -> Tensor:
    bits = 8 * np.dtype(x.dtype).itemsize
    # A shift by the width or more is undefined in TVM, and shifts everything out in ONNX.
    within = (count < bits) & (count >= 0)
    count = where(within, count, bits - 1)
    if node["direction"] == "LEFT":
        return where(within, binary("left_shift", x, count), 0)
    shifted = binary("right_shift", x, count)
    return where(within, shifted, 0) if x.dtype.startswith("u") else shifted


@converts("Reciprocal")
def _reciprocal(node: Node, x: Tensor) -> Tensor:
    return 1 / x


@converts("Round")
def _round(node: Node, x: Tensor) -> Tensor:
    return x.round()


@converts("IsInf")
def _is_infinite(node: Node, x: Tensor) -> Tensor:
    x, largest = x.widened(), float(np.finfo(x.widened().dtype).max)
    above = x > largest if node["detect_positive"] else full(x.shape, False, "bool")
    return above | (x < -largest) if node["detect_negative"] else above


@converts("Clip")
def _clip(node: Node, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    def bound(given: Tensor | None, name: str) -> Tensor | float | None:
        if given is None:
            number = node.get(name)
            return number if number is not None and abs(number) < 3.4e38 else None
        return given.data.item() if given.is_constant else given.reshape(())

    least, most = bound(low, "min"), bound(high, "max")
    if least is not None and most is not None:
        return x.clip(least, most)
    if least is not None:
        return maximum(x, least)
    return x if most is None else minimum(x, most)


@converts("Where")
def _where(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return where(condition, a, b)


@converts("Cast", "CastLike")
def _cast(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    dtype = node.dtype("to") if like is None else like.dtype
    if dtype not in DTYPES:
        raise Unsupported(f"tensors of type {dtype} are not supported")
    node.ignore("saturate", "round_mode")  # These are for 8-bit floats.
    return x.cast(dtype)
