"""Computes once what a model computes twice. Patterns can then compare tensors by identity."""

from collections.abc import Hashable

from ...ir.tensor import Tensor
from ..layers.tensor import Layer, identity, walk

# Quantizing tools repeat these on purpose, so that each reader can fuse with its own.
_NEVER_SHARED = ("quantize", "dequantize")


def share(outputs: list[Tensor]) -> list[Tensor]:
    first: dict[Hashable, Layer] = {}
    replaced: dict[Tensor, Tensor] = {}
    for layer in list(walk(outputs)):
        layer.inputs = [replaced.get(x, x) for x in layer.inputs]
        draws = layer.kind == "fill" and layer.attrs.get("operation", "linspace") != "linspace"
        if layer.kind in _NEVER_SHARED or layer.blocks or draws:
            continue
        key = (
            layer.kind,
            repr(layer.attrs),
            layer.outputs[0].dtype,
            layer.outputs[0].shape,
            *map(identity, layer.inputs),
            *((role, identity(x)) for role, x in layer.weights.items()),
        )
        if (same := first.setdefault(key, layer)) is not layer:
            same.precise |= layer.precise
            same.exact_operands |= layer.exact_operands
            replaced.update(zip(layer.outputs, same.outputs, strict=True))
    return [replaced.get(x, x) for x in outputs]
