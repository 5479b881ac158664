"""Pooling."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.sizes import Size, static
from ...ir.tensor import Tensor, constant, limits
from ...operators.windows import Window, average, separably
from ..layers.arithmetic import reduce
from ..layers.casting import BYTES
from ..layers.movement import gather
from ..layers.quantized import fits
from ..layers.tensor import add_layer, require_float
from .arguments import in_any_layout, per_axis, window_of
from .registry import register_lowering

LARGEST_WINDOW = 100_000  # TensorRT's limit on a window's volume


def _layer(type: str, x: Tensor, window: Window, count_padding: bool = False) -> Tensor:
    """The layer, on a channels-first tensor. TensorRT has no 1-D form, so that gains a height."""
    if x.rank == 3:
        return _layer(type, x.unsqueeze(2), window.with_height(), count_padding).squeeze(2)
    require_float(x)
    if np.prod(window.kernel) >= LARGEST_WINDOW:
        raise Unsupported(
            f"its window has {LARGEST_WINDOW} elements or more",
            "reshape so that the window is an axis, and reduce that, in the model",
        )
    return add_layer(
        "pooling", [x], x.dtype, x.shape[:2] + window.output(x.shape[2:]), type=type,
        window=window.kernel, stride=window.strides, pre_padding=window.sides[0],
        post_padding=window.sides[1], average_count_excludes_padding=not count_padding,
    )  # fmt: skip


def _is_too_wide(window: Window) -> bool:
    return any(max(pads) >= span for pads, span in zip(window.pads, window.spans, strict=True))  # type: ignore[type-var, operator]


@in_any_layout
def _pool(x: Tensor, type: str, pool_size: Sequence[int], **attrs: Any) -> Tensor:
    dtype, window = x.dtype, window_of(per_axis(pool_size, x.rank - 2), **attrs)
    # Relay's quantized models average their bytes in int32, which drops the fraction.
    truncates = type == "average" and dtype == "int32" and any(fits(x, own) for own in BYTES)
    truncates = truncates and bool(np.prod(window.kernel) <= 1024)
    if (type == "max" and dtype in BYTES) or truncates:
        x = x.cast("float32")
    (before, after), is_dilated = window.sides, window.spans != window.kernel
    overhangs = window.overhangs(x.shape[2:], attrs.get("drops_empty_window", False))
    extras = overhangs if attrs["ceil_mode"] else [0] * len(overhangs)
    counted = bool(type == "average" and attrs.get("count_include_pad") and max(before + after))
    if counted and (any(extras) or is_dilated or before != after or _is_too_wide(window)):
        x, counted = window.padding_written_out(x), False  # it counts, and the overhang does not
    window = window.extended(extras)
    if _is_too_wide(window):
        raise Unsupported(
            "a window may lie wholly in the padding",
            "use less padding, or no ceil mode, in the model",
        )
    require_float(x)
    if not is_dilated:  # TensorRT's layer has no dilation
        result = _layer(type, x, window, counted)
    elif type == "max":
        result = separably("maximum", x, window, limits(x.dtype)[0])
    else:
        result = average(x, window)
    if truncates:
        result *= 1 + 2**-19  # a whole average must not come out just below itself
    return result.cast(dtype)


def _uneven(type: str, x: Tensor, axis: int, count: int) -> Tensor:
    """Adaptive pooling on one axis, with windows that overlap or differ in length."""
    size = static(x.shape[axis], "input's size")
    starts = np.arange(count) * size // count
    ends = -(-np.arange(1, count + 1) * size // count)
    if type == "max":
        picks = np.minimum(starts[:, None] + np.arange(max(ends - starts)), ends[:, None] - 1)
        return gather(x, constant(picks, "int32"), axis).max([axis + 1], keep=False)
    rows = np.arange(size)[:, None]
    shares = constant(((starts <= rows) & (rows < ends)) / (ends - starts), "float32")
    return (x.widened().move_axis(axis, -1) @ shares).move_axis(-1, axis).cast(x.dtype)


@in_any_layout
def _adaptive(x: Tensor, type: str, output_size: Sequence[Size] | None = (1,)) -> Tensor:
    wanted = per_axis(output_size or x.shape[2:], x.rank - 2)
    counts = {axis: n for axis, n in enumerate(wanted, 2) if n != x.shape[axis]}
    whole = [axis for axis, n in counts.items() if n == 1]
    x = reduce("max" if type == "max" else "avg", x, whole, keep_dims=True)
    spans = [size // n for size, n in zip(x.shape[2:], wanted, strict=True)]
    even = [span * n for span, n in zip(spans, wanted, strict=True)] == list(x.shape[2:])
    if even and not x.is_float and sizes.product(spans) != 1:
        windows = [size for pair in zip(wanted, spans, strict=True) for size in pair]
        x = x.reshape([*x.shape[:2], *windows])
        x = reduce("max" if type == "max" else "avg", x, range(3, x.rank, 2))
    elif not even:
        for axis in sorted(counts.keys() - whole):
            x = _uneven(type, x, axis, static(counts[axis], "output's size"))
    elif sizes.product(spans) != 1:
        fixed = [static(span, "window") for span in spans]
        x = _layer(type, x, window_of(fixed, fixed, [1], [0]))
    return x


for _name, _type in {"max": "max", "avg": "average"}.items():
    _names = [f"{_name}_pool{n}d" for n in (1, 2, 3)]
    register_lowering(*_names)(functools.partial(_pool, type=_type))
    _names = [f"global_{_name}_pool2d", *(f"adaptive_{name}" for name in _names)]
    register_lowering(*_names)(functools.partial(_adaptive, type=_type))
