"""Follows masks to their sums, so that a mask's sum and its selections are one count.

PyTorch exports ``x[mask] = value`` by expanding the value to the mask's sum.
"""

import weakref
from collections.abc import Sequence

from ...ir.sizes import Size, product
from ...ir.tensor import Tensor, current
from .counts import counted, counts

_INTEGERS = ("int32", "int64")


class Masks:
    def __init__(self) -> None:
        # For zeros and ones: the mask that they come from, and how often they repeat its elements.
        self._copies = weakref.WeakKeyDictionary[Tensor, tuple[Tensor, Size]]()
        # For a vector of sizes: each element, or the zeros and ones whose sum it is.
        self._sums = weakref.WeakKeyDictionary[Tensor, list[Tensor | Size]]()

    def note(self, name: str, operands: Sequence[Tensor], result: Tensor) -> None:
        """Is told of each primitive."""
        if not operands or result.dtype not in ("bool", *_INTEGERS):
            return
        x, is_integer = operands[0], result.dtype in _INTEGERS
        keeps = name in ("cast", "reshape", "transpose", "expand", "broadcast_to")
        if keeps and (x.dtype == "bool" or x in self._copies):
            (mask, repeats), old, new = self._source(x), product(x.shape), product(result.shape)
            if old != 0 and new // old * old == new:
                self._copies[result] = mask, repeats * (new // old)
        elif name == "sum" and x in self._copies and product(result.shape) == 1:
            self._sums[result] = [x]
        elif x in self._sums and is_integer and name in ("cast", "reshape", "maximum"):
            if name != "maximum" or (operands[1].is_all(0) and x.shape == result.shape):
                self._sums[result] = self._sums[x]
        elif name == "concat" and result.rank == 1:
            unknown = [y for y in operands if y.data is None]
            if unknown and all(y in self._sums for y in unknown):
                parts = (self._sums.get(y) or y.data.tolist() for y in operands)
                self._sums[result] = [item for part in parts for item in part]

    def _source(self, x: Tensor) -> tuple[Tensor, Size]:
        return self._copies.get(x, (x, 1))

    def true_count(self, x: Tensor, total: Tensor | None = None) -> Size:
        """How many elements are not 0. `total` is that number, if it has been computed."""
        (mask, repeats), cache = self._source(x), current().cache
        if ("true", mask) not in cache:
            if total is None or repeats != 1:
                total = mask.cast("int64").sum(range(mask.rank))
            is_trimmed, size = counts().is_trimmed(mask), product(mask.shape)
            cache["true", mask] = counted(total, size if is_trimmed else counts().room(size))
        return cache["true", mask] * repeats

    def sizes_of(self, vector: Tensor) -> list[Size] | None:
        """The vector's elements, if each is a size or a mask's sum."""
        if vector not in self._sums:
            return None
        items = self._sums[vector]
        if any(isinstance(x, Tensor) and counts().is_trimmed(x) for x in items):
            return None
        return [self.true_count(x) if isinstance(x, Tensor) else x for x in items]
