"""Branches whose results have padding. Both sides fill one shape, and give their counts too."""

import functools
from typing import Any

from ...ir import sizes
from ...ir.conditions import require
from ...ir.sizes import Shape, Size
from ...ir.tensor import Tensor, constant
from ..blocks import Branch
from ..primitives import full
from .counts import Padded, counted, counts
from .layout import fitted, padded, room_of, whole


def padded_branch(builder: Any, condition: Tensor, then: Branch, otherwise: Branch) -> list[Tensor]:
    """``builder`` is the `PaddingBuilder`. It converts each side once to see what that gives."""
    given: dict[Branch, list[Tensor]] = {}
    faults: dict[Branch, list[str]] = {}

    def is_plain(side: Branch) -> bool:
        return not (faults[side] or any(isinstance(x, Padded) for x in given[side]))

    def tried(side: Branch) -> list[Tensor]:
        given[side], faults[side] = side(), list(builder.faults().values())
        return given[side] if is_plain(side) else [constant(0)]  # so that nothing is trimmed

    def choose(*sides: Branch) -> list[Tensor]:
        return builder.joined(condition, [builder.block([], side) for side in sides])

    def shared(m: Size, n: Size) -> Size | None:
        return m if m == n and sizes.symbols([m]) <= outside else None

    outside = builder.symbols.keys() | counts().by_name.keys()
    trials = [builder.block([], functools.partial(tried, side)) for side in (then, otherwise)]
    if is_plain(then) and is_plain(otherwise):
        return builder.joined(condition, trials)
    pairs = list(zip(given[then], given[otherwise], strict=True))
    if not all(_fit_together(a, b, outside) for a, b in pairs):
        return choose(then, otherwise)

    rooms = [tuple(map(sizes.maximum, room_of(a.shape), room_of(b.shape))) for a, b in pairs]
    shapes = [[*map(shared, a.shape, b.shape)] for a, b in pairs]
    outputs = choose(
        lambda: _flattened(builder, then(), rooms, shapes, 0, len(faults[otherwise])),
        lambda: _flattened(builder, otherwise(), rooms, shapes, len(faults[then]), 0),
    )
    scalars = iter(outputs[len(pairs) :])
    results = [
        padded(x, [counted(next(scalars), most) if n is None else n for n, most in axes])
        for x, axes in zip(outputs, map(zip, shapes, rooms), strict=False)
    ]
    for message, flag in zip(faults[then] + faults[otherwise], scalars, strict=True):
        require(counted(flag, 1), 0, 0, message)
    return results


def _fit_together(a: Tensor, b: Tensor, outside: set[str]) -> bool:
    bounded = sizes.symbols(room_of(a.shape + b.shape)) <= outside
    trimmed = counts().is_trimmed(a) or counts().is_trimmed(b)
    return (a.dtype, a.rank) == (b.dtype, b.rank) and bounded and not trimmed


def _flattened(
    builder: Any, results: list[Tensor], rooms: list[Shape], shapes: Any, before: int, after: int
) -> list[Tensor]:
    """The whole tensors, their own sizes, and a flag for each condition of either side."""
    wholes = [
        fitted(whole(x), room) if 0 not in x.shape else full(room, 0, x.dtype)
        for x, room in zip(results, rooms, strict=True)
    ]
    own = [
        counts().value(size)
        for x, shape in zip(results, shapes, strict=True)
        for size, common in zip(x.shape, shape, strict=True)
        if common is None
    ]
    flags, fine = [builder.broken(one) for one in builder.faults()], constant(0, "int64")
    return [*wholes, *own, *[fine] * before, *flags, *[fine] * after]
