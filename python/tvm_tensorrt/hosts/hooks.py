"""Registers the code generators with TVM, as soon as the user imports it.

TVM is not imported here: that takes seconds, and crashes a TensorFlow imported later.
"""

import functools
from typing import Any

import tvm_ffi

from .. import runtime
from ..errors import Error
from . import detection
from .import_hook import when_imported
from .pass_config import codegen_options, offer_pass_config
from .relay import adapter
from .target import offer_target_kind


def _compile_relay(function: Any) -> Any:
    from .relay.host import compile_region

    return compile_region(function)


def _compile_relax(functions: Any, options: Any, constant_names: Any) -> Any:
    from .relax.host import compile_region

    options = codegen_options(options)
    modules = [compile_region(function, options) for function in functions]
    # The modules own their weights. TVM would store all that it has named a second time.
    prefixes = [f"{function.attrs['global_symbol']}_tensorrt_const_" for function in functions]
    tvm_ffi.get_global_func("tvm_tensorrt.forget_constants")(constant_names, prefixes)
    return modules


def _refuse_aot() -> None:
    """That executor links to a region as a C symbol, so its library would kill the process."""
    from tvm.relay.build_module import BuildModule

    build = BuildModule.build

    @functools.wraps(build)
    def checked(self: Any, mod: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(kwargs.get("executor"), "name", "") == "aot":
            from .relay.host import regions

            if regions(mod):
                raise Error(
                    "the AOT executor cannot call TensorRT regions: use the graph executor, "
                    'which is the default, or executor=Executor("graph")'
                )
        return build(self, mod, *args, **kwargs)

    BuildModule.build = checked


def _register_with_relay() -> None:
    import tvm

    adapter.register()
    tvm.register_func("relay.ext.tensorrt", _compile_relay, override=True)
    # The runtime module owns its weights, so TVM is told of none to store.
    tvm.register_func("relay.ext.tensorrt.constant_updater", lambda *_: {}, override=True)
    offer_target_kind()


def _start_calibration(text: str, constants: Any) -> Any:
    from ..compiler.calibration import online

    return online.start(text, constants)


def register() -> None:
    tvm_ffi.register_global_func(
        "tvm_tensorrt.start_calibration", _start_calibration, override=True
    )
    if detection.generation() == "relay":
        when_imported("tvm", _register_with_relay)
        when_imported("tvm.relay", _refuse_aot)
    else:
        for name, function in {
            "relax.ext.tensorrt": _compile_relax,
            "relax.is_tensorrt_runtime_enabled": runtime.is_tensorrt_runtime_enabled,
            "relax.get_tensorrt_version": runtime.get_tensorrt_version,
        }.items():
            tvm_ffi.register_global_func(name, function, override=True)
        when_imported("tvm", offer_pass_config)
