"""A job is one batch size and precision: files in a folder, and settings that travel as JSON."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...compiler.calibration.agreement import difference
from ...errors import Error
from ...library.inputs import read_arrays
from ...library.metadata import Metadata, read_metadata
from ...runtime import cuda
from ..check.tolerance import why_blank
from . import direct, machine
from .measure import Measurement
from .timing import Effort

Outputs = list[np.ndarray] | None  # None where a runner could not run

OURS = "tvm-tensorrt"
PLAIN = "plain TVM"
DIRECT = "TensorRT"
DIRECT_GRAPH = "TensorRT, CUDA graph"


@dataclass(frozen=True)
class Job:
    """`library`, `inputs`, `plain` and `onnx` are the names of files."""

    library: str
    inputs: str
    batch: int
    warmup: int | None
    repeat: int | None
    profile: bool = False
    streams: int = 1
    plain: str | None = None
    onnx: str | None = None
    tolerance: float = 0.0

    def files(self) -> list[str]:
        return [name for name in (self.library, self.inputs, self.plain, self.onnx) if name]


def run_job(job: Job, folder: Path) -> dict[str, Any]:
    """The job's `rows`, `profile` and `notes`."""
    metadata = read_metadata(folder / job.library)
    inputs = read_arrays(folder / job.inputs, metadata.inputs, metadata.bounds)
    effort = Effort(job.warmup, job.repeat)

    ours = Measurement(folder / job.library, inputs, effort)
    ours.time_runs(job.batch)
    # With no GPU, the operators' time is all that can be told of a run.
    operators = ours.operators() if job.profile or ours.row["ran_on"] is None else []
    profile = {}
    if job.profile:
        profile = {"regions": ours.regions(), "layers": ours.layers(), "operators": operators}
    if job.streams > 1:
        ours.time_streams(job.batch, job.streams)
    rows, notes, expected = [{"runner": OURS, **ours.row}], ours.notes, ours.outputs
    del ours  # frees its GPU memory

    if job.plain:
        plain = Measurement(folder / job.plain, inputs, effort)
        verdict = _compare(expected, plain.outputs, job.tolerance)
        if verdict["agrees"] is not False:
            plain.time_runs(job.batch)
        rows.append({"runner": PLAIN, **plain.row, **verdict})
        del plain
    if job.onnx:
        try:
            rows += _direct_rows(job, (folder / job.onnx).read_bytes(), metadata, inputs, expected)
        except (Error, RuntimeError) as error:
            notes.append(f"{DIRECT} is left out: {error}")
    if (job.plain or job.onnx) and expected is None:
        notes.append(
            "The outputs were not compared, as the regions did not run. "
            "TVM_TENSORRT_SIMULATE=1 compares plain TVM with the simulator."
        )
    elif job.plain or job.onnx:
        notes += (
            f"The output {spec.name!r} {why} on these inputs, so comparing it proves nothing. "
            "Give real inputs with --inputs."
            for spec, output in zip(metadata.outputs, expected or (), strict=True)
            if (why := why_blank(output))
        )
    return {"rows": rows, "profile": profile, "notes": notes}


def _compare(ours: Outputs, theirs: Outputs, tolerance: float) -> dict[str, Any]:
    if ours is None or theirs is None:
        return {"agrees": None}
    gap = difference(ours, theirs)
    if gap <= tolerance and all(map(why_blank, theirs)):
        return {"agrees": None}
    return {"agrees": gap <= tolerance, "difference": gap if math.isfinite(gap) else None}


def _direct_rows(
    job: Job, onnx: bytes, metadata: Metadata, inputs: dict[str, np.ndarray], expected: Outputs
) -> list[dict[str, Any]]:
    options, effort = metadata.options, Effort(job.warmup, job.repeat)
    tf32, workspace = options.get("use_tf32", False), options.get("max_workspace_size")
    start = time.perf_counter()
    plan = direct.build_plan(onnx, tf32, workspace, options=options)
    row: dict[str, Any] = {"runner": DIRECT, "ran_on": None, "agrees": None}
    row |= {"build_s": time.perf_counter() - start, "plan_bytes": len(plan), "regions": 1}
    rows = [row]

    def measure(stream: int) -> None:
        used, start = cuda.function("memory")(0)[0], time.perf_counter()
        engine = direct.DirectEngine(plan, inputs, 0, stream)
        outputs = engine.run()
        row["cold_start_s"] = time.perf_counter() - start
        row["gpu_memory_bytes"] = cuda.function("memory")(0)[0] - used
        theirs = [outputs[spec.name] for spec in metadata.outputs if spec.name in outputs]
        row.update(_compare(expected, theirs, job.tolerance), ran_on="gpu")
        if expected is not None and row["agrees"] is not False:
            row.update(engine.enqueue_speed(effort, job.batch))
            if replayed := engine.graph_speed(effort, job.batch):
                rows.append({"runner": DIRECT_GRAPH, "ran_on": "gpu", **replayed})

    if machine.why_no_gpu() is None:
        cuda.function("with_stream")(0, measure)
    return rows
