"""Links TVM's executable and its description into one file."""

import contextlib
import errno
import os
import signal
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import Error
from ..scratch import scratch_folder
from . import payload
from .metadata import Metadata, write_checksum

_WRITE_FAILURES = [*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO))]
_WRITE_FAILURES.append("File size limit exceeded")  # a linker's SIGXFSZ


def export(built: Any, metadata: Metadata, path: Path) -> None:
    """Raises OSError if `path` or a temporary file cannot be written."""
    exportable = built.mod if metadata.executor == "vm" else built
    # TVM chooses what to write by the extension.
    library = path.with_name(path.name + ".so")

    try:
        with scratch_folder() as folder:
            failure = _in_child(lambda: payload.link(exportable, metadata, library, folder))
        if failure is not None:
            if cause := next((text for text in _WRITE_FAILURES if text in failure), None):
                place = f"there or in the temporary folder {tempfile.gettempdir()}"
                raise OSError(f"{cause}, {place}\nThe variable TMPDIR chooses that folder.")
            causes = [line for line in failure.splitlines() if "Command line" not in line]
            raise Error("the library cannot be linked:\n" + "\n".join(causes[-4:]))
        write_checksum(library)
        library.rename(path)
    finally:
        library.unlink(missing_ok=True)


def _in_child(work: Callable[[], None]) -> str | None:
    """What `work` said if it failed. It runs in a fork, since LLVM exits when a write fails."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It needs none of the other threads.
        child = os.fork()
    if not child:
        try:
            os.setpgid(0, 0)
            os.dup2(writer, 2)
            work()
            os._exit(0)
        except BaseException as error:
            os.write(writer, f"{error}\n".encode(errors="replace"))
        finally:
            os._exit(1)
    os.close(writer)
    lines, is_done = [], False
    try:
        with open(reader, errors="replace") as said:
            for line in said:
                lines.append(line)
                if line.startswith("LLVM ERROR"):  # Exit handlers could hang in a fork.
                    break
            else:
                is_done = True
    finally:
        if not is_done:
            os.kill(child, signal.SIGKILL)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)  # the linker
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return ("".join(lines) or f"the export ended with status {status}") if status else None
