"""What a library remembers of its model: JSON in an ELF section. See docs/internals/formats.md."""

import contextlib
import json
import os
import struct
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ..errors import ModelError
from ..hosts.detection import ExecutorKind
from ..importers import formats
from ..importers.model import CustomCall, TensorSpec
from ..ir.profiles import Profile, as_list
from ..ir.specs import Bounds

FORMAT = "tvm-tensorrt-library"
VERSION = 4
SECTION = ".tvm_tensorrt"

_PROGBITS, _ALLOC = 1, 2  # ELF's type for code and data, and its flag for what is loaded
_CHUNK = 2**20
# The version that brought each later field.
_SINCE = {"checksum": 2, "why_no_batching": 3, "built_with": 4, "left_in_tvm": 4, "products": 4}


@dataclass(frozen=True)
class Metadata:
    executor: ExecutorKind
    target: str
    device: str
    regions: int
    options: dict[str, Any]  # the partitioner's, where they are not its defaults
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    bounds: dict[str, Bounds]
    custom_operators: list[CustomCall]
    checksum: str | None = "0" * 8  # filled in after linking
    why_no_batching: str | None = None  # "" where rows are proved independent
    # For `inspect`:
    built_with: dict[str, str] = field(default_factory=dict)  # each package's version
    left_in_tvm: list[dict[str, str]] | None = None  # each one's operator, name, reason and remedy
    products: dict[str, dict[str, int]] = field(default_factory=dict)  # by region and precision

    @property
    def profiles(self) -> list[Profile]:
        """The `shape_ranges` that it was compiled with, as a list."""
        return as_list(self.options.get("shape_ranges"))

    def to_json(self) -> str:
        # The checksum comes before any text of the user's, since it is found by its key.
        document: dict[str, Any] = {"format": FORMAT, "version": VERSION, "checksum": self.checksum}
        document |= vars(self)
        bounds = document.pop("bounds")
        document["inputs"] = [asdict(x) | {"bounds": bounds.get(x.name)} for x in self.inputs]
        document["outputs"] = [*map(asdict, self.outputs)]
        document["custom_operators"] = [
            {"operator": c.operator, "name": c.name, "onnx": b64encode(c.serialized).decode()}
            for c in self.custom_operators
        ]
        return json.dumps(document)


def read_metadata(path: Path) -> Metadata:
    """Reads it without loading the library, which would crash on a file that is cut short."""
    if metadata := find_metadata(path):
        return metadata
    raise ModelError(
        f"{path}: not written by `tvm-tensorrt compile`, so its inputs are unknown\n"
        "Load it with tvm.runtime.load_module after `import tvm_tensorrt`."
    )


def find_metadata(path: Path) -> Metadata | None:
    """None for an ELF file that has no description, such as one that TVM exported."""
    if path.is_dir() or not formats.head(path).startswith(formats.ELF):
        raise ModelError(
            f"{path}: not a compiled library\n"
            "Make one from a model with: tvm-tensorrt compile MODEL -o model.so"
        )
    with reading_library(path), open(path, "rb") as file:
        for section in sections(file):
            if section.name == SECTION:
                text = _read(file, section.offset, section.size).rstrip(b"\0")
                return parse(json.loads(text), path)
    return None


@contextlib.contextmanager
def reading_library(path: Path) -> Iterator[None]:
    """Blames the file for whatever does not parse."""
    try:
        yield
    except ModelError:
        raise
    except (struct.error, LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelError(f"{path}: the library is cut short or damaged") from error


def parse(document: dict[str, Any], path: Path) -> Metadata:
    def spec(entry: dict[str, Any]) -> TensorSpec:
        shape = None if entry["shape"] is None else tuple(entry["shape"])
        return TensorSpec(entry["name"], shape, entry["dtype"])

    if document["format"] != FORMAT:
        raise ValueError("another format")
    if document["version"] > VERSION:
        raise ModelError(
            f"{path}: written by a newer tvm-tensorrt (library format {document['version']}; "
            f"this release reads up to {VERSION})\nUpgrade it, or compile the model again."
        )
    inputs, calls = document["inputs"], document["custom_operators"]
    bounds = {x["name"]: tuple((a, b) for a, b in x["bounds"]) for x in inputs if x["bounds"]}
    names = (x.name for x in fields(Metadata) if _SINCE.get(x.name, 0) <= document["version"])
    read: dict[str, Any] = {"bounds": bounds, "checksum": document.get("checksum")}
    read |= {name: document[name] for name in names if name != "bounds"}
    read |= {role: [*map(spec, document[role])] for role in ("inputs", "outputs")}
    read["custom_operators"] = [
        CustomCall(call["operator"], call["name"], b64decode(call["onnx"])) for call in calls
    ]
    return Metadata(**read)


def write_checksum(path: Path) -> None:
    """Fills in the checksum of a library that has just been linked."""
    with open(path, "r+b") as file:
        checksum, _, place = _checksums(file)
        file.seek(place)
        file.write(checksum)


def verify_checksum(path: Path, metadata: Metadata) -> None:
    if metadata.checksum is None:
        return
    with open(path, "rb") as file:
        checksum, stored, _ = _checksums(file)
    if checksum != stored:
        raise ModelError(
            f"{path}: the library is damaged: its code or weights fail their checksum\n"
            "Copy it or compile it again."
        )


def _checksums(file: BinaryIO) -> tuple[bytes, bytes, int]:
    """The checksum of the file as it is, the one in its description, and where that one is."""
    checksum, stored, place = 0, b"", 0
    for section in sorted(sections(file)):
        file.seek(section.offset)
        if section.name == SECTION:
            before, key, after = file.read(section.size).partition(b'"checksum": "')
            stored, place = after[:8], section.offset + len(before + key)
            checksum = zlib.crc32(before + key + after[8:], checksum)
        elif section.flags & _ALLOC and section.type == _PROGBITS:
            for done in range(0, section.size, _CHUNK):
                checksum = zlib.crc32(file.read(min(_CHUNK, section.size - done)), checksum)
    return b"%08x" % checksum, stored, place


class _Section(NamedTuple):
    name: str
    type: int
    flags: int
    offset: int
    size: int


def sections(file: BinaryIO) -> list[_Section]:
    """Those of a 64-bit little-endian ELF file. Refuses one that is cut short."""
    table, step, count, names_index = struct.unpack("<40xQ10xHHH", _read(file, 0, 64))
    entries = _read(file, table, step * count)
    rows = [struct.unpack_from("<IIQ8xQQ", entries, index * step) for index in range(count)]
    names = _read(file, *rows[names_index][3:])
    found = [
        _Section(names[start : names.index(0, start)].decode("latin-1"), *rest)
        for start, *rest in rows
    ]
    for section in found:
        if section.type == _PROGBITS:
            _read(file, section.offset + section.size, 0)
    return found


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    if offset + size > os.fstat(file.fileno()).st_size:
        raise ValueError("past the end")
    file.seek(offset)
    return file.read(size)
