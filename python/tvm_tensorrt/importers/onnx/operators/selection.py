"""Selections whose number depends on data: by a mask, by rank, or of distinct values."""

from ....ir import sizes
from ....ir.tensor import Tensor, constant, current
from ....operators import selection
from ..node import Node, converts


@converts("NonZero")
def _non_zero(node: Node, x: Tensor) -> Tensor:
    return selection.nonzero(x)


@converts("Compress")
def _compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    if node.get("axis") is None:
        x = x.flatten()
    axis, cache = x.axis(node.get("axis", 0)), current().cache
    length = sizes.minimum(condition.shape[0], x.shape[axis])
    if ("places", condition, length) not in cache:
        cache["places", condition, length] = selection.true_places(condition.narrow(0, 0, length))
    return x.take(cache["places", condition, length], axis)


@converts("TopK")
def _top_k(node: Node, x: Tensor, given: Tensor | None = None) -> tuple[Tensor, Tensor]:
    axis, largest = x.axis(node["axis"]), bool(node.get("largest", 1))
    node.ignore("sorted")
    k = constant(node["k"], "int64") if given is None else given.reshape(())
    return selection.top_k(x, k, axis, largest)


@converts("Unique")
def _unique(node: Node, x: Tensor) -> tuple[Tensor, ...]:
    if node.get("axis") is None:
        x = x.flatten()
    axis = x.axis(node.get("axis", 0))
    firsts, inverse, counts = selection.distinct(x, axis, bool(node["sorted"]))
    return x.take(firsts, axis), firsts, inverse, counts
