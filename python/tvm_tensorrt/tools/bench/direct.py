"""TensorRT used directly: NVIDIA's ONNX parser and TensorRT's own API, with none of our runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import Error
from ...runtime import cuda
from ...runtime.drivers import library
from .timing import Effort, event_clock, speed


def build_plan(
    onnx: bytes,
    tf32: bool,
    workspace: int | None = None,
    path: Path | None = None,
    options: Mapping[str, Any] = {},
) -> bytes:
    """The plan for an ONNX model with static shapes. External data is found beside `path`.

    Of the partitioner's `options`, `gpus` and `optimization_level` count.
    """
    from ...runtime.drivers.builder import create_config
    from ...runtime.drivers.diagnostics import LOGGER

    trt = library.load()
    builder = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, LOGGER)
    if not parser.parse(onnx, path and str(path)):
        cause = parser.get_error(0).desc() if parser.num_errors else "it gives no cause"
        raise Error(f"NVIDIA's parser refuses the model: {cause}")
    if not library.is_rtx(trt):  # It builds for the GPU at hand.
        options = {**options, "gpus": None}
    config = create_config(builder, {**options, "tf32": tf32, "workspace": workspace})
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise Error("TensorRT cannot build what NVIDIA's parser made of the model")
    return bytes(plan)


class DirectEngine:
    """A plan, bound to copies of `inputs` on the GPU. Use it within `cuda.with_stream`."""

    def __init__(
        self, plan: bytes, inputs: Mapping[str, np.ndarray], device: int, stream: int
    ) -> None:
        from ...runtime.drivers.diagnostics import LOGGER

        trt = library.load()
        self._device, self._stream = device, stream
        try:
            self._runtime = trt.Runtime(LOGGER)
        except TypeError:  # how the bindings report a null runtime
            raise Error("TensorRT cannot start on this GPU") from None
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = None if engine is None else engine.create_execution_context()
        if self._context is None:
            raise Error("TensorRT cannot load its own plan on this GPU")
        self._inputs, self._outputs = [], {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            dtype = library.dtype_name(engine.get_tensor_dtype(name))
            shape = tuple(engine.get_tensor_shape(name))
            if -1 in shape or engine.get_tensor_location(name) != trt.TensorLocation.DEVICE:
                raise Error(f"in the plan from NVIDIA's parser, a shape depends on {name}'s values")
            if name in inputs:
                tensor = cuda.upload(inputs[name], device, dtype)
                self._inputs.append(tensor)
            else:
                tensor = self._outputs[name] = cuda.empty(shape, dtype, device)
            if not self._context.set_tensor_address(name, tensor.data_ptr()):
                raise Error(f"TensorRT refuses the address of {name}")

    def __del__(self) -> None:
        # Each of these must outlive those before it.
        self._context = self._engine = self._runtime = None

    def enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream):  # type: ignore[union-attr]
            raise Error("TensorRT cannot run its own plan")

    def run(self) -> dict[str, np.ndarray]:
        event_clock(self._device, self._stream)(self.enqueue, 1, 1)  # waits
        return {name: cuda.download(tensor) for name, tensor in self._outputs.items()}

    def enqueue_speed(self, effort: Effort, batch: int) -> dict[str, Any]:
        return speed(self.enqueue, event_clock(self._device, self._stream), effort, batch)

    def graph_speed(self, effort: Effort, batch: int) -> dict[str, Any] | None:
        """The speed of a CUDA graph of `enqueue`, or None where it cannot be captured."""
        results: list[dict[str, Any] | None] = []

        def measure(launch: Any) -> None:
            results.append(None)
            results[0] = speed(launch, event_clock(self._device, self._stream), effort, batch)

        try:
            cuda.function("with_graph")(self._device, self._stream, self.enqueue, measure)
        except (Error, RuntimeError):
            if results:  # The capture worked, so this is a fault of another kind.
                raise
        return results[0] if results else None
