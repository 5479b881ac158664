"""Notices when the weights that were compiled into a library change.

PyTorch counts the writes to a tensor, but not those through `.data`. So a small weight is compared
in every call. A large one is marked as copy-on-write, which copies nothing while it has one owner.
PyTorch takes that mark off before any write, and only then is its checksum computed again.
"""

import contextlib
import ctypes
import warnings
import weakref
import zlib
from collections.abc import Mapping
from typing import Any

import torch

_SMALL = 4096  # elements
_SAMPLED = 8  # of a large weight, for the writes that go past PyTorch, as NumPy's do
_UNMARKED = weakref.WeakKeyDictionary[Any, int]()  # how often each storage has lost its mark


class Weights:
    def __init__(self, tensors: Mapping[int, Any]) -> None:
        self._stamps = {index: _stamp(x) for index, x in tensors.items()}
        self._large: dict[int, Any] = {}
        self._groups: dict[Any, dict[int, Any]] = {}
        for index, x in tensors.items():
            last = sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
            memory = x.detach().as_strided([last + 1 if x.numel() else 0], [1])
            if len(memory) > _SMALL:
                self._large[index], memory = memory, memory[:: len(memory) // _SAMPLED | 1]
            self._groups.setdefault((x.dtype, x.device), {})[index] = memory
        self._values = {key: _bytes(group) for key, group in self._groups.items()}
        self._accesses = {index: _accesses(x) for index, x in self._large.items()}
        self._sums = {index: _checksum(x) for index, x in self._large.items()}
        foreign = sum(x.nbytes for x in self._large.values() if not torch._C._is_cow_tensor(x))
        if megabytes := foreign // 10**6:
            warnings.warn(
                f"tvm-tensorrt reads {megabytes} MB of weights in every call to see if they have "
                "changed, since PyTorch does not own their memory, as with a mapped file. "
                "Move the model to the GPU, or compile a copy.deepcopy of it.",
                RuntimeWarning,
                stacklevel=5,
            )

    def changed(self, tensors: Mapping[int, Any]) -> list[int]:
        """The keys of those that may have changed."""
        if stamped := [index for index, x in tensors.items() if _stamp(x) != self._stamps[index]]:
            return stamped
        before, self._accesses = self._accesses, {n: _accesses(x) for n, x in self._large.items()}
        doubtful = [index for index in before if before[index] != self._accesses[index]]
        return [n for n in doubtful if _checksum(self._large[n]) != self._sums[n]] or [
            index
            for key, group in self._groups.items()
            if not _bytes(group).equal(self._values[key])
            for index in group
        ]


def _stamp(tensor: Any) -> tuple[int, int]:
    return tensor.const_data_ptr(), 0 if tensor.is_inference() else tensor._version


def _accesses(tensor: Any) -> int:
    """A number that grows whenever PyTorch may have written to this memory."""
    storage = tensor.untyped_storage()
    if not torch._C._is_cow_tensor(tensor):
        _UNMARKED[storage] = _UNMARKED.get(storage, 0) + 1
        with contextlib.suppress(RuntimeError):  # PyTorch marks only memory that it has allocated.
            torch._lazy_clone(tensor)
    return _UNMARKED.get(storage, 0)


def _checksum(memory: Any) -> int:
    memory = memory.cpu()  # Its NumPy view would count as an access.
    return zlib.crc32((ctypes.c_char * memory.nbytes).from_address(memory.const_data_ptr()))


def _bytes(samples: Mapping[int, Any]) -> Any:
    return torch.cat(list(samples.values())).view(torch.uint8)
