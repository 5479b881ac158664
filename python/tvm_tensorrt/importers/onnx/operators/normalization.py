"""Batch, instance, group, layer and RMS norms."""

from collections.abc import Sequence

from ....hosts.builder import current
from ....hosts.tensor import Refusal, Tensor
from ....ir import sizes as dims
from ....ir.sizes import product
from .. import primitives
from ..node import Node, converts
from ..primitives.layout import agree, assume


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = primitives.reduce("mean", x, axes)
    centered = x - mean
    return mean, primitives.reduce("mean", centered * centered, axes)


def _with_channels(x: Tensor, scale: Tensor) -> Tensor:
    return assume(x, (x.shape[0], agree(x.shape[1], scale.shape[0]), *x.shape[2:]))


@converts("BatchNormalization")
def _batch_norm(node: Node, x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
    node.ignore("momentum", "is_test")
    epsilon, training = node["epsilon"], node.get("training_mode")
    if node.version < 14 and len(node.wanted) > 1 and any(node.wanted[1:]):
        raise Refusal("it is in training mode: export the model for inference")
    if not training and x.rank > 1 and all(w.dtype == x.dtype for w in weights):
        return (
            primitives.same_type(
                "batch_norm", _with_channels(x, weights[0]), *weights, epsilon=epsilon
            ),
        )
    wide, axis = primitives.widened(x), min(1, x.rank - 1)
    scale, bias, mean, variance = (
        primitives.along(primitives.cast(w, wide.dtype), axis, x.rank) for w in weights
    )
    running = []
    if training:
        old, momentum = (mean, variance), node["momentum"]
        mean, variance = _moments(wide, [i for i in range(x.rank) if i != axis])
        for before, now, like in zip(old, (mean, variance), weights[2:], strict=True):
            blended = before * momentum + now * (1 - momentum)
            running.append(primitives.cast(primitives.reshape(blended, like.shape), like.dtype))
    result = (wide - mean) * (scale / primitives.unary("sqrt", variance + epsilon)) + bias
    return primitives.cast(result, x.dtype), *running


def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    axes = list(range(2, x.rank))
    return primitives.same_type(
        "instance_norm", _with_channels(x, scale), scale, bias, axes=axes, epsilon=epsilon
    )


@converts("InstanceNormalization")
def _instance(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return _instance_norm(x, scale, bias, node["epsilon"])


@converts("GroupNormalization")
def _group_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    node.ignore("stash_type")
    groups = node["num_groups"]
    grouped = primitives.reshape(x, (x.shape[0], groups, product(x.shape[1:]) // groups))
    if scale.shape == (groups,):
        return primitives.reshape(_instance_norm(grouped, scale, bias, node["epsilon"]), x.shape)
    ones, zeros = (primitives.full([groups], value, x.dtype) for value in (1, 0))
    normal = primitives.reshape(_instance_norm(grouped, ones, zeros, node["epsilon"]), x.shape)
    return normal * primitives.along(scale, 1, x.rank) + primitives.along(bias, 1, x.rank)


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None, axis: int, epsilon: float) -> Tensor:
    shape, inner = x.shape, x.shape[axis:]
    bias = primitives.full((), 0, x.dtype) if bias is None else bias
    if not dims.is_static(inner) or max(scale.rank, bias.rank) > len(inner):
        wide = primitives.widened(x)
        mean, variance = _moments(wide, range(axis, x.rank))
        return (
            primitives.cast((wide - mean) / primitives.unary("sqrt", variance + epsilon), x.dtype)
            * scale
            + bias
        )
    scale, bias = (primitives.broadcast_to(w, inner) for w in (scale, bias))
    dtype = x.dtype
    if not current().normalizes_many_axes:
        x = primitives.reshape(x, (*shape[:axis], product(inner)))
        scale, bias = (primitives.reshape(w, x.shape[axis:]) for w in (scale, bias))
    result = primitives.same_type(
        "layer_norm", x, scale, bias, axes=list(range(axis, x.rank)), epsilon=epsilon
    )
    return primitives.cast(primitives.reshape(result, shape), dtype)


@converts("LayerNormalization")
def _layer_norm(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    # onnxruntime's optimizer also writes it into operator sets that have no defaults for it.
    axis, epsilon = primitives.axis_of(node.get("axis", -1), x.rank), node.get("epsilon", 1e-5)
    result, stash = layer_norm(x, scale, bias, axis, epsilon), node.dtype("stash_type", "float32")
    if not any(node.wanted[1:]):
        return (result,)
    mean, variance = _moments(primitives.cast(x, stash), range(axis, x.rank))
    return result, mean, 1 / primitives.unary("sqrt", variance + epsilon)


def rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    axes = list(range(axis, x.rank))
    if "rms_norm" in current().emitters and (scale.shape, scale.dtype) == (x.shape[axis:], x.dtype):
        return primitives.same_type("rms_norm", x, scale, axes=axes, epsilon=epsilon)
    wide = primitives.widened(x)
    normal = wide / primitives.unary("sqrt", primitives.reduce("mean", wide * wide, axes) + epsilon)
    return primitives.cast(normal, scale.dtype) * scale


# onnxruntime's optimizer writes the second name into the standard domain.
@converts("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    node.ignore("stash_type")
    return rms_norm(
        x, scale, primitives.axis_of(node.get("axis", -1), x.rank), node.get("epsilon", 1e-5)
    )


@converts("LpNormalization")
def _lp_norm(node: Node, x: Tensor) -> Tensor:
    wide, axes = primitives.widened(x), [node["axis"]]
    if node["p"] == 1:
        norm = primitives.reduce("sum", primitives.unary("abs", wide), axes)
    else:
        norm = primitives.unary("sqrt", primitives.reduce("sum", wide * wide, axes))
    return primitives.cast(primitives.where(primitives.equal(norm, 0), 0, wide / norm), x.dtype)
