"""Show what a library holds, and whether this machine can run it as it is.

Reads the file without running any of its code, and needs no GPU.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...ir.specs import TensorSpec
from ...messages import count_of
from ..inspect import describe
from . import console

EXAMPLES = """
tvm-tensorrt inspect model.so
tvm-tensorrt inspect model.so --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="LIBRARY", type=Path, help="what `compile` or TVM's export_library wrote"
    )


def run(args: argparse.Namespace) -> int:
    library = describe(args.model)
    console.as_json(library)
    parts = (_heading, _tensors, _regions, _left_in_tvm, _verdict)
    console.say("\n\n".join(filter(None, ("\n".join(part(library)) for part in parts))))
    return 0


def _size(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e5 else f"{size / 1e3:.1f} kB"


def _heading(library: dict[str, Any]) -> Iterator[str]:
    target = f", target {library['target']}" * bool(library["target"])
    made_for = f"{library['generation'].title()} on {library['processor']}{target}"
    yield f"{library['library']} ({_size(library['bytes'])}): {made_for}"
    versions = (f"{name} {v or '(not recorded)'}" for name, v in library["built_with"].items())
    yield f"Built with {', '.join(versions)}"


def _row(role: str, tensor: dict[str, Any]) -> tuple[str, ...]:
    """Ranges are written as --shape takes them."""

    def size(low: int, best: int, high: int) -> str:
        return str(low) if low == high else f"{low}..{best}..{high}"

    profiles = (map(size, x["min"], x["opt"], x["max"]) for x in tensor.get("ranges", ()))
    spec = TensorSpec(tensor["name"], tensor["shape"], tensor["dtype"])
    return "", role, str(spec), "/".join(map(",".join, profiles))


def _tensors(library: dict[str, Any]) -> Iterator[str]:
    if library["inputs"] is None:
        yield "TVM exported it, so only the inputs of its regions are recorded."
        rows = [_row(f"input of {r['name']}", x) for r in library["regions"] for x in r["inputs"]]
    else:
        rows = [_row(role, x) for role in ("input", "output") for x in library[f"{role}s"]]
    yield console.table(rows)


def _regions(library: dict[str, Any]) -> Iterator[str]:
    regions = library["regions"]
    if not regions:
        yield "It has no TensorRT region."
        return
    rows = [
        (
            region["name"],
            ", ".join(region["precision"]) or "integers",
            ", ".join(region["cards"] or ["-"]),
            _size(region["plan_bytes"]) if region["plan"] else "none",
            _size(region["graph_bytes"]) if region["has_graph"] else "none",
        )
        for region in regions
    ]
    yield console.table(rows, ("Region", "Precision", "Cards", "Plan", "Graph"))
    for region in regions:
        if len(products := region["products"] or {}) > 1:
            counts = ", ".join(f"{count} in {name}" for name, count in products.items())
            yield f"Convolutions and products of {region['name']}: {counts}"
        if any(None in x["shape"] and not x["ranges"] for x in region["inputs"]):
            yield f"{region['name']} has no ranges, so a call of a new size may wait for a build."


def _left_in_tvm(library: dict[str, Any]) -> Iterator[str]:
    if (left := library["left_in_tvm"]) is None:
        yield from ["What is left in TVM is not recorded."] * bool(library["regions"])
        return
    yield f"Left in TVM: {count_of(len(left), 'operator') if left else 'nothing'}"
    yield from (f"  {x['operator']} ({x['name']}): {x['reason']}" for x in left)


def _verdict(library: dict[str, Any]) -> Iterator[str]:
    verdict = library["this_machine"]
    if verdict["runs_as_it_is"]:
        yield "This machine can run it as it is."
        return
    can = "may be unable to" if verdict["runs_as_it_is"] is None else "cannot"
    yield f"This machine {can} run it as it is:"
    yield from (f"  {reason}" for reason in verdict["reasons"])
    if verdict["rebuilds"]:
        yield "The first call builds a new plan from the graph, or finds one in the engine cache."
