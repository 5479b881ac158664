"""The norms. Their statistics are float32 whatever the model's type."""

from collections.abc import Sequence

from ..layers.arithmetic import maximum, reduce, unary
from ..layers.casting import cast, single
from ..layers.movement import along, reshape, window
from ..layers.norm import standardize
from ..layers.tensor import Tensor, constant, normalize_axis, require_float
from .arguments import axis_list
from .registry import register_lowering


def _affine(
    x: Tensor, gamma: Tensor, beta: Tensor, axes: Sequence[int], scale: bool, center: bool
) -> tuple[Tensor, Tensor]:
    one, zero = constant(1, "float32"), constant(0, "float32")
    return (
        along(single(gamma) if scale else one, axes, x.rank),
        along(single(beta) if center else zero, axes, x.rank),
    )


@register_lowering("batch_norm")
def batch_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    variance: Tensor,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    training: bool = False,
    momentum: float = 0.0,
) -> list[Tensor]:
    require_float(x)
    axis = normalize_axis(axis, x.rank)
    gain, bias = _affine(x, gamma, beta, [axis], scale, center)
    if training:
        others = axis_list(axis, x.rank, exclude=True)
        seen_mean = reduce("avg", single(x), others)
        centred = single(x) - along(seen_mean, [axis], x.rank)
        seen_variance = reduce("avg", centred * centred, others)
        updated = [
            cast(single(old) * (1 - momentum) + seen * momentum, old.dtype)
            for old, seen in ((mean, seen_mean), (variance, seen_variance))
        ]
        return [standardize(x, others, epsilon, gain, bias), *updated]
    gain = gain / along(unary("sqrt", single(variance) + epsilon), [axis], x.rank)
    bias = bias - along(single(mean), [axis], x.rank) * gain
    return [x * cast(gain, x.dtype) + cast(bias, x.dtype), mean, variance]


@register_lowering("layer_norm")
def layer_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axis: int | Sequence[int],
    epsilon: float,
    center: bool,
    scale: bool,
) -> Tensor:
    axes = axis_list(axis, x.rank)
    return standardize(x, axes, epsilon, *_affine(x, gamma, beta, axes, scale, center))


@register_lowering("instance_norm")
def instance_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    axes: Sequence[int] | None = None,
) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    over = axis_list([0, axis], x.rank, exclude=True) if axes is None else axis_list(axes, x.rank)
    return standardize(x, over, epsilon, *_affine(x, gamma, beta, [axis], scale, center))


@register_lowering("group_norm")
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: int,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    axes: Sequence[int] | None = None,
) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    over = axis_list([0, axis], x.rank, exclude=True) if axes is None else axis_list(axes, x.rank)
    split = [*x.shape[:axis], num_groups, x.shape[axis] // num_groups, *x.shape[axis + 1 :]]
    within = sorted([axis + 1, *(one + (one > axis) for one in over)])
    plain = reshape(standardize(reshape(single(x), split), within, epsilon), x.shape)
    gain, bias = _affine(x, gamma, beta, [axis], scale, center)
    return cast(plain * gain + bias, x.dtype)


@register_lowering("rms_norm", precise=True)
def rms_norm(x: Tensor, weight: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    require_float(x)
    axes, wide = axis_list(axes, x.rank), single(x)
    root = unary("sqrt", reduce("avg", wide * wide, axes, keep_dims=True) + epsilon)
    return cast(wide / root * along(single(weight), axes, x.rank), x.dtype)


@register_lowering("l2_normalize", precise=True)
def l2_normalize(x: Tensor, axis: Sequence[int] | None, eps: float) -> Tensor:
    require_float(x)
    wide = single(x)
    total = reduce("sum", wide * wide, axis_list(axis, x.rank), keep_dims=True)
    return cast(wide / unary("sqrt", maximum(total, eps)), x.dtype)


@register_lowering("lrn", precise=True)
def lrn(x: Tensor, size: int, axis: int, bias: float, alpha: float, beta: float) -> Tensor:
    # TensorRT's own layer limits the window and the coefficients, so the window is summed here.
    require_float(x)
    wide = single(x)
    axis, zero = normalize_axis(axis, x.rank), constant(0, "float32")
    squares, total = wide * wide, zero
    for offset in range(-(size // 2), size - size // 2):
        start = [offset if one == axis else 0 for one in range(x.rank)]
        total = total + window(squares, start, x.shape, None, "fill", zero)
    return cast(wide / (total * (alpha / size) + bias) ** beta, x.dtype)
