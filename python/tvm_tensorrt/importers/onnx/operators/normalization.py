"""Batch, instance, group, layer and RMS norms."""

from ....errors import Unsupported
from ....ir.tensor import Tensor
from ....operators import norms
from ....operators.primitives import repeat, same_type, with_size
from ..node import Node, converts, converts_to

converts_to("LpNormalization", norms.lp_norm, "axis", "p")


@converts("BatchNormalization")
def _batch_norm(node: Node, x: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
    node.ignore("momentum", "is_test")
    epsilon, training = node["epsilon"], node.get("training_mode")
    if node.version < 14 and len(node.wanted) > 1 and any(node.wanted[1:]):
        raise Unsupported("it is in training mode: export the model for inference")
    if not training and x.rank > 1 and all(w.dtype == x.dtype for w in weights):
        x = with_size(x, 1, weights[0].shape[0])
        return (same_type("batch_norm", x, *weights, epsilon=epsilon),)
    kept = node["momentum"] if training else None
    return tuple(norms.batch_norm(x, weights, min(1, x.rank - 1), epsilon, kept))


@converts("InstanceNormalization")
def _instance(node: Node, x: Tensor, *weights: Tensor) -> Tensor:
    scale, bias = (w.along(1, x.rank) for w in weights)
    return norms.normalize(x, range(2, x.rank), node["epsilon"], scale, bias)


@converts("GroupNormalization")
def _group_norm(node: Node, x: Tensor, *weights: Tensor) -> Tensor:
    """Before version 21 there is a scale for each group, and from then on for each channel."""
    node.ignore("stash_type")
    groups, channels = node["num_groups"], x.shape[1]
    scale, bias = (repeat(w, 0, channels // w.shape[0]).along(1, x.rank) for w in weights)
    return norms.group_norm(x, groups, 1, range(2, x.rank), node["epsilon"], scale, bias)


@converts("LayerNormalization")
def _layer_norm(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    # onnxruntime's optimizer also writes it into operator sets that have no defaults for it.
    axis, epsilon = x.axis(node.get("axis", -1)), node.get("epsilon", 1e-5)
    result = norms.layer_norm(x, scale, bias, axis, epsilon)
    stash = node.dtype("stash_type", "float32")
    if not any(node.wanted[1:]):
        return (result,)
    mean, variance = norms.moments(x.cast(stash), range(axis, x.rank))
    return result, mean, 1 / (variance + epsilon).sqrt()


# onnxruntime's optimizer writes the second name into the standard domain.
@converts("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    node.ignore("stash_type")
    axes = range(x.axis(node.get("axis", -1)), x.rank)
    return norms.rms_norm(x, scale, axes, node.get("epsilon", 1e-5))


@converts("LRN")
def _local_response(node: Node, x: Tensor) -> Tensor:
    size, *coefficients = (node[name] for name in ("size", "bias", "alpha", "beta"))
    return norms.local_response(x, 1, (size - 1) // 2, size, *coefficients)
