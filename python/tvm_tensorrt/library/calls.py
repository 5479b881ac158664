"""The two ways in which a loaded library is run: its one region alone, or TVM's executors."""

import contextlib
import functools
import queue
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ModelError
from ..ir.specs import TensorSpec, shape_text
from ..runtime import cuda, exchange, region_modules
from ..runtime.arrays import Region
from .metadata import Metadata

if TYPE_CHECKING:  # It imports TVM.
    from ..hosts.executor import Executor


def tensor_kinds(entries: Iterable[Mapping[str, Any]]) -> set[tuple[str, str, int]]:
    """What a region's tensors have in common with those of the model that they are."""
    return {(entry["name"], entry["dtype"], len(entry["shape"] or ())) for entry in entries}


class WholeModel:
    """A region that is all of the model. It takes tensors wherever they are, and calls overlap."""

    def __init__(self, region: Region, metadata: Metadata, gpu: int | None) -> None:
        self.region, self._gpu = region, gpu
        self._shortcut = region.new_shortcut(gpu)
        self._input_names = [entry["name"] for entry in region.inputs]
        self._takes_all = len(region.inputs) == len(metadata.inputs)
        inputs = {spec.name: index for index, spec in enumerate(metadata.inputs)}
        self._inputs = [inputs[name] for name in self._input_names]
        self._outputs = [entry["name"] for entry in region.outputs]
        self._output_names = {x.name: self._outputs.index(x.name) for x in metadata.outputs}

    @classmethod
    def find(cls, module: Any, metadata: Metadata, gpu: int | None) -> "WholeModel | None":
        # From version 2 on, a region's tensor has a name of the model's only if it is that tensor.
        if metadata.regions != 1 or metadata.checksum is None:
            return None
        region = Region(region_modules(module)[0])
        is_whole = tensor_kinds(region.inputs) <= tensor_kinds(map(vars, metadata.inputs))
        is_whole &= tensor_kinds(region.outputs) == tensor_kinds(map(vars, metadata.outputs))
        return cls(region, metadata, gpu) if is_whole else None

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        """Those of the model's inputs that the region takes, in its order."""
        return [inputs[index] for index in self._inputs]

    def run(self, inputs: Sequence[Any], out: Mapping[str, Any], like: Any) -> dict[str, Any]:
        given = [out.get(name) for name in self._outputs]
        run = functools.partial(self.region.run, self.arguments(inputs), given, like=like)
        on_gpu = like is not None or any(each.gpu is not None for each in out.values())
        results = run() if on_gpu or self._gpu is None else cuda.on_device(self._gpu, run)
        return dict(zip(self._outputs, results, strict=True))

    def repeat(self, inputs: Mapping[str, Any], out: Mapping[str, Any]) -> dict[str, Any] | None:
        """The outputs for the user's own arrays, if they are like those that were noted."""
        if len(inputs) != len(self._input_names) or not out.keys() <= self._output_names.keys():
            return None
        results = self._shortcut.run(*self._in_order(inputs, out))
        if results is None:
            return None
        return {name: results[index] for name, index in self._output_names.items()}

    def note(
        self, inputs: Mapping[str, Any], out: Mapping[str, Any], results: Mapping[str, Any]
    ) -> None:
        if self._takes_all:  # The runtime would not check an input that the region lacks.
            self._shortcut.note(*self._in_order(inputs, out), [results[x] for x in self._outputs])

    def _in_order(self, inputs: Mapping[str, Any], out: Mapping[str, Any]) -> tuple[list, list]:
        return [*map(inputs.get, self._input_names)], [*map(out.get, self._outputs)]


class Executors:
    """TVM's executors hold the state of one call, so each call at a time has its own.

    On a GPU there is only one, since TVM's allocator reuses memory with no regard to streams.
    """

    def __init__(self, first: "Executor", outputs: Sequence[TensorSpec]) -> None:
        self._first, self._outputs = first, outputs
        self._idle: queue.LifoQueue[Executor] = queue.LifoQueue()
        self._idle.put(first)
        self._making = threading.Lock()

    @contextlib.contextmanager
    def _lease(self) -> Iterator["Executor"]:
        try:
            executor = self._idle.get(block=self._first.gpu is not None)
        except queue.Empty:
            with self._making:
                executor = self._first.another()
        try:
            yield executor
        finally:
            self._idle.put(executor)

    def run_arrays(self, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        with self._lease() as executor:
            results = executor.run(arrays)
        return {spec.name: result for spec, result in zip(self._outputs, results, strict=True)}

    def run(self, inputs: Sequence[Any], out: Mapping[str, Any], like: Any) -> dict[str, Any]:
        """Copies to and from the executor's own tensors, and waits."""
        sources = [exchange.borrow(array, writable=False) for array in inputs]
        for gpu, stream in {(each.gpu, each.stream) for each in (*sources, *out.values())}:
            if stream is not None:
                cuda.function("synchronize")(gpu, stream)
        with self._lease() as executor:
            results = executor.run_tensors([source.tensor for source in sources])
            targets = dict(out)
            for spec, result in zip(self._outputs, results, strict=True):
                shape = tuple(result.tensor.shape)
                if spec.name not in targets:
                    made = exchange.empty_like(like, shape, spec.dtype)
                    targets[spec.name] = exchange.borrow(made, writable=True)
                elif targets[spec.name].shape != shape:
                    raise ModelError(
                        f"output {spec.name!r} must have the shape {shape_text(shape)}, "
                        f"not {shape_text(targets[spec.name].shape)}"
                    )
            for spec, result in zip(self._outputs, results, strict=True):
                cuda.function("copy")(targets[spec.name].tensor, result.tensor)
        return {name: exchange.hand_back(target) for name, target in targets.items()}
