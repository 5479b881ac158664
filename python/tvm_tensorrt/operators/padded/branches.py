"""Branches whose results have padding. Both sides fill one shape, and give their counts too."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ...ir import sizes
from ...ir.conditions import Condition, require
from ...ir.sizes import Shape, Size
from ...ir.tensor import Tensor, constant
from ..blocks import Branch
from ..primitives import full
from .counts import Padded, counted, counts
from .layout import fitted, padded, room_of, whole

Choose = Callable[[Branch, Branch], list[Tensor]]


class Host(Protocol):
    symbols: dict[str, Any]

    def block(self, types: Sequence[Any], convert: Callable[..., Sequence[Tensor]]) -> Any: ...
    def faults(self) -> Mapping[Condition, str]: ...
    def broken(self, condition: Condition) -> Tensor: ...


@dataclass
class _Side(BaseException):
    """What a side gives. It is raised, so that the trial leaves nothing in the function."""

    results: list[Tensor]
    messages: list[str]


def padded_branch(builder: Host, choose: Choose, then: Branch, otherwise: Branch) -> list[Tensor]:
    def tried(side: Branch, always: bool) -> list[Tensor]:
        results = side()
        if always or builder.faults() or any(isinstance(x, Padded) for x in results):
            raise _Side(results, list(builder.faults().values()))
        return results

    outside = builder.symbols.keys() | counts().by_name.keys()
    with contextlib.suppress(_Side):
        return choose(lambda: tried(then, False), lambda: tried(otherwise, False))
    sides = []
    for side in (then, otherwise):
        try:
            builder.block([], lambda side=side: tried(side, True))
        except _Side as found:
            sides.append(found)
    pairs = list(zip(sides[0].results, sides[1].results, strict=True))
    if not all(_fit_together(a, b, outside) for a, b in pairs):
        return choose(then, otherwise)

    rooms = [tuple(map(sizes.maximum, room_of(a.shape), room_of(b.shape))) for a, b in pairs]
    shapes = [
        [
            m if m == n and sizes.symbols([m]) <= outside else None
            for m, n in zip(*pair, strict=True)
        ]
        for pair in ((a.shape, b.shape) for a, b in pairs)
    ]
    messages = [side.messages for side in sides]
    outputs = choose(
        lambda: _flattened(builder, then(), rooms, shapes, 0, len(messages[1])),
        lambda: _flattened(builder, otherwise(), rooms, shapes, len(messages[0]), 0),
    )
    scalars = iter(outputs[len(pairs) :])
    results = [
        padded(x, [counted(next(scalars), most) if n is None else n for n, most in axes])
        for x, axes in zip(outputs, map(zip, shapes, rooms), strict=False)
    ]
    for message, flag in zip(messages[0] + messages[1], scalars, strict=True):
        require(counted(flag, 1), 0, 0, message)
    return results


def _fit_together(a: Tensor, b: Tensor, outside: set[str]) -> bool:
    bounded = sizes.symbols(room_of(a.shape + b.shape)) <= outside
    trimmed = counts().is_trimmed(a) or counts().is_trimmed(b)
    return (a.dtype, a.rank) == (b.dtype, b.rank) and bounded and not trimmed


def _flattened(
    builder: Host,
    results: list[Tensor],
    rooms: list[Shape],
    shapes: list[list[Size | None]],
    before: int,
    after: int,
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
