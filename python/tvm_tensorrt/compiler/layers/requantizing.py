"""Keeps TensorRT from cancelling a dequantize against a quantize to another type.

TensorRT-RTX moves a quantize towards the inputs, also out of a block, folds constant factors into
its scale, and drops it with a dequantize of the same scale. It does not compare their types, and
then fails to build. It does not move a quantize past a minimum.
"""

import math
from collections import defaultdict

from ...ir.tensor import Tensor, limits
from ...operators.primitives import minimum, where
from .tensor import Layer, attribute, walk

_NEVER_CROSSED = ("convolution", "deconvolution", "matrix_multiply", "normalization", "softmax")


def separate_quantized_types(outputs: list[Tensor]) -> None:
    sources: dict[Tensor | None, set[str]] = defaultdict(set)  # the types it is dequantized from

    def visit(layer: Layer) -> None:
        found = set().union(*(sources[x] for x in layer.inputs))
        for block in layer.blocks:
            for inner, outer in zip(block.inputs[::-1], layer.inputs[::-1], strict=False):
                sources[inner] = sources[outer]
            for inside in list(walk(block.outputs)):
                visit(inside)
            found.update(*(sources[x] for x in block.outputs))
        if layer.kind == "dequantize":
            sources[layer.outputs[0]] = {layer.inputs[0].dtype}
        elif layer.kind == "quantize":
            if sources[layer.inputs[0]] - {layer.outputs[0].dtype}:
                _hide_input(layer)
        elif layer.kind not in _NEVER_CROSSED:
            sources.update((x, found) for x in layer.outputs if x.is_float)

    for layer in list(walk(outputs)):
        visit(layer)


def _hide_input(quantize: Layer) -> None:
    """Behind a limit that changes no result, since the quantize saturates."""
    x = quantize.inputs[0]
    hidden = minimum(x, limits(x.dtype)[1])
    if quantize.outputs[0].dtype != "int8":  # fp8 holds NaN, which a minimum may drop
        hidden = where(x.isnan(), math.nan, hidden)
    attribute([hidden], quantize.origin, quantize.precise)
    quantize.inputs[0] = hidden
