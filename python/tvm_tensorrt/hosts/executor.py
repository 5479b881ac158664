"""What TVM's executors have in common: for running a module, and for timing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import tvm_ffi

from ..ir.graph import numpy_dtype
from ..runtime import cuda
from ..runtime.exchange import Borrowed, borrow

ExecutorKind = Literal["graph", "vm", "relax"]
# The time of each call in one run, by the name of TVM's kernel.
KernelTimes = dict[str, list[float]]


class Trial(NamedTuple):
    """One run in which TVM's kernels are timed."""

    arrays: Sequence[np.ndarray]
    regions: Mapping[str, int]  # the number of inputs of each
    regions_run: bool
    timer: Callable[[Callable[[], Any]], float]  # gives the median milliseconds of some work


class Executor(ABC):
    """Calls main of a runtime module, whose inputs have these names. `native` is TVM's object."""

    def __init__(self, module: Any, device: Any, names: Sequence[str] = ()) -> None:
        self.module, self.device, self.names = module, device, names
        self.native = self._create()

    @property
    def gpu(self) -> int | None:
        """The GPU that holds its tensors, or None for the host."""
        kind, index = self._device_numbers()
        return index if kind == tvm_ffi.DLDeviceType.kDLCUDA else None

    def another(self) -> "Executor":
        """An executor of the same module, which can run at the same time."""
        return type(self)(self.module, self.device, self.names)

    def run_tensors(self, inputs: Sequence[tvm_ffi.Tensor]) -> list[Borrowed]:
        """Like `run`, for tensors on any device. The outputs are valid until the next call."""
        tensors = [self._empty(tuple(x.shape), str(x.dtype)) for x in inputs]
        for tensor, source in zip(tensors, inputs, strict=True):
            cuda.function("copy")(self._borrow(tensor).tensor, source)
        results = list(_leaves(self._call(tensors)))
        self.device.sync()
        return [
            borrow(result, False) if isinstance(result, np.ndarray) else self._borrow(result)
            for result in results
        ]

    def _borrow(self, tensor: Any) -> Borrowed:
        # Not by DLPack, in which TVM 0.19 has its own bool.
        view = cuda.view(self._address(tensor), tensor.shape, str(tensor.dtype), self.gpu)
        return Borrowed(tensor, view, self.gpu)

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The outputs, in a flat list."""
        results = self._call([self.tensor(np.asarray(array)) for array in arrays])
        outputs = [_array(result) for result in _leaves(results)]
        if self.gpu is not None:  # TVM has waited, and knows nothing of the engines' checks
            cuda.function("raise_faults")()
        return outputs

    def fill(self, tensor: Any, array: np.ndarray) -> Any:
        return tensor.copyfrom(array)

    def tensor(self, array: np.ndarray) -> Any:
        """A copy of `array` on the device."""
        return self.fill(self._empty(array.shape, array.dtype.name), array)

    @abstractmethod
    def steady_call(self, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
        """Repeats the last run, which was of `arrays`, with the inputs already on the device."""

    @abstractmethod
    def kernel_times(self, trial: Trial) -> KernelTimes | None:
        """The operators left in TVM.

        None where they can be reached only through regions, and those cannot run.
        """

    @abstractmethod
    def _device_numbers(self) -> tuple[int, int]:
        """The device's DLPack type and its index."""

    @abstractmethod
    def _empty(self, shape: tuple[int, ...], dtype: str) -> Any: ...

    @abstractmethod
    def _address(self, tensor: Any) -> int: ...

    @abstractmethod
    def _create(self) -> Any: ...

    @abstractmethod
    def _call(self, tensors: list[Any]) -> Any: ...


def ones(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Stands in for real values. Unlike zeros or noise, ones are safe as divisors and as sizes."""
    return np.ones(tuple(shape), numpy_dtype(str(dtype)))


def _array(result: Any) -> np.ndarray:
    if isinstance(result, np.ndarray):
        return result
    array = result.numpy()
    return array.view(numpy_dtype("bfloat16")) if str(result.dtype) == "bfloat16" else array


def _leaves(result: Any) -> Iterator[Any]:
    """TVM's tensors, and NumPy arrays for its other values."""
    if hasattr(result, "numpy"):
        yield result
    elif isinstance(result, int | float):
        yield np.asarray(result)
    elif type(result).__name__ == "Shape":
        yield np.array(result, "int64")
    else:
        for part in result:
            yield from _leaves(part)
