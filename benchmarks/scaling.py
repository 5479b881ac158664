"""Our own share of the time to plans, on a model and on one ten times as deep."""

import json
import os
from typing import Any

import tvm_ffi

from tvm_tensorrt.runtime.drivers.definition import Definition

from . import networks
from .common import cpu_seconds, imported, plans

_BLOCKS = {"convolutional": 100, "transformer": 15}


def _define_only(network: str, constants: Any, timings: bytes) -> list[bytes]:
    """The bindings driver, up to the point where it calls TensorRT's builder."""
    Definition(json.loads(network), constants)
    return [b"no plan", b""]


def measure(network: str, repeats: int) -> dict[str, Any]:
    for name in ("describe", "load"):
        function = tvm_ffi.get_global_func(f"tvm_tensorrt.driver.bindings.{name}")
        tvm_ffi.register_global_func(f"tvm_tensorrt.driver.define.{name}", function)
    tvm_ffi.register_global_func("tvm_tensorrt.driver.define.build", _define_only)
    os.environ["TVM_TENSORRT_DRIVER"] = "define"
    make = getattr(networks, network)
    plans(imported(make(1, 8)))
    models = {"small": make(_BLOCKS[network], 8), "large": make(10 * _BLOCKS[network], 8)}
    modules = {size: imported(model) for size, model in models.items()}

    def timed(size: str, times: int) -> float:
        return sum(cpu_seconds(lambda: plans(modules[size]))[0] for _ in range(times))

    def one_round() -> dict[str, float]:
        """Both sizes run equally long and around one moment, so a drift in speed cancels."""
        before, large, after = timed("small", 5), timed("large", 1), timed("small", 5)
        return {"small": (before + after) / 10, "large": large}

    rounds = sorted((one_round() for _ in range(repeats)), key=lambda r: r["large"] / r["small"])
    return {
        size: {"operators": len(model.graph.node), "seconds": rounds[repeats // 2][size]}
        for size, model in models.items()
    }
