"""Registers the code generators with TVM, as soon as the user imports it.

TVM is not imported here: that takes seconds, and crashes a TensorFlow imported later.
"""

from typing import Any

import tvm_ffi

from .. import runtime
from ..runtime.library import offer
from . import detection, installed_host, patches
from .import_hook import when_imported
from .pass_config import codegen_options
from .relay import adapter


def _compile_relay(function: Any) -> Any:
    from .relay.host import compile_region

    return compile_region(function)


def _compile_relax(functions: Any, options: Any, constant_names: Any) -> Any:
    from .region_module import region_module

    read, options = installed_host().region_program, codegen_options(options)
    modules = [region_module(function, read, **options) for function in functions]
    # The modules own their weights. TVM would store all that it has named a second time.
    prefixes = [f"{function.attrs['global_symbol']}_tensorrt_const_" for function in functions]
    tvm_ffi.get_global_func("tvm_tensorrt.forget_constants")(constant_names, prefixes)
    return modules


def _register_with_relay() -> None:
    import tvm

    adapter.register()
    tvm.register_func("relay.ext.tensorrt", _compile_relay, override=True)
    # The runtime module owns its weights, so TVM is told of none to store.
    tvm.register_func("relay.ext.tensorrt.constant_updater", lambda *_: {}, override=True)
    patches.offer_target_kind()


def _start_calibration(text: str, constants: Any) -> Any:
    from ..compiler.calibration import online

    return online.start(text, constants)


def register() -> None:
    offer("tvm_tensorrt.start_calibration", _start_calibration)
    if detection.generation() == "relay":
        when_imported("tvm", _register_with_relay)
        when_imported("tvm.relay", patches.refuse_aot)
    else:
        offer("relax.ext.tensorrt", _compile_relax)
        offer("relax.is_tensorrt_runtime_enabled", runtime.is_tensorrt_runtime_enabled)
        offer("relax.get_tensorrt_version", runtime.get_tensorrt_version)
        when_imported("tvm", patches.offer_pass_config)
