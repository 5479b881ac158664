"""The simulator behind the driver's interface."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir.graph import numpy_dtype
from ...ir.profiles import of_input
from ..drivers.definition import Definition
from .program import Program, Watch


class SimulatedEngine:
    """Like `drivers.engine.Engine`: a network and its weights, which its contexts share."""

    def __init__(
        self, document: dict[str, Any], constants: Sequence[Any], watch: Watch | None = None
    ) -> None:
        self.document = document
        self.is_dynamic = any(-1 in entry["shape"] for entry in document["inputs"])
        self._constants = list(constants)
        self._definition = Definition(document, self._constants)
        with self._definition.errors:
            self.program = Program(self._definition.network, self._definition.weights, watch)

    def output_shapes(self, inputs: list[list[int]]) -> list[list[int]]:
        """Asks TensorRT, so that its checks apply and `enqueue` can compare NumPy's shapes."""
        definition = self._definition
        if self.is_dynamic:
            definition = Definition(self.document, self._constants, inputs)
        shapes = [list(definition.tensors[name].shape) for name in self.document["outputs"]]
        if any(-1 in shape for shape in shapes):  # it leaves some arithmetic until run time
            zeros = {
                name: np.zeros(shape, numpy_dtype(dtype))
                for (name, dtype), shape in zip(self.program.inputs, inputs, strict=True)
            }
            shapes = [list(result.shape) for result in self.program.run(zeros, shapes_only=True)]
        return shapes

    def aliases(self) -> list[tuple[int, int]]:
        """Those that a real engine would have, though this one needs none."""
        inputs, outputs = [x["name"] for x in self.document["inputs"]], self.document["outputs"]
        return [
            (inputs.index(layer["inputs"][0]), outputs.index(layer["outputs"][0]["name"]))
            for layer in self.document["layers"]
            if layer["kind"] == "kv_cache_update"
        ]

    def stream_weights(self, budget: int | None) -> None:
        """The weights are on the host anyway."""

    def runtime_cache(self) -> bytes:
        return b""

    def create_context(self) -> "SimulatedContext":
        return SimulatedContext(self)


class SimulatedContext:
    """Runs an engine on host addresses."""

    def __init__(self, engine: SimulatedEngine) -> None:
        self._engine = engine
        self._shapes: list[list[int]] = []  # of the inputs, then the outputs
        self._profile = 0

    def select_profile(self, profile: int, stream: int) -> None:
        self._profile, self._shapes = profile, []

    def set_shapes(self, shapes: Sequence[Sequence[int]]) -> list[list[int]]:
        inputs = [list(shape) for shape in shapes]
        if inputs != self._shapes[: len(inputs)] or not self._shapes:
            self._shapes = []
            _check_shapes(self._engine.document["inputs"], inputs, self._profile)
            self._shapes = inputs + self._engine.output_shapes(inputs)
        return self._shapes[len(inputs) :]

    def enqueue(self, addresses: Sequence[int], stream: int) -> None:
        if not self._shapes:
            if self._engine.is_dynamic:
                raise RuntimeError("the inputs' shapes have not been set")
            self.set_shapes([entry["shape"] for entry in self._engine.document["inputs"]])
        program = self._engine.program
        tensors = program.inputs + program.outputs
        arrays = {
            name: _array_at(address, shape, numpy_dtype(dtype))
            for (name, dtype), address, shape in zip(tensors, addresses, self._shapes, strict=True)
        }
        for (name, _), result in zip(program.outputs, program.run(arrays), strict=True):
            if result.shape != arrays[name].shape:
                raise RuntimeError(
                    f"output {name} simulates to shape {list(result.shape)}, "
                    f"and TensorRT infers {list(arrays[name].shape)}"
                )
            arrays[name][...] = result

    def profile_layers(self, addresses: Sequence[int], stream: int) -> str:
        raise RuntimeError("the simulator gives no timings: profiling layers needs a GPU")


def _check_shapes(entries: list[dict[str, Any]], shapes: list[list[int]], profile: int) -> None:
    named: dict[str, tuple[str, int]] = {}
    for entry, shape in zip(entries, shapes, strict=True):
        name = entry["name"]
        low = high = entry["shape"]
        if -1 in low:
            low, high = (of_input(entry)[profile][end] for end in ("min", "max"))
        if len(shape) != len(low) or not all(
            a <= size <= b for a, size, b in zip(low, shape, high, strict=True)
        ):
            raise RuntimeError(f"shape {shape} of input {name} is outside {low} to {high}")
        for axis, dim_name in enumerate(entry.get("dim_names", ())):
            if dim_name and entry["shape"][axis] < 0:
                other, size = named.setdefault(dim_name, (name, shape[axis]))
                if size != shape[axis]:
                    raise RuntimeError(
                        f"dimension {dim_name} is {size} in input {other} "
                        f"and {shape[axis]} in input {name}"
                    )


def _array_at(address: int, shape: list[int], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    memory = (ctypes.c_uint8 * size).from_address(address)
    return np.ctypeslib.as_array(memory).view(dtype).reshape(shape)
