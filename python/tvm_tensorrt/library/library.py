"""Loads and runs a library that `compile_model` wrote."""

import ctypes
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Error, ModelError
from ..hosts.detection import generation
from ..importers import install_hint
from ..importers.model import gist
from ..ir.graph import numpy_dtype
from .inputs import order_inputs
from .metadata import read_metadata, verify_checksum


class Library:
    """A compiled model. `inputs` and `outputs` describe its tensors, under the file's names."""

    def __init__(self, path: str | os.PathLike, device: Any = None) -> None:
        self.path = Path(path)
        metadata = read_metadata(self.path)
        self.inputs, self.outputs = metadata.inputs, metadata.outputs
        self.bounds = metadata.bounds
        self.regions = metadata.regions
        self.target = metadata.target
        self.executor_kind = metadata.executor
        self.custom_operators = metadata.custom_operators
        self._lock = threading.Lock()  # TVM's executors hold the state of one call.

        needed = "relax" if metadata.executor == "relax" else "relay"
        if generation() != needed:
            found = (
                f"this TVM has {str(generation()).title()}" if generation() else "there is no TVM"
            )
            raise ModelError(
                f"{path}: compiled with {needed.title()}, but {found}\n"
                + ("Compile the model again here." if generation() else install_hint(needed))
            )
        if metadata.checksum is not None:
            verify_checksum(self.path)
        import tvm

        self.device = tvm.device(metadata.device, 0) if device is None else device
        if not self.device.exist:
            raise Error(f"{path}: compiled for {metadata.device}, and TVM finds no such device")
        try:
            self.module = _load(self.path)
            self.executor = self._executor()
        except Exception as error:
            raise ModelError(f"{path}: cannot be loaded: {gist(error)}") from error

    def _executor(self) -> Any:
        if self.executor_kind == "graph":
            from tvm.contrib.graph_executor import GraphModule

            return GraphModule(self.module["default"](self.device))
        if self.executor_kind == "vm":
            from tvm.runtime.vm import VirtualMachine
        else:
            from tvm.relax import VirtualMachine  # type: ignore[no-redef]
        return VirtualMachine(self.module, self.device)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The outputs by name, for NumPy arrays by name."""
        arrays = order_inputs(inputs, self.inputs, self.bounds)
        with self._lock:
            try:
                results = self._call([self._tensor(array) for array in arrays])
            except Exception as error:
                # A check of ours that runs in TVM, such as that of an index, failed.
                if failed := re.search(r"tvm-tensorrt: (.*)", str(error)):
                    raise ModelError(failed[1]) from error
                raise
            return {s.name: _array(r, s.dtype) for s, r in zip(self.outputs, results, strict=True)}

    def _tensor(self, array: np.ndarray) -> Any:
        import tvm

        if self.executor_kind == "relax":
            return tvm.runtime.tensor(array, self.device)
        # TVM 0.19 holds bfloat16 in NumPy as uint16.
        source = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
        return tvm.nd.empty(array.shape, array.dtype.name, self.device).copyfrom(source)

    def _call(self, tensors: list[Any]) -> list[Any]:
        executor = self.executor
        if self.executor_kind == "relax":
            return list(_flatten(executor["main"](*tensors)))
        if self.executor_kind == "vm":
            return list(_flatten(executor.invoke("main", *tensors)))
        for spec, tensor in zip(self.inputs, tensors, strict=True):
            if executor.get_input_index(spec.name) >= 0:  # An unused input may be gone.
                executor.set_input(spec.name, tensor)
        executor.run()
        return [executor.get_output(index) for index in range(executor.get_num_outputs())]


def load_library(path: str | os.PathLike, device: Any = None) -> Library:
    """Loads a library onto a TVM device, by default the first of its target's kind.

    A library is code: load only one that you trust.
    """
    return Library(path, device)


def _load(path: Path) -> Any:
    import tvm

    # TVM goes by the extension, and dlopen by the name: asked for a name that it has open, it
    # returns that library even if the file has since been replaced. Both resolve links first.
    real = path.resolve()
    if real.suffix == ".so" and not _is_open(real):
        return tvm.runtime.load_module(str(real))
    with tempfile.TemporaryDirectory(prefix="tvm-tensorrt-") as folder:
        return tvm.runtime.load_module(shutil.copyfile(real, os.path.join(folder, "model.so")))


def _is_open(path: Path) -> bool:
    try:
        handle = ctypes.CDLL(str(path), os.RTLD_NOLOAD)._handle
    except OSError:
        return False
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(handle))
    return True


def _flatten(result: Any) -> Iterator[Any]:
    if hasattr(result, "numpy"):
        yield result
    else:
        for part in result:
            yield from _flatten(part)


def _array(tensor: Any, dtype: str) -> np.ndarray:
    array = tensor.numpy()
    return array.view(numpy_dtype(dtype)) if dtype == "bfloat16" else array
