"""Leaves out TVM's own warnings, which speak of operators that the user never wrote."""

import contextlib
import logging
import os
import subprocess
import sys
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

# TVM's C++ writes "[12:30:05] /path/op.cc:42: Warning: ..." straight to the file descriptor. The
# filter is a process, since a thread would need the GIL, and would lose a crash's last words.
_FILTER = r"""
import re, sys
tvm = re.compile(rb"\[\d\d:\d\d:\d\d\] \S+:\d+: (?!Error|Fatal)")
hidden = False
for line in sys.stdin.buffer:
    hidden = tvm.match(line) or (hidden and line[:1].isspace())
    if not hidden:
        sys.stderr.buffer.write(line)
        sys.stderr.buffer.flush()
"""


@contextlib.contextmanager
def hiding_tvm_warnings() -> Iterator[None]:
    """Those of its C++, its loggers and its Python. Use it inside `warnings.catch_warnings`."""
    show, handle = warnings.showwarning, logging.Logger.handle

    def show_others(*arguments: Any, **keywords: Any) -> None:
        if not _is_called_by_tvm():
            show(*arguments, **keywords)

    def handle_others(self: logging.Logger, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR or not _is_called_by_tvm():
            handle(self, record)

    warnings.showwarning = show_others
    # TVM's loggers have no common parent, and it makes them as it goes.
    logging.Logger.handle = handle_others  # type: ignore[method-assign]
    try:
        with _filtered_descriptor():
            yield
    finally:
        logging.Logger.handle = handle  # type: ignore[method-assign]


def _is_called_by_tvm() -> bool:
    """A warning's file name cannot tell, since one of ours may be attributed to a caller in TVM."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    packages = (name.partition(".")[0] for name in modules if name != __name__)
    return (
        next(name for name in packages if name not in ("logging", "warnings", "_py_warnings"))
        == "tvm"
    )


@contextlib.contextmanager
def _filtered_descriptor() -> Iterator[None]:
    """Python's own stderr goes round the filter, so that it stays a terminal if it is one."""
    if sys.stderr is None:  # It is closed.
        yield
        return
    sys.stderr.flush()
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _FILTER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C must not reach it.
    )
    assert process.stdin is not None
    with open(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace") as real:
        os.dup2(process.stdin.fileno(), 2)
        process.stdin.close()
        try:
            with contextlib.redirect_stderr(real if sys.stderr is sys.__stderr__ else sys.stderr):
                yield
        finally:
            os.dup2(real.fileno(), 2)
            with contextlib.suppress(subprocess.TimeoutExpired):  # A child may hold the pipe still.
                process.wait(1)
