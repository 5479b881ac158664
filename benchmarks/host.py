"""A steady run through TVM's executor: with a driver that does nothing, and with no region at all.

The process must have preloaded the library that `prepare` returns.
"""

import ctypes
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tests.runtime.native import build_null_driver, compile_cxx

_REGION = "tensorrt_main_0"
_CALLS = 10_000
_ROUNDS = 15


def prepare(folder: str) -> str:
    build_null_driver(Path(folder))
    for name in ("empty_region", "count_allocations"):
        source, flags = Path(__file__).with_name(f"{name}.cc"), ("-O2", "-shared", "-fPIC")
        compile_cxx([source], Path(folder, f"{name}.so"), *flags, f"-DREGION={_REGION}")
    return str(Path(folder, "count_allocations.so"))


class _Executor(NamedTuple):
    call: Callable[[], Any]  # one run, as Python code makes it
    module: Any
    function: str  # the same run, with no arguments and no Python


def _relay(module: Any, inputs: list[np.ndarray], empty: str) -> list[_Executor]:
    import tvm
    from tvm.contrib import graph_executor

    from tvm_tensorrt.hosts import api

    built = api.build(module)
    executors = [
        graph_executor.create(built.get_graph_json(), library, tvm.cpu())
        for library in (built.get_lib(), tvm.runtime.load_module(empty))
    ]
    return [_Executor(one.run, one.module, "run") for one in executors]


def _relax(module: Any, inputs: list[np.ndarray], empty: str) -> list[_Executor]:
    import tvm
    import tvm_ffi
    from tvm import relax

    # The VM looks a region up in its imports, and then among the global functions.
    offloaded = relax.transform.RunCodegen()(module)
    tvm_ffi.register_global_func(_REGION, tvm_ffi.load_module(empty)[_REGION], override=True)
    tensors = [tvm.runtime.tensor(array) for array in inputs]
    executors = []
    for one in (offloaded, offloaded.without_attr("external_mods")):
        machine = relax.VirtualMachine(tvm.compile(one, "llvm"), tvm.cpu())
        machine.save_function("main", "run", *tensors)
        executors.append(_Executor(lambda f=machine["main"]: f(*tensors), machine.module, "run"))
    return executors


def _cost(run: Callable[[int], Any]) -> tuple[float, float]:
    """Seconds and allocations of one call. Subtracting a short loop removes the setup."""
    allocations = ctypes.CDLL(None).allocations
    allocations.restype = ctypes.c_long
    marks = [(time.thread_time(), allocations())]
    for calls in (100, 100 + _CALLS):
        run(calls)
        marks.append((time.thread_time(), allocations()))
    seconds, allocated = np.diff(marks, 2, axis=0)[0] / _CALLS
    return float(seconds), float(allocated)


def _loops(executor: _Executor) -> dict[str, Callable[[int], Any]]:
    import tvm

    def from_python(calls: int) -> None:
        call = executor.call
        for _ in range(calls):
            call()

    def from_cxx(calls: int) -> None:
        timer = tvm.runtime.Module.time_evaluator
        timer(executor.module, executor.function, tvm.cpu(), number=calls)()

    return {"Python": from_python, "C++": from_cxx}


def measure_all(paths: list[str], folder: str) -> list[dict[str, Any]]:
    ctypes.CDLL(str(Path(folder, "libnull_driver.so")))
    os.environ["TVM_TENSORRT_DRIVER"] = "null"
    return [_measure(Path(path), folder) for path in paths]


def _measure(path: Path, folder: str) -> dict[str, Any]:
    import tvm_tensorrt
    from tvm_tensorrt import runtime
    from tvm_tensorrt.hosts import detection

    model = path.name.split(".")[0]
    inputs = list(np.load(path.with_name(f"{model}.npz")).values())
    module = tvm_tensorrt.partition_for_tensorrt(tvm_tensorrt.load_model(path))
    make = _relay if detection.generation() == "relay" else _relax
    ours, empty = make(module, inputs, str(Path(folder, "empty_region.so")))

    ours.call()
    empty.call()
    if runtime.stats(runtime.live_modules()[-1])["runs"] != 1:
        raise RuntimeError("exactly one of the two executors should call the region")
    result: dict[str, Any] = {"model": model}
    for caller, loop in _loops(ours).items():
        rounds = [(_cost(loop), _cost(_loops(empty)[caller])) for _ in range(_ROUNDS)]
        result[caller] = {
            side: {"seconds": seconds, "allocations": round(allocated, 2)}
            for side, (seconds, allocated) in zip(
                ("ours", "empty"), np.median(rounds, axis=0).tolist(), strict=True
            )
        }
    return result
