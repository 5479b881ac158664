"""The norms."""

from collections.abc import Sequence
from typing import Any

from ...ir.tensor import Tensor, constant
from ...operators import norms
from ..layers.norm import standardize
from ..layers.tensor import require_float
from .arguments import axis_list
from .registry import register_lowering


def _spread(weight: Tensor, axes: Sequence[int], rank: int) -> Tensor:
    return weight.widened().unsqueeze(*(axis for axis in range(rank) if axis not in axes))


def _affine(x: Tensor, weights: Sequence[Tensor], axes: list[int], attrs: Any) -> list[Tensor]:
    """The gain and the bias, which TVM's attributes may turn off."""
    return [
        _spread(weight, axes, x.rank) if attrs[name] else constant(neutral, "float32")
        for weight, name, neutral in zip(weights, ("scale", "center"), (1, 0), strict=False)
    ]


def _within_channel(x: Tensor, axis: int, attrs: Any) -> list[int]:
    given = attrs.get("axes")
    return axis_list([0, axis], x.rank, exclude=True) if given is None else axis_list(given, x.rank)


@register_lowering("batch_norm")
def batch_norm(
    x: Tensor, *weights: Tensor, axis: int, epsilon: float, **attrs: Any
) -> list[Tensor]:
    require_float(x)
    axis, kept = x.axis(axis), 1 - attrs["momentum"] if attrs.get("training") else None
    used = [*_affine(x, weights, [axis], attrs), *weights[2:]]
    return norms.batch_norm(x, used, axis, epsilon, kept)


@register_lowering("layer_norm")
def layer_norm(x: Tensor, *weights: Tensor, axis: Any, epsilon: float, **attrs: Any) -> Tensor:
    axes = axis_list(axis, x.rank)
    return standardize(x, axes, epsilon, *_affine(x, weights, axes, attrs))


@register_lowering("instance_norm")
def instance_norm(x: Tensor, *weights: Tensor, axis: int, epsilon: float, **attrs: Any) -> Tensor:
    gain, bias = _affine(x, weights, [x.axis(axis)], attrs)
    return standardize(x, _within_channel(x, axis, attrs), epsilon, gain, bias)


@register_lowering("group_norm")
def group_norm(x: Tensor, *weights: Tensor, axis: int, epsilon: float, **attrs: Any) -> Tensor:
    axis, others = x.axis(axis), _within_channel(x, axis, attrs)
    gain, bias = _affine(x, weights, [axis], attrs)
    return norms.group_norm(x, attrs["num_groups"], axis, others, epsilon, gain, bias)


@register_lowering("rms_norm", precise=True)
def rms_norm(x: Tensor, weight: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    require_float(x)
    axes = axis_list(axes, x.rank)
    return norms.rms_norm(x, _spread(weight, axes, x.rank), axes, epsilon).cast(x.dtype)


@register_lowering("l2_normalize", precise=True)
def l2_normalize(x: Tensor, axis: Sequence[int] | None, eps: float) -> Tensor:
    require_float(x)
    return norms.lp_norm(x, axis_list(axis, x.rank), 2, eps)


@register_lowering("lrn", precise=True)
def lrn(x: Tensor, size: int, axis: int, bias: float, alpha: float, beta: float) -> Tensor:
    # TensorRT's own layer limits the window and the coefficients, so the window is summed here.
    require_float(x)
    return norms.local_response(x, x.axis(axis), size // 2, size, bias, alpha, beta)
