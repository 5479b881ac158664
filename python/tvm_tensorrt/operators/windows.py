"""The sliding window that convolutions and pools share, and pools spelled out as slices."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..ir import sizes as dims
from ..ir.shapes import windowed
from ..ir.sizes import Shape, Size
from ..ir.tensor import Tensor
from .primitives import binary, full


@dataclass
class Window:
    """Each list has one entry for each spatial axis."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[Size, Size]]

    @property
    def spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    @property
    def has_static_pads(self) -> bool:
        return all(map(dims.is_static, self.pads))

    def output(self, sizes: Shape) -> Shape:
        axes = zip(sizes, self.pads, self.spans, self.strides, strict=True)
        return tuple(windowed(size, span, stride, *pads) for size, pads, span, stride in axes)

    def overhangs(self, sizes: Shape, drops_last: bool) -> list[Size]:
        """The further padding at the end of each axis that does what ceil mode does.

        With ``drops_last``, there is no window that would start in the padding.
        """
        extras: list[Size] = []
        axes: Any = zip(sizes, self.pads, self.spans, self.strides, strict=True)
        for size, (before, after), span, stride in axes:
            most = max(min(stride - 1, span - 1 - after), 0) if drops_last else stride - 1
            needed = (span - size - before - after) % stride if isinstance(size, int) else most
            extras.append(needed if needed <= most else 0)
        return extras

    def extended(self, extras: Sequence[Size]) -> "Window":
        """With so much more padding at the end of each axis."""
        pads = [(a, b + extra) for (a, b), extra in zip(self.pads, extras, strict=True)]
        return replace(self, pads=pads)

    def padding_written_out(self, x: Tensor) -> Tensor:
        """``x`` with the padding as real zeros. The window then has none."""
        pads, self.pads = self.pads, [(0, 0)] * len(self.pads)
        return x.pad([(0, 0), (0, 0), *pads])

    def with_height(self) -> "Window":
        """A 1-D window as a 2-D one, for a tensor that is given a height of 1."""
        pads = [(0, 0), *self.pads]
        return Window([1, *self.kernel], [1, *self.strides], [1, *self.dilations], pads)

    @property
    def sides(self) -> tuple[list[Any], list[Any]]:
        """The padding before each axis, and after."""
        return [before for before, _ in self.pads], [after for _, after in self.pads]

    def attributes(self) -> dict[str, Any]:
        """As TVM's operators take them."""
        padding = [*itertools.chain(*self.sides)]
        return {"strides": self.strides, "dilation": self.dilations, "padding": padding}


def taps(x: Tensor, window: Window, index: int, fill: float) -> Iterator[Tensor]:
    """What each element of the kernel sees along one spatial axis."""
    axis = index + 2
    room = x.shape[axis] + sum(window.pads[index]) - window.spans[index]
    count = room // window.strides[index] + 1
    x = x.pad([window.pads[index] if i == axis else (0, 0) for i in range(x.rank)], value=fill)
    for tap in range(window.kernel[index]):
        yield x.narrow(axis, tap * window.dilations[index], count, window.strides[index])


def separably(name: str, x: Tensor, window: Window, fill: float) -> Tensor:
    """A pool from slices, one axis after another."""
    for index in range(x.rank - 2):
        x = functools.reduce(functools.partial(binary, name), taps(x, window, index, fill))
    return x


def average(x: Tensor, window: Window) -> Tensor:
    """Of the elements that are no padding."""
    wide = x.widened()
    ones = full((1, 1, *x.shape[2:]), 1, wide.dtype)
    return (separably("add", wide, window, 0) / separably("add", ones, window, 0)).cast(x.dtype)
