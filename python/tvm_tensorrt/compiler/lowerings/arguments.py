"""Reading the arguments that many operators share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir.folding import as_sizes
from ...ir.shapes import normalize_axis
from ...ir.sizes import Size, static
from ...ir.tensor import Tensor
from ...operators.windows import Window
from .registry import Lowering

BIND = "fix the value of each input that it comes from, with --constant NAME=VALUE or params="


def constant_value(x: Tensor, what: str) -> np.ndarray:
    if x.data is None or not x.is_constant:
        raise Unsupported(f"its {what} is known only at run time", BIND)
    return x.data


def size_list(value: Any, what: str) -> list[Size]:
    """Sizes given as an attribute or as a tensor, where they must not depend on data."""
    if not isinstance(value, Tensor):
        return list(value) if isinstance(value, list | tuple) else [value]
    array = as_sizes(value)
    if array is None:
        raise Unsupported(f"its {what} depends on a tensor's values", BIND)
    return list(array.flat)


def int_list(value: Any, what: str) -> list[int]:
    return [static(size, what) for size in size_list(value, what)]


def axis_list(axis: int | Sequence[int] | None, rank: int, exclude: bool = False) -> list[int]:
    """Ascending axes. None means all of them."""
    if axis is None:
        return list(range(rank))
    named = {normalize_axis(one, rank) for one in ([axis] if isinstance(axis, int) else axis)}
    return [one for one in range(rank) if (one in named) != bool(exclude)]


def per_axis(values: Sequence[Any], count: int) -> list[Any]:
    return list(values) * count if len(values) == 1 else list(values)


def window_of(kernel: Sequence[Any], strides: Any, dilation: Any, padding: Any, **_: Any) -> Window:
    """The padding is one number, one for each axis, or one for each side."""
    count = len(kernel)
    strides, dilation, padding = (per_axis(each, count) for each in (strides, dilation, padding))
    if min(padding) < 0:
        raise Unsupported(
            "its padding is negative", "use a padding of 0 in the model, and slice the input first"
        )
    pads = zip(padding[:count], padding[-count:], strict=True)
    return Window([*kernel], strides, dilation, [*pads])


def relayout(x: Tensor, source: str, target: str) -> Tensor:
    if sorted(source) != sorted(target) or len(source) != x.rank:
        blocked = source if len(source) >= len(target) else target
        raise Unsupported(
            f"TensorRT has no layout {blocked}", "partition before any pass that blocks layouts"
        )
    return x.transpose([source.index(letter) for letter in target])


def spatial_letters(layout: str) -> str:
    return "".join(letter for letter in "DHW" if letter in layout)


def in_any_layout(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Lets the lowering of an operator on channels-first images take TVM's layout attributes."""
    inner = Lowering.of(function)

    @functools.wraps(function)
    def lowering(x: Tensor, *inputs: Any, out_layout: str = "", **attrs: Any) -> Tensor:
        layout = attrs.get("data_layout") or attrs["layout"]
        channels_first = "NC" + spatial_letters(layout)
        result = inner(relayout(x, layout, channels_first), *inputs, **attrs)
        return relayout(result, channels_first, out_layout or layout)

    del lowering.__wrapped__  # so that it is given every attribute
    return lowering
