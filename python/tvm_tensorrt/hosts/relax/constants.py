"""Arrays as Relax constants, and back."""

from typing import Any

import numpy as np
import tvm
from tvm import relax

from ...ir.graph import numpy_dtype
from ...ir.program import Value


def is_tensor_constant(expr: Any) -> bool:
    return isinstance(expr, tvm.ir.Constant) and isinstance(expr.ty, relax.TensorType)


def to_constant(array: np.ndarray, name: str = "") -> Any:
    return relax.const(tvm.runtime.tensor(np.asarray(array, order="C")), array.dtype.name)


def copy_of(constant: Any) -> Any:
    """A node of its own, so that TVM's name for it is never shared with another backend."""
    return relax.const(constant.value)


def _array(tensor: Any) -> np.ndarray:
    """A view of a constant's own memory wherever NumPy can take one."""
    if numpy_dtype(str(tensor.dtype)).kind in "fiu" and tensor.device == tvm.cpu():
        try:
            return np.from_dlpack(tensor)
        except (BufferError, RuntimeError):
            pass
    return tensor.numpy()


def read_constant(constant: Any) -> Value:
    data = _array(constant.value)
    return Value("constant", data.dtype.name, data.shape, data, constant)
