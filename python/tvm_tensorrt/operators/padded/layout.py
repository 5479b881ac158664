"""Going between a padded tensor and the whole one behind it."""

import functools
from collections.abc import Iterable, Sequence

from ...ir import shapes, sizes
from ...ir.conditions import at_most
from ...ir.sizes import Shape, Size
from ...ir.tensor import Operand, Tensor
from ..primitives import arange, concat, full, same_type, where
from .counts import Padded, counts


def room_of(shape: Sequence[Size]) -> Shape:
    return tuple(map(counts().room, shape))


def whole(x: Tensor) -> Tensor:
    """With its padding as it is."""
    return x.whole if isinstance(x, Padded) else x


def padded(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """The tensor of this shape with which each axis of `x` starts."""
    if x.shape == tuple(shape):
        return x
    shapes.require_shape(shape)
    x = fitted(x, room_of(shape))
    if not counts().among(shape):
        return x
    return Padded(x.dtype, tuple(shape), checked=x.checked, whole=x, depth=counts().depth)


def fitted(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Each axis cut to its size, or continued with zeros."""
    for axis, size in enumerate(shape):
        own = x.shape[axis]
        if not at_most(size, own):
            x = extended(x, axis, size - own if at_most(own, size) else size)
        x = x.narrow(axis, 0, size)
    return x


def extended(x: Tensor, axis: int, count: Size, value: float = 0) -> Tensor:
    more = full(x.shape_with(axis, count), value, x.dtype)
    return concat([x, more], axis)


def with_a_row(x: Tensor, axis: int) -> Tensor:
    """With something to pick along an axis that may be empty.

    Guards do not count as proof: a branch that relied on one would have to stay in TVM.
    """
    return x if sizes.at_most(1, x.shape[axis]) else extended(x, axis, 1)


def inside(shape: Shape, axes: Iterable[int]) -> Tensor:
    """False in the padding of these axes. It broadcasts against the whole tensor."""
    known = counts()
    masks = (
        (arange(known.room(shape[axis])) < known.value(shape[axis])).along(axis, len(shape))
        for axis in axes
    )
    return functools.reduce(Tensor.__and__, masks)


def filled(x: Tensor, value: Operand, axes: Iterable[int] | None = None) -> Tensor:
    """The whole tensor, with `value` in the padding of these axes, or of all."""
    chosen = range(x.rank) if axes is None else [axis % x.rank for axis in axes]
    masked = [axis for axis in counts().axes(x) if axis in chosen]
    return where(inside(x.shape, masked), whole(x), value) if masked else whole(x)


def true_first(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The last axis's indices, with the true ones first and in order, and how many those are."""
    ones, axis = mask.cast("int64"), mask.rank - 1
    total = ones.sum([axis])
    order = arange(mask.shape[axis]).broadcast_to(mask.shape)
    before = same_type("cumsum", ones, axis=axis, exclusive=True)
    targets = where(mask, before, total + order - before)  # no two are the same
    return order.scatter_elements(targets, order, axis, "update"), total
