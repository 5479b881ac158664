"""What TVM computes for the importer's own operators, in either generation.

``tensorrt.check_size`` passes a tensor on once a size is within its limits. ``tensorrt.index``
counts indices from the start, once they are all in range. ``tensorrt.expand`` broadcasts, also
along an axis whose size of 1 is known only at run time, which TVM's own operators get wrong.
``tensorrt.trim`` keeps the start of each axis, up to a size that depends on data.
``tensorrt.verify`` raises the message of the first flag that is set. In Relay it gives a 0, for
which ``tensorrt.after`` waits.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tvm import te

from ..ir import sizes
from ..ir.conditions import UNBOUNDED

CHECK_SIZE, INDEX, EXPAND = "tensorrt.check_size", "tensorrt.index", "tensorrt.expand"
TRIM, VERIFY, AFTER = "tensorrt.trim", "tensorrt.verify", "tensorrt.after"

_TWO_FLOATS = {"add": operator.add, "subtract": operator.sub, "minimum": te.min, "maximum": te.max}


def error_text(message: str) -> str:
    """A line of its own in TVM's error, where ``load_library`` finds it."""
    return f"\ntvm-tensorrt: {message}\n"


def size_expr(size: sizes.Size, lookup: Callable[[str], Any]) -> Any:
    """A size in TIR. `lookup` gives each symbol's expression."""
    functions = {"min": te.min, "max": te.max}
    return sizes.evaluate(size, lookup, functions, lambda n: te.const(n, "int64"), _in_float32)


def _in_float32(operation: str, x: Any, y: Any = None) -> Any:
    if operation == "float32":
        return te.const(x, "float32") if isinstance(x, float) else x.astype("float32")
    if operation == "sqrt":  # the casts also keep Relax from taking a call out of its shape
        return te.sqrt(x.astype("float64")).astype("float32")
    if operation in ("multiply", "divide"):
        # In float32, TVM may fuse a product with a sum or divide through a reciprocal. By way of
        # float64, neither changes the rounding.
        x, y = x.astype("float64"), y.astype("float64")
        return (x * y if operation == "multiply" else x / y).astype("float32")
    if y is not None:
        return _TWO_FLOATS[operation](x, y)
    return getattr(te, operation.replace("round", "nearbyint"))(x).astype("int64")


def within(size: Any, low: int, high: int) -> Any:
    """TVM's simplifier overflows on a limit that stands for none, so those are left out."""
    tests = [size >= low] * (low > -UNBOUNDED) + [size <= high] * (high < UNBOUNDED)
    return te.all(*tests)


def expand(x: Any, shape: Sequence[Any]) -> Any:
    def element(*at: Any) -> Any:
        return x(*(te.if_then_else(n == 1, 0, 1) * i for i, n in zip(at, x.shape, strict=True)))

    return te.compute(shape, element, name="expand")


def trim(x: Any, shape: Sequence[Any]) -> Any:
    """Relax would test a plain copy for being a reshape, and its test fails on some sizes."""

    def element(*at: Any) -> Any:
        inside = te.all(*(i < n for i, n in zip(at, x.shape, strict=True)))
        return te.if_then_else(inside, x(*at), x(*[0] * len(at)))

    return te.compute(shape, element, name="trim")


def one_of(vector: Any, index: int) -> Any:
    return te.compute((1,), lambda _: vector[index], name="one_of")


def strays(indices: Any, size: Any) -> Any:
    """How many of the indices are out of range, as a vector of one."""
    axes = [te.reduce_axis((0, n), f"k{axis}") for axis, n in enumerate(indices.shape)]
    index = indices(*axes).astype("int64")
    stray = te.any(index < -size[0], index >= size[0]).astype("int64")
    return te.compute((1,), lambda _: te.sum(stray, axes) if axes else stray, name="strays")


def from_start(indices: Any, size: Any) -> Any:
    def element(*at: Any) -> Any:
        index = indices(*at)
        return te.if_then_else(index < 0, index + size[0].astype(indices.dtype), index)

    return te.compute(indices.shape, element, name="from_start")


def after(x: Any, zero: Any) -> Any:
    """A copy of ``x`` that waits for a check, whose result is a vector of one 0."""
    blank = te.const(0, x.dtype)
    return te.compute(
        x.shape, lambda *at: te.if_then_else(zero[0] == 0, x(*at), blank), name="after"
    )
