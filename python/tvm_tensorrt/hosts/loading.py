"""Loads a compiled library. That needs TVM's runtime only, and not its compiler."""

import ctypes
import importlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tvm_ffi

from ..errors import ModelError
from ..messages import gist, install_hint
from ..scratch import scratch_folder
from . import detection, mappings
from .detection import ExecutorKind


def check_generation(path: Path, kind: ExecutorKind) -> None:
    needed, found = "relax" if kind == "relax" else "relay", detection.generation()
    problem = f"{path}: compiled with {needed.title()}, but"
    if found is None:
        raise ModelError(f"{problem} there is no TVM\n{install_hint(needed)}")
    if found != needed:
        raise ModelError(f"{problem} this TVM has {found.title()}\nCompile the model again here.")


def device_of(kind: str, index: int = 0) -> Any:
    import tvm

    return tvm.device(kind, index)


def load_executor(path: Path, kind: ExecutorKind, names: Sequence[str], device: Any) -> Any:
    """An `Executor` of this kind, for a library whose inputs have these names."""
    executors = importlib.import_module(f".{detection.generation()}.executors", __package__)
    executor = executors.GraphExecutor if kind == "graph" else executors.VirtualMachine
    try:
        return executor(load_module(path), device, names)
    except Exception as error:
        raise ModelError(f"{path}: cannot be loaded: {gist(error)}") from error


def load_module(path: Path) -> Any:
    """A library's runtime module, as the file is now. It is unloaded when it is dropped."""
    # TVM goes by the extension, and dlopen by the name: asked for a name that it has open, it
    # returns that library even if the file has since been replaced. Both resolve links first.
    real = path.resolve()
    if real.suffix == ".so" and not _is_open(real):
        module = _load(str(real))
        mappings.detach(real)
        return module
    with scratch_folder() as folder:
        return _load(shutil.copyfile(real, os.path.join(folder, "model.so")))


def _load(path: str) -> Any:
    import tvm

    if detection.generation() == "relay":
        return tvm.runtime.load_module(path)
    # Relax's own loader would keep it until the process ends.
    return tvm_ffi.load_module(path, keep_module_alive=False)


def _is_open(path: Path) -> bool:
    try:
        handle = ctypes.CDLL(str(path), os.RTLD_NOLOAD)._handle
    except OSError:
        return False
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(handle))
    return True
