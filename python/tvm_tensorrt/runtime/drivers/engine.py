"""Loads and runs a plan through TensorRT's Python API. The caller owns all CUDA state."""

import json
import threading
from collections.abc import Sequence
from typing import Any

from .. import cuda
from . import library
from .diagnostics import LOGGER, Errors

trt = library.load()


class Engine:
    """A loaded plan, which its contexts share. See src/runtime/tensorrt/driver.h."""

    def __init__(
        self, plan: bytes, inputs: Sequence[str], outputs: Sequence[str], runtime_cache: bytes
    ) -> None:
        self._errors = Errors()
        self._lock = threading.Lock()  # for the errors, as contexts are made
        self._cache: Any = None
        self._config: Any = None
        with self._errors:
            self._load(plan)
            self._bind([str(name) for name in inputs], [str(name) for name in outputs])
            if library.is_rtx(trt):
                self._attach_cache(runtime_cache)

    def __del__(self) -> None:
        # Each of these must outlive those before it.
        for name in ("_config", "_cache", "_engine", "_runtime"):
            setattr(self, name, None)

    def _load(self, plan: bytes) -> None:
        try:
            self._runtime = trt.Runtime(LOGGER)
        except TypeError:  # how the bindings report a null runtime
            self._errors.check(False, "TensorRT cannot create a runtime")
        self._runtime.error_recorder = self._errors
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._errors.check(self._engine, "TensorRT cannot load the plan")

    def _bind(self, inputs: list[str], outputs: list[str]) -> None:
        engine = self._engine
        names = {engine.get_tensor_name(index) for index in range(engine.num_io_tensors)}
        if strangers := (names - {*inputs, *outputs}) | ({*outputs} - names):
            raise RuntimeError(f"the plan is of another graph: tensor {min(strangers)} differs")
        for name in sorted(names):
            if engine.get_tensor_location(name) != trt.TensorLocation.DEVICE:
                raise RuntimeError(f"the plan wants tensor {name} in host memory")
        self.inputs = [name if name in names else None for name in inputs]  # None: dropped
        self.outputs = outputs
        self.names = [*self.inputs, *outputs]

    def _attach_cache(self, stored: bytes) -> None:
        failure = "TensorRT cannot create a runtime cache"
        self._config = self._engine.create_runtime_config()
        self._errors.check(self._config, failure)
        # A new shape runs general kernels, while its own are compiled in the background.
        self._config.dynamic_shapes_kernel_specialization_strategy = (
            trt.DynamicShapesKernelSpecializationStrategy.LAZY
        )
        self._cache = self._config.create_runtime_cache()
        self._errors.check(self._cache, failure)
        if stored:  # one that is refused stays empty, which only costs time
            self._cache.deserialize(stored)
            self._errors.clear()
        self._errors.check(self._config.set_runtime_cache(self._cache), failure)

    def enable_own_graphs(self) -> bool:
        shapes = (self._engine.get_tensor_shape(name) for name in self.names if name is not None)
        if self._config is None or not any(-1 in list(shape) for shape in shapes):
            return False
        self._config.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        return True

    def aliases(self) -> list[tuple[int, int]]:
        """The places of each input and of the output that is written over it."""
        if not hasattr(self._engine, "get_aliased_input_tensor"):
            return []
        names = map(self._engine.get_aliased_input_tensor, self.outputs)
        return [(self.inputs.index(name), index) for index, name in enumerate(names) if name]

    def stream_weights(self, budget: int | None) -> None:
        with self._errors:
            if not (size := self._engine.streamable_weights_size):
                return
            budget = min(self._room_for_weights() if budget is None else budget, size)
            self._engine.weight_streaming_budget_v2 = budget
            self._errors.check(True, f"TensorRT cannot keep {budget} bytes of weights on the GPU")

    def _room_for_weights(self) -> int:
        """Nine tenths of the free memory, less what a context needs with all weights streamed.

        TensorRT has an estimate of its own, but the bindings cut it to 32 bits.
        """
        self._engine.weight_streaming_budget_v2 = 0
        used, total = cuda.function("memory")(cuda.function("current_device")())
        return max((total - used) * 9 // 10 - self._engine.device_memory_size_v2, 0)

    def runtime_cache(self) -> bytes:
        if self._cache is None:
            return b""
        with self._lock, self._errors:
            memory = self._cache.serialize()
        return b"" if memory is None else bytes(memory)

    def create_context(self) -> "ExecutionContext":
        return ExecutionContext(self)

    def new_context(self, errors: Errors) -> Any:
        """An IExecutionContext that reports to `errors`."""
        with self._lock, self._errors:
            arguments = () if self._config is None else (self._config,)
            context = self._engine.create_execution_context(*arguments)
            self._errors.check(context, "TensorRT cannot create an execution context")
        context.error_recorder = errors
        return context


class ExecutionContext:
    """The shapes and scratch memory of one call at a time."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._errors = Errors()  # its own, so that one context's failure is not another's
        self._shapes: list[list[int]] = []
        self._profile = 0
        self._context: Any = engine.new_context(self._errors)

    def __del__(self) -> None:
        self._context = None  # before the engine

    def select_profile(self, profile: int, stream: int) -> None:
        with self._errors:
            try:
                accepted = self._context.set_optimization_profile_async(profile, stream)
            except RuntimeError:
                accepted = False
            self._errors.check(accepted, f"TensorRT cannot select profile {profile}")
        self._profile = profile

    def set_shapes(self, shapes: Sequence[Sequence[int]]) -> list[list[int]]:
        context, self._shapes = self._context, [list(shape) for shape in shapes]
        with self._errors:
            for name, shape in zip(self._engine.inputs, self._shapes, strict=True):
                if name is not None:
                    accepted = context.set_input_shape(name, shape)
                    self._errors.check(accepted, f"TensorRT refuses shape {shape} of input {name}")
            try:
                inferred = not context.infer_shapes()
                results = [list(context.get_tensor_shape(name)) for name in self._engine.outputs]
            except (RuntimeError, ValueError):
                inferred = False
            self._errors.check(inferred, "TensorRT refuses the inputs' shapes")
        for name, shape in zip(self._engine.outputs, results, strict=True):
            if -1 in shape:
                raise RuntimeError(f"the shape of output {name} depends on the inputs' values")
        return results

    def enqueue(self, addresses: Sequence[int], stream: int) -> None:
        context = self._context
        with self._errors:
            for name, address in zip(self._engine.names, addresses, strict=True):
                if name is not None and not context.set_tensor_address(name, address):
                    self._errors.check(False, f"TensorRT refuses the address of {name}")
            self._errors.check(context.execute_async_v3(stream), "TensorRT cannot run the engine")

    def is_capturable(self, stream: int) -> bool:
        return not library.is_rtx(trt) or self._context.is_stream_capturable(stream)

    def profile_layers(self, addresses: Sequence[int], stream: int) -> str:
        # A profiler makes every run wait and cannot be detached, so it gets a context of its own.
        other = ExecutionContext(self._engine)
        if self._profile:
            other.select_profile(self._profile, stream)
        other.set_shapes(self._shapes)
        profiler = other._context.profiler = _Profiler()
        for _ in range(2):  # a context's first run also loads its kernels
            profiler.layers.clear()
            other.enqueue(addresses, stream)
        return json.dumps(profiler.layers)


class _Profiler(trt.IProfiler):  # type: ignore[name-defined]
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)
        self.layers: list[dict[str, Any]] = []

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        self.layers.append({"layer": layer_name, "ms": ms})
