"""A stable sort of any length. TensorRT's own selects at most 3840 values, and is not stable."""

import numpy as np

from ...ir.conditions import require
from .arithmetic import equal, select, unary
from .casting import cast, single, widened
from .control import while_loop
from .movement import along, arange, broadcast_to, gather
from .tensor import Tensor, constant, known


def sorting_order(x: Tensor, axis: int, descending: bool) -> Tensor:
    """The int32 indices that sort an axis, by a bitonic network. NaN counts as infinity.

    Each pair puts its earlier element at the lower place. So a pair that reaches past the end of
    the axis can be left out, and the length need not be a power of two.
    """
    size = x.shape[axis]
    require(size, None, 2**29, "the sorted axis must have at most 2^29 elements")
    keys = single(widened(cast(x, "int32") if x.dtype == "bool" else x))
    if keys.is_float:
        keys = select(unary("isnan", keys), np.inf, keys)

    def step(
        _: Tensor, run: Tensor, half: Tensor, keys: Tensor, order: Tensor, at: Tensor, end: Tensor
    ) -> list[Tensor]:
        """Sorted runs of `run` elements are being merged, by comparisons `half` apart."""
        offset = at - at // (half * 2) * (half * 2)
        is_lower = offset < half
        mirrored = at + (half - offset) * 2 - 1
        partner = select(equal(half, run), mirrored, select(is_lower, at + half, at - half))
        partner = select(partner < end, partner, at)
        other_keys, other_order = gather(keys, partner, axis), gather(order, partner, axis)
        leads = keys > other_keys if descending else keys < other_keys
        leads = leads | (equal(keys, other_keys) & (order < other_order))
        swaps = leads ^ along(is_lower, [axis], x.rank)
        merged = equal(half, 1)
        run = select(merged, run * 2, run)
        half = select(merged, run, half // 2)
        keys, order = select(swaps, other_keys, keys), select(swaps, other_order, order)
        return [run < end, run, half, keys, order]

    places, end, one = arange(size), known(size, "int32"), constant(1, "int32")
    order = broadcast_to(along(places, [axis], x.rank), x.shape)
    return while_loop(step, [one < end, one, one, keys, order], [places, end])[4]
