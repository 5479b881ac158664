"""Loads and runs a library that `compile_model` wrote."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..errors import Error, ModelError
from ..hosts import loading
from ..ir.specs import TensorSpec, order_inputs, typed_array
from ..messages import quoted
from ..runtime import cuda, exchange
from ..runtime.status import runs_on_host
from .calls import Executors, WholeModel
from .metadata import read_metadata, verify_checksum

T = TypeVar("T")


class Library:
    """A compiled model. `inputs` and `outputs` describe its tensors, under the file's names."""

    def __init__(self, path: str | os.PathLike, device: Any = None) -> None:
        self.path = Path(path)
        metadata = read_metadata(self.path)
        self.inputs, self.outputs = metadata.inputs, metadata.outputs
        self.bounds, self.regions = metadata.bounds, metadata.regions
        self.executor_kind = metadata.executor
        loading.check_generation(self.path, metadata.executor)
        verify_checksum(self.path, metadata)
        self._input_names = [spec.name for spec in self.inputs]
        device = loading.device_of(metadata.device) if device is None else device
        if not device.exist:
            raise Error(f"{path}: compiled for {metadata.device}, and TVM finds no such device")
        self.runner = loading.load_executor(self.path, metadata.executor, self._input_names, device)
        self.executor = self.runner.native
        self.module, self.device = self.runner.module, self.runner.device
        self._executors = Executors(self.runner, self.outputs)
        self.whole = WholeModel.find(self.module, metadata, self.runner.gpu)
        self._output_specs = {spec.name: spec for spec in self.outputs}

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """The output, or a tuple of them, as the kind of array that the first input is."""
        names = self._input_names
        if len(arrays) > len(names):
            raise ModelError(f"{len(arrays)} arrays are given for the inputs {quoted(names)}")
        given = dict(zip(names, arrays, strict=False))
        if twice := named.keys() & given:
            raise ModelError(f"input {min(twice)!r} is given twice")
        given |= named
        results = self.run({name: exchange.compact(x) for name, x in given.items()})
        first = next(iter(given.values()), None)
        outputs = [exchange.as_kind_of(first, x) for x in results.values()]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The outputs by name, for arrays by name. Calls from several threads overlap.

        `out` names arrays to write outputs to, which may be among the inputs. The other outputs
        are NumPy's, or on the GPU if an input is. See docs/reference/python.md.
        """
        if not hasattr(inputs, "items"):
            example = ", ".join(f"{spec.name!r}: ..." for spec in self.inputs)
            raise ModelError(
                f"run takes a dictionary, as in run({{{example}}}), not a {type(inputs).__name__}\n"
                "To give the arrays in order, call the library itself: library(x)."
            )
        out = out or {}
        if self.whole and (results := _in_our_words(self.whole.repeat, inputs, out)):
            return results
        arrays = order_inputs(inputs, self.inputs, self.bounds, _input)
        targets = {name: self._target(name, array) for name, array in out.items()}
        results = _in_our_words(self._run, arrays, targets)
        if self.whole:
            self.whole.note(inputs, out, results)
        return {spec.name: results[spec.name] for spec in self.outputs}

    def to_device(self, array: Any) -> Any:
        """A copy of `array` where the engines run: on the GPU, or under the simulator in NumPy."""
        array = exchange.to_numpy(array)
        gpu = self.runner.gpu
        if gpu is None and (not self.regions or runs_on_host()):
            return array.copy()
        return cuda.upload(array, cuda.function("current_device")() if gpu is None else gpu)

    def to_host(self, array: Any) -> np.ndarray:
        """A tensor's values in NumPy, once the work on it has finished.

        Raises if an index was out of range in a call that has finished since.
        """
        if not exchange.is_on_gpu(array):
            return exchange.to_numpy(array)
        borrowed = exchange.borrow(array, writable=False)
        if borrowed.stream is not None:
            _in_our_words(cuda.function("synchronize"), borrowed.gpu, borrowed.stream)
        return _in_our_words(cuda.download, borrowed.tensor)

    def _run(self, arrays: list[Any], targets: dict[str, exchange.Borrowed]) -> dict[str, Any]:
        like = next((x for x in arrays if isinstance(x, exchange.Borrowed)), None)
        if self.whole:
            return self.whole.run(arrays, targets, like)
        on_gpu = like is not None or any(each.gpu is not None for each in targets.values())
        if not (on_gpu or targets):
            return self._executors.run_arrays(arrays)
        if on_gpu and self.runner.gpu is None:
            warnings.warn(
                f"{self.path}: part of it runs in TVM on the CPU, so GPU tensors are copied "
                'through the host. Compile with target="cuda", or see `tvm-tensorrt explain`',
                RuntimeWarning,
                stacklevel=4,
            )
        return self._executors.run(arrays, targets, like)

    def _target(self, name: str, array: Any) -> exchange.Borrowed:
        if name not in self._output_specs:
            names = quoted(self._output_specs)
            raise ModelError(f"no output is named {name!r}; the outputs are {names}")
        return _borrowed(array, self._output_specs[name], "output")


def _in_our_words(call: Callable[..., T], *arguments: Any) -> T:
    """`call(*arguments)`, with a ModelError where the fault lies with the inputs."""
    try:
        return call(*arguments)
    except Exception as error:
        # A check of ours that runs in TVM, such as that of an index, failed.
        if failed := re.search(r"tvm-tensorrt: (.*)", str(error)):
            raise ModelError(failed[1]) from error
        # A region refused its inputs. Relay's executors put their own words first.
        if isinstance(error, ValueError) and (
            refused := re.search(r"TensorRT region '.*", str(error), re.DOTALL)
        ):
            raise ModelError(refused[0].rstrip()) from error
        raise


def _input(array: Any, spec: TensorSpec) -> Any:
    if exchange.is_on_gpu(array):
        return _borrowed(array, spec, "input")
    return typed_array(exchange.to_numpy(array), spec)


def _borrowed(array: Any, spec: TensorSpec, role: str) -> exchange.Borrowed:
    try:
        borrowed = exchange.borrow(array, writable=role == "output")
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise ModelError(f"{role} {spec.name!r}: {error}") from error
    if str(borrowed.tensor.dtype) != spec.dtype:
        raise ModelError(f"{role} {spec.name!r} must be {spec.dtype}, not {borrowed.tensor.dtype}")
    if 0 not in borrowed.shape and not borrowed.tensor.is_contiguous():
        raise ModelError(f"{role} {spec.name!r}: it is strided; pass a compact row-major copy")
    return borrowed


def load_library(path: str | os.PathLike, device: Any = None) -> Library:
    """Loads a library onto a TVM device, by default the first of its target's kind.

    A library is code: load only one that you trust.
    """
    return Library(path, device)
