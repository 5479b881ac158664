"""Arrays as Relay constants, and back."""

from typing import Any

import numpy as np
import tvm
from tvm import relay

from ...ir.graph import numpy_dtype
from ...ir.program import Value
from ...ir.weights import shareable_bytes
from ..expressions import named_span, source_name


def to_ndarray(array: np.ndarray) -> Any:
    if array.dtype.name == "bfloat16":  # this TVM takes it only as its bits
        return tvm.nd.empty(array.shape, "bfloat16").copyfrom(array.view("uint16"))
    return tvm.nd.array(array)


def to_constant(array: np.ndarray, name: str = "") -> Any:
    """It may share the array's memory, which must not change afterwards."""
    array = np.asarray(array, order="C")
    memory = shareable_bytes(array)
    if memory is None:
        return named(to_ndarray(array), name)
    return named(tvm.nd.from_dlpack(memory)._create_view(array.shape, array.dtype.name), name)


def named(tensor: Any, name: str) -> Any:
    return relay.Constant(tensor, named_span(name))


def _array(tensor: Any) -> np.ndarray:
    """A view of a constant's own memory wherever NumPy can take one."""
    if tensor.dtype == "bfloat16":
        return _array(tensor._create_view(tensor.shape, "uint16")).view(numpy_dtype("bfloat16"))
    if tensor.dtype == "bool" or tensor.device.device_type != tvm.cpu().device_type:
        return tensor.numpy()
    return np.from_dlpack(tensor)


def read_constant(constant: Any) -> Value:
    data = _array(constant.data)
    return Value(source_name(constant) or "constant", data.dtype.name, data.shape, data, constant)
