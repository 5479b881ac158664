"""A benchmark as a bar chart, with the card and the versions."""

import importlib.util
import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import Error
from ...library.files import atomic_write, check_output
from ...messages import install_hint
from .text import conditions, latency, number

_FORMATS = (".png", ".svg", ".pdf")
_PANELS: list[tuple[str, Callable[[dict[str, Any]], float | None]]] = [
    ("Median latency, with a line to p99 (ms)", latency("median")),
    ("Throughput (items/s)", lambda r: r["throughput"]),
    ("Build time (s)", lambda r: r["build_s"]),
    ("Plan size (MiB)", lambda r: r["plan_bytes"] and r["plan_bytes"] / 2**20),
]


def check_plot(path: str | os.PathLike) -> None:
    """Refuses, before any long work, a plot that could not be written."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise Error(f"{path}: a plot's name must end in {', '.join(_FORMATS)}")
    if importlib.util.find_spec("matplotlib") is None:
        raise Error(f"{path}: a plot needs matplotlib\n{install_hint('plot')}")
    check_output(path)


def write_plot(result: dict[str, Any], path: str | os.PathLike) -> None:
    check_plot(path)
    from matplotlib.figure import Figure  # Unlike pyplot, this needs no screen.

    rows = result["results"]
    timed = result["machine"]["why_no_gpu"] is None
    panels = _PANELS[:2] if timed else _PANELS[2:]
    panels = [panel for panel in panels if any(panel[1](row) for row in rows)] or panels[:1]
    runners = list(dict.fromkeys(row["runner"] for row in rows))
    figure = Figure(figsize=(11, 2.2 + 0.32 * len(rows)), layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, get) in zip(grid, panels, strict=True):
        values = [value for row in rows if (value := get(row))]
        logarithmic = bool(values) and max(values) > 50 * min(values)
        for place, row in enumerate(rows):
            value = end = get(row) or 0
            axes.barh(place, value, color=f"C{runners.index(row['runner'])}", log=logarithmic)
            if value and get is _PANELS[0][1]:
                end = row["latency_ms"]["p99"]
                axes.plot([value, end], [place, place], color="black", linewidth=1)
            text = number(float(value)) if value else "not measured"
            system = "data" if value else ("axes fraction", "data")
            axes.annotate(text, (end, place), (4, 0), system, "offset points", va="center")
        axes.set_xlabel(title)
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0].set_yticks(range(len(rows)), map(_label, rows))
    grid[0].invert_yaxis()
    caveat = "" if timed else ": no GPU was used, so no engine was timed"
    # Names are text: a $ in one must not start a formula.
    figure.suptitle(Path(result["model"]).name + caveat, parse_math=False)
    lines = [textwrap.fill(line, 150) for line in conditions(result["machine"]).splitlines()]
    figure.supxlabel("\n".join(lines), fontsize="small", parse_math=False)
    with atomic_write(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=130)


def _label(row: dict[str, Any]) -> str:
    runner = row["runner"] + (" (CPU)" if row["ran_on"] == "cpu" else "")
    return ", ".join(filter(None, [f"batch {row['batch']}", row["precision"], runner]))
