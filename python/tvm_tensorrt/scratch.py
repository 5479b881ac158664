"""Temporary folders that do not stay for good when their process is killed.

A folder's owner holds a lock on a file inside it, which the system frees when the owner dies. So
a folder whose lock can be taken is abandoned, and whoever next works beside it removes it.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_PREFIX = ".tvm-tensorrt-scratch-"
_LOCK = ".lock"


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder for the length of the block, by default among the temporary files."""
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned(parent)
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).absolute()
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            try:
                _hold(stack.enter_context(open(folder / _LOCK, "ab")))
            except FileNotFoundError:  # Another process took it for abandoned, as it had no lock.
                continue
            try:
                yield folder
            finally:
                _remove_abandoned(parent)  # A killed compile's linker may have outlived it.
            return


def _hold(lock: BinaryIO) -> None:
    with contextlib.suppress(OSError):  # Where there are no locks, nothing is removed either.
        fcntl.flock(lock, fcntl.LOCK_EX)
    if not os.path.samestat(os.stat(lock.name), os.fstat(lock.fileno())):
        raise FileNotFoundError(lock.name)


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                with open(folder / _LOCK, "ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
