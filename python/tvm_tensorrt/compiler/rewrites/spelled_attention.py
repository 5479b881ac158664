"""Attention that is cheaper as plain products than as TensorRT's layer.

TensorRT-RTX fuses nothing across the layer's edges. In the forms here it still finds the triangle
and the shared heads, and stores neither a mask nor a repeated head.
"""

import math

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ..layers.arithmetic import select, softmax, swap_last_axes
from ..layers.movement import before_reshape, counting, permutation_of, shuffled_like
from ..layers.tensor import Layer, attribute
from .matching import uncast
from .rewriting import Uses, rule

_MOST_SCORES = 2**28  # beyond this, a copy of the result is nothing beside the attention itself


def _repeated(x: Tensor, heads: int) -> Tensor:
    batch, groups, *rest = x.shape
    wide = x.unsqueeze(2).broadcast_to([batch, groups, heads // groups, *rest])
    return wide.reshape([batch, heads, *rest])


def _spelled(attention: Layer) -> Tensor:
    query, key, value, *masks = attention.inputs
    scores = query @ swap_last_axes(_repeated(key, query.shape[1]))
    if attention.attrs["causal"]:
        rows, columns = (counting(scores.shape[axis]).along(axis, 4) for axis in (2, 3))
        scores = select(columns > rows, constant(-math.inf, scores.dtype), scores)
    result = softmax(sum(masks, scores), 3) @ _repeated(value, query.shape[1])
    attribute([result], attention.origin, attention.precise)
    return result


@rule("attention")
def with_growing_cache(layer: Layer, uses: Uses) -> Tensor | None:
    """For one query, a single kernel then also joins the new rows to both caches."""
    query, key = layer.inputs[:2]
    if layer.attrs["causal"] or query.shape[2] != 1:
        return None
    return _spelled(layer) if uncast(key).made_by("concatenation", axis=2) else None


@rule("shuffle")
def before_joined_heads(layer: Layer, uses: Uses) -> Tensor | None:
    """The layer's result would be copied to put each token's heads side by side."""
    x, result = layer.inputs[0], layer.outputs[0]
    attention = before_reshape(x).made_by("attention", causal=True, lower_right=False)
    if not attention or not permutation_of(result) or uses.shared(x, before_reshape(x)):
        return None
    query, key = attention.inputs[:2]
    count = sizes.product([*query.shape[:3], key.shape[2]])
    if not isinstance(count, int) or count > _MOST_SCORES:
        return None
    if key.shape[1] == 1:  # only the layer shares a single head with no copies
        return None
    return shuffled_like(_spelled(attention).reshape(x.shape), result)


RULES = (with_growing_cache, before_joined_heads)
