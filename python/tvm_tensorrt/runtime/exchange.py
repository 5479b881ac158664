"""Borrows the memory of other libraries' arrays, and finds the stream that each library uses.

No library is imported here: an array of one shows that it has been imported already.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm_ffi

from ..ir.graph import numpy_dtype
from . import cuda
from .library import note

_GPU_MEMORY = (tvm_ffi.DLDeviceType.kDLCUDA, tvm_ffi.DLDeviceType.kDLCUDAManaged)
# The legacy default stream is 0 to CUDA's users, but 1 in both exchange protocols.
_LEGACY_STREAM = 1


@dataclass(frozen=True)
class Borrowed:
    owner: Any
    tensor: tvm_ffi.Tensor
    gpu: int | None  # None for host memory
    stream: int | None = None  # where the owner queues its work; None where none is pending
    home: int | None = None  # the owner's address, where `tensor` is a copy from another context

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _GPU_MEMORY
    return hasattr(array, "__cuda_array_interface__")


def borrow(array: Any, writable: bool) -> Borrowed:
    """`array` as a tensor over the same memory. An output is given back by `hand_back`."""
    if isinstance(array, Borrowed):
        return array
    if isinstance(array, np.ndarray):
        return _from_numpy(array, writable)
    if isinstance(array, tvm_ffi.Tensor):
        gpu = _gpu_of(array)
        return Borrowed(array, array, gpu, None if gpu is None else _tvm_stream(gpu))
    if _library(array) == "torch":
        tensor = tvm_ffi.from_dlpack(array.detach())
        if (gpu := _gpu_of(tensor)) is None:
            return Borrowed(array, tensor, None)
        current = sys.modules["torch"].cuda.current_stream(array.device)
        return Borrowed(array, tensor, gpu, stream_handle(current))
    interface = getattr(array, "__cuda_array_interface__", None)
    has_dlpack = hasattr(array, "__dlpack__")
    # The interface has no name for bfloat16, and calls it raw bytes.
    if interface is not None and not (has_dlpack and "V" in interface["typestr"]):
        return _from_interface(array, interface, writable)
    if has_dlpack:
        return _from_dlpack(array)
    raise TypeError(f"a {type(array).__name__} has neither __dlpack__ nor __cuda_array_interface__")


def hand_back(output: Borrowed) -> Any:
    """The owner, once all work on an output is queued. It gets the values that a copy holds."""
    if output.home is not None:
        cuda.function("copy_across")(output.tensor, output.home, False)
    return output.owner


def is_of_other_context(stream: Any) -> bool:
    """Whether it is a stream of pycuda.autoinit's context, on which no engine can run."""
    return _library(stream) == "pycuda" and cuda.function("is_in_other_context")()


def empty_like(
    model: Borrowed | None,
    shape: tuple[int, ...],
    dtype: str,
    allocate: Callable[..., Any] = cuda.empty,
) -> Any:
    """A new array on `model`'s device: of its library where we know that, else NumPy's or TVM's."""
    library = model and _library(model.owner)
    if model is not None and library == "torch":
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, dtype), device=model.owner.device)
    if model is not None and library == "cupy":
        with model.owner.device:
            return sys.modules["cupy"].empty(shape, numpy_dtype(dtype))
    if library == "pycuda" and "pycuda.gpuarray" in sys.modules:
        return sys.modules["pycuda.gpuarray"].empty(shape, numpy_dtype(dtype))
    if model is None or model.gpu is None:
        return np.empty(shape, numpy_dtype(dtype))
    return allocate(shape, dtype, model.gpu)


def need_no_borrowing(kinds: set[type]) -> bool:
    """Whether tvm-ffi passes such arrays as they are, on the one stream that they all use."""
    others = kinds - {np.ndarray}
    return all(issubclass(kind, tvm_ffi.Tensor) for kind in others) or all(
        kind.__module__.partition(".")[0] == "torch" for kind in others
    )


def maker_of(array: Any, allocate: Callable[..., Any]) -> Callable[[], Any]:
    """Makes arrays like one that `empty_like` has made for NumPy, PyTorch or TVM."""
    if isinstance(array, np.ndarray):
        return functools.partial(np.empty, array.shape, array.dtype)
    if isinstance(array, tvm_ffi.Tensor):
        return functools.partial(allocate, tvm_ffi.Shape(array.shape), array.dtype, _gpu_of(array))
    empty = sys.modules["torch"].empty
    return functools.partial(empty, array.shape, dtype=array.dtype, device=array.device)


def to_numpy(array: Any) -> np.ndarray:
    """An array in host memory as NumPy's, which may share that memory."""
    if isinstance(array, tvm_ffi.Tensor) and not hasattr(array, "numpy"):
        return np.from_dlpack(array)
    if _library(array) != "torch":
        return array.numpy() if type(array).__module__.startswith("tvm.") else np.asarray(array)
    torch = sys.modules["torch"]
    if array.dtype == torch.bfloat16:
        return array.detach().view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
    return array.numpy(force=True)


