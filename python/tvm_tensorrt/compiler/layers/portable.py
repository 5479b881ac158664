"""Constants in a form that every TensorRT documents."""

from ...ir.tensor import Tensor
from .movement import with_rank
from .tensor import add_layer, attribute, walk_nested


def cast_bool_constants(outputs: list[Tensor]) -> None:
    """TensorRT's constant layer takes no bool, so those are stored as int32. It folds the cast."""
    for layer in list(walk_nested(outputs)):
        for slot, x in enumerate(layer.inputs):
            if x is not None and x.is_constant and x.dtype == "bool":
                if layer.kind in ("elementwise", "select"):  # only a constant is aligned for them
                    x = with_rank(x, layer.outputs[0].rank)
                layer.inputs[slot] = add_layer("cast", [x.cast("int32")], "bool", x.shape)
                attribute([layer.inputs[slot]], layer.origin)
