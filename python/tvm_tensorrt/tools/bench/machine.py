"""What a result was measured on."""

import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

from ... import runtime
from ...messages import install_command
from ...runtime import cuda
from ...runtime.status import own_version, runs_on_host


def why_no_gpu() -> str | None:
    """Why engines cannot be timed here, or None where they can."""
    if reason := cuda.why_unavailable():
        return reason
    if runtime.driver_info() is None:
        return f"TensorRT is not installed: {install_command('rtx')}"
    if runs_on_host():
        return "regions are set to run in the simulator, which is never timed"
    return None


def describe() -> dict[str, Any]:
    """The card, the processor, the versions, and the variables that steer the runtime."""
    driver = runtime.driver_info()
    versions = {"tvm-tensorrt": own_version(), "python": platform.python_version()}
    for name in ("tvm", "torch"):
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    if driver is not None:
        versions[driver["flavour"]] = driver["version"]
    gpu = None
    if not cuda.why_unavailable():
        gpu = str(cuda.function("describe_device")(cuda.function("current_device")()))
        major, minor = divmod(cuda.function("driver_version")(), 1000)
        versions["cuda driver"] = f"{major}.{minor // 10}"
    return {
        "gpu": gpu,
        "why_no_gpu": why_no_gpu(),
        "cpu": _processor(),
        "driver": driver and driver["name"],
        "versions": versions,
        "environment": {k: v for k, v in os.environ.items() if k.startswith("TVM_TENSORRT_")},
    }


def _processor() -> str:
    path = Path("/proc/cpuinfo")
    name = path.exists() and re.search(r"^model name\s*:(.*)", path.read_text(), re.MULTILINE)
    return name[1].strip() if name else platform.machine()
