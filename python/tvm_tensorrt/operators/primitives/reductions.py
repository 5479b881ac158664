"""Primitives that combine many elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import folding
from ...ir.conditions import require
from ...ir.shapes import reduced
from ...ir.sizes import Shape, maximum, product
from ...ir.tensor import Tensor, constant, current, extreme
from .elementwise import binary
from .layout import agree, assume, broadcast_shapes, conform, full


def same_type(name: str, x: Tensor, *others: Tensor, **attrs: Any) -> Tensor:
    """A primitive whose result has its first operand's type, and that is never folded."""
    return current().call(name, [x, *others], x.shape, x.dtype, **attrs)


def reduce(name: str, x: Tensor, axes: Sequence[int], keep: bool = True) -> Tensor:
    """`sum`, `prod`, `max`, `min` or `mean`."""
    axes = sorted({x.axis(axis) for axis in axes})
    shape = reduced(x.shape, axes, keep)
    if all(x.shape[axis] == 1 for axis in axes):
        return x.reshape(shape)
    if x.dtype == "bool":
        return reduce(name, x.cast("int32"), axes, keep) > 0
    if any(x.shape[axis] == 0 for axis in axes):
        if name in ("max", "min"):
            return full(shape, extreme(x.dtype, largest=name == "min"), x.dtype)
        return full(shape, {"sum": 0, "prod": 1, "mean": np.nan}[name], x.dtype)
    if name == "mean" and not x.is_float:
        return reduce("sum", x, axes, keep) / maximum(product(x.shape[axis] for axis in axes), 1)
    if (data := folding.reduce(name, x, axes, keep)) is not None:
        return constant(data, x.dtype)
    return current().call(name, [x], shape, x.dtype, axis=axes, keepdims=bool(keep))


def arg_reduce(name: str, x: Tensor, axis: int, keep: bool) -> Tensor:
    """`argmax` or `argmin`: the first of equal elements."""
    if isinstance(x.shape[axis], int):
        require(x.shape[axis], 1, None, "it searches an empty axis")
    if x.is_constant:
        return constant(getattr(np, name)(x.data, axis, keepdims=keep), "int64")
    shape = reduced(x.shape, [axis], keep)
    return current().call(name, [x], shape, "int64", axis=axis, keepdims=keep)


def sortable(x: Tensor) -> Tensor:
    """Values in the same order, of a type that TVM sorts."""
    if x.dtype in ("float32", "float64", "int32", "int64"):
        return x
    if x.dtype == "uint64":
        # Flipping the top bit maps the unsigned range onto the signed one.
        return binary("bitwise_xor", x.cast("int64"), -(2**63))
    return x.cast("float32" if x.is_float else "int64" if x.dtype == "uint32" else "int32")


def argsort(x: Tensor, descending: bool = False, axis: int = -1, dtype: str = "int64") -> Tensor:
    """Equal elements keep their order."""
    attrs = {"axis": x.axis(axis), "descending": descending, "dtype": dtype}
    return current().call("argsort", [sortable(x)], x.shape, dtype, **attrs)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As NumPy's."""
    if a.dtype != b.dtype or not a.rank or not b.rank:
        raise Unsupported(f"{a} and {b} cannot be multiplied")
    if b.rank == 1:
        return matmul(a, b.unsqueeze(1)).squeeze(-1)
    if a.rank == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-2)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, depth, columns = a.shape[-2], agree(a.shape[-1], b.shape[-2]), b.shape[-1]
    shape = (*batch, rows, columns)
    if depth == 0:
        return full(shape, 0, a.dtype)
    if a.is_constant and b.is_constant and folding.foldable(shape, a, b):
        return constant(a.widened().data @ b.widened().data, a.dtype)
    if current().infers_types:
        a = conform(assume(a, a.shape_with(a.rank - 1, depth)), (*batch, rows, depth))
        b = conform(assume(b, b.shape_with(b.rank - 2, depth)), (*batch, depth, columns))
    if "matmul" in current().emitters:
        return current().call("matmul", [a, b], shape, a.dtype)
    return _relay_matmul(a, b.move_axis(-1, -2), shape)


def _relay_matmul(a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    """Relay multiplies only at ranks 2 and 3, and by a transposed right operand."""
    *batch, rows, columns = shape
    if not batch:
        return current().call("dense", [a, b], shape, a.dtype)

    def flat(x: Tensor) -> Tensor:
        if product(x.shape[:-2]) != 1:
            x = x.broadcast_to((*batch, *x.shape[-2:]))
        return x.reshape((product(x.shape[:-2]), *x.shape[-2:]))

    flat_shape = (product(batch), rows, columns)
    return current().call("batch_matmul", [flat(a), flat(b)], flat_shape, a.dtype).reshape(shape)
