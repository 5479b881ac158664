"""Parses an ONNX file without its large weights, of which protobuf would make two copies."""

from typing import Any

import onnx
from google.protobuf.message import DecodeError

OWN_FILE = "\0"  # the location of external data that is in the model's own file
_LARGE = 4096
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def merge(message: Any, data: Any, start: int, end: int) -> None:
    """As `message.MergeFromString(data[start:end])`, but large `raw_data` becomes external data."""
    position, place = start, None
    while position < end:
        field_start = position
        tag, position = _varint(data, position, end)
        if tag & 7 in _FIXED_BYTES:
            position += _FIXED_BYTES[tag & 7]
            continue
        if tag & 7 not in (_VARINT, _DELIMITED):
            break
        length, position = _varint(data, position, end)
        if tag & 7 == _VARINT:
            continue
        content, position = position, position + length
        if position > end:
            raise DecodeError
        field = message.DESCRIPTOR.fields_by_number.get(tag >> 3) if length >= _LARGE else None
        if field is None or not (field.message_type or field.name == "raw_data"):
            continue
        if field.name in ("sparse_initializer", "sparse_tensor"):
            continue
        message.MergeFromString(data[start:field_start])
        start = position
        if field.message_type:
            inner = getattr(message, field.name)
            merge(inner.add() if hasattr(inner, "add") else inner, data, content, position)
        else:
            place = {"location": OWN_FILE, "offset": content, "length": length}
    message.MergeFromString(data[start:end])
    if place and message.data_location != onnx.TensorProto.EXTERNAL:
        message.data_location = onnx.TensorProto.EXTERNAL
        for key, value in place.items():
            message.external_data.add(key=key, value=str(value))


def _varint(data: Any, start: int, end: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : min(start + 10, end)]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise DecodeError
