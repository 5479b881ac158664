"""Resizing and upsampling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.sizes import Size
from ..layers.casting import cast, single
from ..layers.movement import arange, gather
from ..layers.tensor import Tensor, add_layer, constant, require_float, size_vector
from .arguments import channels_first, constant_value, relayout, size_list, static
from .registry import register_lowering

_TRANSFORMS = {
    "half_pixel": "half_pixel", "pytorch_half_pixel": "half_pixel",
    "asymmetric": "asymmetric", "align_corners": "align_corners",
}  # fmt: skip

# Up to this length, float32 puts a pixel's centre within half a step of its place.
_LONGEST_EXACT = 1 << 20

# TVM nudges floor and ceil, so that a position that should be whole is taken as whole.
_NUDGE = np.float32(1e-5)
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": lambda x: np.floor(x + _NUDGE),
    "ceil": lambda x: np.ceil(x - _NUDGE),
    "round": np.rint,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


def _nearest(old: int, new: int, transform: str, rounding: str) -> np.ndarray:
    """The source of each element, in TVM's float32 arithmetic, which decides near-ties."""
    x, scale = np.arange(new, dtype="float32"), np.float32(old) / np.float32(new)
    if transform == "asymmetric" and rounding == "floor" and new % old == 0:
        return np.arange(new) // (new // old)
    position: np.ndarray
    if transform == "asymmetric":
        position = x * scale
    elif transform == "align_corners":
        position = x * (np.float32(old - 1) / np.float32(max(new - 1, 1)))
    elif transform == "tf_half_pixel_for_nn":
        position = (x + 0.5) * scale
    elif transform == "pytorch_half_pixel" and new == 1:
        position = x
    else:
        position = (x + 0.5) * scale - 0.5
    return np.clip(_ROUNDINGS[rounding](position), 0, old - 1).astype("int32")


def _factor(old: Size, new: Size) -> int | None:
    """``new / old``, if that is one whole number at every size."""
    large = dict.fromkeys(sizes.symbols([old, new]), 1 << 10)
    before, after = sizes.at([old, new], large)
    factor = after // max(before, 1)
    return factor if factor > 0 and factor * old == new else None


