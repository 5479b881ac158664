"""Compiles a model for each batch size and precision, and has each measured."""

import dataclasses
import itertools
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import Error
from ...importers.model import CustomCall
from ...library import compile_model
from ...library.compiling import Progress
from ...library.inputs import sample_inputs, write_arrays
from ...library.metadata import read_metadata
from . import onnx_copy
from .jobs import DIRECT, OURS, PLAIN, Job
from .result import Benchmark
from .subject import batch_of

PRECISIONS: dict[str, dict[str, bool]] = {
    "fp32": {"use_tf32": False, "use_fp16": False},
    "tf32": {"use_tf32": True, "use_fp16": False},
    "fp16": {"use_fp16": True},
    "bf16": {"use_bf16": True},
}


# Of a value's scale, between two runners. Each rounds in its own way, through every layer.
TOLERANCES = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 5e-2, "bf16": 0.15}


@dataclasses.dataclass
class Sweep:
    """Turns each case into a job, and adds the answer to `result`."""

    result: Benchmark
    run: Callable[[Job, Path], dict[str, Any]]  # `run_job`, here or on another machine
    folder: Path
    base: Job
    target: Any
    options: dict[str, Any]
    rivals: Sequence[str]
    tolerance: float | None
    progress: Progress
    _names: Any = dataclasses.field(default_factory=itertools.count)

    def add(self, source: Any, inputs: Mapping[str, np.ndarray], precision: str | None) -> None:
        """Measures a `Model`, or a library's path, on these inputs."""
        batch = batch_of(inputs)
        title = f"batch {batch}" + (f", {precision}" if precision else "")
        job = dataclasses.replace(self.base, inputs=self._write(inputs), batch=batch)
        build_s: dict[str, float] = {}
        options = {**self.options, **PRECISIONS.get(precision or "", {})}
        if precision is None:
            job = dataclasses.replace(job, library=self._name(".so"))
            shutil.copyfile(source, self.folder / job.library)
        else:
            with self.progress(f"Compiling for {title}"):
                library, build_s[OURS] = self._compile(source, **options)
            job = dataclasses.replace(job, library=library)
            job = self._with_rivals(job, source, inputs, precision, build_s)
        with self.progress(f"Measuring {title}"):
            try:
                answer = self.run(job, self.folder)
            except Error as error:  # The user knows nothing of our copy.
                copy = str(self.folder / job.library)
                raise Error(str(error).replace(copy, self.result.model)) from error

        key = {"batch": batch, "precision": precision}
        shapes = {name: list(array.shape) for name, array in inputs.items()}
        for row in answer["rows"]:
            built = {"build_s": build_s[row["runner"]]} if row["runner"] in build_s else {}
            self.result.add_row({**key, **row, **built, "shapes": shapes})
        if job.profile:
            calls = read_metadata(self.folder / job.library).custom_operators
            answer["profile"]["custom_operators"] = [self._alone(call, options) for call in calls]
        for section, entries in answer["profile"].items():
            self.result.profile.setdefault(section, []).extend({**key, **e} for e in entries)
        for note in answer["notes"]:
            self.result.add_note(note)
        for name in job.files():
            (self.folder / name).unlink()

    def _with_rivals(
        self, job: Job, model: Any, inputs: Mapping, precision: str, build_s: dict[str, float]
    ) -> Job:
        plain = onnx = None
        if "tvm" in self.rivals:
            with self.progress("Compiling with plain TVM"):
                try:
                    plain, build_s[PLAIN] = self._compile(model, offload=False)
                except Error as error:
                    self.result.add_note(f"{PLAIN} is left out: {error}")
        if "tensorrt" in self.rivals:
            shapes = {name: array.shape for name, array in inputs.items()}
            try:
                if precision == "bf16":
                    raise Error("there is no converter that makes its model bf16")
                serialized = onnx_copy.for_parser(model.onnx, shapes, precision == "fp16")
                (self.folder / (onnx := self._name(".onnx"))).write_bytes(serialized)
            except Error as error:
                self.result.add_note(f"{DIRECT} is left out: {error}")
        coarse = any("16" in array.dtype.name for array in inputs.values()) or (
            model.onnx is not None and onnx_copy.has_low_precision(model.onnx)
        )
        usual = max(TOLERANCES[precision], TOLERANCES["fp16"] * coarse)
        tolerance = usual if self.tolerance is None else float(self.tolerance)
        return dataclasses.replace(job, plain=plain, onnx=onnx, tolerance=tolerance)

    def _alone(self, call: CustomCall, options: dict[str, Any]) -> dict[str, Any]:
        """A custom operator fuses into its neighbours, so it is timed as a model of its own."""
        entry = {"operator": call.operator, "name": call.name}
        with self.progress(f"Timing {call.operator} alone"):
            model = _model_of(call)
            if self.result.machine["why_no_gpu"] is None:
                precision = {key: options.get(key) for key in ("use_fp16", "use_bf16", "use_tf32")}
                library, _ = self._compile(model, **precision)
            else:
                library, _ = self._compile(model, offload=False, target="llvm")
            inputs = self._write(sample_inputs(model.inputs))
            job = Job(library, inputs, 1, self.base.warmup, self.base.repeat)
            row = self.run(job, self.folder)["rows"][0]
        if "compute_ms" in row:
            return {**entry, "ran_on": "tensorrt", "ms": row["compute_ms"]}
        return {**entry, "ran_on": "tvm", "ms": row["latency_ms"]["median"]}

    def _compile(self, model: Any, **options: Any) -> tuple[str, float]:
        name, start = self._name(".so"), time.perf_counter()
        compile_model(model, self.folder / name, **{"target": self.target, **options})
        return name, time.perf_counter() - start

    def _write(self, inputs: Mapping[str, np.ndarray]) -> str:
        write_arrays(self.folder / (name := self._name(".npz")), inputs)
        return name

    def _name(self, suffix: str) -> str:
        return f"{next(self._names)}{suffix}"


def _model_of(call: CustomCall) -> Any:
    import onnx

    from ...importers.onnx.importing import import_onnx

    return import_onnx(Path(call.operator), onnx.load_from_string(call.serialized), {})
