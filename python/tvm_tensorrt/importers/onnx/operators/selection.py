"""Selections whose number depends on data: by a mask, by rank, or of distinct values."""

from ....ir import sizes
from ....ir.tensor import Tensor, constant, current
from ....operators import selection
from ..node import Node, converts, converts_to

converts_to("NonZero", selection.nonzero)


@converts("Compress")
def _compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    if node.get("axis") is None:
        x = x.flatten()
    axis, cache = x.axis(node.get("axis", 0)), current().cache
    length = sizes.minimum(condition.shape[0], x.shape[axis])
    if (key := ("places", condition, length)) not in cache:
        cache[key] = selection.true_places(condition.narrow(0, 0, length))
    return x.take(cache[key], axis)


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
