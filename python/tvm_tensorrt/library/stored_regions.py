"""Reads the regions out of a library's bytes, without loading it. See docs/internals/formats.md."""

import json
import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import ModelError

NEWEST_VERSION = 3
# Both TVMs write a region after its size. Then come its magic, its version and its manifest.
_START = re.compile(rb'TVM-TRT\n.\0{7}.{8}\{"name"', re.DOTALL)


@dataclass(frozen=True)
class StoredRegion:
    name: str
    signature: dict[str, Any]  # its options and inputs
    graph: dict[str, Any] | None
    plan: dict[str, Any] | None  # what the plan was built with
    plan_bytes: int
    graph_bytes: int  # with the weights that are not shared with the plan


def stored_regions(path: Path) -> list[StoredRegion]:
    """Only manifests and graphs are copied, so a large library takes little memory."""
    regions, end = [], 8
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while found := _START.search(data, end):
            start = found.start()
            size, version = struct.unpack_from("<Q8xQ", data, start - 8)
            if version > NEWEST_VERSION:
                raise ModelError(
                    f"{path}: written by a newer tvm-tensorrt (export format {version}; this "
                    f"release reads up to {NEWEST_VERSION})\nUpgrade it."
                )
            end = start + max(size, 1)
            checksum = 8 if version > 1 else 0
            regions.append(_region(data, [*_sections(data, start + 16, end - checksum)]))
    return regions


def _sections(data: mmap.mmap, start: int, end: int) -> Iterator[slice]:
    while start < end:
        (size,) = struct.unpack_from("<Q", data, start)
        if start + 8 + size > min(end, len(data)):
            raise ValueError("a section is cut short")
        yield slice(start + 8, start + 8 + size)
        start += 8 + size + -size % 8


def _region(data: mmap.mmap, sections: list[slice]) -> StoredRegion:
    manifest = json.loads(data[sections.pop(0)])
    plan = sections.pop(0) if "plan" in manifest else slice(0, 0)
    graph = None if "signature" in manifest else json.loads(data[sections[0]])
    sizes = plan.stop - plan.start, sum(section.stop - section.start for section in sections)
    signature = graph or manifest["signature"]
    return StoredRegion(manifest["name"], signature, graph, manifest.get("plan"), *sizes)
