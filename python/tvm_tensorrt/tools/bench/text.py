"""A benchmark as tables."""

from collections.abc import Callable, Sequence
from typing import Any

Column = tuple[str, Callable[[dict[str, Any]], Any]]

_MOST_ENTRIES = 15  # of a profile's section, for each case; the JSON has all


def _key(name: str, scale: float = 1) -> Callable[[dict[str, Any]], Any]:
    return lambda row: row[name] if row[name] is None or scale == 1 else row[name] * scale


def latency(name: str) -> Callable[[dict[str, Any]], Any]:
    return lambda row: row["latency_ms"] and row["latency_ms"][name]


_CASE: list[Column] = [("Batch", _key("batch")), ("Precision", _key("precision"))]
_RUNNER: list[Column] = [*_CASE, ("Runner", _key("runner"))]
_COPIES: list[Column] = [
    ("Copy in", _key("copy_in_ms")),
    ("Engines", _key("compute_ms")),
    ("Copy out", _key("copy_out_ms")),
]
_RUNS: list[Column] = [
    ("On", lambda row: row["latency_ms"] and row["ran_on"].upper()),
    ("Median", latency("median")),
    ("p90", latency("p90")),
    ("p99", latency("p99")),
    ("Samples", latency("samples")),
    ("Items/s", _key("throughput")),
    ("Streams", _key("streams")),
    ("Their items/s", _key("streams_throughput")),
    *_COPIES,
    ("TVM's operators", _key("tvm_operators_ms")),
]
_COSTS: list[Column] = [
    ("Regions", _key("regions")),
    ("Build s", _key("build_s")),
    ("Plan MiB", _key("plan_bytes", 2**-20)),
    ("Cold start s", _key("cold_start_s")),
    ("GPU MiB", _key("gpu_memory_bytes", 2**-20)),
    ("Difference", lambda row: None if row["difference"] is None else f"{row['difference']:.1e}"),
]
_MS, _CALLS, _REGION = ("ms", _key("ms")), ("Calls", _key("calls")), ("Region", _key("region"))
_OPERATOR = ("Operator", _key("operator"))
_SECTIONS: dict[str, tuple[str, list[Column]]] = {
    "regions": ("Regions (ms)", [*_COPIES, _CALLS, _REGION]),
    "layers": ("TensorRT layers", [_MS, _REGION, ("Layer", _key("layer"))]),
    "operators": ("Operators left in TVM (each timed alone)", [_MS, _CALLS, _OPERATOR]),
    "custom_operators": (
        "Custom operators (each timed alone)",
        [_MS, ("Ran on", _key("ran_on")), _OPERATOR, ("Node", _key("name"))],
    ),
}


def render(result: dict[str, Any]) -> str:
    shapes = result["results"][0]["shapes"] if result["results"] else {}
    inputs = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    parts = [
        f"{result['model']}: {inputs}; target {result['target']}\n{conditions(result['machine'])}"
    ]
    for title, columns in (("Each run (ms)", _RUNS), ("Building and starting", _COSTS)):
        rows = [row for row in result["results"] if any(get(row) is not None for _, get in columns)]
        if rows:
            parts.append(f"{title}\n{table(rows, [*_RUNNER, *columns])}")
    for name, (title, columns) in _SECTIONS.items():
        if entries := result["profile"].get(name):
            rows = _slowest(entries)
            more = len(entries) - len(rows)
            rest = f"\nand {more} faster ones, which the JSON lists" if more else ""
            parts.append(f"{title}\n{table(rows, [*_CASE, *columns])}{rest}")
    return "\n\n".join([*parts, *(["\n".join(result["notes"])] if result["notes"] else [])])


def conditions(machine: dict[str, Any]) -> str:
    """The card and the versions, in two lines."""
    where = f" through {machine['rpc']}" if "rpc" in machine else ""
    versions = [f"{name} {version}" for name, version in machine["versions"].items()]
    settings = [f"{name}={value}" for name, value in machine["environment"].items()]
    return (
        f"{machine['gpu'] or 'No GPU'}; {machine['cpu']}{where}\n{', '.join(versions + settings)}"
    )


def table(rows: Sequence[dict[str, Any]], columns: Sequence[Column]) -> str:
    """Leaves out empty columns, and aligns numbers to the right."""
    filled = []
    for title, get in columns:
        values = [get(row) for row in rows]
        if any(value is not None for value in values):
            cells = [title, *map(number, values)]
            justify = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
            filled.append([justify(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*filled, strict=True))


def number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return "-" if value is None else str(value)


def _slowest(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    cases: dict[Any, list[dict[str, Any]]] = {}
    for entry in entries:
        cases.setdefault((entry["batch"], entry["precision"]), []).append(entry)
    for case in cases.values():
        case.sort(key=lambda entry: entry["ms" if "ms" in entry else "compute_ms"], reverse=True)
    return [entry for case in cases.values() for entry in case[:_MOST_ENTRIES]]
