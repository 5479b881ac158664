"""Random numbers."""

from typing import Any

from ..layers.tensor import Tensor, add_layer, known, size_vector
from .arguments import size_list
from .registry import register_lowering


@register_lowering("tensorrt.random", precise=True)
def random(anchor: Tensor, shape: Any, normal: int) -> Tensor:
    """ONNX's random operators. Not inside a branch or a loop."""
    sizes = size_list(shape, "shape")
    inputs = [size_vector(sizes), known(0, "float32"), known(1, "float32")]
    operation = "random_normal" if normal else "random_uniform"
    return add_layer("fill", inputs, "float32", sizes, operation=operation)
