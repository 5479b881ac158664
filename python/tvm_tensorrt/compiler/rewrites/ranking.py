"""Leaves out a softmax of which only the place of the largest value is read.

Where two shares round to the same number, the larger logit then wins, and not the first. The
smallest shares often round to 0 together, so the softmax before an argmin stays.
"""

from collections import defaultdict

from ...ir.tensor import Tensor
from ..layers.movement import before_reshape, permutation_of, shuffled_like
from ..layers.tensor import Layer, attribute, walk
from .matching import argument, operands
from .parts import Pick, before_reshaping

Readers = dict[Tensor, set[Layer | None]]  # None stands for the caller


def _logits(y: Tensor, axis: int, readers: Readers, depth: int = 6) -> Tensor | None:
    """What ``y`` is the softmax of along that axis, or the logarithm of that."""
    if not (depth and (layer := y.layer)):
        return None
    x = layer.inputs[0]
    if y.made_by("softmax", axis=axis):
        return (
            x.layer.inputs[0] if x.made_by("cast") and x.layer.inputs[0].dtype == "float16" else x
        )
    for shifted, shift in operands(y, "sub"):
        total = argument(shift, "log")
        if total and total.made_by("reduce", operation="sum", axes=[axis], keep_dims=True):
            for logits, top in operands(shifted, "sub"):
                is_top = top.made_by("reduce", operation="max", axes=[axis], keep_dims=True)
                is_own = argument(total.layer.inputs[0], "exp") is shifted
                return logits if is_own and is_top and top.layer.inputs[0] is logits else None
    if len(readers[x]) > 1 or not (x.is_float and y.is_float):
        return None
    if layer.kind == "cast" or (argument(y, "log") and x.made_by("softmax")):
        return _logits(x, axis, readers, depth - 1)
    if order := permutation_of(y):
        axis = order[axis]
    elif before_reshape(y) is x:
        found = before_reshaping(Pick(y.shape[axis], 1), axis, y.shape, x.shape)
        if not found or x.shape[found[0]] != y.shape[axis]:
            return None
        axis = found[0]
    else:
        return None
    source = _logits(x, axis, readers, depth - 1)
    return source and shuffled_like(source, y)


def _searched_axis(layer: Layer) -> int | None:
    """Of a layer that finds the largest value along one axis."""
    result = layer.outputs[0]
    if result.made_by("topk", operation="max", k=1):
        return layer.attrs["axis"]
    is_largest = result.made_by("reduce", operation="max", keep_dims=True)
    return layer.attrs["axes"][0] if is_largest and len(layer.attrs["axes"]) == 1 else None


def skip_softmax(outputs: list[Tensor]) -> list[Tensor]:
    layers = list(walk(outputs))
    searches = [(x, axis) for x in layers if (axis := _searched_axis(x)) is not None]
    readers: Readers = defaultdict(set, {x: {None} for x in outputs})
    for layer in layers if searches else ():
        for x in layer.inputs:
            readers[x].add(layer)
    for search, axis in searches:
        shares, top = search.inputs[0], search.outputs[0]
        tests = readers[top]
        if readers[shares] != {search, *tests} or not all(
            test and operands(test.outputs[0], "equal") and {*test.inputs} == {shares, top}
            for test in tests
        ):
            continue
        if logits := _logits(shares, axis, readers):
            attribute([logits], search.origin, search.precise)
            top.dtype = logits.dtype
            for layer in filter(None, readers[shares]):
                layer.inputs = [logits if x is shares else x for x in layer.inputs]
    return outputs
