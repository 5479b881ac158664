"""NumPy's arrays as TVM's tensors and constants, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tvm

from ..compiler.parameters import matching_parameters
from ..ir.graph import numpy_dtype
from ..ir.program import Value
from ..ir.weights import shareable_bytes
from . import detection
from .expressions import named_span, source_name

_IS_RELAY = detection.generation() == "relay"
_TENSORS = tvm.nd if _IS_RELAY else tvm.runtime
empty = _TENSORS.empty


def fill(tensor: Any, array: np.ndarray) -> Any:
    as_bits = _IS_RELAY and array.dtype.name == "bfloat16"  # which TVM 0.19 takes in no other form
    return tensor.copyfrom(array.view("uint16") if as_bits else array)


def to_tensor(array: np.ndarray, device: Any = None) -> Any:
    """A copy, by default on the CPU."""
    return fill(empty(array.shape, array.dtype.name, device or tvm.cpu()), array)


def to_array(tensor: Any) -> np.ndarray:
    array = tensor.numpy()
    return array.view(numpy_dtype("bfloat16")) if str(tensor.dtype) == "bfloat16" else array


def view_of(tensor: Any) -> np.ndarray:
    """The tensor's own memory wherever NumPy can take that, and else a copy."""
    if tensor.device != tvm.cpu() or 0 in tensor.shape or (_IS_RELAY and tensor.dtype == "bool"):
        return to_array(tensor)
    if str(tensor.dtype) == "bfloat16":  # which DLPack cannot give to NumPy
        return view_of(tensor._create_view(tensor.shape, "uint16")).view(numpy_dtype("bfloat16"))
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        return tensor.numpy()


def named_constant(data: Any, name: str) -> Any:
    """A new node, for one of TVM's tensors or for a copy of an array."""
    tensor = to_tensor(data) if isinstance(data, np.ndarray) else data
    if _IS_RELAY:
        return tvm.relay.Constant(tensor, named_span(name))
    return tvm.ir.GenericConst(tensor, tvm.relax.const(tensor).ty, named_span(name))


def to_constant(array: np.ndarray, name: str = "") -> Any:
    """It may share the array's memory, which must not change afterwards."""
    data = np.asarray(array, order="C")
    if (memory := shareable_bytes(data)) is not None:
        data = _TENSORS.from_dlpack(memory)._create_view(data.shape, data.dtype.name)
    return named_constant(data, name)


def read_constant(constant: Any) -> Value:
    data = view_of(constant.data if _IS_RELAY else constant.value)
    return Value(source_name(constant) or "constant", data.dtype.name, data.shape, data, constant)


def given_constants(
    variables: Iterable[Any], values: Sequence[Value], params: Mapping[Any, Any]
) -> dict[Any, Any]:
    """For each of a function's variables that `params` names. `values` describe the variables."""
    given, pairs = matching_parameters(values, params), zip(variables, values, strict=True)
    return {var: named_constant(given[value], value.name) for var, value in pairs if value in given}