def to_torch(array: np.ndarray) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def compact(array: Any) -> Any:
    """A tensor of PyTorch or CuPy in row-major order, as a region takes it."""
    library = _library(array)
    if library == "cupy" and not array.flags.c_contiguous:
        return array.copy(order="C")
    return array.contiguous() if library == "torch" else array


def as_kind_of(model: Any, array: Any) -> Any:
    """A NumPy array as the kind of array that `model` is. Any other stays as it is."""
    if not isinstance(array, np.ndarray) or isinstance(model, np.ndarray | np.generic):
        return array
    if _library(model) == "torch":
        return to_torch(array)
    if isinstance(model, tvm_ffi.Tensor) and array.dtype.name != "bfloat16":
        return tvm_ffi.from_dlpack(array)
    namespace = getattr(model, "__array_namespace__", None)
    return namespace().asarray(array) if namespace else array


def stream_handle(stream: Any) -> int:
    """The handle of a stream of PyTorch, CuPy or PyCUDA, or of one with `__cuda_stream__`."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    for attribute in ("cuda_stream", "ptr", "handle"):
        stream = getattr(stream, attribute, stream)
    try:
        handle = operator.index(stream)
    except TypeError:
        raise TypeError(f"a {type(stream).__name__} is not a CUDA stream or its handle") from None
    if handle < 0:
        raise ValueError(f"{handle} is not a CUDA stream's handle")
    return 0 if handle == _LEGACY_STREAM else handle


def _library(array: Any) -> str | None:
    array_type: type = type(array)
    return _library_of(array_type)


@functools.cache
def _library_of(array_type: type) -> str | None:
    roots = (kind.__module__.partition(".")[0] for kind in array_type.__mro__)
    return next((root for root in roots if root in ("torch", "cupy", "pycuda")), None)


def _gpu_of(tensor: tvm_ffi.Tensor) -> int | None:
    return tensor.device.index if tensor.device.dlpack_device_type() in _GPU_MEMORY else None


def _tvm_stream(gpu: int) -> int:
    return stream_handle(tvm_ffi.get_raw_stream(tvm_ffi.device("cuda", gpu)))


def _check(dtype: np.dtype, compact: bool, read_only: bool) -> None:
    if not dtype.isnative or (dtype.kind not in "biuf" and dtype.name != "bfloat16"):
        raise ValueError(f"no region takes the dtype {dtype.str}")
    if not compact:
        raise ValueError("it is strided; pass a compact row-major copy")
    if read_only:
        raise ValueError("it is read-only")


def _from_numpy(array: np.ndarray, writable: bool) -> Borrowed:
    # Not by DLPack, through which NumPy does not give bfloat16.
    _check(array.dtype, array.flags.c_contiguous, writable and not array.flags.writeable)
    return Borrowed(array, cuda.view(array.ctypes.data, array.shape, array.dtype.name, None), None)


def _from_interface(array: Any, interface: dict[str, Any], writable: bool) -> Borrowed:
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    address, read_only = interface["data"]
    is_empty = 0 in shape
    compact = is_empty or all(
        shape[axis] == 1 or stride == dtype.itemsize * math.prod(shape[axis + 1 :])
        for axis, stride in enumerate(interface.get("strides") or ())
    )
    _check(dtype, compact, writable and read_only)
    if interface.get("mask") is not None:
        raise ValueError("it has a mask")
    if is_empty:  # It has no address from which to learn its GPU, so it goes as host memory.
        return Borrowed(array, cuda.view(0, shape, dtype.name, None), None)
    gpu = cuda.function("device_of_address")(int(address))
    if cuda.function("is_of_other_context")(int(address), gpu):
        copy = _allocator_of_copies()(shape, dtype.name, gpu)
        if not writable:
            cuda.function("copy_across")(copy, int(address), True)
        return Borrowed(array, copy, gpu, _tvm_stream(gpu), int(address))
    stream = interface.get("stream")
    tensor = cuda.view(int(address), shape, dtype.name, gpu)
    return Borrowed(array, tensor, gpu, None if stream is None else stream_handle(stream))


@functools.cache
def _allocator_of_copies() -> Callable[..., tvm_ffi.Tensor]:
    note(
        "arrays of another CUDA context, such as pycuda.autoinit's, are copied on the GPU, and "
        "each call waits. With pycuda.autoprimaryctx they are used in place"
    )
    return cuda.recycler()


def _from_dlpack(array: Any) -> Borrowed:
    kind, gpu = array.__dlpack_device__()
    if kind not in _GPU_MEMORY:
        return Borrowed(array, tvm_ffi.from_dlpack(array.__dlpack__()), None)
    # The owner does not tell its stream, but makes the one that we name wait for its work.
    stream = _tvm_stream(gpu)
    capsule = array.__dlpack__(stream=stream or _LEGACY_STREAM)
    return Borrowed(array, tvm_ffi.from_dlpack(capsule), gpu, stream)
