"""A network as NumPy steps, in order."""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np

from ...ir.context import setting
from ...ir.graph import numpy_dtype
from . import contraction, movement, pointwise, reduction, resize, windows  # noqa: F401
from .control import BOUNDARIES, ENTRIES, EXITS, SHAPES_ONLY, control_step, owner_of
from .reader import Kernel, Layer, Weights
from .steps import Block, Step, rounded, typed

Watch = Callable[[str, Sequence[np.ndarray], Any], None]  # a layer's name, operands and result


class Program:
    """Reads the INetworkDefinition of a layer graph. It and its weights must outlive the program.

    `weights` holds, by layer name and role, the constants that cannot be read back.
    """

    def __init__(
        self, network: Any, weights: Weights | None = None, watch: Watch | None = None
    ) -> None:
        self.inputs = [typed(network.get_input(i)) for i in range(network.num_inputs)]
        self.outputs = [typed(network.get_output(i)) for i in range(network.num_outputs)]
        layers = [Layer(network.get_layer(i), weights or {}) for i in range(network.num_layers)]
        self._block = _Planner(layers, watch).block([name for name, _ in self.outputs], {*layers})
        self._folded: dict[str, np.ndarray] = {}

    def fold_constants(self) -> None:
        """Keeps what depends on no input, such as dequantized weights, from one run to the next."""
        with np.errstate(all="ignore"):
            self._block, self._folded = self._block.folded()

    def run(self, inputs: Mapping[str, np.ndarray], shapes_only: bool = False) -> list[np.ndarray]:
        """With `shapes_only`, the results have the right shapes and any values."""
        values = {name: rounded(inputs[name], dtype) for name, dtype in self.inputs}
        # A GPU yields inf and nan in silence.
        with setting(SHAPES_ONLY, shapes_only), np.errstate(all="ignore"):
            results = self._block.run(self._folded | values)
        pairs = zip(results, self.outputs, strict=True)
        return [result.astype(numpy_dtype(dtype)) for result, (_, dtype) in pairs]


class _Planner:
    """Sorts the layers into blocks. As in TensorRT, a layer is inside a conditional or a loop only
    if it depends on one of its entries.
    """

    def __init__(self, layers: list[Layer], watch: Watch | None) -> None:
        self._watch = watch
        self._producers = {x.name: layer for layer in layers for x in layer.outputs}
        self._owners = {layer: owner_of(layer) for layer in layers if layer.kind in BOUNDARIES}
        self._boundaries: dict[Any, list[Layer]] = defaultdict(list)
        for layer, owner in self._owners.items():
            self._boundaries[owner].append(layer)
        self._readers: dict[str, list[Layer]] = defaultdict(list)
        for layer in layers if self._owners else ():
            for tensor in filter(None, layer.inputs):
                self._readers[tensor.name].append(layer)
        self._steps: dict[Any, Step] = {}

    def _inside(self, owner: Any) -> set[Layer]:
        inside: set[Layer] = set()
        pending = [layer for layer in self._boundaries[owner] if layer.kind in ENTRIES]
        while pending:
            for reader in (r for x in pending.pop().outputs for r in self._readers[x.name]):
                other = self._owners.get(reader)
                if reader not in inside and other is not owner:
                    reached = [reader] if other is None else self._boundaries[other]
                    inside.update(reached)
                    pending += reached
        return inside

    def _step(self, layer: Layer) -> Step:
        key = self._owners.get(layer, layer)
        if key in self._steps:
            return self._steps[key]
        if layer.kind in EXITS:
            block = functools.partial(self.block, among=self._inside(key))
            step = control_step(key.name, self._boundaries[key], block)
        else:
            step = Step(
                f"layer {layer.name} ({layer.kind.lower()})",
                _watched(layer.read(), layer.name, self._watch) if self._watch else layer.read(),
                [None if tensor is None else tensor.name for tensor in layer.inputs],
                [typed(tensor) for tensor in layer.outputs],
            )
        self._steps[key] = step
        return step

    def block(self, outputs: list[str], among: Container[Layer]) -> Block:
        """The steps that the outputs need, each soon after its inputs."""

        def makers(names: Sequence[Any]) -> list[tuple[Step, bool]]:
            layers = (self._producers.get(name) for name in names)
            return [(self._step(x), False) for x in layers if x is not None and x in among]

        order, seen = [], set()
        # Networks are too deep for recursion.
        stack = makers(outputs)
        while stack:
            step, ready = stack.pop()
            if ready:
                order.append(step)
            elif step not in seen:
                seen.add(step)
                stack += [(step, True), *makers(step.inputs[::-1])]
        return Block(order, outputs)


def _watched(kernel: Kernel, name: str, watch: Watch) -> Kernel:
    def run(*operands: np.ndarray) -> Any:
        result = kernel(*operands)
        watch(name, operands, result)
        return result

    return run
