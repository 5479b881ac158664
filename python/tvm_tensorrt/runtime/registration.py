"""The two drivers that are written in Python, as the C++ runtime calls them.

TensorRT is imported by the first call, not by `register`.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tvm_ffi

from .drivers import library
from .library import offer


def register() -> None:
    """Defines ``tvm_tensorrt.driver.<bindings|simulator>.<describe|build|load>``."""
    for driver in ("bindings", "simulator"):
        offer(f"tvm_tensorrt.driver.{driver}.describe", functools.partial(_describe, driver))
        offer(f"tvm_tensorrt.driver.{driver}.build", _build)
        offer(f"tvm_tensorrt.driver.{driver}.load", functools.partial(_load, driver))
    offer("tvm_tensorrt.driver.package_folder", library.package_folder)


def _describe(driver: str) -> str:
    trt = library.load()
    about = {"name": driver, "flavour": trt.__name__, "version": trt.__version__}
    about |= {"portable": library.is_rtx(trt), "on_host": driver == "simulator"}
    if driver == "bindings":
        about["folder"] = library.package_folder(f"{trt.__name__}_libs")
    return json.dumps(about)


def _build(network_json: str, constants: Sequence[Any], timing_cache: bytes) -> list[Any]:
    from .drivers.builder import build

    plan, timings = build(json.loads(network_json), constants, timing_cache)
    # As a tensor the runtime shares TensorRT's memory, where bytes would be copied.
    capsule = np.frombuffer(plan, np.uint8).__dlpack__(max_version=(1, 0))
    return [tvm_ffi.from_dlpack(capsule), timings]


def _load(
    driver: str,
    plan: bytes,
    inputs: Sequence[str],
    outputs: Sequence[str],
    network_json: str | None,
    constants: Sequence[Any] | None,
    runtime_cache: bytes,
) -> dict[str, Callable]:
    if driver == "bindings":
        from .drivers.engine import Engine

        return _methods(Engine(plan, inputs, outputs, runtime_cache))

    from .simulator import SimulatedEngine

    if network_json is None:
        raise RuntimeError(
            "the simulator needs the graph, and this library holds only the plan: "
            'compile it with export="both" or export="graph"'
        )
    return _methods(SimulatedEngine(json.loads(network_json), constants or ()))


def _methods(engine: Any) -> dict[str, Callable]:
    """Those that the runtime calls. It does without the ones that a driver lacks."""

    def among(owner: Any, *names: str) -> dict[str, Callable]:
        return {name: getattr(owner, name) for name in names if hasattr(owner, name)}

    calls = "select_profile", "set_shapes", "enqueue", "profile_layers", "is_capturable"
    own = among(engine, "aliases", "runtime_cache", "stream_weights", "enable_own_graphs")
    return own | {"create_context": lambda: among(engine.create_context(), *calls)}
