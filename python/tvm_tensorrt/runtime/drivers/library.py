"""Finds TensorRT's Python bindings."""

import functools
import importlib
import importlib.util
from typing import Any

from ...ir.layer_schema import DTYPES
from .. import cuda
from ..library import function

# The first and the first unsupported version of each flavour.
_VERSIONS = {"tensorrt": ((10, 3), (12, 0)), "tensorrt_rtx": ((1, 4), (2, 0))}

_DTYPE_NAMES = {dtype.tensorrt: name for name, dtype in DTYPES.items()}


@functools.cache
def load() -> Any:
    """`tensorrt` where it is installed and has a GPU, else `tensorrt_rtx`.

    The second comes first where a library has been loaded whose plan it can run on this GPU.
    """
    reasons = []
    rtx_first = function("tvm_tensorrt.expects_rtx_plan")()
    for flavour, (first, end) in sorted(_VERSIONS.items(), reverse=rtx_first):
        if importlib.util.find_spec(flavour) is None:
            reasons.append(f"{flavour} is not installed")
        elif flavour == "tensorrt" and not has_gpu():
            reasons.append("tensorrt needs a GPU even to build, and there is none")
        else:
            try:
                trt = importlib.import_module(flavour)
                version = tuple(int(part) for part in trt.__version__.split(".")[:2])
            except (ImportError, OSError, AttributeError) as error:
                reasons.append(f"{flavour} does not import ({error})")
                continue
            if first <= version < end:
                return trt
            reasons.append(
                f"{flavour} is {trt.__version__}, "
                f"and must be at least {first[0]}.{first[1]} and below {end[0]}"
            )
    raise RuntimeError(
        f"no usable TensorRT: {'; '.join(reasons)}. "
        'Run pip install "tvm-tensorrt[rtx]", or "tvm-tensorrt[tensorrt]" on a host with a GPU.'
    )


def package_folder(name: str) -> str:
    """Where a package is installed, or "". The native driver finds a wheel's library by it."""
    spec = importlib.util.find_spec(name)
    return next(iter(spec.submodule_search_locations or ()), "") if spec else ""


def has_gpu() -> bool:
    return not cuda.why_unavailable()


def is_rtx(trt: Any) -> bool:
    return trt.__name__ == "tensorrt_rtx"


def data_type(name: str) -> Any:
    """TensorRT's DataType for one of the graph's dtypes."""
    return getattr(load().DataType, DTYPES[name].tensorrt)


def dtype_name(dtype: Any) -> str:
    """The graph's name for a DataType, or TensorRT's own where graphs have no such type."""
    return _DTYPE_NAMES.get(dtype.name, dtype.name.lower())
