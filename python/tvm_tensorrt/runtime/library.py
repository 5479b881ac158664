"""Loads libtvm_tensorrt.so."""

import ctypes
import functools
import logging
import os
import warnings
from pathlib import Path

import tvm_ffi

LIBRARY = Path(__file__).resolve().parents[1] / "lib" / "libtvm_tensorrt.so"
# Lets C++ call a Python function by this name.
offer = functools.partial(tvm_ffi.register_global_func, override=True)


@functools.cache
def load_runtime() -> ctypes.CDLL:
    """Loads the runtime, which registers its global functions with tvm-ffi."""
    if not LIBRARY.is_file():
        raise ImportError(f"{LIBRARY} is missing. Install tvm-tensorrt with pip, which builds it.")
    library = ctypes.CDLL(str(LIBRARY))
    offer("tvm_tensorrt.warn", _warn)
    offer("tvm_tensorrt.note", note)
    # Otherwise Ctrl-C in a Python driver would reach the runtime as TensorRT's refusal of a range.
    tvm_ffi.register_error("KeyboardInterrupt", KeyboardInterrupt)
    tvm_ffi.register_error("SystemExit", SystemExit)
    return library


@functools.cache
def function(name: str) -> tvm_ffi.Function:
    """One of the runtime's global functions."""
    load_runtime()
    return tvm_ffi.get_global_func(name)


def note(message: bytes | str) -> None:
    """News such as the start of a build. At this level it is seen with no logging set up."""
    logging.getLogger("tvm_tensorrt").warning("%s", os.fsdecode(message))


def _warn(message: bytes) -> None:
    warnings.warn(os.fsdecode(message), RuntimeWarning, stacklevel=2)
