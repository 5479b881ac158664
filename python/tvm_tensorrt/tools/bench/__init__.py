"""Measures models and libraries. See docs/reference/commands.md."""

import itertools
import numbers
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any

from ...errors import Error
from ...hosts import detection
from ...importers import missing_extra
from ...importers.model import Shapes
from ...ir.option_schema import QUANTIZED
from ...library.compiling import READING, Progress
from ...library.metadata import read_metadata
from ...scratch import scratch_folder
from . import machine
from .jobs import Job, run_job
from .overlap import MOST_STREAMS
from .remote import Remote
from .result import Benchmark
from .subject import Arrays, Subject
from .sweep import PRECISIONS, Sweep

RIVALS = ("tvm", "tensorrt")


def bench(
    model: str | os.PathLike,
    shapes: Shapes | None = None,
    *,
    arrays: Arrays = None,
    batch_sizes: int | Sequence[int] = (),
    precisions: str | Sequence[str] = (),
    against: bool | str | Sequence[str] = (),
    profile: bool = False,
    streams: int = 1,
    target: Any = None,
    warmup: int | None = None,
    repeat: int | None = None,
    tolerance: float | None = None,
    rpc: str | None = None,
    progress: Progress = nullcontext,
    **options: Any,
) -> Benchmark:
    """Times a model file, or a library from `tvm-tensorrt compile`. See docs/reference/commands.md.

    `arrays` are the inputs by name, or an .npz file; by default they are seeded noise.
    `batch_sizes` and `precisions` ("fp32", "fp16", ...) are swept. `against` is True, or some
    of "tvm" and "tensorrt"; each is timed only if it is within `tolerance` of our outputs.
    `warmup` and `repeat` count calls; by default they fill about two seconds. `rpc` is the
    HOST:PORT of TVM's RPC server. `options` are those of `load_model` and `partition_for_tensorrt`.
    `streams` above 1 adds the throughput of that many callers at once.
    With no GPU, only what needs none is measured.
    """
    rivals = _choices("against", RIVALS if against is True else against or (), RIVALS)
    if options.get("precision") in QUANTIZED:
        raise Error("to time a calibrated model, compile it and give bench the library")
    precisions = precisions or options.pop("precision", None) or ()
    precisions = _choices("precisions", precisions, tuple(PRECISIONS))
    sizes: Any = batch_sizes if isinstance(batch_sizes, Iterable) else [batch_sizes]
    batches: list[int | None] = [_count("a batch size", size, 1) for size in sizes]
    warmup = None if warmup is None else _count("warmup", warmup, 0)
    repeat = None if repeat is None else _count("repeat", repeat, 1)
    if (streams := _count("streams", streams, 1)) > MOST_STREAMS:
        raise Error(f"streams must be at most {MOST_STREAMS}, not {streams}")
    if tolerance is not None and not tolerance >= 0:
        raise Error(f"tolerance must be a number of at least 0, not {tolerance!r}")
    if detection.generation() is None:
        raise missing_extra("TVM", "relax")

    cuts = {key: options.pop(key) for key in READING if key in options}
    subject = Subject(Path(model), shapes, arrays, options.get("shape_ranges"), cuts, progress)
    swept: Sequence[str | None] = precisions
    if subject.is_library:
        given = {"precisions": swept, "against": rivals, "target": target, **cuts, **options}
        if fixed := [name for name, value in given.items() if value not in (None, [])]:
            problem = f"a library is already compiled, so {fixed[0]} needs the model file"
            raise Error(f"{model}: {problem}")
        swept, target = [None], read_metadata(subject.path).target
    elif not swept:
        swept = [name for name in PRECISIONS if name == "fp32" or options.get(f"use_{name}")][-1:]
    target = target or "llvm"
    cases = [subject.at(size) for size in dict.fromkeys(batches or [None])]

    with scratch_folder() as folder, ExitStack() as stack:
        remote = None if rpc is None else stack.enter_context(closing(Remote(rpc, folder)))
        result = Benchmark(str(model), str(target), (remote or machine).describe())
        run = remote.run if remote else run_job
        base = Job("", "", 1, warmup, repeat, bool(profile), streams)
        sweep = Sweep(result, run, folder, base, target, options, rivals, tolerance, progress)
        for (source, inputs), precision in itertools.product(cases, swept):
            sweep.add(source, inputs, precision)
    return result


def _count(what: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise Error(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _choices(what: str, given: Any, valid: Sequence[str]) -> list[str]:
    chosen = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if unknown := [name for name in chosen if name not in valid]:
        raise Error(f"{what} takes {', '.join(valid)}; not {unknown[0]!r}")
    return chosen
