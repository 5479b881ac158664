"""The part of a tensor that is read: on some of its axes, a choice of places."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...ir import sizes
from ...ir.sizes import Shape, Size
from ...ir.tensor import Tensor, constant
from ..layers.movement import gather, window
from ..work import usual


@dataclass(frozen=True)
class Pick:
    """``length`` of ``size`` places: those from ``start`` on, or else the ``listed`` ones.

    Where a reshape has merged axes, the tensor's own axis is ``outer * size * inner`` long.
    """

    size: Size
    length: Size
    start: Size = 0
    step: Size = 1
    listed: tuple[int, ...] | Tensor | None = None
    outer: Size = 1
    inner: Size = 1
    may_miss: bool = False  # the axis may be empty, in a call in which nobody reads the values

    @staticmethod
    def of(size: Size, places: Sequence[int], **fields: Any) -> Pick:
        step = places[1] - places[0] if len(places) > 1 else 1
        if step and list(places) == [*range(places[0], places[0] + len(places) * step, step)]:
            return Pick(size, len(places), places[0], step, **fields)
        return Pick(size, len(places), listed=tuple(places), **fields)

    @property
    def places(self) -> Sequence[int] | None:
        """If they are known while compiling."""
        if self.listed is not None:
            return self.listed if isinstance(self.listed, tuple) else None
        start, step, length = known = self.start, self.step, self.length
        return range(start, start + length * step, step) if sizes.is_static(known) else None  # type: ignore[arg-type]

    @property
    def is_shorter(self) -> bool:
        return usual(self.length) < usual(self.size)

    def after(self, earlier: Pick) -> Pick | None:
        """This choice among the places of a slice, as one among those of the slice's input."""
        if (self.outer, self.inner) != (1, 1):
            return None
        if self.listed is None:
            start, step = earlier.start + self.start * earlier.step, self.step * earlier.step
            return replace(self, size=earlier.size, start=start, step=step)
        own, among = self.places, earlier.places
        return Pick.of(earlier.size, [among[i] for i in own]) if own and among else None

    def within(self, held: Pick) -> Pick:
        """The same elements, of a tensor that holds only the places of a `union`."""
        numbers = {place: i for i, place in enumerate(held.places or ())}
        places = [numbers[place] for place in self.places or ()]
        return Pick.of(held.length, places, outer=self.outer, inner=self.inner)


Part = dict[int, Pick]  # by axis. All of any other axis is read.


def union(a: Part, b: Part) -> Part:
    result = {}
    for axis in sorted(a.keys() & b.keys()):
        p, q = a[axis], b[axis]
        if p == q:
            result[axis] = p
        elif (p.size, p.outer, p.inner) == (q.size, q.outer, q.inner):
            own, other = p.places, q.places
            if own and other and len(own) + len(other) < usual(p.size):
                both = Pick.of(p.size, sorted({*own, *other}), outer=p.outer, inner=p.inner)
                result[axis] = replace(both, may_miss=p.may_miss and q.may_miss)
    return result


def shape_of(shape: Shape, part: Part) -> Shape:
    return tuple(
        pick.outer * pick.length * pick.inner if (pick := part.get(axis)) else size
        for axis, size in enumerate(shape)
    )


def before_reshaping(pick: Pick, axis: int, shape: Shape, source: Shape) -> tuple[int, Pick] | None:
    """The axis and the places in ``source`` of what is picked from its reshape to ``shape``."""
    before = sizes.product(shape[:axis]) * pick.outer
    after = sizes.product(shape[axis + 1 :]) * pick.inner
    for own, size in enumerate(source):
        left, right = sizes.product(source[:own]), sizes.product(source[own + 1 :])
        outer, inner = before // left, after // right
        if (outer * left, inner * right, outer * pick.size * inner) == (before, after, size):
            return own, replace(pick, outer=outer, inner=inner)
    return None


def take(x: Tensor, part: Part) -> Tensor:
    for axis, pick in part.items():
        shape = shape_of(x.shape, {axis: pick})
        outer, inner = ([size] * (size != 1) for size in (pick.outer, pick.inner))
        x = x.reshape([*x.shape[:axis], *outer, pick.size, *inner, *x.shape[axis + 1 :]])
        x = _picked(x, axis + len(outer), pick).reshape(shape)
    return x


def _picked(x: Tensor, axis: int, pick: Pick) -> Tensor:
    if isinstance(pick.listed, Tensor):
        return gather(x, pick.listed.reshape([pick.length]), axis)
    if pick.listed:
        return gather(x, constant(pick.listed, "int32"), axis)
    start: list[Size] = [0] * x.rank
    stride: list[Size] = [1] * x.rank
    size = [*x.shape]
    start[axis], size[axis], stride[axis] = pick.start, pick.length, pick.step
    if pick.may_miss:
        return window(x, start, size, stride, "fill", constant(0, x.dtype))
    return window(x, start, size, stride)
