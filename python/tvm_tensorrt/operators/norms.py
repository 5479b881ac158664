"""The norms. Their statistics are float32 whatever the model's type."""

from collections.abc import Sequence

from ..ir.sizes import is_static, product
from ..ir.tensor import Tensor, constant, current
from .primitives import equal, full, maximum, same_type, where, with_size


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    mean = x.mean(axes)
    centered = x - mean
    return mean, (centered * centered).mean(axes)


def standardized(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """Zero mean and unit variance, spelled out, for where no operator or layer fits."""
    centered = x - x.mean(axes)
    variance = (centered * centered).mean(axes)
    return centered / (variance + epsilon).sqrt()


def normalize(
    x: Tensor, axes: Sequence[int], epsilon: float, scale: Tensor, bias: Tensor
) -> Tensor:
    """``standardized(x) * scale + bias``, as one of TVM's or TensorRT's norms where that fits."""
    if "standardize" in current().emitters:
        attrs = {"axes": axes, "epsilon": epsilon, "gain": scale, "bias": bias}
        return same_type("standardize", x, **attrs)
    first, shape = axes[0], x.shape
    inner = shape[first:]
    if [*axes] != [*range(first, x.rank)]:
        pass
    elif first == 2 and scale.shape == bias.shape and scale.shape[1:] == (1,) * len(inner):
        scale, bias = (w.reshape(w.shape[:1]) for w in (scale, bias))
        x = with_size(x, 1, scale.shape[0])
        return same_type("instance_norm", x, scale, bias, axes=[*axes], epsilon=epsilon)
    elif is_static(inner) and max(scale.rank, bias.rank) <= len(inner):
        scale, bias = (w.broadcast_to(inner) for w in (scale, bias))
        if not current().normalizes_many_axes:
            x = x.reshape((*shape[:first], product(inner)))
            scale, bias = (w.reshape(x.shape[first:]) for w in (scale, bias))
        attrs = {"axes": [*range(first, x.rank)], "epsilon": epsilon}
        return same_type("layer_norm", x, scale, bias, **attrs).reshape(shape)
    return standardized(x.widened(), axes, epsilon).cast(x.dtype) * scale + bias


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None, axis: int, epsilon: float) -> Tensor:
    return normalize(x, range(axis, x.rank), epsilon, scale, bias or constant(0, x.dtype))


def group_norm(
    x: Tensor,
    groups: int,
    axis: int,
    others: Sequence[int],
    epsilon: float,
    scale: Tensor,
    bias: Tensor,
) -> Tensor:
    """Over each group of the channels on ``axis``, and the ``others``. The weights broadcast."""
    wide = x.widened()
    split = (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    within = sorted([axis + 1, *(one + (one > axis) for one in others)])
    ones, zeros = (full([groups], value, wide.dtype).along(axis, len(split)) for value in (1, 0))
    plain = normalize(wide.reshape(split), within, epsilon, ones, zeros)
    scale, bias = (w.cast(wide.dtype) for w in (scale, bias))
    return (plain.reshape(x.shape) * scale + bias).cast(x.dtype)


def batch_norm(
    x: Tensor, weights: Sequence[Tensor], axis: int, epsilon: float, kept: float | None = None
) -> list[Tensor]:
    """The result, and the running mean and variance, from the scale, the bias and those two.

    In training the batch's own statistics are used, and ``kept`` is the share of the running ones
    that stays.
    """
    wide, running = x.widened(), list(weights[2:])
    scale, bias, mean, variance = (w.cast(wide.dtype).along(axis, x.rank) for w in weights)
    if kept is None:  # one product and one sum in x's own type, which fold into a convolution
        gain = scale / (variance + epsilon).sqrt()
        gain, bias = (w.cast(x.dtype) for w in (gain, bias - mean * gain))
        return [x * gain + bias, *running]
    others = [i for i in range(x.rank) if i != axis]
    running = [
        (old * kept + new * (1 - kept)).reshape(like.shape).cast(like.dtype)
        for old, new, like in zip((mean, variance), moments(wide, others), running, strict=True)
    ]
    return [(standardized(wide, others, epsilon) * scale + bias).cast(x.dtype), *running]


def rms_norm(x: Tensor, scale: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """The scale broadcasts, and gives the result its type."""
    inner = tuple(x.shape[axis] for axis in axes)
    if "rms_norm" in current().emitters and (scale.shape, scale.dtype) == (inner, x.dtype):
        return same_type("rms_norm", x, scale, axes=[*axes], epsilon=epsilon)
    wide = x.widened()
    normal = wide / ((wide * wide).mean(axes) + epsilon).sqrt()
    return normal.cast(scale.dtype) * scale


def lp_norm(x: Tensor, axis: int | Sequence[int], p: int, least: float | None = None) -> Tensor:
    """To a length of 1, for a ``p`` of 1 or 2. A total is at least ``least``, or else 0 gives 0."""
    wide, axes = x.widened(), [axis] if isinstance(axis, int) else axis
    total = (wide.abs() if p == 1 else wide * wide).sum(axes)
    total = total if least is None else maximum(total, least)
    length = total if p == 1 else total.sqrt()
    unit = wide / length
    return (where(equal(length, 0), 0, unit) if least is None else unit).cast(x.dtype)


def local_response(
    x: Tensor, axis: int, before: int, size: int, bias: float, alpha: float, beta: float
) -> Tensor:
    """Over ``size`` elements along an axis, from so many ``before`` each."""
    wide, widths = x.widened(), [(0, 0)] * x.rank
    widths[axis] = before, size - 1 - before
    squares = (wide * wide).pad(widths)
    first, *others = (squares.narrow(axis, start, x.shape[axis]) for start in range(size))
    return (wide / (sum(others, first) * (alpha / size) + bias) ** beta).cast(x.dtype)
