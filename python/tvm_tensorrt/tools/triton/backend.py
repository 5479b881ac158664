"""Runs a library inside Triton's Python backend.

The model.py of every written repository imports `LibraryModel` from here, so its name must stay.
Tensors cross through DLPack, since Triton's own NumPy conversions fail silently under NumPy 2.
"""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from ...errors import Error
from ...hosts import loading
from ...library import load_library
from ...library.metadata import read_metadata
from ...messages import gist
from ...runtime import cuda
from ...runtime.status import is_simulating
from .repository import LIBRARY_FILE

Arrays = dict[str, np.ndarray]


class LibraryModel:
    """One instance of a model, in a process of its own."""

    def initialize(self, args: Mapping[str, str]) -> None:
        path = Path(args["model_repository"], args["model_version"], LIBRARY_FILE)
        metadata = read_metadata(path)
        if why := metadata.regions and not is_simulating() and cuda.why_unavailable():
            raise Error(
                f"there is no GPU to run on: {why}. To compute on the CPU, start Triton with "
                "TVM_TENSORRT_SIMULATE=1"
            )
        self.batching = json.loads(args["model_config"])["max_batch_size"] > 0
        on_gpu = args["model_instance_kind"] == "GPU"
        self.gpu = int(args["model_instance_device_id"]) if on_gpu else None
        loading.check_generation(path, metadata.executor)
        index = self.gpu if metadata.device == "cuda" else None
        self.library = load_library(path, loading.device_of(metadata.device, index or 0))

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        if len(requests) > 1 and self.batching:
            try:
                results = self._run_together([self._inputs(request) for request in requests])
                return [self._response(outputs) for outputs in results]
            except Exception as error:  # One bad request must not fail the others.
                triton.Logger.log_warn(f"running a batch's requests one by one: {gist(error)}")
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        try:
            return self._response(self._run(self._inputs(request)))
        except Error as error:
            failure = triton.TritonError(str(error), triton.TritonError.INVALID_ARG)
        except Exception as error:
            failure = triton.TritonError(gist(error))
        return triton.InferenceResponse(error=failure)

    def _run(self, inputs: Arrays) -> Arrays:
        if self.gpu is None:
            return self.library.run(inputs)
        return cuda.on_device(self.gpu, lambda: self.library.run(inputs))

    def _run_together(self, batch: list[Arrays]) -> list[Arrays]:
        ends = np.cumsum([len(next(iter(inputs.values()))) for inputs in batch])
        joined = {name: np.concatenate([inputs[name] for inputs in batch]) for name in batch[0]}
        results: list[Arrays] = [{} for _ in batch]
        for name, array in self._run(joined).items():
            if len(array) != ends[-1]:
                raise Error(f"output {name!r} has {len(array)} rows for a batch of {ends[-1]}")
            for outputs, rows in zip(results, np.split(array, ends[:-1]), strict=True):
                outputs[name] = rows
        return results

    # Beside any batch, Triton wants at least one dimension. A tensor that has none gets one of 1.

    def _inputs(self, request: Any) -> Arrays:
        arrays = {tensor.name(): np.from_dlpack(tensor) for tensor in request.inputs()}
        for spec in self.library.inputs:
            if spec.shape is not None and len(spec.shape) == self.batching:
                arrays[spec.name] = arrays[spec.name].squeeze(-1)
        return arrays

    def _response(self, outputs: Arrays) -> Any:
        tensors = []
        for name, array in outputs.items():
            if array.ndim == self.batching:
                array = array[..., None]
            # Triton checks the strides even of an empty array, where NumPy's are arbitrary.
            strides = [array.itemsize * math.prod(array.shape[i + 1 :]) for i in range(array.ndim)]
            compact = np.lib.stride_tricks.as_strided(np.ascontiguousarray(array), strides=strides)
            tensors.append(triton.Tensor.from_dlpack(name, compact))
        return triton.InferenceResponse(tensors)
