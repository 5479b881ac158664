"""Counts: sizes that the engine computes as values, and that have a bound."""

import functools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...ir import conditions, float_sizes, sizes
from ...ir.conditions import Condition, at_most
from ...ir.program import Names
from ...ir.sizes import Atom, Dim, Size
from ...ir.tensor import Tensor, constant, current
from ..primitives import float_step, maximum, minimum, sizes_of

Span = tuple[Size, Size]  # the least and the most that a size can be, in terms of no count


@dataclass(eq=False, repr=False, kw_only=True)
class Padded(Tensor):
    """The start of each axis of `whole`. The rest is padding, which may hold anything."""

    whole: Tensor
    depth: int  # how many blocks it was made inside
    trimmed: Tensor | None = None


@dataclass(frozen=True)
class Count:
    value: Tensor  # an int64 scalar
    bound: Size
    depth: int


class Counts:
    """The counts of one conversion."""

    def __init__(self, names: Names) -> None:
        self.by_name: dict[str, Count] = {}
        self.depth = 0  # of the block being converted
        self.max_detections: int | None = None
        self.in_range: weakref.WeakSet[Tensor] = weakref.WeakSet()  # indices that were checked
        self.ceilings: weakref.WeakKeyDictionary[Tensor, int] = weakref.WeakKeyDictionary()
        self._names = names

    def new(self, value: Tensor, bound: Size) -> Dim:
        name = self._names.fresh("count")
        self.by_name[name] = Count(value, bound, self.depth)
        return sizes.symbol(name)

    def among(self, items: Iterable[Any]) -> bool:
        return bool(self.by_name) and not self.by_name.keys().isdisjoint(sizes.symbols(items))

    def axes(self, x: Tensor) -> list[int]:
        """Those along which a tensor has padding."""
        return [i for i, n in enumerate(x.shape) if isinstance(x, Padded) and self.among([n])]

    def is_trimmed(self, x: Tensor) -> bool:
        return x.expr is not None and not isinstance(x, Padded) and self.among(x.shape)

    def value(self, size: Size) -> Tensor:
        """A size as an int64 scalar that the engine computes."""
        if not self.among([size]):
            return constant(size, "int64")

        def lookup(name: str) -> Tensor:
            count = self.by_name.get(name)
            return count.value if count else constant(sizes.symbol(name), "int64")

        cache, functions = current().cache, {"min": minimum, "max": maximum}
        if ("count", size) not in cache:
            cache["count", size] = sizes.evaluate(
                size,
                lookup,
                {"div": lambda a, b: (a - a % b) / b, **functions},
                functools.partial(constant, dtype="int64"),
                float_step,
            )
        return cache["count", size]

    def room(self, size: Size) -> Size:
        """The length of an axis that holds this size whatever the counts are."""
        return sizes.maximum(self._span(size)[1], 0) if self.among([size]) else size

    def always(self, condition: Condition) -> bool:
        """Whether the bounds alone prove a condition."""
        least, most = self._span(condition.size)
        return (condition.low is None or at_most(condition.low, least)) and (
            condition.high is None or at_most(most, condition.high)
        )

    def _span(self, size: Any) -> Span:
        if not self.among([size]):
            return size, size
        if isinstance(size, sizes.Real):
            return self._atom_span(size)
        least: Size = 0
        most: Size = 0
        for atoms, factor in size.terms.items():
            low, high = functools.reduce(_times, map(self._atom_span, atoms), _hull([factor]))
            least, most = least + low, most + high
        return least, most

    def _atom_span(self, atom: Atom) -> Span:
        if atom.kind == "symbol":
            count = self.by_name.get(atom.text)
            return (0, count.bound) if count else (sizes.symbol(atom.text),) * 2
        spans = list(map(self._span, atom.operands))
        lows, highs = zip(*spans, strict=True)
        if isinstance(atom, sizes.Real) or atom.kind in sizes.ROUNDINGS:
            return float_sizes.span(atom.kind, spans)
        if atom.kind != "div":
            pick = sizes.minimum if atom.kind == "min" else sizes.maximum
            return pick(*lows), pick(*highs)
        if sizes.at_most(1, lows[1]):
            return _hull([top // bottom for top in spans[0] for bottom in spans[1]])
        return _hull([*spans[0], -lows[0], -highs[0]])


def _hull(values: list[Size]) -> Span:
    return sizes.minimum(*values), sizes.maximum(*values)


def _times(a: Span, b: Span) -> Span:
    if sizes.at_most(0, a[0]) and sizes.at_most(0, b[0]):
        return a[0] * b[0], a[1] * b[1]
    return _hull([m * n for m in a for n in b])


def counts() -> Counts:
    return current().counts


def ceiling(value: Tensor) -> int:
    """What one integer is known not to exceed, from 0 to the largest size."""
    if value.data is None:
        most = counts().ceilings.get(value, sizes.LARGEST)
    else:
        most = sizes.bounds(counts().room(sizes_of(value)[0]))[1]
    return max(0, min(most, sizes.LARGEST))


def capped(size: Size, limit: int) -> Size:
    """A bound. Relax allocates for the number in `min(N, limit)`, so a large one is left out."""
    return sizes.minimum(size, limit) if isinstance(size, int) or limit <= 2**16 else size


def counted(value: Tensor, most: Size, like: Tensor | None = None) -> Size:
    """One integer, from 0 to `most` and no more than `like`, as a size that has padding."""
    if value.data is not None or counts().among([most]):  # that is the size of a trimmed tensor
        return sizes_of(value)[0]
    most = capped(most, ceiling(like or value))
    scalar = value.cast("int64").reshape(())
    return 0 if most == 0 else counts().new(scalar, most)


def require_true(truth: Tensor, message: str) -> None:
    """The call fails unless this one bool holds."""
    conditions.require(counted(truth.cast("int64"), 1), 1, None, message)
