"""Primitives that work element by element, on numbers and on sizes."""

import functools
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import folding, shapes
from ...ir.sizes import Shape
from ...ir.tensor import Operand, Tensor, constant, current
from .layout import broadcast_to, conform

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1}
_NEUTRAL |= {"logical_and": 1, "logical_or": 0}
_WRAPS = ("add", "subtract", "multiply")
_COMMUTES = ("add", "multiply", "logical_and", "logical_or")


def unary(name: str, x: Tensor) -> Tensor:
    dtype = "bool" if name in ("isnan", "isinf") else x.dtype
    if name in ("floor", "ceil") and not x.is_float:
        return x
    if (data := folding.elementwise(name, x.shape, x)) is not None:
        return constant(data, dtype)
    return current().call(name, [x], x.shape, dtype)


def binary(name: str, left: Operand, right: Operand) -> Tensor:
    a, b = _operands(left, right)
    dtype = "bool" if name in _COMPARISONS else a.dtype
    shape = shapes.broadcast(a.shape, b.shape)
    if (data := folding.elementwise(name, shape, a, b)) is not None:
        return constant(data, dtype)
    if dtype == "int32" and a.data is not None and b.data is not None and name in _WRAPS:
        # It may overflow, which TVM leaves undefined. A narrowing cast wraps.
        return cast(binary(name, cast(a, "int64"), cast(b, "int64")), dtype)
    if same := unchanged(name, a, b, shape):
        return same
    if name == "floor_divide" and name not in current().emitters:
        return unary("floor", a / b) if a.is_float else (a - a % b) / b
    if name == "floor_mod" and name not in current().emitters:
        # Relay's operator fails in LLVM once it is vectorized.
        return with_sign_of(binary("mod", a, b), b)
    return current().call(name, [conform(a, shape), conform(b, shape)], shape, dtype)


def unchanged(name: str, a: Tensor, b: Tensor, shape: Shape) -> Tensor | None:
    """The operand that is the result, where the other is a 0 that is added, or the like."""
    pairs = [(a, b), (b, a)][: (name in _NEUTRAL) + (name in _COMMUTES)]
    return next((x for x, y in pairs if x.shape == shape and y.is_all(_NEUTRAL[name])), None)


def with_sign_of(rest: Tensor, divisor: Tensor) -> Tensor:
    """The remainder of a floored division, from that of a truncated one."""
    return where(((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0)), rest + divisor, rest)


equal, minimum, maximum = (functools.partial(binary, f) for f in ("equal", "minimum", "maximum"))


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    numbers = isinstance(low, int | float) and isinstance(high, int | float)
    # TVM's clip applies the bounds in the other order, and holds them as doubles.
    if numbers and x.is_float and x.data is None and -np.inf < low <= high < np.inf:  # type: ignore[operator]
        return current().call("clip", [x], x.shape, x.dtype, low=float(low), high=float(high))  # type: ignore[arg-type]
    return minimum(maximum(x, low), high)


def where(condition: Tensor, then: Operand, otherwise: Operand) -> Tensor:
    a, b = _operands(then, otherwise)
    shape = shapes.broadcast(condition.shape, a.shape, b.shape)
    if (data := folding.elementwise("where", shape, condition, a, b)) is not None:
        return constant(data, a.dtype)
    for choice, x in ((True, a), (False, b)):
        if condition.is_all(choice):
            return broadcast_to(x, shape)
    return current().call("where", [conform(x, shape) for x in (condition, a, b)], shape, a.dtype)


def cast(x: Tensor, dtype: str) -> Tensor:
    if x.dtype == dtype:
        return x
    if (data := folding.cast(x, dtype)) is not None:
        return constant(data, dtype, x.name)
    if dtype == "bool" and x.is_float:
        # TVM's cast and its `!=` both take NaN for zero.
        return binary("not_equal", x, 0) | unary("isnan", widened(x))
    return current().call("cast", [x], x.shape, dtype, dtype=dtype)


def widened(x: Tensor) -> Tensor:
    """16-bit floats as float32, for formulas whose steps would overflow or lose too much."""
    return cast(x, "float32") if x.dtype in ("float16", "bfloat16") else x


def round_half_even(x: Tensor) -> Tensor:
    if "round" in current().emitters or folding.elementwise("round", x.shape, x) is not None:
        return unary("round", x)
    # Relay's round takes halves away from zero.
    low = unary("floor", x)
    odd = unary("floor", low * 0.5) * 2 < low
    return where((x - low > 0.5) | (equal(x - low, 0.5) & odd), low + 1, low)


def float_step(operation: str, *operands: Any) -> Tensor:
    """For `sizes.evaluate`: a step of a size that is computed through floats."""
    x = operands[0]
    if operation == "float32":
        return cast(x, "float32") if isinstance(x, Tensor) else constant(x, "float32")
    if operation == "where":
        return where(x > 0, *operands[1:])
    if len(operands) == 2:
        return binary(operation, *operands)
    result = round_half_even(x) if operation == "round" else unary(operation, x)
    return result if operation == "sqrt" else cast(result, "int64")


def _operands(left: Operand, right: Operand) -> tuple[Tensor, Tensor]:
    dtype = next((x.dtype for x in (left, right) if isinstance(x, Tensor)), "int64")
    a, b = (x if isinstance(x, Tensor) else constant(x, dtype) for x in (left, right))
    if a.dtype != b.dtype:
        raise Unsupported(f"its operands {a} and {b} differ in type")
    return a, b
