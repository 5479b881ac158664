"""Calls one region with the arrays of PyTorch, CuPy, PyCUDA or NumPy."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import tvm_ffi

from . import cuda, exchange
from .shortcut import Shortcut


class Region:
    """A region as a function. Each of `inputs` and `outputs` has a name, a dtype and a shape."""

    def __init__(self, module: tvm_ffi.Module) -> None:
        signature = json.loads(module["get_signature"]())
        self.name: str = signature["name"]
        self.inputs: list[dict[str, Any]] = signature["inputs"]
        self.outputs: list[dict[str, Any]] = signature["outputs"]
        self.function = module[self.name]
        self._output_shapes = module["output_shapes"]
        self._empty = cuda.recycler()
        self.new_shortcut = functools.partial(Shortcut, module, self._empty)
        self._shortcut = self.new_shortcut()
        self._no_out = [None] * len(self.outputs)

    def __call__(self, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
        """Runs on arrays where they are, and returns the output, or a tuple of several.

        `out` is an array, or a sequence of them, to write to; by default they are new, of the
        same kind as the inputs. `stream` is a CUDA stream or its handle; by default it is the
        arrays' current one. With every array on the GPU, the call returns without waiting.
        """
        given = self._no_out if out is None else out if isinstance(out, (list, tuple)) else [out]
        results = self._shortcut.run(inputs, given) if stream is None else None
        if results is None:
            results = self._checked(inputs, given, stream)
        return results[0] if len(results) == 1 else tuple(results)

    def _checked(self, inputs: Sequence[Any], given: Sequence[Any], stream: Any) -> list[Any]:
        for what, specs, arrays in ("input", self.inputs, inputs), ("output", self.outputs, given):
            if len(arrays) != len(specs):
                names = ", ".join(spec["name"] for spec in specs) or "none"
                raise TypeError(
                    f"TensorRT region '{self.name}': got {len(arrays)} arrays for its "
                    f"{what}s, which are: {names}"
                )
        borrowed = self._borrow(inputs, self.inputs, writable=False)
        like = min(borrowed, key=lambda each: each.gpu is None, default=None)  # a GPU's, if any
        # A call on arrays of that context waits for all of its work, so needs none of its streams.
        is_usable = stream is not None and not exchange.is_of_other_context(stream)
        handle = exchange.stream_handle(stream) if is_usable else None
        results = self.run(borrowed, given, like, handle)
        if stream is None:
            self._shortcut.note(inputs, given, results)
        return results

    def run(
        self,
        inputs: Sequence[Any],
        out: Sequence[Any],
        like: exchange.Borrowed | None,
        stream: int | None = None,
    ) -> list[Any]:
        """The outputs. Where `out` has None, one is made of the kind of `like`."""
        arrays = self._borrow(inputs, self.inputs, writable=False)
        if any(array is None for array in out):
            known = [*arrays, *(each for each in out if isinstance(each, exchange.Borrowed))]
            shapes = self._shapes(arrays, *_place(known, stream))
            out = [
                exchange.empty_like(like, tuple(shape), spec["dtype"], self._empty)
                if array is None
                else array
                for array, shape, spec in zip(out, shapes, self.outputs, strict=True)
            ]
        outputs = self._borrow(out, self.outputs, writable=True)
        self._launch(arrays + outputs, stream)
        return [exchange.hand_back(each) for each in outputs]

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

    def _shapes(
        self, inputs: list[exchange.Borrowed], gpu: int | None, stream: int
    ) -> Sequence[Any]:
        shapes = [spec["shape"] for spec in self.outputs]
        if not any(-1 in shape for shape in shapes):
            return shapes
        ask = functools.partial(self._output_shapes, [each.tensor.shape for each in inputs])
        if gpu is None:
            return ask()
        # The answer should come from the execution context that the call is about to use.
        with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", gpu), stream):
            return cuda.on_device(gpu, ask)

    def _launch(self, arrays: list[exchange.Borrowed], given: int | None) -> None:
        tensors = [each.tensor for each in arrays]
        gpu, stream = _place(arrays, given)
        if gpu is None:
            self.function(*tensors)
            return
        device = tvm_ffi.device("cuda", gpu)
        others = {each.stream for each in arrays if each.gpu == gpu} - {stream, None}
        for other in others:
            cuda.function("order_streams")(gpu, other, stream)
        with tvm_ffi.use_raw_stream(device, stream):
            self.function(*tensors)
        # An owner may read an output, or reuse an input's memory, in the order of its own stream.
        for other in others:
            cuda.function("order_streams")(gpu, stream, other)


def _place(arrays: Sequence[exchange.Borrowed], stream: int | None) -> tuple[int | None, int]:
    """A call's GPU and stream. There is no GPU to name where all is on the host."""
    gpu = next((each.gpu for each in arrays if each.gpu is not None), None)
    if stream is not None:
        return cuda.function("current_device")() if gpu is None else gpu, stream
    if gpu is None:
        return None, 0
    owners = (each.stream for each in arrays if each.gpu == gpu and each.stream is not None)
    return gpu, next(owners, tvm_ffi.get_raw_stream(tvm_ffi.device("cuda", gpu)))
