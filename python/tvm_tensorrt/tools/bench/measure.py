"""Measures one compiled library on the machine where it runs."""

import functools
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import runtime
from ...hosts.loading import load_module
from ...library import load_library
from ...library.metadata import read_metadata
from ...messages import gist
from ...runtime import cuda
from ...runtime.status import runs_on_host
from . import machine, overlap
from .timing import Effort, Work, event_clock, host_clock, speed

_PHASES = ("copy_in_ms", "compute_ms", "copy_out_ms")
_MOST_TRACES = 50


class Measurement:
    """Loads a library and runs it once, where this machine can. `row` gathers the figures."""

    def __init__(self, path: Path, inputs: Mapping[str, np.ndarray], effort: Effort) -> None:
        metadata = read_metadata(path)
        self._arrays = [inputs[spec.name] for spec in metadata.inputs]
        self._effort = effort
        self._on_cuda = metadata.device == "cuda"
        self._needs_gpu = self._on_cuda or metadata.regions > 0
        self._timed = not self._needs_gpu or machine.why_no_gpu() is None
        self._on_gpu = self._needs_gpu and self._timed
        self._clock = event_clock(0) if self._on_gpu else host_clock
        self.notes: list[str] = []
        self.outputs: list[np.ndarray] | None = None
        self.row: dict[str, Any] = {"ran_on": None}

        used = _memory() if self._on_gpu else 0  # also starts CUDA, which is no part of a model
        start = time.perf_counter()
        loadable = not self._on_cuda or not cuda.why_unavailable()
        self._library = load_library(path) if loadable else None
        if self._library and (self._timed or (runs_on_host() and not self._on_cuda)):
            self.outputs = list(self._library.run(inputs).values())
        if self._timed:
            self.row["cold_start_s"] = time.perf_counter() - start
            self.row["ran_on"] = "gpu" if self._on_gpu else "cpu"
        if self._on_gpu:
            self.row["gpu_memory_bytes"] = _memory() - used

        module = self._library.module if self._library else load_module(path)
        self._modules = modules = runtime.region_modules(module)
        signatures = [json.loads(each["get_signature"]()) for each in modules]
        self._regions = {each["name"]: len(each["inputs"]) for each in signatures}
        self.row["regions"] = len(modules)
        self.row["plan_bytes"] = sum(runtime.stats(each)["plan_bytes"] for each in modules) or None
        self._traces: list[list[Any]] = []
        self._call: Work | None = None

    def time_runs(self, batch: int) -> None:
        """Latency and throughput, then the copies apart from the engines."""
        if not self._timed or self._library is None:
            return
        self._call = call = self._library.runner.steady_call(self._arrays)
        self.row |= speed(call, self._clock, self._effort, batch)
        if not self._on_gpu:
            return
        count = min(self.row["latency_ms"]["samples"], _MOST_TRACES)
        self._traces = [list(cuda.function("trace")(call, False)) for _ in range(count)]
        for phase in _PHASES if self._regions else ():
            self.row[phase] = statistics.median(sum(c[phase] for c in t) for t in self._traces)
        if self._regions:
            self.row["graph_replay"] = all(each["replayed"] for each in self._traces[-1])
        if self._on_cuda:
            self.row |= self._transfers(self._library.runner)

    def time_streams(self, batch: int, streams: int) -> None:
        """The throughput of that many callers at once. To follow `time_runs`."""
        if self._call is None or self._library is None:
            return
        caller = overlap.caller_of(self._library, self._arrays)
        if caller is None:
            self.notes.append(
                "Streams are not timed: part of the model runs in TVM on the GPU, where "
                "calls take turns."
            )
            return
        calls = max(self.row["latency_ms"]["samples"] // streams, 3)
        seconds = overlap.seconds(caller, streams, calls)
        self.row |= {"streams": streams, "streams_throughput": batch * streams * calls / seconds}
        used = [runtime.stats(each)["contexts"] for each in self._modules]
        if used and max(used) < streams:
            self.notes.append(
                f"At most {max(used)} of the {streams} streams were in an engine at once: the "
                "calls are short, or max_contexts limits them."
            )

    def operators(self) -> list[dict[str, Any]]:
        """The operators left in TVM, each timed alone. Adds their sum to the row."""
        from ...hosts.executor import Trial  # It imports TVM.

        if self._library is None:
            self.notes.append("TVM's operators were compiled for cuda, so they are not timed.")
            return []
        clock = event_clock(0) if self._on_cuda else host_clock
        timer = functools.partial(replace(self._effort, seconds=0.02).median, clock=clock)
        trial = Trial(self._arrays, self._regions, self.outputs is not None, timer)
        try:
            times = self._library.runner.kernel_times(trial)
        except Exception as error:  # TVM's own types differ between its versions.
            self.notes.append(f"TVM's operators are not timed: {gist(error)}")
            return []
        if times is None:
            self.notes.append(
                "Relay's VM reaches TVM's operators only through the regions, so they are not "
                "timed. Fix the shapes, or set TVM_TENSORRT_SIMULATE=1."
            )
            return []
        self.row["tvm_operators_ms"] = sum(map(sum, times.values()))
        return [{"operator": k, "calls": len(v), "ms": sum(v)} for k, v in times.items()]

    def regions(self) -> list[dict[str, Any]]:
        """Each region's median time in a run."""
        entries = []
        for name in self._regions if self._traces else ():
            runs = [[call for call in trace if call["region"] == name] for trace in self._traces]
            times = {p: statistics.median(sum(c[p] for c in run) for run in runs) for p in _PHASES}
            entries.append({"region": name, "calls": len(runs[0]), **times})
        return entries

    def layers(self) -> list[dict[str, Any]]:
        """TensorRT's own time for each layer, the median of a few runs."""
        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        for _ in self._traces[:3]:
            run: dict[tuple[str, str], float] = defaultdict(float)
            for call in cuda.function("trace")(self._call, True):
                for entry in json.loads(call["layers"]):
                    run[str(call["region"]), entry["layer"]] += entry["ms"]
            for key, ms in run.items():
                samples[key].append(ms)
        return [
            {"region": region, "layer": layer, "ms": statistics.median(times)}
            for (region, layer), times in samples.items()
        ]

    def _transfers(self, runner: Any) -> dict[str, float]:
        """For a cuda target the caller makes the copies, so they are timed by themselves."""
        inputs = [(runner.tensor(array), array) for array in self._arrays]
        outputs = [runner.tensor(array) for array in self.outputs or ()]

        copies = {
            "copy_in_ms": lambda: [runner.fill(target, array) for target, array in inputs],
            "copy_out_ms": lambda: [output.numpy() for output in outputs],
        }
        brief = replace(self._effort, seconds=0.2)
        return {phase: brief.median(work, self._clock) for phase, work in copies.items()}


def _memory() -> int:
    return cuda.function("memory")(0)[0]
