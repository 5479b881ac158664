"""The host's time for each way of calling a model from Python, beside the region's own call.

The engine does nothing, and the process must have the stand-in for CUDA on its library path.
"""

import ctypes
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import tvm_ffi

import tvm_tensorrt
from tests.cuda import simulated_gpu
from tests.runtime.native import build_null_driver
from tvm_tensorrt import runtime

_HEADER = '<ir_version: 8, opset_import: ["": 17]>'
_ROUNDS = 15
_LAYERS = 30

Entry = tuple[str, Callable[[], Any], Callable[[], Any], int]  # ours, the region's, the tensors


def _use_null_driver(folder: Path) -> None:
    ctypes.CDLL(str(build_null_driver(folder)))
    name = "tvm_tensorrt.driver.null.describe"
    info = json.loads(tvm_ffi.get_global_func(name)()) | {"on_host": False}
    tvm_ffi.register_global_func(name, lambda: json.dumps(info), override=True)
    os.environ["TVM_TENSORRT_DRIVER"] = "null"


def _loaded(graph: str, path: Path) -> tuple[Any, Any]:
    """A library, and the function of its region."""
    tvm_tensorrt.compile_model(onnx.parser.parse_model(_HEADER + graph), path)
    library = tvm_tensorrt.load_library(path)
    return library, runtime.region_modules(library.module)[0][library.whole.region.name]


def _classifier(batch: int, folder: Path) -> Iterator[Entry]:
    graph = f"g (float[{batch},3,224,224] x) => (float[{batch},3,1,1] y) {{y = GlobalMaxPool(x)}}"
    library, own = _loaded(graph, folder / f"{batch}.so")
    x, y = (np.ones(spec.shape, spec.dtype) for spec in (*library.inputs, *library.outputs))
    host = [*map(tvm_ffi.from_dlpack, (x, y))]
    yield (
        f"`library.run`, NumPy, batch {batch}",
        lambda: library.run({"x": x}),
        lambda: own(*host),
        2,
    )
    if batch == 1:
        region, (a, b) = tvm_tensorrt.load_region(library.module), map(library.to_device, (x, y))
        yield "`region(x, out=y)`", lambda: region(a, out=b), lambda: own(a, b), 2
        yield "`y = region(x)`", lambda: region(a), lambda: own(a, b), 2
        yield "`library.run`, GPU", lambda: library.run({"x": a}), lambda: own(a, b), 2
        yield "`library(x)`, GPU", lambda: library(a), lambda: own(a, b), 2


def _decoder(folder: Path) -> Iterator[Entry]:
    """A decoder's tensors: the token, the length, and each layer's keys and values."""
    names = [f"state{index}" for index in range(2 + 2 * _LAYERS)]
    inputs, outputs = (", ".join(f"float[8,8] {side}{x}" for x in names) for side in ("", "next_"))
    nodes = " ".join(f"next_{name} = Neg({name})" for name in names)
    library, own = _loaded(f"g ({inputs}) => ({outputs}) {{{nodes}}}", folder / "decoder.so")
    state = {name: library.to_device(np.ones((8, 8), "float32")) for name in names}
    out = {f"next_{name}": tensor for name, tensor in state.items()}
    region = library.whole.region
    tensors = [(state | out)[entry["name"]] for entry in (*region.inputs, *region.outputs)]
    entry = f"`library.run`, a token of {_LAYERS} layers"
    yield entry, lambda: library.run(state, out=out), lambda: own(*tensors), len(tensors)


def _seconds(call: Callable[[], Any], calls: int) -> float:
    for _ in range(min(calls, 20)):  # until its graph has been captured
        call()
    start = time.thread_time()
    for _ in range(calls):
        call()
    seconds = time.thread_time() - start
    simulated_gpu.control("finish")()
    simulated_gpu.calls()
    return seconds / calls


def measure_all(scratch: str) -> list[dict[str, Any]]:
    folder, rows = Path(scratch), []
    _use_null_driver(folder)
    for entry, ours, own, tensors in (
        *_classifier(1, folder),
        *_classifier(32, folder),
        *_decoder(folder),
    ):
        calls = int(np.clip(0.01 / _seconds(own, 2), 2, 200))
        rounds = [(_seconds(ours, calls), _seconds(own, calls)) for _ in range(_ROUNDS)]
        times = dict(zip(("ours", "own"), np.median(rounds, axis=0).tolist(), strict=True))
        rows.append({"model": entry, "tensors": tensors, **times})
    return rows
