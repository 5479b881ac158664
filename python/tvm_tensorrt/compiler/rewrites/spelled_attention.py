"""Attention that is cheaper as plain products than as TensorRT's layer.

TensorRT-RTX fuses nothing across the layer's edges. In the forms here it still finds the triangle
and the shared heads, and stores neither a mask nor a repeated head.
"""

import math

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ..layers.arithmetic import select, softmax, swap_last_axes
from ..layers.movement import before_reshape, counting, permutation_of
from ..layers.tensor import Layer, walk
from .matching import uncast
from .rewriting import Uses, rewrite, rule

_MOST_SCORES = 2**28  # beyond this, a copy of the result is nothing beside the attention itself


def _repeated(x: Tensor, heads: int) -> Tensor:
    batch, groups, *rest = x.shape
    wide = x.unsqueeze(2).broadcast_to([batch, groups, heads // groups, *rest])
    return wide.reshape([batch, heads, *rest])


@rule("attention")
def _spelled(attention: Layer, uses: Uses) -> Tensor:
    query, key, value, *masks = attention.inputs
    scores = query @ swap_last_axes(_repeated(key, query.shape[1]))
    if attention.attrs["causal"]:
        rows, columns = (counting(scores.shape[axis]).along(axis, 4) for axis in (2, 3))
        scores = select(columns > rows, constant(-math.inf, scores.dtype), scores)
    return softmax(sum(masks, scores), 3) @ _repeated(value, query.shape[1])


def _has_one_query(attention: Layer) -> bool:
    return not attention.attrs["causal"] and attention.inputs[0].shape[2] == 1


def _gains(attention: Layer, transposed: set[Tensor]) -> bool:
    query, key = attention.inputs[:2]
    if _has_one_query(attention):  # a single kernel then also joins the new rows to both caches
        return bool(uncast(key).made_by("concatenation", axis=2))
    if not attention.attrs["causal"] or attention.attrs["lower_right"]:
        return False
    count = sizes.product([*query.shape[:3], key.shape[2]])
    # Only the layer shares a single head with no copies.
    is_fused = isinstance(count, int) and count <= _MOST_SCORES and key.shape[1] != 1
    return is_fused and attention.outputs[0] in transposed  # which would take a copy


def spell_out_attention(outputs: list[Tensor]) -> list[Tensor]:
    """All of it or none: beside one such layer, TensorRT-RTX fuses the products less well."""
    layers = list(walk(outputs))
    transposed = {before_reshape(x.inputs[0]) for x in layers if permutation_of(x.outputs[0])}
    gains = {x: _gains(x, transposed) for x in layers if x.kind == "attention"}
    if any(gains.values()) and all(gain or _has_one_query(x) for x, gain in gains.items()):
        return rewrite(outputs, _spelled)
    return outputs
