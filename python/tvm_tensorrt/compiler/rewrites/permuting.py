"""Layers that work with their axes in any order, and how each is told of a new order."""

from collections.abc import Sequence

from ...ir.packed import BITS
from ...ir.tensor import Tensor, constant
from ..layers.casting import BYTES
from ..layers.movement import with_rank
from ..layers.tensor import Layer

_ON_ALL_INPUTS = ("concatenation", "elementwise", "parametric_relu", "select")
_ON_FIRST_INPUT = (
    "activation", "cast", "dequantize", "gather", "identity", "quantize", "reduce", "slice",
    "softmax", "unary",
)  # fmt: skip


def free_inputs(layer: Layer) -> range:
    """The inputs whose axes can be reordered together. Empty for a layer with a fixed layout."""
    x = layer.inputs[0]
    if layer.kind in _ON_ALL_INPUTS:
        return range(len(layer.inputs))
    fixed = (
        layer.kind not in _ON_FIRST_INPUT
        # TensorRT cannot transpose the bytes on the outer side of a cast.
        or (layer.kind in ("cast", "identity") and {x.dtype, layer.outputs[0].dtype} & {*BYTES})
        or (layer.kind == "dequantize" and x.dtype in BITS and x.is_constant)
        or (layer.kind == "slice" and any(v and v.data is None for v in layer.inputs[1:4]))
        or (layer.kind == "gather" and not _picks_along_one_axis(layer))
    )
    return range(0 if fixed else 1)


def _picks_along_one_axis(gather: Layer) -> bool:
    plain = (gather.attrs["mode"], gather.attrs["elementwise_dims"]) == ("default", 0)
    return plain and gather.inputs[1].rank == 1


def working_rank(layer: Layer) -> int:
    return layer.inputs[0].rank if layer.kind == "reduce" else layer.outputs[0].rank


def output_order(layer: Layer, order: Sequence[int]) -> Sequence[int]:
    """The order of the output's axes, where the inputs' are in ``order``."""
    if layer.kind != "reduce" or layer.attrs["keep_dims"]:
        return order
    kept = [axis for axis in order if axis not in layer.attrs["axes"]]
    return [sorted(kept).index(axis) for axis in kept]


def permute(layer: Layer, order: Sequence[int]) -> None:
    """Changes all of a layer but the inputs that other layers make."""
    result: Tensor = layer.outputs[0]
    result.shape = tuple(result.shape[axis] for axis in output_order(layer, order))
    for slot in free_inputs(layer):
        x = layer.inputs[slot]
        if x.data is not None and x.data.size > 1:
            layer.inputs[slot] = with_rank(x, len(order)).transpose(order)
    attrs = layer.attrs = dict(layer.attrs)
    if "axis" in attrs:
        attrs["axis"] = order.index(attrs["axis"])
    if "axes" in attrs:
        attrs["axes"] = sorted(map(order.index, attrs["axes"]))
    if layer.kind == "slice":
        for slot, name in enumerate(("start", "size", "stride"), 1):
            if name in attrs:
                attrs[name] = [attrs[name][axis] for axis in order]
            else:
                vector = layer.inputs[slot]
                layer.inputs[slot] = constant(vector.data[list(order)], vector.dtype)
