"""What this machine has of this package, TensorRT and GPUs."""

import contextlib
import importlib.metadata
import json
import os
from typing import Any

from . import cuda
from .library import function


def own_version() -> str:
    try:
        return importlib.metadata.version("tvm-tensorrt")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def driver_info() -> dict[str, Any] | None:
    """The driver that a build would use now; None where there is no TensorRT."""
    try:
        return json.loads(function("tvm_tensorrt.describe_driver")())
    except (RuntimeError, ImportError):
        return None


def is_tensorrt_runtime_enabled() -> bool:
    """Whether this process has a TensorRT to build engines with."""
    return driver_info() is not None


def get_tensorrt_version() -> tuple[int, ...]:
    """TensorRT's (major, minor, patch); empty where there is no TensorRT."""
    info = driver_info()
    return tuple(int(part) for part in info["version"].split(".")[:3]) if info else ()


def native_driver_status() -> dict[str, Any]:
    """Whether the native driver was `built`, and `why_not` it can be used ("" where it can)."""
    try:
        built = function("tvm_tensorrt.load_native_driver")()
    except RuntimeError as error:
        return {"built": True, "why_not": str(error)}
    return {"built": built, "why_not": "" if built else "built without TENSORRT_ROOT"}


def is_simulating() -> bool:
    return os.environ.get("TVM_TENSORRT_SIMULATE", "").lower() in ("1", "true", "yes", "on")


def runs_on_host() -> bool:
    """Whether regions would run in the simulator. The driver that builds them may be another."""
    return is_simulating() or ((driver := driver_info()) is not None and driver["on_host"])


def gpu_status() -> dict[str, Any]:
    """The GPUs' names as `devices`, and `why_not` one can be used ("" where one can)."""
    why_not = cuda.why_unavailable()
    devices: list[str] = []
    with contextlib.suppress(RuntimeError, ValueError):  # raised past the last device
        while not why_not:
            devices.append(str(cuda.function("describe_device")(len(devices))))
    return {"devices": devices, "why_not": why_not}