def _repeats(old: Size, new: Size, transform: str, rounding: str) -> bool:
    """Whether nearest resizing just repeats each element, which has no ties to break."""
    if not (factor := _factor(old, new)):
        return False
    if not isinstance(old, int):
        if transform == "align_corners" or (transform, rounding[:5]) == ("asymmetric", "round"):
            return factor == 1
        if transform == "asymmetric" and rounding != "floor":
            return factor == 1
        old = 3  # the pattern is the same for every size
    picks = _nearest(old, old * factor, transform, rounding)
    return np.array_equal(picks, np.arange(old * factor) // factor)


def _layer(x: Tensor, shape: list[Size], mode: str, transform: str, **attrs: Any) -> Tensor:
    options = {
        "nearest_rounding": "floor", "selector_for_single_pixel": "formula", "cubic_coeff": -0.75,
        "exclude_outside": False, "mode": mode, "coordinate_transformation": transform, **attrs,
    }  # fmt: skip
    if sizes.symbols(shape):
        return add_layer("resize", [x, size_vector(shape)], x.dtype, shape, **options)
    return add_layer("resize", [x], x.dtype, shape, shape=shape, **options)


def _repeat(x: Tensor, shape: list[Size]) -> Tensor:
    """Each element, a whole number of times along each axis.

    TensorRT's kernel takes ``floor(i * (old / new))`` in float32. That is exact for powers of two,
    and picks the wrong element at factors such as 41. Pixel centres are half a step from any tie,
    which outweighs the rounding on all but very long axes. Those are gathered.
    """
    grown = {axis: new for axis, new in enumerate(shape) if new != x.shape[axis]}
    factors = {axis: _factor(x.shape[axis], new) or 1 for axis, new in grown.items()}
    lengths = [new for new in grown.values() if isinstance(new, int)]
    short = max(lengths, default=0) <= _LONGEST_EXACT
    if short and all(factor.bit_count() == 1 for factor in factors.values()):
        return _layer(x, shape, "nearest", "asymmetric") if grown else x
    if short and len(lengths) == len(grown):
        return _layer(x, shape, "nearest", "half_pixel", nearest_rounding="half_up")
    for axis, new in grown.items():
        x = gather(x, arange(new) / factors[axis], axis)
    return x


@register_lowering("resize1d", "resize2d", "resize3d")
def resize(
    x: Tensor,
    size: Any,
    layout: str,
    method: str,
    coordinate_transformation_mode: str,
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: int = 0,
    out_dtype: str | None = None,
    whole_factors_floor: bool = False,
) -> Tensor:
    """Nearest, linear, and cubic in 2-D. No cropping."""
    transform, dtype = coordinate_transformation_mode, out_dtype or x.dtype
    x = relayout(x, layout, channels_first(layout))
    shape = [*x.shape[:2], *size_list(size, "size")]
    nearest = method == "nearest_neighbor"
    if transform not in _TRANSFORMS and not (nearest and transform == "tf_half_pixel_for_nn"):
        raise Unsupported(f"TensorRT has no coordinate transformation {transform!r}")
    if nearest:
        rounding = rounding_method or ("round" if transform == "align_corners" else "floor")
        changed = {i: (x.shape[i], new) for i, new in enumerate(shape) if new != x.shape[i]}

        def rounding_of(old: Size, new: Size) -> str:
            whole = isinstance(old, int) and transform == "asymmetric" and _factor(old, new)
            return "floor" if whole and whole_factors_floor else rounding

        if x.is_float and all(_repeats(*p, transform, rounding_of(*p)) for p in changed.values()):
            x = _repeat(x, shape)
        else:
            for axis, pair in changed.items():
                old, new = (static(n, "size, at a factor that is not whole,") for n in pair)
                picks = _nearest(old, new, transform, rounding_of(old, new))
                x = gather(x, constant(picks, "int32"), axis)
    elif method == "linear" or (method == "cubic" and x.rank == 4):
        require_float(x)
        first_pixel = transform in ("pytorch_half_pixel", "align_corners")
        x = _layer(
            single(x) if x.dtype == "bfloat16" else x, shape, method, _TRANSFORMS[transform],
            cubic_coeff=cubic_alpha, exclude_outside=bool(cubic_exclude),
            selector_for_single_pixel="upper" if first_pixel else "formula",
        )  # fmt: skip
    else:
        raise Unsupported(f"TensorRT has no {method} resizing in {x.rank - 2}-D")
    return relayout(cast(x, dtype), channels_first(layout), layout)


def _upsample(x: Tensor, scales: Sequence[Any], layout: str, method: str, transform: str) -> Tensor:
    size: list[Size] = []
    for letter, given in zip(channels_first(layout)[2:], scales, strict=True):
        scale = constant_value(given, "scale").item() if isinstance(given, Tensor) else given
        old = x.shape[layout.index(letter)]
        size.append(old * int(scale) if scale % 1 == 0 else int(static(old, "size") * scale + 0.5))
    rounding = "round_prefer_ceil" if transform == "align_corners" else "floor"
    return resize(
        x, size, layout, method.removeprefix("bi").removeprefix("tri"), transform, rounding
    )


@register_lowering("upsampling")
def upsampling(
    x: Tensor, scale_h: Any, scale_w: Any, layout: str, method: str, align_corners: bool
) -> Tensor:
    transform = "align_corners" if align_corners else "asymmetric"
    return _upsample(x, [scale_h, scale_w], layout, method, transform)


@register_lowering("upsampling3d")
def upsampling3d(
    x: Tensor,
    scale_d: Any,
    scale_h: Any,
    scale_w: Any,
    layout: str,
    method: str,
    coordinate_transformation_mode: str,
) -> Tensor:
    return _upsample(x, [scale_d, scale_h, scale_w], layout, method, coordinate_transformation_mode)
