"""Reads an ONNX file, and says what is wrong with one that cannot be read."""

import functools
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from ...errors import ModelError
from ...ir.packed import BITS, PackedArray
from ...ir.weights import WeightFile
from . import wire
from .graphs import as_model, every_graph

_LFS_POINTER = b"version https://git-lfs"
_LFS_ADVICE = "is a Git LFS pointer, not the data itself: run `git lfs pull`"


def read(path: str | os.PathLike[str]) -> ir.Model:
    """The model in an ONNX file. Its large weights stay in their files until they are used."""
    path = Path(path)
    proto, own = _parse(path)
    model = as_model(proto)
    files = functools.cache(lambda name: own if name == wire.OWN_FILE else _open(path, name))
    for graph in every_graph(model):
        for value in graph.initializers.values():
            value.const_value = _lazy(value.const_value, path, files)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):
                    node.attributes[name] = ir.AttrTensor(name, _lazy(attribute.value, path, files))
    return model


def contents(tensor: Any) -> np.ndarray | PackedArray:
    """A weight's values, packed if they are of such a type."""
    if tensor.dtype == ir.DataType.STRING:
        raise ModelError(f"{tensor.name or ''!r} holds strings, which are not supported")
    if isinstance(tensor, ir.ExternalTensor):
        raise ModelError(f"the weight {tensor.name!r} is in an external file that was not loaded")
    try:
        dtype, shape = tensor.dtype.numpy().name, tuple(tensor.shape)
        if isinstance(tensor, _Stored) and dtype in BITS:
            return PackedArray(tensor.bytes(), dtype, shape)
        if dtype in BITS:
            return PackedArray(np.frombuffer(tensor.tobytes(), np.uint8), dtype, shape)
        if isinstance(tensor.raw, onnx.TensorProto):  # onnx-ir takes missing data for zeros.
            return numpy_helper.to_array(tensor.raw)
        return tensor.numpy()
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(f"the weight {tensor.name!r} is cut or damaged: {error}") from error


class _Stored(ir.LazyTensor):
    """onnx-ir's own external tensor refuses links, of which Hugging Face's cache is made."""

    def __init__(self, tensor: ir.ExternalTensor, read: Callable[[], np.ndarray]) -> None:
        dtype, shape, self.bytes = tensor.dtype, tensor.shape, read

        def load() -> Any:
            if dtype.bitwidth < 8:
                return ir.PackedTensor(read(), dtype, shape=shape)
            return ir.Tensor(read().view(dtype.numpy()).reshape(shape.numpy()))

        super().__init__(load, dtype, shape, name=tensor.name)


def _parse(path: Path) -> tuple[onnx.ModelProto, WeightFile]:
    model = onnx.ModelProto()
    try:
        own = WeightFile(path)
        if not own.status.st_size:
            raise ModelError(f"{path}: the file is empty")
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data[: len(_LFS_POINTER)] == _LFS_POINTER:
                raise ModelError(f"{path}: the file {_LFS_ADVICE}")
            wire.merge(model, data, 0, len(data))
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror}") from error
    except (DecodeError, RecursionError) as error:
        raise ModelError(f"{path}: not an ONNX model, or the file is cut or damaged") from error
    # Many byte strings parse as some protobuf, and so does a file cut between two fields.
    if not model.graph.output:
        raise ModelError(f"{path}: not an ONNX model, or the file is cut: it has no graph outputs")
    if not model.opset_import:
        raise ModelError(f"{path}: names no operator set: the file is cut, or older than ONNX 1.0")
    return model, own


def _open(path: Path, location: str) -> WeightFile:
    weights = path.parent / location
    if not weights.is_file():
        raise ModelError(
            f"{path}: the external weights file {location!r} is missing: keep it beside the model"
        )
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise ModelError(f"{path}: the external weights file {location!r} is outside its folder")
    with weights.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError(f"it {_LFS_ADVICE}")
    return WeightFile(weights)


def _lazy(tensor: Any, path: Path, files: Callable[[Any], WeightFile]) -> Any:
    if not isinstance(tensor, ir.ExternalTensor):
        return tensor
    try:
        file, start = files(tensor.location), tensor.offset or 0
        available = file.status.st_size - start
        if available < (tensor.length or 0):
            raise ValueError(f"it is cut before the end of {tensor.name!r}")
    except (OSError, ValueError) as error:
        problem = f"{path}: cannot read the weights in {tensor.location!r}: {error}"
        raise ModelError(problem) from error
    count = available if tensor.length is None else tensor.length
    return _Stored(tensor, functools.partial(file.read, start, count))
