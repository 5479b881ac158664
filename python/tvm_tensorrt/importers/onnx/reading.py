"""Reads an ONNX file, and says what is wrong with one that cannot be read."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from ...errors import ModelError

_LFS_POINTER = b"version https://git-lfs"
_LFS_ADVICE = "is a Git LFS pointer, not the data itself: run `git lfs pull`"


def read(path: str | os.PathLike[str]) -> onnx.ModelProto:
    """The model in an ONNX file, with its external weights loaded."""
    path = Path(path)
    model = _parse(path)
    for tensor in _tensors(model):
        if external_data_helper.uses_external_data(tensor):
            _load_external(tensor, path)
    return model


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The branches or the body of a control-flow node."""
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g


def _parse(path: Path) -> onnx.ModelProto:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror}") from error
    if not data:
        raise ModelError(f"{path}: the file is empty")
    if data.startswith(_LFS_POINTER):
        raise ModelError(f"{path}: the file {_LFS_ADVICE}")
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise ModelError(f"{path}: not an ONNX model, or the file is cut or damaged") from error
    # Many byte strings parse as some protobuf, and so does a file cut between two fields.
    if not model.graph.output:
        raise ModelError(f"{path}: not an ONNX model, or the file is cut: it has no graph outputs")
    if not model.opset_import:
        raise ModelError(f"{path}: names no operator set: the file is cut, or older than ONNX 1.0")
    return model


def _load_external(tensor: onnx.TensorProto, path: Path) -> None:
    location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    weights = path.parent / location
    if not weights.is_file():
        raise ModelError(
            f"{path}: the external weights file {location!r} is missing: keep it beside the model"
        )
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise ModelError(f"{path}: the external weights file {location!r} is outside its folder")
    # ONNX's own loader refuses symbolic links, of which Hugging Face's cache is made.
    try:
        place = external_data_helper.ExternalDataInfo(tensor)
        with weights.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise ValueError(f"it {_LFS_ADVICE}")
            start = place.offset or 0
            available = weights.stat().st_size - start
            if available < (place.length or 0):
                raise ValueError(f"it is cut before the end of {tensor.name!r}")
            file.seek(start)
            tensor.raw_data = file.read(available if place.length is None else place.length)
    except (OSError, ValueError) as error:
        raise ModelError(f"{path}: cannot read the weights in {location!r}: {error}") from error
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    yield from _node_tensors(model.graph.node)
    for function in model.functions:
        yield from _node_tensors(function.node)


def _node_tensors(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))
        for graph in subgraphs(node):
            yield from graph.initializer
            yield from _node_tensors(graph.node)
