"""Resize and Upsample.

TVM's operator knows only the output's size, not ONNX's scales, and has neither antialiasing nor
ONNX's rounding of ties. It is used where that cannot matter; otherwise each axis is a weighted sum
of gathered elements.
"""

from fractions import Fraction

from ....errors import Unsupported
from ....ir.sizes import Size
from ....ir.tensor import Tensor, constant, current
from ....operators.primitives import reduce, sizes_of, stack
from ....operators.resize import Axis, Method, as_float, resample, whole_factor
from ..node import Node, converts

_WHOLE_MODES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def _element(vector: Tensor, index: int) -> Tensor:
    return vector.take(index, 0).cast("float32")


@converts("Resize", "Upsample")
def _resize(node: Node, x: Tensor, *inputs: Tensor | None) -> Tensor:
    legacy = node.op == "Upsample" or node.version < 11
    given = [t if t is None or 0 not in t.shape else None for t in inputs] + [None] * 3
    roi, scales, sizes = (None, given[0], None) if legacy else given[:3]
    if scales is None and sizes is None:
        scales = constant(node["scales"], "float32")
    method = Method(
        node["mode"].replace("bilinear", "linear"),
        node.get("coordinate_transformation_mode", "asymmetric"),
        node.get("nearest_mode", "legacy"),
        node.get("cubic_coeff_a", -0.75),
        bool(node.get("exclude_outside")),
        bool(node.get("antialias")) and node["mode"] != "nearest",
    )
    axes = [x.axis(axis) for axis in node.get("axes") or range(x.rank)]
    old = [x.shape[axis] for axis in axes]
    policy = node.get("keep_aspect_ratio_policy", "stretch")
    outside = node.get("extrapolation_value", 0)
    if sizes is not None:
        plans = _from_sizes(old, sizes_of(sizes), policy)
    else:
        plans = [_from_scale(size, _element(scales, i)) for i, size in enumerate(old)]  # type: ignore[arg-type]
    if method.coordinates == "tf_crop_and_resize":
        if roi is None or sizes is None:
            raise Unsupported("tf_crop_and_resize needs both roi and sizes")
        for index, plan in enumerate(plans):
            start, end = _element(roi, index), _element(roi, index + len(plans))
            plan.crop = None if start.is_all(0) and end.is_all(1) else (start, end)
    if all(plan.size == size and not plan.crop for plan, size in zip(plans, old, strict=True)):
        return x  # whatever the scales are, as in onnxruntime
    if method.coordinates == "align_corners" and not method.antialias:  # the scale plays no part
        plans = _from_sizes(old, [plan.size for plan in plans], "stretch")
    changed = {
        axis: plan
        for axis, plan in zip(axes, plans, strict=True)
        if plan.crop or plan.size != x.shape[axis] or not plan.exact
    }
    if changed and _is_whole(x, changed, method):
        return _whole(x, changed, method)
    return resample(x, changed, method, outside)


def _from_scale(old: Size, scale: Tensor) -> Axis:
    if scale.is_constant:
        ratio = Fraction(scale.data.item())
        if ratio <= 0:
            raise Unsupported("a scale is not positive")
        if ratio.denominator <= 1024:
            size = old * ratio.numerator // ratio.denominator
            return Axis(size, scale, size * ratio.denominator == old * ratio.numerator)
    (size,) = sizes_of((as_float(old) * scale).floor())
    return Axis(size, scale, False)


def _from_sizes(old: list[Size], new: list[Size], policy: str) -> list[Axis]:
    ratios = [as_float(n) / as_float(m) for m, n in zip(old, new, strict=True)]
    if policy == "stretch":
        return [Axis(size, ratio, True) for size, ratio in zip(new, ratios, strict=True)]
    scale = reduce("min" if policy == "not_larger" else "max", stack(ratios, 0), [0], False)
    sizes = [sizes_of((as_float(size) * scale + 0.5).floor())[0] for size in old]
    return [Axis(size, scale, False) for size in sizes]


def _is_whole(x: Tensor, changed: dict[int, Axis], method: Method) -> bool:
    if x.rank != 4 or min(changed) < 2 or x.is_constant or not x.is_float:
        return False
    if method.antialias or method.mode == "cubic" or method.coordinates not in _WHOLE_MODES:
        return False
    if not all(plan.exact and plan.size != 1 for plan in changed.values()):
        return False
    if method.mode == "linear":
        return True
    factors = (whole_factor(x.shape[axis], plan.size) for axis, plan in changed.items())
    return _repeats(method) and all(factors)


def _repeats(method: Method) -> bool:
    """Whether enlarging by a whole factor just repeats each element."""
    if method.coordinates == "asymmetric":
        return method.rounding in ("floor", "legacy")
    return method.coordinates.endswith("half_pixel") and method.rounding.startswith("round")


def _whole(x: Tensor, changed: dict[int, Axis], method: Method) -> Tensor:
    size = tuple(changed[axis].size if axis in changed else x.shape[axis] for axis in (2, 3))
    nearest = method.mode == "nearest"
    attrs = {"source": x.shape[2:], "size": size, "rounding_method": "floor"}
    attrs["method"] = "nearest_neighbor" if nearest else "linear"
    attrs["coordinate_transformation_mode"] = "asymmetric" if nearest else method.coordinates
    return current().call("resize", [x], x.shape[:2] + size, x.dtype, **attrs)
