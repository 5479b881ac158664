"""What TVM's executors have in common: for running a module, and for timing it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tvm
import tvm_ffi

from ..ir.graph import numpy_dtype
from ..runtime import cuda
from ..runtime.exchange import Borrowed, borrow
from .tensors import empty, fill, to_array, to_tensor

# The time of each call in one run, by the name of TVM's kernel.
KernelTimes = dict[str, list[float]]


class Trial(NamedTuple):
    """One run in which TVM's kernels are timed."""

    arrays: Sequence[np.ndarray]
    regions: Mapping[str, int]  # the number of inputs of each
    regions_run: bool
    timer: Callable[[Callable[[], Any]], float]  # gives the median milliseconds of some work


class Executor(ABC):
    """Calls main of a runtime module, whose inputs have these names, by default on the CPU.

    `native` is TVM's object. `gpu` is None on the host, and `tensor` copies an array to the device.
    """

    fill = staticmethod(fill)

    def __init__(self, module: Any, device: Any = None, names: Sequence[str] = ()) -> None:
        self.module, self.device, self.names = module, device or tvm.cpu(), names
        self.gpu = self._index() if self.device == tvm.cuda(self._index()) else None
        self.tensor = functools.partial(to_tensor, device=self.device)
        self.native = self._create()

    def another(self) -> "Executor":
        """An executor of the same module, which can run at the same time."""
        return type(self)(self.module, self.device, self.names)

    def run_tensors(self, inputs: Sequence[tvm_ffi.Tensor]) -> list[Borrowed]:
        """Like `run`, for tensors on any device. The outputs are valid until the next call."""
        tensors = [empty(tuple(x.shape), str(x.dtype), self.device) for x in inputs]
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
        outputs = [x if isinstance(x, np.ndarray) else to_array(x) for x in _leaves(results)]
        if self.gpu is not None:  # TVM has waited, and knows nothing of the engines' checks
            cuda.function("raise_faults")()
        return outputs

    @abstractmethod
    def steady_call(self, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
        """Repeats the last run, which was of `arrays`, with the inputs already on the device."""

    @abstractmethod
    def kernel_times(self, trial: Trial) -> KernelTimes | None:
        """The operators left in TVM.

        None where they can be reached only through regions, and those cannot run.
        """

    @abstractmethod
    def _index(self) -> int:
        """The device's, among those of its kind."""

    @abstractmethod
    def _address(self, tensor: Any) -> int: ...

    @abstractmethod
    def _create(self) -> Any: ...

    @abstractmethod
    def _call(self, tensors: list[Any]) -> Any: ...


def ones(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Stands in for real values. Unlike zeros or noise, ones are safe as divisors and as sizes."""
    return np.ones(tuple(shape), numpy_dtype(str(dtype)))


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
