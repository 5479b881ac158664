"""A network as a list of NumPy steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...ir.graph import FLOATS, numpy_dtype
from ..drivers import library
from . import contraction, movement, pointwise, reduction, resize, windows  # noqa: F401
from .reader import Kernel, Layer, Weights, widen


@dataclass
class _Step:
    label: str
    kernel: Kernel
    inputs: list[str | None]
    outputs: list[tuple[str, str]]
    last_uses: list[str] = field(default_factory=list)


class Program:
    """Reads any INetworkDefinition, whose weights must outlive the program.

    `weights` holds, by layer name and role, the constants that cannot be read back.
    """

    def __init__(self, network: Any, weights: Weights | None = None) -> None:
        self.inputs = [_typed(network.get_input(i)) for i in range(network.num_inputs)]
        self.outputs = [_typed(network.get_output(i)) for i in range(network.num_outputs)]
        layers = [Layer(network.get_layer(i), weights or {}) for i in range(network.num_layers)]
        wanted = [name for name, _ in self.outputs]
        self._steps = [_step(layer) for layer in _in_order(layers, wanted)]
        needed = set(wanted)
        for step in reversed(self._steps):
            for name in step.inputs:
                if name is not None and name not in needed:
                    needed.add(name)
                    step.last_uses.append(name)

    def run(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        values = {name: _round(inputs[name], dtype) for name, dtype in self.inputs}
        with np.errstate(all="ignore"):  # a GPU yields inf and nan in silence
            for step in self._steps:
                try:
                    results = step.kernel(*(None if n is None else values[n] for n in step.inputs))
                except (IndexError, ValueError) as error:
                    raise RuntimeError(f"{step.label} fails in the simulator: {error}") from error
                if not isinstance(results, tuple):
                    results = (results,)
                for (name, dtype), result in zip(step.outputs, results, strict=True):
                    values[name] = _round(result, dtype)
                for name in step.last_uses:
                    del values[name]
        return [values[name].astype(numpy_dtype(dtype)) for name, dtype in self.outputs]


def _typed(tensor: Any) -> tuple[str, str]:
    dtype = library.dtype_name(tensor.dtype)
    if dtype not in library.DTYPES:
        raise NotImplementedError(f"the simulator has no {dtype} tensors")
    return tensor.name, dtype


def _step(layer: Layer) -> _Step:
    return _Step(
        f"layer {layer.name} ({layer.kind.lower()})",
        layer.read(),
        [None if tensor is None else tensor.name for tensor in layer.inputs],
        [_typed(tensor) for tensor in layer.outputs],
    )


def _in_order(layers: list[Layer], outputs: list[str]) -> list[Layer]:
    """The layers that the outputs and assertions need, each soon after its inputs."""
    producers = {tensor.name: layer for layer in layers for tensor in layer.outputs}
    roots = [producers[name] for name in outputs if name in producers]
    roots += [layer for layer in layers if not layer.outputs]
    order, seen = [], set()
    stack = [(layer, False) for layer in roots]  # networks are too deep for recursion
    while stack:
        layer, ready = stack.pop()
        if ready:
            order.append(layer)
        elif layer not in seen:
            seen.add(layer)
            stack.append((layer, True))
            names = [tensor.name for tensor in reversed(layer.inputs) if tensor is not None]
            stack += [(producers[name], False) for name in names if name in producers]
    return order


def _round(value: Any, dtype: str) -> np.ndarray:
    """The value as a tensor of this dtype holds it; floats stay float32, where NumPy is quick."""
    array = np.asarray(value).astype(numpy_dtype(dtype), copy=False)
    return widen(array) if dtype in FLOATS[1:] else array
