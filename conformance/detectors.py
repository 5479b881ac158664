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


def check(folder: Path, name: str) -> Result:
    source = folder / f"{name}.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        report = tvm_tensorrt.compile_model(source, Path(scratch, "model.so"))
        library = tvm_tensorrt.load_library(Path(scratch, "model.so"))
    reference, examples = session(onnx.load(source)), dict(np.load(folder / f"{name}.npz"))
    worst, rows, builds = 0.0, [], []
    for arrays in zip(*examples.values(), strict=True):
        feeds = dict(zip(examples, arrays, strict=True))
        outputs, expected = library.run(feeds), reference.run(None, feeds)
        rows.append(len(expected[0]))
        builds.append(_builds(library))
        for output, wanted in zip(reference.get_outputs(), expected, strict=True):
            got = outputs[output.name]
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                return {"status": "wrong", "detail": f"{output.name} is {got.dtype}{got.shape}"}
            error = np.abs(got - wanted).max(initial=0) / np.abs(wanted).max(initial=1e-9)
            worst = max(worst, float(error))
            if not error <= TOLERANCE * (wanted.dtype.kind == "f"):
                return {"status": "wrong", "detail": f"{output.name} is off by {error:.0e}"}
    return {
        "status": "partly" if report.left_in_tvm else "offloaded",
        "regions": len(report.regions),
        "left": dict(Counter(item.operator for item in report.left_in_tvm)),
        "error": f"{worst:.0e}",
        "detections": rows,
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
