"""Stable sorts and selections. TensorRT's own takes at most 3840 values, and is not stable."""

import numpy as np

from ...ir import sizes
from ...ir.conditions import require
from ...ir.tensor import Tensor, constant
from ...operators.primitives import equal, gather_elements, maximum
from .arithmetic import reduce, select
from .control import scan
from .movement import arange, broadcast_to, gather, with_rank
from .tensor import add_layer

# TensorRT-RTX unrolls the loop for an axis this short, and two of those never finish building.
_SHORT = 16


def sorting_order(x: Tensor, axis: int, descending: bool) -> Tensor:
    """The int32 indices that sort an axis, by a bitonic network. NaN counts as infinity.

    Each pair puts its earlier element at the lower place. So a pair that reaches past the end of
    the axis can be left out, and the length need not be a power of two.
    """
    size = x.shape[axis]
    require(size, None, 2**29, "the sorted axis must have at most 2^29 elements")
    keys = select(x.isnan(), np.inf, x) if x.is_float else x

    def precedes(key: Tensor, at: Tensor, other: Tensor, other_at: Tensor) -> Tensor:
        return (key > other if descending else key < other) | (equal(key, other) & (at < other_at))

    if isinstance(size, int) and 0 < size <= _SHORT:  # A rank is the number that come before.
        keys, at = keys.move_axis(axis, -1), arange(size)
        rows, down = keys.reshape((sizes.product(keys.shape[:-1]), size, 1)), at.along(1, 3)
        ranks = precedes(rows.move_axis(1, 2), at, rows, down).cast("int32").sum([2])
        return select(equal(ranks, at), down, 0).sum([1]).reshape(keys.shape).move_axis(-1, axis)

    def step(
        keys: Tensor, order: Tensor, run: Tensor, half: Tensor, at: Tensor, end: Tensor
    ) -> list[Tensor]:
        """Sorted runs of `run` elements are being merged, by comparisons `half` apart."""
        offset = at - at // (half * 2) * (half * 2)
        is_lower = offset < half
        mirrored = at + (half - offset) * 2 - 1
        partner = select(equal(half, run), mirrored, select(is_lower, at + half, at - half))
        partner = select(partner < end, partner, at)
        other_keys, other_order = gather(keys, partner, axis), gather(order, partner, axis)
        swaps = precedes(keys, order, other_keys, other_order) ^ is_lower.along(axis, x.rank)
        return [select(swaps, other_keys, keys), select(swaps, other_order, order)]

    # The steps are counted beforehand, since a test after each would wait for the host. Those
    # beyond the last that is needed change nothing, so an unknown size is rounded up.
    levels = max(size - 1, 1).bit_length() if isinstance(size, int) else 29
    pairs = [(2**level, 2**k) for level in range(levels) for k in range(level, -1, -1)]
    count: sizes.Size = len(pairs)
    if not isinstance(size, int):
        count = 1 + sum((2 * i + 3) * sizes.less(2**i, size) for i in range(1, levels, 2))
    tables = [constant(column, "int32").narrow(0, 0, count) for column in zip(*pairs, strict=True)]
    places = arange(size)
    order = broadcast_to(places.along(axis, x.rank), x.shape)
    return scan(step, [keys, order], tables, [places, constant(size, "int32")])[1]


def best(x: Tensor, axis: int, k: int, largest: bool) -> tuple[Tensor, Tensor]:
    """The k best values in order, and their int32 indices. Of equal values the first wins.

    TensorRT's layer may pick any of them, so the indices come from selections among distinct keys.
    """
    values, indices = _top(x, axis, k, largest)
    places, steps = arange(x.shape[axis]).along(axis, x.rank), arange(k)
    ranks, last = steps.along(axis, x.rank), values.narrow(axis, k - 1, 1)

    # More elements may equal the last value than there is room for.
    rivals = select(equal(x, last), places, sizes.LARGEST)
    is_last = equal(values, last)
    if k == 1:
        return values, select(is_last, reduce("min", rivals, [axis], keep_dims=True), indices)
    start = reduce("min", select(is_last, ranks, k), [axis], keep_dims=True)
    earliest = gather_elements(_top(rivals, axis, k, False)[1], maximum(ranks - start, 0), axis)
    indices = select(is_last, earliest, indices)

    def before(y: Tensor, distance: int) -> Tensor:
        return gather(y, maximum(steps - distance, 0), axis)

    # Each run of equal values is known by the rank at which it starts, and is sorted by index.
    runs = select(equal(values, before(values, 1)), 0, ranks)
    for doubling in range((k - 1).bit_length()):
        runs = maximum(runs, before(runs, 2**doubling))
    ascending, sources = _top(indices, axis, k, False)
    order = _top(gather_elements(runs, sources, axis) * k + ranks, axis, k, False)[1]
    return values, gather_elements(ascending, order, axis)


def first_best(x: Tensor, axis: int, largest: bool) -> Tensor:
    """The indices of an argmax.

    Asked for one value, the layer gives the first of equals. NVIDIA's ONNX parser relies on that.
    """
    return _top(x, axis, 1, largest)[1]


def selectable(x: Tensor, axis: int) -> tuple[Tensor, int]:
    """``x`` and its axis as the layer takes them: of rank 2 or more, and one of the last four."""
    if x.rank == 1:
        return with_rank(x, 2), 1
    if axis < x.rank - 4:
        x = x.reshape([*x.shape[: axis + 1], sizes.product(x.shape[axis + 1 :])])
    return x, axis


def _top(x: Tensor, axis: int, k: int, largest: bool) -> tuple[Tensor, Tensor]:
    values = add_layer(
        "topk", [x], x.dtype, x.shape_with(axis, k),
        operation="max" if largest else "min", k=k, axis=axis,
        equal=[(sizes.minimum(x.shape[axis], k), k)],
    )  # fmt: skip
    indices = Tensor("int32", values.shape, layer=values.layer)
    assert values.layer
    values.layer.outputs.append(indices)
    return values, indices
