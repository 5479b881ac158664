"""The export format of docs/internals/formats.md, written apart from the runtime's reader."""

import struct
from pathlib import Path

SAMPLES = {version: Path(__file__).with_name(f"version{version}") for version in (1, 2, 3)}
MAGIC = b"TVM-TRT\n"

P1, P2, P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
P4, P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
MASK = 2**64 - 1


def checksum(data):
    """XXH64 of a whole number of 8-byte words."""

    def rotate(word, bits):
        word &= MASK
        return (word << bits | word >> 64 - bits) & MASK

    def absorb(lane, word):
        return rotate(lane + word * P2, 31) * P1 & MASK

    words = struct.unpack(f"<{len(data) // 8}Q", data)
    striped, state = len(words) // 4 * 4, P5
    if striped:
        lanes = [P1 + P2, P2, 0, -P1]
        for index in range(striped):
            lanes[index % 4] = absorb(lanes[index % 4], words[index])
        state = sum(map(rotate, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            state = (state ^ absorb(0, lane)) * P1 + P4
    state = state + len(data) & MASK
    for word in words[striped:]:
        state = rotate(state ^ absorb(0, word), 27) * P1 + P4 & MASK
    for shift, factor in ((33, P2), (29, P3), (32, 1)):
        state = (state ^ state >> shift) * factor & MASK
    return struct.pack("<Q", state)


def version_of(export):
    assert export.startswith(MAGIC)
    return struct.unpack_from("<Q", export, 8)[0]


def split_sections(export):
    if version_of(export) >= 2:
        export, stored = export[:-8], export[-8:]
        assert stored == checksum(export)
    sections, at = [], 16
    while at < len(export):
        (size,) = struct.unpack_from("<Q", export, at)
        sections.append(export[at + 8 : at + 8 + size])
        at += 8 + size + -size % 8
    return sections


def join_sections(sections, version=3):
    padded = (struct.pack("<Q", len(part)) + part + bytes(-len(part) % 8) for part in sections)
    export = MAGIC + struct.pack("<Q", version) + b"".join(padded)
    return export + checksum(export) if version >= 2 else export
