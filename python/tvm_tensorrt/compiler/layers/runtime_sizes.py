"""Layers that compute the sizes which are unknown while compiling."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from ...errors import Error
from ...ir import sizes
from ...ir.folding import has_fractions
from ...ir.sizes import Dim, Size
from ...ir.tensor import Tensor, constant
from ...operators.primitives import concat, float_step, maximum, minimum
from .movement import gather
from .tensor import Layer, add_layer, attribute, identity, walk


class RuntimeSizes:
    """Computes sizes from the shapes of a region's inputs."""

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        self._sizes: dict[Size | sizes.Real, Tensor] = {}
        self._arrays: dict[Any, Tensor] = {}
        # Every size after a computed resize holds the same steps.
        self._extremes = {"min": functools.cache(minimum), "max": functools.cache(maximum)}
        self._floats = functools.cache(float_step)
        for x in inputs:
            if sizes.symbols(x.shape):
                shape = add_layer("shape", [x], "int64", [x.rank])
                for axis, size in enumerate(x.shape):
                    if isinstance(size, Dim):
                        self._sizes.setdefault(size, gather(shape, constant([axis], "int32"), 0))

    def _symbol(self, name: str) -> Tensor:
        if sizes.symbol(name) not in self._sizes:
            raise Error(f"the size {name} is no dimension of the region's inputs")
        return self._sizes[sizes.symbol(name)]

    def _size(self, size: Any) -> Tensor:
        if not isinstance(size, Dim | sizes.Real):
            return constant([size], "float32" if isinstance(size, float) else "int64")
        if size not in self._sizes:
            self._sizes[size] = sizes.evaluate(
                size, self._symbol, self._extremes, int, self._floats
            )
        return self._sizes[size]

    def _computed(self, x: Tensor, origin: str) -> Tensor:
        key = identity(x)
        if key not in self._arrays:
            items = map(sizes.as_real, x.data.flat) if has_fractions(x.data) else x.data.flat
            vector = concat([*map(self._size, items)], 0)
            self._arrays[key] = vector.reshape(x.shape).cast(x.dtype)
            attribute([self._arrays[key]], origin, precise=True)
        return self._arrays[key]

    def compute_all(self, outputs: list[Tensor]) -> list[Tensor]:
        """Put layers in the place of every array of sizes that ``outputs`` depend on."""
        return _replace_sizes(outputs, self._computed)


def _replace_sizes(
    outputs: list[Tensor], computed: Callable[[Tensor, str], Tensor]
) -> list[Tensor]:
    def replaced(x: Any, origin: str) -> Any:
        return computed(x, origin) if x is not None and x.is_symbolic else x

    for layer in list(walk(outputs)):
        captured = functools.partial(_captured, layer, {})
        for index, block in enumerate(layer.blocks):
            block.outputs = _replace_sizes(block.outputs, functools.partial(captured, index))
        layer.inputs = [replaced(x, layer.origin) for x in layer.inputs]
    return [replaced(x, "output") for x in outputs]


def _captured(layer: Layer, slots: dict[Any, int], block: int, x: Tensor, _: str) -> Tensor:
    """Sizes are computed outside every block, and enter one as further inputs of its layer."""
    if identity(x) not in slots:
        slots[identity(x)] = len(layer.blocks[0].inputs)
        layer.inputs.append(x)
        for each in layer.blocks:
            each.inputs.append(Tensor(x.dtype, x.shape))
    return layer.blocks[block].inputs[slots[identity(x)]]
