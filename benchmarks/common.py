"""What the measurements share. Each runs in a process of its own."""

import gc
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

import tvm_tensorrt


def describe() -> dict[str, str]:
    import tvm

    from tvm_tensorrt.hosts import detection
    from tvm_tensorrt.runtime.drivers import library

    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "generation": str(detection.generation()),
        "tvm": tvm.__version__,
        "tensorrt": f"{library.load().__name__} {library.load().__version__}",
        "processor": f"{os.cpu_count()} cores of {processors[0] if processors else 'unknown kind'}",
    }


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """User and system time of all threads, which other load on the machine barely changes."""
    gc.collect()
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def imported(model: onnx.ModelProto) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        return tvm_tensorrt.load_model(Path(folder, "model.onnx"))


def plans(module: Any, **options: Any) -> list[bytes]:
    partitioned = tvm_tensorrt.partition_for_tensorrt(module, **options)
    return list(tvm_tensorrt.build_engines(partitioned).values())
