"""Arrays as Relax constants, and back."""

from typing import Any

import numpy as np
import tvm
from tvm import relax

from ...ir.graph import numpy_dtype
from ...ir.program import Value
from ...ir.weights import shareable_bytes
from ..expressions import named_span, source_name


def is_tensor_constant(expr: Any) -> bool:
    return isinstance(expr, tvm.ir.Constant) and isinstance(expr.ty, relax.TensorType)


def to_constant(array: np.ndarray, name: str = "") -> Any:
    """It may share the array's memory, which must not change afterwards."""
    array = np.asarray(array, order="C")
    memory = shareable_bytes(array)
    if memory is None:
        return named(relax.const(tvm.runtime.tensor(array)), name)
    view = tvm.runtime.from_dlpack(memory)._create_view(array.shape, array.dtype.name)
    return named(relax.const(view), name)


def named(constant: Any, name: str) -> Any:
    return tvm.ir.GenericConst(constant.value, constant.ty, named_span(name))


def copy_of(constant: Any) -> Any:
    """A node of its own, so that TVM's name for it is never shared with another backend."""
    return named(constant, source_name(constant))


def _array(tensor: Any) -> np.ndarray:
    """A view of a constant's own memory wherever NumPy can take one."""
    if tensor.device != tvm.cpu() or 0 in tensor.shape:
        return tensor.numpy()
    if str(tensor.dtype) == "bfloat16":  # which DLPack cannot give to NumPy
        bits = tensor._create_view(tensor.shape, "uint16")
        return np.from_dlpack(bits).view(numpy_dtype("bfloat16"))
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        return tensor.numpy()


def read_constant(constant: Any) -> Value:
    data = _array(constant.value)
    return Value(source_name(constant) or "constant", data.dtype.name, data.shape, data, constant)
