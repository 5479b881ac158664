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


def register() -> None:
    """Defines ``tvm_tensorrt.driver.<bindings|simulator>.<describe|build|load>``."""
    for driver in ("bindings", "simulator"):
        functions: dict[str, Callable] = {
            "describe": functools.partial(_describe, driver),
            "build": _build,
            "load": functools.partial(_load, driver),
        }
        for name, function in functions.items():
            tvm_ffi.register_global_func(
                f"tvm_tensorrt.driver.{driver}.{name}", function, override=True
            )
    tvm_ffi.register_global_func(
        "tvm_tensorrt.driver.package_folder", library.package_folder, override=True
    )


def _describe(driver: str) -> str:
    trt = library.load()
    wheel = f"{trt.__name__}_libs"
    return json.dumps(
        {
            "name": driver,
            "flavour": trt.__name__,
            "version": trt.__version__,
            "portable": library.is_rtx(trt),
            "on_host": driver == "simulator",
            **({"folder": library.package_folder(wheel)} if driver == "bindings" else {}),
        }
    )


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

        engine = Engine(plan, inputs, outputs, runtime_cache)
        return {**_methods(engine, "is_capturable"), "enable_own_graphs": engine.enable_own_graphs}
    from .simulator import SimulatedEngine

    if network_json is None:
        raise RuntimeError(
            "the simulator needs the graph, and this library holds only the plan: "
            'compile it with export="both" or export="graph"'
        )
    return _methods(SimulatedEngine(json.loads(network_json), constants or ()))


def _methods(engine: Any, *optional: str) -> dict[str, Callable]:
    def create_context() -> dict[str, Callable]:
        context = engine.create_context()
        names = ("select_profile", "set_shapes", "enqueue", "profile_layers", *optional)
        return {name: getattr(context, name) for name in names}

    return {
        "create_context": create_context,
        "aliases": engine.aliases,
        "runtime_cache": engine.runtime_cache,
        "stream_weights": engine.stream_weights,
    }
