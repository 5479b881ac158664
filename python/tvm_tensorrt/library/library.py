"""Loads and runs a library that `compile_model` wrote."""

import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError
from ..hosts import loading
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

        loading.check_generation(self.path, metadata.executor)
        if metadata.checksum is not None:
            verify_checksum(self.path)
        names = [spec.name for spec in self.inputs]
        self.runner = loading.load_executor(
            self.path, metadata.executor, names, metadata.device, device
        )
        self.executor = self.runner.native
        self.module, self.device = self.runner.module, self.runner.device

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The outputs by name, for NumPy arrays by name."""
        arrays = order_inputs(inputs, self.inputs, self.bounds)
        with self._lock:
            try:
                results = self.runner.run(arrays)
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
        return {spec.name: result for spec, result in zip(self.outputs, results, strict=True)}


def load_library(path: str | os.PathLike, device: Any = None) -> Library:
    """Loads a library onto a TVM device, by default the first of its target's kind.

    A library is code: load only one that you trust.
    """
    return Library(path, device)
