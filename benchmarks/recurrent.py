"""A bidirectional LSTM beside NVIDIA's parser: time from file to plan, and the plan's size."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import tvm_tensorrt
from tvm_tensorrt.tools.bench.direct import build_plan

from .common import cpu_seconds, plans

WIDTH = 256


def _write(path: Path, steps: int) -> Path:
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 20]>
        lstm (float[{steps},1,{WIDTH}] x) => (float[{steps},2,1,{WIDTH}] y) {{
            y = LSTM<hidden_size={WIDTH}, direction="bidirectional">(x, w, r, b) }}"""
    )
    random = np.random.default_rng(0)
    for name, shape in {
        "w": (4 * WIDTH, WIDTH),
        "r": (4 * WIDTH, WIDTH),
        "b": (8 * WIDTH,),
    }.items():
        weight = random.standard_normal((2, *shape), "float32") / 16
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)
    return path


def _ours(path: Path) -> bytes:
    return b"".join(plans(tvm_tensorrt.load_model(path)))


def _theirs(path: Path) -> bytes:
    return build_plan(path.read_bytes(), tf32=False)


def measure(repeats: int) -> dict[str, Any]:
    """Each side's fastest build. The first round also loads the libraries, so there is one more."""
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        short, long = (_write(Path(folder, f"{steps}.onnx"), steps) for steps in (100, 1000))
        sides = {"ours": (_ours, short), "theirs": (_theirs, short), "long": (_ours, long)}
        for _ in range(repeats + 1):
            for side, work in sides.items():
                seconds, plan = cpu_seconds(functools.partial(*work))
                if side not in results or seconds < results[side]["seconds"]:
                    results[side] = {"seconds": seconds, "bytes": len(plan)}
    return results
