"""Compiles random graphs into libraries, loads them, and compares each call with onnxruntime."""

import argparse
import functools
import re
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnx

import tvm_tensorrt
from tvm_tensorrt.errors import BugWarning

from .. import offload
from ..sweep import PASSED, Result, sweep
from .draft import session
from .generate import generate
from .selections import poisoned

FAULTS = ("wrong", "crashed", "unbuilt")
# The valid calls that are refused, as docs/dynamic-shapes.md lists them. Each error names an input,
# or a count that depends on data.
_GUARDED = re.compile(
    r"(?=.*(input '|size count))(?=.*(must be 1 or|in a reshape must be at least 1))", re.DOTALL
)


def _difference(got: np.ndarray, wanted: np.ndarray) -> str:
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
    room = 2e-4 * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
    same = np.isclose(got, wanted, 0, room) if room else got == wanted
    return "" if same.all() else f"{got[~same][:3]}, not {wanted[~same][:3]}"


def check(seed: str, selections: bool = False) -> Result:
    warnings.simplefilter("error", BugWarning)
    model, calls, guarded = generate(int(seed), selections)
    reference = session(model)
    with tempfile.TemporaryDirectory() as folder, poisoned() if selections else nullcontext():
        onnx.save(model, source := Path(folder, "model.onnx"))
        try:
            report = tvm_tensorrt.compile_model(source, Path(folder, "model.so"))
        except tvm_tensorrt.ModelError as error:
            return {"status": "refused", "detail": str(error).replace(folder, "")}
        library = tvm_tensorrt.load_library(Path(folder, "model.so"))
    left = sorted({f"{item.operator}: {item.reason}" for item in report.left_in_tvm})
    status = "in TVM" if not report.regions else "partly" if left else "offloaded"
    result = {"status": status, "left": left, "guarded": 0}
    for reason in (reason for reason in left if "TensorRT cannot build" in reason):
        return result | {"status": "unbuilt", "detail": reason}
    for index, feeds in enumerate(calls):
        try:
            outputs = library.run(feeds)
        except (tvm_tensorrt.Error, ValueError) as error:
            if index not in guarded or not _GUARDED.search(str(error)):
                raise
            result["guarded"] += 1
            continue
        for output, wanted in zip(model.graph.output, reference.run(None, feeds), strict=True):
            if difference := _difference(outputs[output.name], wanted):
                return {"status": "wrong", "detail": f"call {index}, {output.name}: {difference}"}
    return result


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.random_graphs", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument(
        "--resume", action="store_true", help="do not run failed seeds again either"
    )
    parser.add_argument(
        "--results", type=Path, required=True, help="seeds that passed are not run again"
    )
    parser.add_argument(
        "--selections", action="store_true", help="start with a selection, and poison the padding"
    )
    parser.add_argument("--show", action="store_true", help="print the first graph, and stop")
    args = parser.parse_args()
    if args.show:
        model, calls, _ = generate(args.first, args.selections)
        print(
            onnx.printer.to_text(model.graph),
            *({k: x.shape for k, x in c.items()} for c in calls),
            sep="\n",
        )
        return 0
    offload.warm_up()
    seeds = map(str, range(args.first, args.first + args.count))
    one = functools.partial(check, selections=args.selections)
    results = sweep(one, seeds, args.results, PASSED + FAULTS * args.resume, timeout=300)
    print(dict(Counter(result["status"] for result in results.values())))
    print(sum(result.get("guarded", 0) for result in results.values()), "calls met a guard")
    failed = {seed: result for seed, result in results.items() if result["status"] not in PASSED}
    for seed, result in failed.items():
        print(f"seed {seed}: {result['status']}: {result['detail']}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
