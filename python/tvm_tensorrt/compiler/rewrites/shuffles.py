"""Reshapes and transposes that cancel or merge."""

from collections.abc import Sequence

from ...ir.sizes import Shape
from ...ir.tensor import Tensor
from ..layers.casting import BYTES
from ..layers.movement import before_reshape, permutation_of
from ..layers.tensor import Layer
from .rewriting import Uses, rule


def moving_axes(shape: Shape, order: Sequence[int]) -> tuple[int, ...]:
    """An order of axes without those of length 1. Orders that agree here place elements alike."""
    return tuple(axis for axis in order if shape[axis] != 1)


@rule("shuffle")
def merge(layer: Layer, uses: Uses) -> Tensor | None:
    """Joins two of a kind that another rewrite has brought together."""
    x, result = layer.inputs[0], layer.outputs[0]
    if result.dtype in BYTES:
        return None
    if order := permutation_of(result):
        return x.transpose(order) if permutation_of(x) else None
    if before_reshape(result) is x and before_reshape(x) is not x:
        return x.reshape(result.shape)
    return None


@rule("shuffle")
def transpose_as_reshape(layer: Layer, uses: Uses) -> Tensor | None:
    """A transpose that moves only axes of length 1 moves no data."""
    x, result = layer.inputs[0], layer.outputs[0]
    order = permutation_of(result)
    if not order or result.dtype in BYTES:
        return None
    moving = moving_axes(x.shape, order)
    return x.reshape(result.shape) if list(moving) == sorted(moving) else None


RULES = (merge, transpose_as_reshape)
