"""Compiles each detector in a folder, and compares its results with onnxruntime's.

`conformance.export_detectors` writes the folder.
"""

import argparse
import functools
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import tvm_tensorrt
from tvm_tensorrt import runtime
from tvm_tensorrt.library.library import Library

from . import offload
from .random_graphs.draft import session
from .sweep import PASSED, Result, sweep

TOLERANCE = 1e-3  # of the largest magnitude in an output


def _builds(library: Library) -> int:
    return sum(runtime.stats(region)["builds"] for region in runtime.region_modules(library.module))


def _largest(x: np.ndarray) -> float:
    return float(np.abs(x).max(initial=0)) or 1.0


def _error(got: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.abs(got - wanted).max(initial=0) / _largest(wanted))


def _matches(found: list[np.ndarray], expected: list[np.ndarray]) -> np.ndarray:
    """For each expected detection, the nearest that is not taken. Rounding can swap two scores."""
    count = len(expected[0])
    distances = np.zeros((count, count))
    for got, wanted in zip(found, expected, strict=True):
        if count and got.ndim <= 2:
            gaps = np.abs(wanted.reshape(count, 1, -1) - got.reshape(1, count, -1))
            distances += gaps.max(-1) / _largest(wanted)
    order = np.zeros(count, "int64")
    for row in range(count):
        order[row] = distances[row].argmin()
        distances[:, order[row]] = np.inf
    return order


def _frames(boxes: np.ndarray) -> np.ndarray:
    """The pixels between which torchvision pastes a mask. Rounding can move an edge by one."""
    centres, halves = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    halves = halves * (30 / 28)
    return np.hstack([centres - halves, centres + halves]).astype("int64")


def check(folder: Path, name: str) -> Result:
    source = folder / f"{name}.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        report = tvm_tensorrt.compile_model(source, Path(scratch, "model.so"))
        library = tvm_tensorrt.load_library(Path(scratch, "model.so"))
    reference, examples = session(onnx.load(source)), dict(np.load(folder / f"{name}.npz"))
    worst, moved, shifted, rows, builds = 0.0, 0, 0, [], []
    for arrays in zip(*examples.values(), strict=True):
        feeds = dict(zip(examples, arrays, strict=True))
        outputs, expected = library.run(feeds), reference.run(None, feeds)
        rows.append(len(expected[0]))
        builds.append(_builds(library))
        found = [outputs[output.name] for output in reference.get_outputs()]
        types = [[f"{x.dtype}{x.shape}" for x in side] for side in (found, expected)]
        if types[0] != types[1]:
            return {"status": "wrong", "detail": f"{types[0]}, not {types[1]}"}
        order = _matches(found, expected)
        moved += int((order != np.arange(len(order))).sum())
        for index, (got, wanted) in enumerate(zip(found, expected, strict=True)):
            same = np.full(len(order), True)
            if got.ndim == 4:  # masks
                same = (_frames(found[0][order]) == _frames(expected[0])).all(1)
                shifted += int((~same).sum())
            error = _error(got[order][same], wanted[same])
            if got.ndim == 1 and got.dtype.kind == "f":  # only like scores may change places
                error = np.maximum(error, _error(got, wanted))
            worst = max(worst, error)
            if not error <= TOLERANCE * (wanted.dtype.kind == "f"):
                return {"status": "wrong", "detail": f"output {index} is off by {error:.0e}"}
    return {
        "status": "partly" if report.left_in_tvm else "offloaded",
        "regions": len(report.regions),
        "left": dict(Counter(item.operator for item in report.left_in_tvm)),
        "error": f"{worst:.0e}",
        "detections": rows,
        "in another order": moved,
        "masks a pixel apart": shifted,
        "builds after the first call": builds[-1] - builds[0],
    }


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.detectors", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the files to check, without .onnx")
    args = parser.parse_args()
    names = args.names or sorted(file.stem for file in args.folder.glob("*.onnx"))
    offload.warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "results.jsonl")
        results = sweep(functools.partial(check, args.folder), names, log, PASSED, timeout=1800)
    for name, result in results.items():
        print(f"{name}: " + "; ".join(f"{key} {value}" for key, value in result.items()))
    return int(any(result["status"] not in PASSED for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
