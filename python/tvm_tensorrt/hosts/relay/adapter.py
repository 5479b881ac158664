"""Gives TVM 0.19 the runtime's modules, through an adapter compiled for the TVM in use."""

import ctypes
import functools
import os
import threading
from typing import Any

import tvm_ffi

from ...errors import Error
from ...runtime.library import function, load_runtime
from ...runtime.modules import KIND, unpack_module
from .adapter_build import compiled

_lock = threading.Lock()


def relay_module(module: tvm_ffi.Module) -> Any:
    """The same region as a `tvm.runtime.Module` of TVM 0.19."""
    wrap = _adapter_function("wrap")
    return wrap(function("tvm_tensorrt.share_region")(module))


def register() -> None:
    """Lets TVM, which is imported by now, load exported regions, and the runtime find them."""
    import tvm
    from tvm._ffi.registry import register_func

    def load(stream: ctypes.c_void_p) -> Any:
        return _adapter_function("load")(stream)

    def unpack(module: Any) -> tuple[tvm_ffi.Module | None, list[Any]]:
        region = None
        if module.type_key == KIND:
            region = function("tvm_tensorrt.module_of_region")(_adapter_function("unwrap")(module))
        return region, module.imported_modules

    register_func("runtime.module.loadbinary_tvm_tensorrt", load, override=True)
    unpack_module.register(tvm.runtime.Module, unpack)


def _adapter_function(name: str) -> Any:
    import tvm

    with _lock:
        load_adapter()
    return tvm.get_global_func(f"tvm_tensorrt.relay.{name}")


@functools.cache
def load_adapter() -> ctypes.CDLL:
    load_runtime()
    if prebuilt := os.environ.get("TVM_TENSORRT_RELAY_ADAPTER"):
        try:
            return ctypes.CDLL(os.path.abspath(prebuilt))
        except OSError as error:
            raise Error(f"TVM_TENSORRT_RELAY_ADAPTER cannot be loaded: {error}") from error
    with compiled("adapter.cc") as path:
        return ctypes.CDLL(str(path))
