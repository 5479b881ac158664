"""The C++ runtime, as Python sees it. Nothing here imports TVM."""

# ruff: noqa: F401
import atexit

from . import registration
from .library import function, load_runtime
from .modules import (
    create_module,
    layers_in_half,
    live_modules,
    load_module,
    plan_of,
    region_modules,
    save_module,
    stats,
)
from .status import (
    driver_info,
    get_tensorrt_version,
    gpu_status,
    is_tensorrt_runtime_enabled,
    native_driver_status,
)

# Exported libraries are loadable from here on. That imports neither TVM nor TensorRT.
load_runtime()
registration.register()
atexit.register(function("tvm_tensorrt.save_kernels"))
