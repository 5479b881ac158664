"""Resizing and upsampling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.sizes import Size, static
from ...ir.tensor import Tensor, size_vector
from ...operators.resize import Axis, Method, as_float, resample, whole_factor
from ..layers.movement import arange, gather
from ..layers.tensor import add_layer, require_float
from .arguments import constant_value, in_any_layout, size_list
from .registry import register_lowering

_TRANSFORMS = {
    "half_pixel": "half_pixel", "pytorch_half_pixel": "half_pixel",
    "asymmetric": "asymmetric", "align_corners": "align_corners",
}  # fmt: skip

# Up to this length, float32 puts a pixel's centre within half a step of its place.
_LONGEST_EXACT = 1 << 20


def _resampled(x: Tensor, shape: Sequence[Size], method: Method) -> Tensor:
    pairs = enumerate(zip(x.shape, shape, strict=True))
    changed = {i: Axis(n, as_float(n) / as_float(m), True) for i, (m, n) in pairs if m != n}
    return resample(x, changed, method)


def _repeats(old: Size, new: Size, method: Method) -> bool:
    """Whether nearest resizing just repeats each element, which has no ties to break."""
    if not (factor := whole_factor(old, new)):
        return False
    if (method.coordinates, method.rounding) == ("asymmetric", "floor"):
        return True
    if not isinstance(old, int):
        if method.coordinates in ("align_corners", "asymmetric"):
            return False
        old = 3  # the pattern is the same for every size
    picks = _resampled(arange(old), [old * factor], method)
    return picks.is_constant and np.array_equal(picks.data, np.arange(old * factor) // factor)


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
    which outweighs the rounding on all but very long axes. Those are gathered, as are integers.
    """
    grown = {axis: new for axis, new in enumerate(shape) if new != x.shape[axis]}
    factors = {axis: whole_factor(x.shape[axis], new) or 1 for axis, new in grown.items()}
    lengths = [new for new in grown.values() if isinstance(new, int)]
    short = x.is_float and max(lengths, default=0) <= _LONGEST_EXACT
    if short and all(factor.bit_count() == 1 for factor in factors.values()):
        return _layer(x, shape, "nearest", "asymmetric") if grown else x
    if short and len(lengths) == len(grown):
        return _layer(x, shape, "nearest", "half_pixel", nearest_rounding="half_up")
    for axis, new in grown.items():
        x = gather(x, arange(new) / factors[axis], axis)
    return x


def _resize(
    x: Tensor, size: Any, method: str, transform: str, rounding: str, **attrs: Any
) -> Tensor:
    shape = [*x.shape[:2], *size_list(size, "size")]
    cubic, exclude = attrs.get("cubic_alpha", -0.5), bool(attrs.get("cubic_exclude"))
    if transform not in (*_TRANSFORMS, "tf_half_pixel_for_nn"):
        raise Unsupported(f"TensorRT has no coordinate transformation {transform!r}")
    mode = method.removesuffix("_neighbor")
    how = Method(mode, transform, rounding, cubic, exclude, as_in_tvm=True)
    if mode == "nearest":
        repeated = list(x.shape)
        floors = attrs.get("whole_factors_floor") and transform == "asymmetric"
        for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
            own = replace(how, rounding="floor") if floors and isinstance(old, int) else how
            if old != new and _repeats(old, new, own):
                repeated[axis] = new
        return _resampled(_repeat(x, repeated), shape, how)
    if transform not in _TRANSFORMS or (mode != "linear" and x.rank != 4):
        return _resampled(x, shape, how)
    require_float(x)
    first_pixel = transform in ("pytorch_half_pixel", "align_corners")
    return _layer(
        x.widened() if x.dtype == "bfloat16" else x, shape, mode, _TRANSFORMS[transform],
        cubic_coeff=cubic, exclude_outside=exclude,
        selector_for_single_pixel="upper" if first_pixel else "formula",
    )  # fmt: skip


@register_lowering("resize1d", "resize2d", "resize3d")
@in_any_layout
def resize(x: Tensor, size: Any, method: str, **attrs: Any) -> Tensor:
    """No cropping."""
    transform = attrs["coordinate_transformation_mode"]
    usual = "round" if transform == "align_corners" else "floor"
    result = _resize(x, size, method, transform, attrs.get("rounding_method") or usual, **attrs)
    return result.cast(attrs.get("out_dtype") or x.dtype)


@register_lowering("upsampling", "upsampling3d")
@in_any_layout
def upsampling(x: Tensor, *scales: Tensor, method: str, **attrs: Any) -> Tensor:
    given = [constant_value(scale, "scale").item() for scale in scales]
    given = given or [attrs[f"scale_{letter}"] for letter in "dhw"[5 - x.rank :]]
    size = [
        old * int(scale) if scale % 1 == 0 else int(static(old, "size") * scale + 0.5)
        for old, scale in zip(x.shape[2:], given, strict=True)
    ]
    usual = "align_corners" if attrs.get("align_corners") else "asymmetric"
    transform = attrs.get("coordinate_transformation_mode", usual)
    rounding = "round_prefer_ceil" if transform == "align_corners" else "floor"
    mode = method.removeprefix("bi").removeprefix("tri")
    return _resize(x, size, mode, transform, rounding).cast(x.dtype)
