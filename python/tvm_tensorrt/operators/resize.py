"""Resizing, one axis after another, as weighted sums of gathered elements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import Unsupported
from ..ir import sizes
from ..ir.shapes import require_elements
from ..ir.sizes import Size
from ..ir.tensor import Operand, Tensor, constant
from .primitives import arange, maximum, minimum, sizes_of, unary, where

_REACH = {"linear": 1, "cubic": 2}  # of the filter, to each side
_NUDGE = 1e-5  # with which TVM takes a position that should be whole as whole


@dataclass
class Axis:
    """How one axis is resized. `exact` says that the scale is just `size` over the input's."""

    size: Size
    scale: Tensor
    exact: bool
    crop: tuple[Tensor, Tensor] | None = None


@dataclass
class Method:
    mode: str
    coordinates: str
    rounding: str
    cubic: float
    exclude_outside: bool
    antialias: bool = False
    as_in_tvm: bool = False  # which multiplies where ONNX divides, and that decides near-ties


def as_float(size: Size) -> Tensor:
    return constant(size, "float32")


def whole_factor(old: Size, new: Size) -> int | None:
    """``new / old``, if that is one whole number at every size."""
    large = dict.fromkeys(sizes.symbols([old, new]), 1 << 10)
    before, after = sizes.at([old, new], large)
    factor = after // max(before, 1)
    return factor if factor > 0 and factor * old == new else None


def resample(x: Tensor, changed: Mapping[int, Axis], method: Method, outside: float = 0) -> Tensor:
    """``outside`` is the value beyond a crop."""
    result = x if method.mode == "nearest" else x.widened() if x.is_float else x.cast("float32")
    masks = []
    for axis, plan in changed.items():
        places = source_places(x.shape[axis], plan, method)
        if method.antialias and not plan.scale.is_constant:
            result = _sample_at_any_scale(result, axis, places, plan, method)
        else:
            result = _sample(result, axis, places, plan.scale, method)
        if plan.crop:
            inside = (places >= 0) & (places <= as_float(x.shape[axis] - 1))
            masks.append(inside.along(axis, x.rank))
    for mask in masks:
        result = where(mask, result, outside)
    if result.is_float and not x.is_float:
        raise Unsupported(
            f"runtimes disagree on how to round {x.dtype} after {method.mode} resizing"
        )
    return result.cast(x.dtype)


def source_places(old: Size, plan: Axis, method: Method) -> Tensor:
    """Where each output element lies in the input, in float32 as runtimes compute it."""
    steps, scale, last = arange(plan.size).cast("float32"), plan.scale, as_float(old - 1)
    # Where a scale gives a fractional size, ONNX's tests align the corners with that size.
    # onnxruntime and PyTorch align them with the rounded one.
    length, mode = as_float(plan.size), method.coordinates

    def shrunk(places: Tensor) -> Tensor:
        return places * (as_float(old) / length) if method.as_in_tvm else places / scale

    if mode == "asymmetric":
        return shrunk(steps)
    if mode == "tf_half_pixel_for_nn":
        return shrunk(steps + 0.5)
    if mode == "half_pixel":
        return shrunk(steps + 0.5) - 0.5
    if mode == "pytorch_half_pixel":
        return where(length > 1, shrunk(steps + 0.5) - 0.5, 0)
    if mode == "half_pixel_symmetric":
        unrounded = length if plan.exact else as_float(old) * scale
        return as_float(old) / 2 * (1 - length / unrounded) + shrunk(steps + 0.5) - 0.5
    if mode == "align_corners":
        spread = steps * (last / (length - 1)) if method.as_in_tvm else steps * last / (length - 1)
        return where(length > 1, spread, 0)
    if mode == "tf_crop_and_resize":
        start, end = plan.crop or (as_float(0), as_float(1))
        spread = steps * (end - start) * last / (length - 1) + start * last
        return where(length > 1, spread, (start + end) * last / 2)
    raise Unsupported(f"the coordinate transformation {mode!r} is not supported")


def _sample(x: Tensor, axis: int, places: Tensor, scale: Tensor, method: Method) -> Tensor:
    if method.mode == "nearest":
        return _at(x, _nearest(places, scale, method), axis)
    # Antialiasing stretches the filter when shrinking.
    squeeze = min(scale.data.item(), 1.0) if method.antialias else 1.0
    reach = math.ceil(_REACH[method.mode] / squeeze)
    taps = [places.floor() + offset for offset in range(1 - reach, reach + 1)]
    weights = [_weight(tap, places, squeeze, x.shape[axis], method) for tap in taps]
    if method.antialias or method.exclude_outside:
        total = sum(weights[1:], weights[0])
        weights = [weight / total for weight in weights]
    terms = [
        _at(x, tap, axis) * weight.cast(x.dtype).along(axis, x.rank)
        for tap, weight in zip(taps, weights, strict=True)
    ]
    return sum(terms[1:], terms[0])


def _sample_at_any_scale(
    x: Tensor, axis: int, places: Tensor, plan: Axis, method: Method
) -> Tensor:
    """Antialiasing whose filter's length is known only at run time, so its taps are an axis."""
    old, squeeze = x.shape[axis], minimum(plan.scale, 1)
    require_elements(old, [plan.size])
    if plan.exact:
        reach = _REACH[method.mode] * (old // sizes.maximum(plan.size, 1) + 1)
    else:
        (reach,) = sizes_of((_REACH[method.mode] / squeeze).ceil())
    offsets = (arange(2 * reach) + (1 - reach)).cast("float32")
    places = places.unsqueeze(1)
    taps = places.floor() + offsets
    weights = _weight(taps, places, squeeze, old, method)
    weights = (weights / weights.sum([1])).cast(x.dtype)
    weights = weights.reshape(weights.shape + (1,) * (x.rank - 1 - axis))
    return (_at(x, taps, axis) * weights).sum([axis + 1], keep=False)


def _at(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    indices = positions.cast("int64").clip(0, x.shape[axis] - 1)
    return x.take(indices, axis)


def _weight(tap: Tensor, places: Tensor, squeeze: Operand, old: Size, method: Method) -> Tensor:
    distance = (tap - places).abs() * squeeze
    linear = method.mode == "linear"
    weight = maximum(1 - distance, 0) if linear else cubic(distance, method.cubic)
    if method.exclude_outside:
        return where((tap >= 0) & (tap <= as_float(old - 1)), weight, 0)
    return weight


def _nearest(places: Tensor, scale: Tensor, method: Method) -> Tensor:
    rounding, nudge = method.rounding, _NUDGE * method.as_in_tvm
    if rounding == "round":
        return places.round()
    if rounding == "legacy":
        return where(scale < 1, places.ceil(), places.floor())
    if rounding == "round_prefer_floor":
        return (places - 0.5).ceil()
    if rounding == "round_prefer_ceil":
        return (places + 0.5).floor()
    return unary(rounding, places + {"floor": nudge, "ceil": -nudge}[rounding])


def cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = ((distance * (a + 2) - (a + 3)) * distance) * distance + 1
    far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a
    return where(distance <= 1, near, where(distance < 2, far, 0))
