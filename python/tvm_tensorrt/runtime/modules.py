"""Regions as tvm-ffi modules. docs/reference/python.md lists a module's functions."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm_ffi

from ..ir.graph import DTYPES, Graph, numpy_dtype
from ..ir.layer_schema import DTYPES as GRAPH_DTYPES
from .library import function

KIND = "tvm_tensorrt"


def create_module(graph: Graph) -> tvm_ffi.Module:
    """Checks a graph and makes it a module, which shares the constants' memory."""
    declared = graph.document.get("constants")
    if isinstance(declared, list):
        for entry, array in zip(declared, graph.constants, strict=False):
            _check_dtype(graph, entry, array)
    constants = [_as_bytes(array) for array in graph.constants]
    return function("tvm_tensorrt.create_module")(graph.to_json().encode(), constants)


def layers_in_half(graph: Graph) -> set[str]:
    """The names of the layers whose results are fp16 under mixed precision."""
    constants = [_as_bytes(array) for array in graph.constants]
    names = function("tvm_tensorrt.layers_in_half")(graph.to_json().encode(), constants)
    return set(map(str, names))


def save_module(module: tvm_ffi.Module) -> bytes:
    """The bytes that stand for a region in an exported library."""
    return function("tvm_tensorrt.save_module")(module)


def load_module(data: bytes) -> tvm_ffi.Module:
    """The inverse of `save_module`. A plan is code: load only what you trust."""
    return function("ffi.Module.load_from_bytes.tvm_tensorrt")(data)


def plan_of(module: tvm_ffi.Module) -> bytes | None:
    """What ``get_plan`` returns, with one copy: bytes that cross tvm-ffi take up to four."""
    view = function("tvm_tensorrt.view_plan")(module)
    return None if view is None else np.from_dlpack(view).tobytes()


def live_modules() -> list[tvm_ffi.Module]:
    """Every region in the process, the oldest first, those inside TVM's libraries included."""
    return list(function("tvm_tensorrt.live_modules")())


def region_modules(module: Any) -> list[tvm_ffi.Module]:
    """The regions in a TVM module of either generation and in all that it imports."""
    regions, seen, pending = [], set(), [module]
    while pending:
        current = pending.pop()
        if current in seen:
            continue
        seen.add(current)
        region, imports = unpack_module(current)
        if region is not None:
            regions.append(region)
        pending += reversed(imports)
    return regions


@functools.singledispatch
def unpack_module(module: Any) -> tuple[tvm_ffi.Module | None, Sequence[Any]]:
    """The region that a module is, if any, and its imports. A host may add its own module type."""
    return module if module.kind == KIND else None, module.imports


def stats(module: Any) -> dict[str, Any]:
    """A region's counts of builds, cache hits and runs. Takes either generation's module."""
    return json.loads(str(module["get_stats"]()))


def _check_dtype(graph: Graph, entry: Any, array: np.ndarray) -> None:
    """The runtime sees only bytes, so it would take int32 for float32. It checks all the rest."""
    dtype = entry.get("dtype") if isinstance(entry, dict) else None
    if not isinstance(dtype, str) or dtype not in GRAPH_DTYPES:
        return
    packed = dtype not in DTYPES and array.dtype == np.uint8 and array.ndim == 1
    if not packed and array.dtype != numpy_dtype(dtype):
        raise ValueError(
            f"TensorRT region '{graph.name}': constant '{entry.get('name')}' is declared "
            f"{dtype}, but its array is {array.dtype}"
        )


def _as_bytes(array: np.ndarray) -> tvm_ffi.Tensor:
    flat = np.require(array, requirements=("C", "A")).reshape(-1).view(np.uint8)
    if array.dtype.name in GRAPH_DTYPES and GRAPH_DTYPES[array.dtype.name].bits == 4:
        low, high = flat[::2], flat[1::2]  # ml_dtypes gives each element a byte
        flat = low & np.uint8(15)
        flat[: high.size] |= high << 4
    # Only a versioned capsule can carry a read-only array.
    return tvm_ffi.from_dlpack(flat.__dlpack__(max_version=(1, 0)))
