"""Arithmetic, comparisons, logic and casts."""

import functools

import numpy as np

from ....ir.tensor import Tensor
from ....operators.builder import check_dtype
from ....operators.primitives import binary, full, maximum, minimum, unary, where, with_sign_of
from ..node import Node, converts, converts_to

_FLOAT_FUNCTIONS = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Sigmoid Sin"
_UNARY = {op: op.lower() for op in f"{_FLOAT_FUNCTIONS} Sinh Sqrt Tan Tanh Abs Sign IsNaN".split()}
_UNARY |= {"Neg": "negative", "Not": "logical_not", "BitwiseNot": "bitwise_not", "Relu": "relu"}
_BINARY = {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Equal": "equal",
    "Less": "less", "LessOrEqual": "less_equal",
    "Greater": "greater", "GreaterOrEqual": "greater_equal",
    **{op: f"logical_{op.lower()}" for op in ("And", "Or", "Xor")},
    **{f"Bitwise{op}": f"bitwise_{op.lower()}" for op in ("And", "Or", "Xor")},
}  # fmt: skip

converts_to("Reciprocal", lambda x: 1 / x)
converts_to("Round", Tensor.round)
converts_to("Where", where)


@converts(*_UNARY)
def _unary(node: Node, x: Tensor) -> Tensor:
    is_float_function = node.op in (*_FLOAT_FUNCTIONS.split(), "Sinh", "Tan", "IsNaN")
    if (is_float_function and x.dtype == "bfloat16") or (node.op == "Erf" and not x.is_float):
        result = unary(_UNARY[node.op], x.cast("float32"))
        return result.cast(x.dtype) if result.is_float else result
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
        base = x if exponent.dtype == x.dtype else x.widened()
    elif not exponent.rank and (count := next((n for n in range(1, 9) if exponent.is_all(n)), 0)):
        return functools.reduce(Tensor.__mul__, [x] * count)
    else:
        base = x.cast("float64")
    return (base ** exponent.cast(base.dtype)).cast(x.dtype)


@converts("Mod")
def _modulo(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if not a.is_float:
        return binary("mod" if node["fmod"] else "floor_mod", a, b)
    rest = binary("mod", a.widened(), b.widened()).cast(a.dtype)
    return rest if node["fmod"] else with_sign_of(rest, b)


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
    x = x if least is None else maximum(x, least)
    return x if most is None else minimum(x, most)


@converts("Cast", "CastLike")
def _cast(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    dtype = node.dtype("to") if like is None else like.dtype
    check_dtype(dtype)
    node.ignore("saturate", "round_mode")  # These are for 8-bit floats.
    return x.cast(dtype)
