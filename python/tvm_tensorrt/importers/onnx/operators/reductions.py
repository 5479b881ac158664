"""Reductions, running sums and selections of the largest."""

from ....conditions import require
from .. import ops
from ..builders import current
from ..node import Node, converts, known
from ..tensor import Refusal, Tensor

_PLAIN = {f"Reduce{name}": name.lower() for name in ("Sum", "Prod", "Max", "Min", "Mean")}


def _axes(node: Node, x: Tensor, given: Tensor | None) -> list[int]:
    axes, empty_is_none = node.integers("axes", given), node.get("noop_with_empty_axes")
    return axes or ([] if empty_is_none else list(range(x.rank)))


@converts(*_PLAIN)
def _plain(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return ops.reduce(_PLAIN[node.op], x, _axes(node, x, axes), bool(node["keepdims"]))


@converts("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def _composite(node: Node, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes, keep, dtype = _axes(node, x, given), bool(node["keepdims"]), x.dtype
    if node.op == "ReduceL1":
        return ops.reduce("sum", ops.unary("abs", x), axes, keep)
    if node.op == "ReduceSumSquare":
        return ops.reduce("sum", x * x, axes, keep)
    x = ops.widened(x) if x.is_float else ops.cast(x, "float64")
    if node.op == "ReduceL2":
        return ops.cast(ops.unary("sqrt", ops.reduce("sum", x * x, axes, keep)), dtype)
    if node.op == "ReduceLogSum":
        return ops.cast(ops.unary("log", ops.reduce("sum", x, axes, keep)), dtype)
    peak = ops.reduce("max", x, axes)
    peak = ops.where(ops.unary("abs", peak) < float("inf"), peak, 0)
    total = ops.reduce("sum", ops.unary("exp", x - peak), axes, keep)
    return ops.cast(ops.unary("log", total) + ops.reshape(peak, total.shape), dtype)


@converts("ArgMax", "ArgMin")
def _arg(node: Node, x: Tensor) -> Tensor:
    name, axis, keep = node.op.lower(), ops.axis_of(node["axis"], x.rank), bool(node["keepdims"])
    if not node.get("select_last_index"):
        return ops.arg_reduce(name, x, axis, keep)
    return (x.shape[axis] - 1) - ops.arg_reduce(name, _reversed(x, axis), axis, keep)


def _reversed(x: Tensor, axis: int) -> Tensor:
    return ops.narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


@converts("CumSum", "CumProd")
def _cumulative(node: Node, x: Tensor, given: Tensor) -> Tensor:
    axis = ops.axis_of(known(given, "axis").item(), x.rank)
    x = _reversed(x, axis) if node["reverse"] else x
    x = ops.same_type(node.op.lower(), x, axis=axis, exclusive=bool(node["exclusive"]))
    return _reversed(x, axis) if node["reverse"] else x


@converts("TopK")
def _top_k(node: Node, x: Tensor, given: Tensor | None = None) -> tuple[Tensor, Tensor]:
    axis, largest = ops.axis_of(node["axis"], x.rank), bool(node.get("largest", 1))
    node.ignore("sorted")
    size = x.shape[axis]
    (count,) = [node["k"]] if given is None else ops.sizes_of(given)
    for room in (count, size - count):
        require(room, 0, None, f"it asks for {count} of {size} elements")
    # Where k is known only at run time, sort everything and then cut.
    sorted_count = count if isinstance(count, int) and count else size
    if not isinstance(sorted_count, int):
        raise Refusal("both k and the size of its axis are known only at run time")
    shape = (*x.shape[:axis], sorted_count, *x.shape[axis + 1 :])
    keys = ops.sortable(x)
    types = {0: (shape, keys.dtype), 1: (shape, "int64")}
    values, indices = current().call_for_tuple(
        "topk", [keys], types, k=sorted_count, axis=axis, largest=largest
    )
    values = (
        ops.gather_elements(x, indices, axis) if x.dtype == "uint64" else ops.cast(values, x.dtype)
    )
    return ops.narrow(values, axis, 0, count), ops.narrow(indices, axis, 0, count)
