"""Slices, splits and padding."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.shapes import sliced
from ...ir.sizes import Size, static
from ...ir.tensor import Tensor, constant
from ..layers.casting import cast
from ..layers.movement import gather, window
from .arguments import axis_list, int_list, size_list
from .registry import register_lowering

FAR = 2**63 - 1  # a slice's bound that no size reaches


@register_lowering("strided_slice")
def strided_slice(
    x: Tensor, begin: Any, end: Any, strides: Any = None, axes: Any = None, slice_mode: str = "end"
) -> Tensor:
    begins, ends = size_list(begin, "start"), size_list(end, "end")
    steps = int_list(strides, "stride") if strides and slice_mode == "end" else []
    start: list[Size] = [0] * x.rank
    count, stride = list(x.shape), [1] * x.rank
    named = range(x.rank) if axes is None else [x.axis(axis) for axis in axes]
    for axis, (first, last, step) in zip(
        named, itertools.zip_longest(begins, ends, steps), strict=False
    ):
        size, step = x.shape[axis], 1 if step is None else step
        front, back = (-FAR, FAR) if step > 0 else (FAR, -FAR)
        first = front if first is None else first
        if slice_mode == "size" and last is not None:
            is_size = sizes.at_most(0, last) or static(last, "size") >= 0
            last = sliced(size, first, back, 1)[0] + last if is_size else None
        start[axis], count[axis] = sliced(size, first, back if last is None else last, step)
        stride[axis] = step
    return window(x, start, count, stride)


@register_lowering("slice_like")
def slice_like(x: Tensor, like: Tensor, axes: Sequence[int] | None) -> Tensor:
    for axis in axis_list(axes, x.rank):
        if axis < like.rank:
            x = x.narrow(axis, 0, like.shape[axis])
    return x


@register_lowering("split")
def split(x: Tensor, indices_or_sections: int | Sequence[Size], axis: int) -> list[Tensor]:
    axis = x.axis(axis)
    size, cuts = x.shape[axis], indices_or_sections
    if isinstance(cuts, int):
        cuts = [(size + cuts - 1) // cuts * i for i in range(1, cuts)]
    edges = [0, *(sizes.minimum(cut, size) for cut in cuts), size]
    return [x.narrow(axis, a, b - a) for a, b in itertools.pairwise(edges)]


@register_lowering("reverse")
def reverse(x: Tensor, axis: int | Sequence[int] | None) -> Tensor:
    for one in axis_list(axis, x.rank):
        x = x.flip(one)
    return x


_MODES = {
    "constant": "fill", "edge": "clamp", "replicate": "clamp", "reflect": "reflect",
    "wrap": "wrap", "circular": "wrap",
}  # fmt: skip


@register_lowering("pad")
def pad(x: Tensor, pad_value: Tensor | float, pad_width: Any, pad_mode: str) -> Tensor:
    """Constant, edge, reflect and wrap. Negative widths crop."""
    if pad_mode not in _MODES:
        raise Unsupported(f"its mode {pad_mode!r} is unknown")
    widths = size_list(pad_width, "padding")
    before, after = widths[::2], widths[1::2]
    shape = [size + a + b for size, a, b in zip(x.shape, before, after, strict=True)]
    fill = None
    if pad_mode == "constant":
        value = pad_value if isinstance(pad_value, Tensor) else constant(pad_value)
        fill = cast(value.reshape([]), x.dtype)
    return window(x, [-a for a in before], shape, None, _MODES[pad_mode], fill)


@register_lowering("dynamic_pad")
def dynamic_pad(x: Tensor, pad_width: Tensor, pad_value: Tensor, pad_mode: str) -> Tensor:
    """Relay's ``dyn.nn.pad``, with widths that are constants or come from shapes."""
    return pad(x, pad_value, pad_width, pad_mode)


@register_lowering("mirror_pad")
def mirror_pad(x: Tensor, pad_width: Sequence[int], mode: str) -> Tensor:
    if mode == "REFLECT":
        return pad(x, 0, pad_width, "reflect")
    for axis, widths in enumerate(zip(pad_width[::2], pad_width[1::2], strict=True)):
        if any(widths):
            picks = np.pad(np.arange(static(x.shape[axis], "padded axis")), widths, "symmetric")
            x = gather(x, constant(picks, "int32"), axis)
    return x
