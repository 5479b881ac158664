"""Calls one region with the arrays of PyTorch, CuPy, PyCUDA or NumPy. See docs/gpu.md."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import tvm_ffi

from . import cuda, exchange


class Region:
    """A region as a function. Each of `inputs` and `outputs` has a name, a dtype and a shape."""

    def __init__(self, module: tvm_ffi.Module) -> None:
        signature = json.loads(module["get_signature"]())
        self.name: str = signature["name"]
        self.inputs: list[dict[str, Any]] = signature["inputs"]
        self.outputs: list[dict[str, Any]] = signature["outputs"]
        self._run = module[self.name]
        self._output_shapes = module["output_shapes"]

    def __call__(self, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
        """Runs on arrays where they are, and returns the output, or a tuple of several.

        `out` is an array, or a sequence of them, to write to; by default they are new, of the
        same kind as the inputs. `stream` is a CUDA stream or its handle; by default it is the
        arrays' current one. With every array on the GPU, the call returns without waiting.
        """
        given = None if out is None else list(out) if isinstance(out, list | tuple) else [out]
        for what, specs, arrays in (
            ("input", self.inputs, inputs),
            ("output", self.outputs, given),
        ):
            if arrays is not None and len(arrays) != len(specs):
                names = ", ".join(spec["name"] for spec in specs) or "none"
                raise TypeError(
                    f"TensorRT region '{self.name}': got {len(arrays)} arrays for its "
                    f"{what}s, which are: {names}"
                )
        borrowed = self._borrow(inputs, self.inputs, writable=False)
        if given is None:
            given = self._allocate(borrowed)
        borrowed += self._borrow(given, self.outputs, writable=True)
        self._launch(borrowed, None if stream is None else exchange.stream_handle(stream))
        return given[0] if len(given) == 1 else tuple(given)

    def _borrow(
        self, arrays: Sequence[Any], specs: list[dict[str, Any]], writable: bool
    ) -> list[exchange.Borrowed]:
        borrowed = []
        for array, spec in zip(arrays, specs, strict=True):
            try:
                borrowed.append(exchange.borrow(array, writable))
            except (TypeError, ValueError, RuntimeError, BufferError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                role = "output" if writable else "input"
                raise kind(
                    f"TensorRT region '{self.name}': {role} '{spec['name']}': {error}"
                ) from error
        return borrowed

    def _allocate(self, inputs: list[exchange.Borrowed]) -> list[Any]:
        model = next(
            (each for each in inputs if each.gpu is not None), inputs[0] if inputs else None
        )
        shapes = [spec["shape"] for spec in self.outputs]
        if any(-1 in shape for shape in shapes):
            ask = functools.partial(self._output_shapes, [each.tensor.shape for each in inputs])
            # The answer comes from an engine, which should be loaded on the inputs' GPU.
            gpu = None if model is None else model.gpu
            shapes = ask() if gpu is None else cuda.function("with_device")(gpu, ask)
        return [
            exchange.empty_like(model, tuple(shape), spec["dtype"])
            for shape, spec in zip(shapes, self.outputs, strict=True)
        ]

    def _launch(self, arrays: list[exchange.Borrowed], stream: int | None) -> None:
        tensors = [each.tensor for each in arrays]
        gpu = next((each.gpu for each in arrays if each.gpu is not None), None)
        if gpu is None and stream is None:
            self._run(*tensors)
            return
        gpu = cuda.function("current_device")() if gpu is None else gpu
        device = tvm_ffi.device("cuda", gpu)
        owners = [each.stream for each in arrays if each.gpu == gpu and each.stream is not None]
        if stream is None:
            stream = owners[0] if owners else tvm_ffi.get_raw_stream(device)
        others = set(owners) - {stream}
        for other in others:
            cuda.function("order_streams")(gpu, other, stream)
        with tvm_ffi.use_raw_stream(device, stream):
            self._run(*tensors)
        # An owner may read an output, or reuse an input's memory, in the order of its own stream.
        for other in others:
            cuda.function("order_streams")(gpu, stream, other)
