"""What `bench` returns: its figures as data, as JSON, as text and as a picture."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from ...library.files import atomic_write
from .plot import write_plot
from .text import render

# Every row has each of these keys, with None for what was not measured.
_KEYS = """batch precision runner ran_on shapes latency_ms throughput copy_in_ms compute_ms
copy_out_ms graph_replay tvm_operators_ms build_s cold_start_s gpu_memory_bytes plan_bytes regions
agrees difference streams streams_throughput"""


@dataclass
class Benchmark:
    """What `bench` found. `results` has a row for each batch size, precision and runner."""

    model: str
    target: str
    machine: dict[str, Any]
    results: list[dict[str, Any]] = field(default_factory=list)
    profile: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if reason := self.machine["why_no_gpu"]:
            self.add_note(f"No GPU was used, so no engine was timed: {reason}.")

    @property
    def agrees(self) -> bool:
        """False if any runner's outputs were found to differ from ours."""
        return all(row["agrees"] is not False for row in self.results)

    def add_row(self, row: dict[str, Any]) -> None:
        self.results.append(dict.fromkeys(_KEYS.split()) | row)
        if row.get("agrees") is False:
            gap = row["difference"]
            how = "in shape or in what is finite" if gap is None else f"by {gap:.2g}"
            self.add_note(
                f"At batch {row['batch']} in {row['precision']}, {row['runner']} differs from "
                f"tvm-tensorrt {how}, so it was not timed. See `tvm-tensorrt check`."
            )

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def to_dict(self) -> dict[str, Any]:
        return {"format": "tvm-tensorrt-bench", "version": 1, **vars(self)}

    def save(self, path: str | os.PathLike) -> None:
        """Writes `to_dict()` as JSON."""
        with atomic_write(path) as partial:
            partial.write_text(json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n")

    def plot(self, path: str | os.PathLike) -> None:
        """Writes a .png, .svg or .pdf. Needs matplotlib."""
        write_plot(self.to_dict(), path)

    def __str__(self) -> str:
        return render(self.to_dict())
