"""A list of NumPy steps, which is a whole network or the inside of a conditional or a loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ModelError
from ...ir.graph import FLOATS, numpy_dtype
from ..drivers import library
from .reader import Kernel, widen


@dataclass(eq=False)
class Step:
    label: str
    kernel: Kernel
    inputs: list[str | None]
    outputs: list[tuple[str, str]]


class Block:
    """Computes the tensors named in `outputs` from those that no step makes."""

    def __init__(self, steps: list[Step], outputs: list[str]) -> None:
        self._steps, self._outputs = steps, outputs
        self._last_uses: dict[Step, list[str]] = {}
        needed = dict.fromkeys(outputs)
        for step in reversed(steps):
            last = {name: None for name in step.inputs if name is not None and name not in needed}
            self._last_uses[step] = list(last)
            needed |= last
        made = {name for step in steps for name, _ in step.outputs}
        self.inputs = [name for name in needed if name not in made]

    def folded(self) -> tuple["Block", dict[str, np.ndarray]]:
        """The steps that depend on an input, and the values that the others give them."""
        known: set[str | None] = {None}
        constant, rest = [], []
        for step in self._steps:
            if known.issuperset(step.inputs):
                constant.append(step)
                known.update(name for name, _ in step.outputs)
            else:
                rest.append(step)
        block = Block(rest, self._outputs)
        names = [name for name in block.inputs if name in known]
        return block, dict(zip(names, Block(constant, names).run({}), strict=True))

    def run(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        values = dict(inputs)
        for step in self._steps:
            try:
                results = step.kernel(*(None if n is None else values[n] for n in step.inputs))
            except ModelError:  # from what watches the step
                raise
            except (IndexError, ValueError) as error:
                raise RuntimeError(f"{step.label} fails in the simulator: {error}") from error
            if not isinstance(results, tuple):
                results = (results,)
            for (name, dtype), result in zip(step.outputs, results, strict=True):
                values[name] = rounded(result, dtype)
            for name in self._last_uses[step]:
                del values[name]
        return [values[name] for name in self._outputs]


def typed(tensor: Any) -> tuple[str, str]:
    dtype = library.dtype_name(tensor.dtype)
    if dtype not in library.DTYPES:
        raise NotImplementedError(f"the simulator has no {dtype} tensors")
    return tensor.name, dtype


def rounded(value: Any, dtype: str) -> np.ndarray:
    """The value as a tensor of this dtype holds it; floats stay float32, where NumPy is quick."""
    array = np.asarray(value).astype(numpy_dtype(dtype), copy=False)
    return widen(array) if dtype in FLOATS[1:] else array
