"""Reductions and running sums."""

import functools

from ....ir.conditions import at_most
from ....ir.sizes import product
from ....ir.tensor import Tensor, constant, current, extreme
from ....operators import padded
from ....operators.primitives import arg_reduce, equal, reduce, same_type, where
from ..node import Node, converts, known

_PLAIN = {f"Reduce{name}": name.lower() for name in ("Sum", "Prod", "Max", "Min", "Mean")}


def _axes(node: Node, x: Tensor, given: Tensor | None) -> list[int]:
    axes, empty_is_none = node.integers("axes", given), node.get("noop_with_empty_axes")
    return axes or ([] if empty_is_none else list(range(x.rank)))


@converts(*_PLAIN)
def _plain(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    name, keep = _PLAIN[node.op], bool(node["keepdims"])
    along = sorted({x.axis(axis) for axis in _axes(node, x, axes)})
    count = product(x.shape[axis] for axis in along)
    if name in ("max", "min") and x.is_float and x.data is None and count not in (0, 1):
        exact = functools.partial(_extreme, name, along, keep)
        if 0 in x.shape or padded.counts().among(x.shape):
            return exact(x)[0]
        return current().composite(name, [x], exact, axis=along, keepdims=keep)[0]
    result = reduce(name, x, along, keep)
    if name == "mean" and x.is_float and not at_most(1, count):  # onnxruntime's is 0, not NaN
        return where(constant(count, "int64") > 0, result, 0)
    return result


def _extreme(name: str, axes: list[int], keep: bool, x: Tensor) -> list[Tensor]:
    """TVM starts from the last finite number, which is wrong for infinities and an empty axis."""
    start = extreme(x.dtype, largest=name == "min")
    only_start = equal(x, start).cast("int32").min(axes, keep) > 0
    return [where(only_start, start, reduce(name, x, axes, keep))]


@converts("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp")
def _composite(node: Node, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes, keep, dtype = _axes(node, x, given), bool(node["keepdims"]), x.dtype
    if node.op == "ReduceL1":
        return x.abs().sum(axes, keep)
    if node.op == "ReduceSumSquare":
        return (x * x).sum(axes, keep)
    x = x.widened() if x.is_float else x.cast("float64")
    if node.op == "ReduceL2":
        return (x * x).sum(axes, keep).sqrt().cast(dtype)
    if node.op == "ReduceLogSum":
        return x.sum(axes, keep).log().cast(dtype)
    peak = x.max(axes)
    peak = where(peak.abs() < float("inf"), peak, 0)
    total = (x - peak).exp().sum(axes, keep)
    return (total.log() + peak.reshape(total.shape)).cast(dtype)


@converts("ArgMax", "ArgMin")
def _arg(node: Node, x: Tensor) -> Tensor:
    name, axis, keep = node.op.lower(), x.axis(node["axis"]), bool(node["keepdims"])
    if not node.get("select_last_index"):
        return arg_reduce(name, x, axis, keep)
    return (x.shape[axis] - 1) - arg_reduce(name, x.flip(axis), axis, keep)


@converts("CumSum", "CumProd")
def _cumulative(node: Node, x: Tensor, given: Tensor) -> Tensor:
    axis = x.axis(known(given, "axis").item())
    x = x.flip(axis) if node["reverse"] else x
    x = same_type(node.op.lower(), x, axis=axis, exclusive=bool(node["exclusive"]))
    return x.flip(axis) if node["reverse"] else x
