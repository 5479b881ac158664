"""Registers the code generators with TVM, as soon as the user imports it.

TVM is not imported here: that takes seconds, and crashes a TensorFlow imported later.
"""

from typing import Any

from .. import runtime
from ..runtime.library import offer
from . import detection, installed_host, patches
from .import_hook import when_imported
from .relay import adapter


def _generate_code(*arguments: Any) -> Any:
    return installed_host().generate_code(*arguments)


def _register_with_relay() -> None:
    import tvm

    adapter.register()
    tvm.register_func("relay.ext.tensorrt", _generate_code, override=True)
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
        offer("relax.ext.tensorrt", _generate_code)
        offer("relax.is_tensorrt_runtime_enabled", runtime.is_tensorrt_runtime_enabled)
        offer("relax.get_tensorrt_version", runtime.get_tensorrt_version)
        when_imported("tvm", patches.offer_pass_config)
