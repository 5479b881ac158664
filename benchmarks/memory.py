"""The peak of resident memory while a model with 400 MB of weights is compiled."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from . import networks

_SIZES = {"convolutional": (42, 512), "transformer": (8, 1024)}  # blocks, width


def write(network: str, path: str) -> dict[str, Any]:
    model = getattr(networks, network)(*_SIZES[network])
    onnx.save(model, path)
    return {"weights": sum(len(tensor.raw_data) for tensor in model.graph.initializer)}


def _resident(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def _peak(work: Callable[[Path], Any], path: str) -> tuple[dict[str, int], Any]:
    """``idle`` is what the libraries hold once they have compiled a tiny model."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(networks.convolutional(1, 4), Path(folder, "tiny.onnx"))
        work(Path(folder, "tiny.onnx"))
    idle = _resident("VmRSS")
    result = work(Path(path))
    return {"idle": idle, "peak": _resident("VmHWM")}, result


def ours(path: str) -> dict[str, int]:
    """From the file to TVM's executable with its plan, and then to a library."""
    from tvm_tensorrt import load_model, partition_for_tensorrt
    from tvm_tensorrt.hosts import api

    def compile_file(file: Path) -> Any:
        return api.build(partition_for_tensorrt(load_model(file)))

    figures, built = _peak(compile_file, path)
    with tempfile.TemporaryDirectory() as folder:
        built.export_library(str(Path(folder, "model.so")))
    return figures | {"exporting": _resident("VmHWM")}


def theirs(path: str) -> dict[str, int]:
    from tvm_tensorrt.tools.bench.direct import build_plan

    return _peak(lambda file: build_plan(file.read_bytes(), tf32=False), path)[0]
