"""A cache of fixed size, which TensorRT can update in place where it would copy all of it."""

import numpy as np

from ...ir import sizes
from ...ir.tensor import Tensor
from ...operators.primitives import minimum, reshape, transpose
from ..layers.availability import require_feature
from ..layers.casting import cast
from ..layers.intervals import is_between
from ..layers.movement import before_broadcast, before_reshape, broadcast_to, permutation_of
from ..layers.tensor import Layer, add_layer
from .matching import operands
from .rewriting import Uses, rewrite, rule


def _counts_up(x: Tensor, axis: int) -> bool:
    """Whether the indices are certain to be 0 or more, and to grow by 1 along the axis."""
    if x.is_constant:
        return bool((np.diff(x.data, axis=axis) == 1).all() and x.data.min() >= 0)
    if not (layer := x.layer):
        return False
    if layer.check:  # where it changes an index, the call fails
        return _counts_up(layer.check.indices, axis)
    if layer.kind == "fill":
        return x.rank == 1 and layer.inputs[1].is_all(0) and layer.inputs[2].is_all(1)
    for a, b in operands(x, "sum"):
        own, other = axis + a.rank - x.rank, axis + b.rank - x.rank
        if own >= 0 and a.shape[own] == x.shape[axis] and (other < 0 or b.shape[other] == 1):
            return is_between(b, 0, None) and _counts_up(a, own)
    source = layer.inputs[0]
    if not (layer.broadcasts or layer.kind == "cast" or before_reshape(x) is source):
        return False
    for own, size in enumerate(source.shape):
        behind = sizes.product(source.shape[own + 1 :]) == sizes.product(x.shape[axis + 1 :])
        if size == x.shape[axis] and (own == axis if layer.broadcasts else behind):
            return not source.is_float and _counts_up(source, own)
    return False


def _is_even(x: Tensor, axis: int, depth: int = 8) -> bool:
    """Whether ``x`` is certain to be the same all along the axis, counted from the end."""
    if axis < -x.rank or x.shape[axis] == 1:
        return True
    if x.is_constant:
        return not np.diff(x.data, axis=axis).any()
    if not (depth and (layer := x.layer)):
        return False
    is_pointwise = layer.broadcasts or layer.kind in ("cast", "elementwise", "select")
    operands = layer.inputs[:1] if layer.broadcasts else layer.inputs
    return is_pointwise and all(_is_even(y, axis, depth - 1) for y in operands)


def _starts(places: Tensor, axis: int) -> Tensor | None:
    """The first place along the axis, if the others follow it and all of one sequence's agree."""
    if places.shape[axis] != 1 and not _counts_up(places, axis):
        return None
    places = before_broadcast(places)
    others = [i for i in range(1, places.rank) if i != axis]
    if not all(_is_even(places, i - places.rank) for i in others):
        return None
    for other in others:
        places = places.narrow(other, 0, 1)
    if sizes.at_most(1, places.shape[axis]):
        return places.narrow(axis, 0, 1).flatten()
    return places.min([axis]).flatten()  # there may be no rows


def _is_fixed(x: Tensor) -> bool:
    while x.layer and (x.layer.broadcasts or x.layer.kind in ("cast", "shuffle")):
        x = x.layer.inputs[0]
    return x.data is not None


def _cache_behind(y: Tensor) -> tuple[Layer, Tensor, list[int]] | None:
    """The scatter that wrote rows into a cache to give ``y``, and the order of axes that it saw."""
    if scatter := y.made_by("scatter", mode="element", axis=2):
        return scatter, scatter.inputs[0], []
    # An assignment by index, as PyTorch exports it, moves the rows to the front and back.
    back = permutation_of(y)
    if back and (scatter := before_reshape(y.layer.inputs[0]).made_by("scatter", axis=0)):
        flat = scatter.inputs[0]
        order = permutation_of(moved := before_reshape(flat))
        if order and order == np.argsort(back).tolist() and order[0] == 2 and flat.rank == 2:
            return (scatter, moved.layer.inputs[0], order) if flat.shape[0] == y.shape[2] else None
    return None


def update_in_place(outputs: list[Tensor]) -> list[Tensor]:
    """TensorRT's layer must go straight from an input of the region to one of its outputs."""
    found = {
        match[0]: (y, *match[1:]) for y in outputs if y.rank == 4 and (match := _cache_behind(y))
    }
    updated: dict[Layer, Tensor] = {}

    @rule("scatter", "shuffle")
    def replace(layer: Layer, uses: Uses) -> Tensor | None:
        if layer not in found:
            return updated.get(layer)
        (y, cache, order), (data, places, update) = found[layer], layer.inputs
        if cache.layer or cache.data is not None or not cache.is_float or cache.shape != y.shape:
            return None
        if uses.shared(cache, data, before_reshape(data)) or not sizes.is_static(cache.shape[1:]):
            return None
        require_feature("kv_cache_update")
        if order and update.shape[1] == data.shape[1]:
            rows = reshape(update, [update.shape[0], *(cache.shape[i] for i in order[1:])])
            update = transpose(rows, np.argsort(order).tolist())
        batch, heads, capacity, size = cache.shape
        if update.rank != 4 or update.shape != (batch, heads, count := update.shape[2], size):
            return None
        # TensorRT-RTX fails to build the layer for new rows that it can compute beforehand.
        if _is_fixed(update) or not (starts := _starts(places, layer.attrs["axis"])):
            return None
        starts = broadcast_to(cast(minimum(starts, capacity - count), "int32"), [batch])
        new = add_layer("kv_cache_update", [cache, update, starts], y.dtype, y.shape, mode="linear")
        updated[y.layer] = new
        return reshape(transpose(new, order), data.shape) if order else new

    return rewrite(outputs, replace) if found else outputs
