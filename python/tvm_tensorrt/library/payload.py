"""Writes a library's weights and plans into it after linking, straight from where they are held.

TVM's own export copies them several times on their way through LLVM, and the linker puts them
between the code and its data, which x86-64 needs within 2 GB of each other. So a few bytes are
linked in their place, as the library's last segment, which is then pointed at the real ones. To
TVM's loader the result is an ordinary export.
"""

import os
import re
import secrets
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Error
from ..hosts import installed_host
from ..hosts.mappings import PAYLOAD_ADDRESS
from ..runtime.library import function
from .metadata import SECTION as METADATA_SECTION
from .metadata import Metadata, sections

SECTION = ".tvm_tensorrt.payload"
_LOAD = 1  # ELF's type for a segment that is mapped
_SEGMENT = struct.Struct("<IIQQQQQQ")


def link(exportable: Any, metadata: Metadata, library: Path, folder: Path) -> None:
    """As `exportable.export_library`, with the description."""
    parts: list[Any] = []

    def source(name: str, section: str, content: bytes) -> str:
        """A symbol in a section of its own, where `strip` leaves it."""
        (path := folder / f"{name}.c").write_text(
            '#ifdef __cplusplus\nextern "C"\n#endif\n'
            f'__attribute__((used, visibility("default"), section("{section}")))\n'
            f"const char {name}[] = {{{','.join(map(str, content))}}};\n"
        )
        return str(path)

    def pack(module: Any, *_: Any) -> str:
        parts.extend(_serialized(module))
        return source(installed_host().IMPORTS_SYMBOL, SECTION, bytes(8))

    description = metadata.to_json().encode("ascii") + b"\0"
    exportable.export_library(
        str(library),
        addons=[source("tvm_tensorrt_metadata", METADATA_SECTION, description)],
        workspace_dir=str(folder),
        fpack_imports=pack,
        options=[f"-Wl,--section-start={SECTION}={PAYLOAD_ADDRESS:#x}"],
    )
    if parts:
        _append(library, parts)


def _serialized(module: Any) -> list[Any]:
    """TVM's bytes for a module, as buffers. TVM itself sees only a stand-in for each region."""
    regions: list[list[np.ndarray]] = []
    mark = secrets.token_hex(16).encode()

    def keep(views: Any) -> bytes:
        regions.append([np.from_dlpack(view) for view in views])
        return mark

    divert = function("tvm_tensorrt.divert_exports")
    divert(keep)
    try:
        data = np.from_dlpack(installed_host().packed_imports(module)).data
    finally:
        divert(None)
    parts: list[Any] = []
    start = 8
    places = re.finditer(re.escape(struct.pack("<Q", len(mark)) + mark), data)
    for place, region in zip(places, regions, strict=True):
        parts += [data[start : place.start()], *_counted(region)]
        start = place.end()
    return _counted([*parts, data[start:]])


def _counted(parts: list[Any]) -> list[Any]:
    return [struct.pack("<Q", sum(map(len, parts))), *parts]


def _append(library: Path, parts: list[Any]) -> None:
    size = sum(map(len, parts))
    with open(library, "r+b") as file:
        segments, table, count = struct.unpack("<32xQQ8xH6x", file.read(64))
        file.seek(segments)
        rows = list(_SEGMENT.iter_unpack(file.read(count * _SEGMENT.size)))
        last = max((row for row in rows if row[0] == _LOAD), key=lambda row: row[3])
        kind, flags, _, address, physical, linked, _, alignment = last
        if (address, linked) != (PAYLOAD_ADDRESS, 8):
            raise Error(f"the linker did not give {SECTION} a segment of its own")

        end = file.seek(0, os.SEEK_END)
        offset = file.seek(end + -end % alignment)
        file.writelines(parts)
        file.seek(segments + rows.index(last) * _SEGMENT.size)
        file.write(_SEGMENT.pack(kind, flags, offset, address, physical, size, size, alignment))
        index = [section.name for section in sections(file)].index(SECTION)
        file.seek(table + index * 64 + 24)
        file.write(struct.pack("<QQ", offset, size))
