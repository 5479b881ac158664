"""What TVM's executors have in common: for running a module, and for timing it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..ir.graph import numpy_dtype

ExecutorKind = Literal["graph", "vm", "relax"]
# The median milliseconds of some work.
Timer = Callable[[Callable[[], Any]], float]
# The time of each call in one run, by the name of TVM's kernel.
KernelTimes = dict[str, list[float]]


class Executor(ABC):
    """Calls main of a runtime module, whose inputs have these names. `native` is TVM's object."""

    def __init__(self, module: Any, device: Any, names: Sequence[str] = ()) -> None:
        self.module, self.device, self.names = module, device, names
        self.native = self._create()

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The outputs, in a flat list."""
        return list(_arrays(self._call([self.tensor(np.asarray(array)) for array in arrays])))

    def fill(self, tensor: Any, array: np.ndarray) -> Any:
        return tensor.copyfrom(array)

    @abstractmethod
    def tensor(self, array: np.ndarray) -> Any:
        """A copy of `array` on the device."""

    @abstractmethod
    def steady_call(self, arrays: Sequence[np.ndarray]) -> Callable[[], Any]:
        """Repeats the last run, which was of `arrays`, with the inputs already on the device."""

    @abstractmethod
    def kernel_times(
        self,
        arrays: Sequence[np.ndarray],
        regions: Mapping[str, int],
        regions_run: bool,
        timer: Timer,
    ) -> KernelTimes | None:
        """The operators left in TVM. `regions` gives each region's number of inputs.

        None where they can be reached only through regions, and those cannot run.
        """

    @abstractmethod
    def _create(self) -> Any: ...

    @abstractmethod
    def _call(self, tensors: list[Any]) -> Any: ...


def ones(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Stands in for real values. Unlike zeros or noise, ones are safe as divisors and as sizes."""
    return np.ones(tuple(shape), numpy_dtype(str(dtype)))


def _arrays(result: Any) -> Iterator[np.ndarray]:
    if hasattr(result, "numpy"):
        array = result.numpy()
        yield array.view(numpy_dtype("bfloat16")) if str(result.dtype) == "bfloat16" else array
    elif isinstance(result, int | float):
        yield np.asarray(result)
    elif type(result).__name__ == "Shape":
        yield np.array(result, "int64")
    else:
        for part in result:
            yield from _arrays(part)
