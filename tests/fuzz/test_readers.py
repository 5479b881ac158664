"""Seeded mutations of graphs and exports, read under ASan and UBSan.

FUZZ_CASES and FUZZ_SEED make the run longer or another.
"""

import json
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest

from tests.runtime.exports import SAMPLES, join_sections, split_sections, version_of
from tests.runtime.native import compile_cxx, runtime_includes

pytestmark = pytest.mark.once

NUMBERS = [0, 1, -1, 2, 3, 7, 8, 9, 2**31, 2**32, 2**40, 2**40 + 1, 2**63 - 1, -(2**63), 2**64]
ODD_VALUES = [*NUMBERS, None, True, 0.5, 1e308, "", "inf", "\0", "\ud800", [], {}, [None], [[]]]


def places(value):
    """Every (container, key) under a JSON value."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutate_json(rng, text):
    document = json.loads(text)
    everywhere = list(places(document))
    if not everywhere:
        return text
    owner, key = rng.choice(everywhere)
    action = rng.random()
    if action < 0.15:
        del owner[key]
    elif action < 0.25 and isinstance(owner, list):
        owner.insert(key, owner[key])
    elif action < 0.5:
        owner[key] = rng.choice(NUMBERS if isinstance(owner[key], int) else ODD_VALUES)
    else:
        # A value that is valid elsewhere gets past the first checks, and into the passes.
        alike = [o[k] for o, k in everywhere if type(o[k]) is type(owner[key]) and k == key]
        owner[key] = json.loads(json.dumps(rng.choice(alike)))
    return json.dumps(document).encode()


def mutate_bytes(rng, data):
    at = rng.randrange(len(data) + 1)
    number = struct.pack("<Q", rng.choice(NUMBERS) % 2**64)
    return rng.choice(
        [
            data[:at],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[:at] + data[at + rng.randrange(32) :],
            data[:at]
            + rng.choice([b"[", b"{", b'"', b"\\", b"\\u"]) * rng.randrange(40)
            + data[at:],
            data[: at & ~7] + number + data[(at & ~7) + 8 :],
        ]
    )


def mutate(rng, export):
    if rng.random() < 0.2:
        return mutate_bytes(rng, export)
    sections = split_sections(export)
    documents = [i for i, section in enumerate(sections) if section.startswith(b'{"')]
    i = rng.choice(documents + documents[-1:] * 3)
    for _ in range(rng.choice([1, 1, 2, 4])):
        sections[i] = mutate_json(rng, sections[i])
    if rng.random() < 0.15:
        i = rng.randrange(len(sections))
        sections[i] = mutate_bytes(rng, sections[i])
    return join_sections(sections, version_of(export))


def test_the_readers_accept_or_refuse_but_never_misbehave(tmp_path):
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]
    flags += runtime_includes()
    program = compile_cxx([Path(__file__).with_name("readers.cc")], tmp_path / "readers", *flags)
    rng = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    seeds = [
        path.read_bytes() for folder in SAMPLES.values() for path in sorted(folder.glob("*.bin"))
    ]
    count = int(os.environ.get("FUZZ_CASES", "1000"))
    cases = seeds + [mutate(rng, rng.choice(seeds)) for _ in range(count)]

    stream = b"".join(struct.pack("<Q", len(case)) + case for case in cases)
    # Containers often forbid the ptrace that the leak check needs.
    env = {"ASAN_OPTIONS": "detect_leaks=0"} | os.environ
    result = subprocess.run([program], input=stream, capture_output=True, env=env)
    verdicts = result.stdout.decode()
    if len(verdicts) < len(cases):
        (tmp_path / "failing.bin").write_bytes(cases[len(verdicts)])
    assert result.returncode == 0, f"{tmp_path}/failing.bin: {result.stderr.decode()}"
    assert verdicts.startswith("+" * len(seeds))
    assert min(verdicts.count("+"), verdicts.count("-")) > count // 10
