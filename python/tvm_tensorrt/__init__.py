"""TensorRT offload for Apache TVM.

Importing this package lets TVM compile TensorRT regions and load libraries that hold them.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import Error, ModelError, PrecisionWarning, Unsupported
from .hosts import hooks
from .runtime import is_tensorrt_runtime_enabled

if TYPE_CHECKING:
    from .compiler.lowerings.registry import register_lowering
    from .hosts.api import build_engines, explain, partition_for_tensorrt, prune_tensorrt_subgraphs
    from .hosts.target import (
        get_tensorrt_remove_no_mac_subgraphs,
        get_tensorrt_target,
        get_tensorrt_use_fp16,
        get_tensorrt_use_implicit_batch_mode,
        get_tensorrt_version,
        is_tensorrt_compiler_enabled,
    )
    from .importers import load_model, register_operator
    from .library import compile_model, load_library
    from .library.regions import load_region
    from .tools.bench import bench

# Where those names are. They load on first use, so that a deployment pays only for the runtime.
# The lightest comes first, so a search imports little more than the name's own module would.
_MODULES = """hosts.target compiler.lowerings.registry hosts.api importers library library.regions
    tools.bench"""
__all__ = [
    "Error",
    "ModelError",
    "PrecisionWarning",
    "Unsupported",
    "bench",
    "build_engines",
    "compile_model",
    "explain",
    "get_tensorrt_remove_no_mac_subgraphs",
    "get_tensorrt_target",
    "get_tensorrt_use_fp16",
    "get_tensorrt_use_implicit_batch_mode",
    "get_tensorrt_version",
    "is_tensorrt_compiler_enabled",
    "is_tensorrt_runtime_enabled",
    "load_library",
    "load_model",
    "load_region",
    "partition_for_tensorrt",
    "prune_tensorrt_subgraphs",
    "register_lowering",
    "register_operator",
]


def __getattr__(name: str) -> Any:
    for path in _MODULES.split() if name in __all__ else ():
        if hasattr(module := importlib.import_module(f".{path}", __name__), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


hooks.register()
