"""The results as Markdown. A figure past its target is marked as a miss."""

from collections.abc import Iterable, Iterator
from typing import Any

Row = dict[str, Any]

_TIME_TARGETS = {"relax": 2, "relay": 5}


def _judged(text: str, met: bool) -> str:
    return text if met else f"**{text} (miss)**"


def _ratio(ours: float, theirs: float, target: float) -> str:
    return _judged(f"{ours / theirs:.2f}", ours <= target * theirs)


def _engines(row: Row) -> Iterator[dict[str, str]]:
    ours, theirs = row["ours"], row["theirs"]

    def counts(name: str, met: bool) -> str:
        return _judged(f"{ours[name]} / {theirs[name]}", met)

    def ratio(name: str, target: float) -> str:
        return _ratio(ours[name], theirs[name], target)

    yield {
        "Exporter": row["exporter"],
        "Precision": row["precision"],
        "Operations": counts("operations", ours["operations"] <= 1.02 * theirs["operations"]),
        "Fused attention": counts("attention", ours["attention"] >= theirs["attention"]),
        "Activation memory": ratio("activation", 1.05),
        "Weight memory": ratio("weights", 1.05),
        "CPU s": f"{ours['seconds']:.2f} / {theirs['seconds']:.2f}",
        "CPU time": ratio("seconds", _TIME_TARGETS[row["generation"]]),
    }


def _pytorch(row: Row) -> Iterator[dict[str, str]]:
    yield {
        "CPU s": f"{row['ours']:.1f} / {row['theirs']:.1f}",
        "Ratio": _ratio(row["ours"], row["theirs"], 1.25),
    }


def _scaling(row: Row) -> Iterator[dict[str, str]]:
    small, large = row["small"], row["large"]
    yield {
        "ONNX nodes": f"{large['operators']} / {small['operators']}",
        "CPU s": f"{large['seconds']:.2f} / {small['seconds']:.2f}",
        "Ratio": _ratio(large["seconds"], small["seconds"], 12),
    }


def _recurrent(row: Row) -> Iterator[dict[str, str]]:
    ours, theirs, long = row["ours"], row["theirs"], row["long"]
    yield {
        "CPU s": f"{ours['seconds']:.2f} / {theirs['seconds']:.2f}",
        "CPU time": _ratio(ours["seconds"], theirs["seconds"], 3),
        "Plan size": _ratio(ours["bytes"], theirs["bytes"], 1.5),
        "CPU time, 1,000 steps over 100": _ratio(long["seconds"], ours["seconds"], 1.5),
        "Plan size, likewise": _ratio(long["bytes"], ours["bytes"], 1.5),
    }


def _memory(row: Row) -> Iterator[dict[str, str]]:
    ours, theirs, weights = row["ours"], row["theirs"], row["weights"]
    yield {
        "Weights, MB": f"{weights / 1e6:.0f}",
        "Idle": f"{ours['idle'] / weights:.2f}",
        "Peak of `compile`": f"{ours['peak'] / weights:.2f}",
        "NVIDIA's parser and builder": f"{theirs['peak'] / weights:.2f}",
        "Ours over theirs": _ratio(ours["peak"], theirs["peak"], 1.4),
        "Library": f"{ours['library'] / weights:.2f}",
    }


def _large(row: Row) -> Iterator[dict[str, str]]:
    yield {
        "Weights": f"{row['weights'] / 1e9:.2f}",
        "Peak of `compile`": _ratio(row["ours"]["peak"], 1e9, 20),
        "Library": f"{row['ours']['library'] / 1e9:.2f}",
        "Peak of `load_library`": _ratio(row["loaded"]["peak"], 1e9, 20),
    }


def _soak(row: Row) -> Iterator[dict[str, str]]:
    """Flat is at most 8 MB above the mark at a tenth of the work, and no GPU memory at the end."""
    for memory, label in (("host", "host"), ("gpu", "GPU")):
        names = list(row["marks"])
        sizes = [mark[memory] for mark in row["marks"].values()]
        if None in sizes:
            continue
        _, early, late, few, many, dropped = sizes
        is_flat = late - early <= 8e6 and many - few <= 8e6 and (memory == "host" or not dropped)
        yield {
            "Runs on": row["backend"],
            "Memory": label,
            **{n.capitalize(): f"{size / 1e6:.1f}" for n, size in zip(names, sizes, strict=True)},
            "Flat": _judged("yes" if is_flat else "no", is_flat),
        }


def _host(row: Row) -> Iterator[dict[str, str]]:
    for caller in ("Python", "C++"):
        ours, empty = row[caller]["ours"], row[caller]["empty"]
        added = ours["allocations"] - empty["allocations"]
        yield {
            "Called from": caller,
            "Nanoseconds": f"{ours['seconds'] * 1e9:.0f} / {empty['seconds'] * 1e9:.0f}",
            "Ratio": _ratio(ours["seconds"], empty["seconds"], 1.5),
            "Allocations": _judged(
                f"{ours['allocations']:g} / {empty['allocations']:g}", added <= 0
            ),
        }


def _entries(row: Row) -> Iterator[dict[str, str]]:
    ours, own = row["ours"] * 1e6, row["own"] * 1e6
    most = 1.5 * own + 10 + row["tensors"]
    yield {
        "The region's own call": f"{own:.1f}",
        "This call": _judged(f"{ours:.1f}", ours <= most),
        "Target": f"{most:.1f}",
    }


PARTS = {
    "engines": ("Engines: ours over those from NVIDIA's parser", _engines),
    "scaling": ("Our share of the time, at ten times the operators", _scaling),
    "recurrent": ("A bidirectional LSTM of 100 steps: ours over NVIDIA's parser", _recurrent),
    "pytorch": ("A PyTorch module: compile_model over torch.onnx.export and the parser", _pytorch),
    "memory": ("Resident memory, in multiples of the weights", _memory),
    "large": ("A model past 2 GB, in GB", _large),
    "soak": ("Memory over many calls and reloads, in MB", _soak),
    "entries": ("Calls from Python on the stand-in for CUDA, in µs of the host", _entries),
    "host": ("A steady run: with a driver that does nothing, over an empty function", _host),
}


def _table(rows: list[dict[str, str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    header = [line(rows[0]), line(["---"] * len(rows[0]))]
    return "\n".join(header + [line(row.values()) for row in rows])


def report(results: dict[str, list[Row]]) -> str:
    sections = [_table(results["environments"])]
    for part, (title, cells) in PARTS.items():
        if results.get(part):
            rows = [
                {"TVM": row["generation"].title(), "Model": row["model"], **one}
                for row in results[part]
                for one in cells(row)
            ]
            sections += [f"## {title}", _table(rows)]
    return "\n\n".join(sections)
