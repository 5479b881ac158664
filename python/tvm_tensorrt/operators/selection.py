"""Selections whose number depends on data: by a mask, by rank, or of distinct values."""

import numpy as np

from ..ir import sizes
from ..ir.conditions import at_most, require
from ..ir.graph import LARGEST_K
from ..ir.sizes import Size, product
from ..ir.tensor import Tensor, constant, current, extreme
from . import padded, primitives


def true_places(mask: Tensor) -> Tensor:
    """The indices at which a boolean vector is true, in order."""
    if mask.is_constant:
        return constant(mask.data.nonzero()[0], "int64")
    mask = padded.filled(mask, False)
    places, total = padded.true_first(mask)
    return places.narrow(0, 0, current().masks.true_count(mask, total))


def nonzero(x: Tensor) -> Tensor:
    """A row of indices for each axis.

    Selections by one mask get one count, so that their sizes are known to agree.
    """
    cache = current().cache
    if ("nonzero", x) not in cache:
        mask = padded.filled(x.cast("bool"), False)
        shape = mask.shape or (1,)
        places = true_places(mask.reshape([product(shape)]))
        rows = []
        for size in shape[:0:-1]:
            above = places / sizes.maximum(size, 1)
            rows.append(places - above * size)
            places = above
        cache["nonzero", x] = primitives.stack([places, *rows[::-1]], 0)
    return cache["nonzero", x]


def top_k(x: Tensor, k: Tensor, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    """The best values in order, and their indices. The scalar ``k`` may depend on data."""
    size, room = x.shape[axis], padded.whole(x).shape[axis]
    if k.data is None:
        padded.require_true((k >= 0) & (k <= size), f"its k must be from 0 to {size}")
        count = padded.counted(primitives.minimum(primitives.maximum(k, 0), size), room, like=k)
    else:
        (count,) = primitives.sizes_of(k)
        for spare in (count, size - count):
            require(spare, 0, None, f"it asks for {count} of {size} elements")
    shape = x.shape_with(axis, count)
    if 0 in shape:
        return primitives.full(shape, 0, x.dtype), primitives.full(shape, 0, "int64")

    # A fixed number is selected, which is then cut to k.
    most = sizes.bounds(padded.counts().room(count))[1]
    if most > LARGEST_K and not isinstance(count, int):
        indices = primitives.argsort(x, largest, axis).narrow(axis, 0, count)
        return x.gather_elements(indices, axis), indices
    keys = primitives.sortable(x)
    values, indices = (
        _first(y, x, axis, count) for y in _best(keys, axis, most, largest, at_most(most, size))
    )
    if x.dtype == "uint64":
        return x.gather_elements(indices, axis), indices
    return values.cast(x.dtype), indices


def _first(selected: Tensor, x: Tensor, axis: int, count: Size) -> Tensor:
    """From the selection in the whole tensor, that in `x`."""
    shape = x.shape_with(axis, selected.shape[axis])
    return padded.padded(selected, shape).narrow(axis, 0, count)


def _select(keys: Tensor, axis: int, k: int, largest: bool) -> list[Tensor]:
    shape = keys.shape_with(axis, k)
    types = {0: (shape, keys.dtype), 1: (shape, "int64")}
    return current().call_for_tuple("topk", [keys], types, k=k, axis=axis, largest=largest)


def _best(keys: Tensor, axis: int, k: int, largest: bool, has_enough: bool) -> list[Tensor]:
    """The k best values of the whole tensor and their indices. Padding comes last."""
    if has_enough and axis not in padded.counts().axes(keys):
        return _select(padded.whole(keys), axis, k, largest)
    worst = extreme(keys.dtype, largest=not largest)
    # A selection may put anything on either side of a NaN.
    ordered = primitives.where(keys.isnan(), np.inf, keys) if keys.is_float else keys
    ordered, keys = padded.filled(ordered, worst, [axis]), padded.whole(keys)
    if not at_most(k, keys.shape[axis]):
        ordered, keys = (padded.extended(y, axis, k, worst) for y in (ordered, keys))
    indices = _select(ordered, axis, k, largest)[1]  # a true element comes before equal padding
    return [keys.gather_elements(indices, axis), indices]


def _runs(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along the last axis: the sorted order, where new values start in it, and the ranks."""
    axis, places = keys.rank - 1, primitives.arange(keys.shape[-1])
    order = primitives.argsort(keys)
    ordered = keys.gather_elements(order, axis)
    before = ordered.take(primitives.maximum(places - 1, 0), axis)
    is_first = primitives.equal(places, 0) | primitives.binary("not_equal", ordered, before)
    ones = is_first.cast("int64")
    ranks = primitives.same_type("cumsum", ones, axis=axis, exclusive=False) - 1
    return order, is_first, ranks.gather_elements(primitives.argsort(order), axis)


def _row_keys(x: Tensor, axis: int) -> Tensor:
    """A number for each slice along an axis, in the order of a dictionary.

    Each round ranks every column and joins neighbouring ranks, so d columns take log d sorts.
    """
    width = sizes.static(product(x.shape_with(axis, 1)), "slices' size")
    keys = x.move_axis(axis, -1).reshape((width, x.shape[axis]))
    while width > 1:
        ranks, firsts = _runs(keys)[2], np.arange(0, width, 2)
        high, low = (ranks.take(constant(firsts + i, "int64"), 0) for i in (0, 1))
        keys, width = high * 2**31 + low, len(firsts)
    return keys.squeeze(0) if width else primitives.arange(x.shape[axis]) * 0


def distinct(x: Tensor, axis: int, ascending: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Of the distinct slices: where each first is, which of them each slice is, and how often.

    Unless ``ascending``, they are in the order in which they first occur.
    """
    order, is_first, inverse = _runs(_row_keys(x, axis))
    starts = true_places(is_first)
    (count,) = starts.shape
    following = primitives.arange(count) + 1
    ends = primitives.where(
        following < count, starts.take(primitives.minimum(following, count - 1), 0), x.shape[axis]
    )
    firsts, counts = order.take(starts, 0), ends - starts
    if not ascending:
        order = primitives.argsort(firsts)
        firsts, counts = firsts.take(order, 0), counts.take(order, 0)
        inverse = primitives.argsort(order).take(inverse, 0)
    return firsts, inverse, counts
