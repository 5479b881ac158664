"""Finds one region in a module or a library, as a function of arrays."""

import os
import sys
from typing import Any

import tvm_ffi

from ..errors import Error, ModelError
from ..hosts.api import region_graphs
from ..runtime import create_module, region_modules
from ..runtime.arrays import Region
from .library import load_library


def load_region(source: Any, name: str | None = None) -> Region:
    """One TensorRT region as a function of PyTorch, CuPy, PyCUDA, NumPy or other DLPack arrays.

    `source` is a partitioned module, a built or loaded one, or the path of a library from
    `tvm-tensorrt compile`. `name` chooses among several regions.
    Operators left in TVM are not part of any region.
    A library is code: load only one that you trust.
    """
    regions = {region.name: region for region in map(Region, _modules(source))}
    if not regions:
        raise ModelError("there is no TensorRT region here; partition_for_tensorrt makes them")
    if name is None and len(regions) == 1:
        return next(iter(regions.values()))
    if name not in regions:
        problem = "name one of the regions" if name is None else f"{name!r} is none of the regions"
        raise Error(f"{problem}: {', '.join(regions)}")
    return regions[name]


def _modules(source: Any) -> list[tvm_ffi.Module]:
    if isinstance(source, getattr(sys.modules.get("tvm"), "IRModule", ())):
        return [create_module(graph) for graph in region_graphs(source).values()]
    if isinstance(source, str | os.PathLike):
        source = load_library(source)
    # A Library, and what TVM's builders return, each keep a runtime module under one of these.
    for module in (source, getattr(source, "module", None), getattr(source, "mod", None)):
        if isinstance(module, tvm_ffi.Module) or hasattr(type(module), "imported_modules"):
            return region_modules(module)
    raise TypeError(f"expected a library, its path or a module, not a {type(source).__name__}")
