"""Weights in files, read straight into memory that TVM can share."""

import contextlib
import contextvars
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import ModelError
from .context import setting

ALIGNMENT = 64  # what TVM's kernels assume of every tensor
SMALLEST_MAPPED = 32 << 20  # each map holds a descriptor, and some models have a file per weight

_maps: contextvars.ContextVar[dict["WeightFile", np.ndarray]] = contextvars.ContextVar("maps")


def shareable_bytes(array: np.ndarray) -> np.ndarray | None:
    """The array's own memory, if TVM can take that through DLPack."""
    if array.size and array.flags.carray and not array.ctypes.data % ALIGNMENT:
        return array.reshape(-1).view(np.uint8)
    return None


@contextlib.contextmanager
def mapping() -> Iterator[None]:
    """Maps weights instead of reading them, for work that is done with them when the block ends.

    A map follows its file, so call `check_mapped` before keeping the result.
    """
    with setting(_maps, _maps.get({})):  # anew for each call of a function that this decorates
        yield


def check_mapped() -> None:
    """Fails if a mapped file has been rewritten. A deleted or replaced one is still whole."""
    for file in _maps.get({}):
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(status := file.path.stat(), file.status):
                file.check(status)


class WeightFile:
    """A file as it is now. Reading fails once it has changed."""

    def __init__(self, path: Path) -> None:
        self.path, self.status = path.absolute(), path.stat()

    def check(self, now: os.stat_result) -> None:
        fields = ("st_ino", "st_size", "st_mtime_ns")
        if any(getattr(now, name) != getattr(self.status, name) for name in fields):
            raise ModelError(f"{self.path.name!r} changed while its weights were in use")

    def read(self, start: int, count: int) -> np.ndarray:
        """Bytes at an address that suits TVM."""
        maps = _maps.get(None)
        try:
            with self.path.open("rb") as file:
                if maps is None or start % ALIGNMENT or self.status.st_size < SMALLEST_MAPPED:
                    room = np.empty(count + ALIGNMENT, np.uint8)
                    data = room[-room.ctypes.data % ALIGNMENT :][:count]
                    file.seek(start)
                    file.readinto(data.data)
                else:
                    if self not in maps:  # Writable, since TVM 0.19's DLPack takes nothing else.
                        whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                        maps[self] = np.frombuffer(whole, np.uint8)
                    data = maps[self][start : start + count]
                self.check(os.fstat(file.fileno()))
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot read the weights in {self.path.name!r}: {error}") from error
        return data
