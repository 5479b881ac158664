"""GPU memory with no framework, through the functions of src/runtime/cuda."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

import numpy as np
import tvm_ffi

from ..ir.graph import numpy_dtype
from . import library

T = TypeVar("T")


def function(name: str) -> tvm_ffi.Function:
    return library.function(f"tvm_tensorrt.cuda.{name}")


def why_unavailable() -> str:
    """Why no GPU can be used, or "" when one can."""
    return str(function("why_unavailable")())


def on_device(device: int, work: Callable[[], T]) -> T:
    """`work()`, with that GPU as the thread's current one."""
    outcome: Future[T] = Future()  # Through C++, a result or an error would lose its type.

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    function("with_device")(device, run)
    return outcome.result()


def view(address: int, shape: Sequence[int], dtype: str, device: int | None) -> tvm_ffi.Tensor:
    """A tensor over compact memory that the caller keeps alive; on the host if `device` is None."""
    where = tvm_ffi.device("cpu") if device is None else tvm_ffi.device("cuda", device)
    return function("view")(address, tvm_ffi.Shape(tuple(shape)), tvm_ffi.dtype(dtype), where)


def empty(shape: Sequence[int], dtype: str, device: int = 0) -> tvm_ffi.Tensor:
    return function("empty")(tvm_ffi.Shape(tuple(shape)), tvm_ffi.dtype(dtype), device)


def recycler() -> Callable[[Sequence[int], str, int], tvm_ffi.Tensor]:
    """Like `empty`, but it reuses the memory of tensors that were dropped on the same stream."""
    return function("recycler")()


def upload(array: np.ndarray, device: int = 0, dtype: str | None = None) -> tvm_ffi.Tensor:
    """A copy of `array` on a GPU."""
    tensor = empty(array.shape, dtype or array.dtype.name, device)
    write(tensor, array)
    return tensor


def write(tensor: tvm_ffi.Tensor, array: np.ndarray) -> None:
    """Fills a GPU tensor after the work on TVM's current stream, and waits."""
    source = np.asarray(array, numpy_dtype(str(tensor.dtype)), order="C")
    function("copy")(tensor, view(source.ctypes.data, source.shape, source.dtype.name, None))


def download(tensor: tvm_ffi.Tensor) -> np.ndarray:
    """A GPU tensor's values after the work on TVM's current stream."""
    array = np.empty(tensor.shape, numpy_dtype(str(tensor.dtype)))
    function("copy")(view(array.ctypes.data, array.shape, array.dtype.name, None), tensor)
    return array
