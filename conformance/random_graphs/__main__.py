"""Compiles random graphs into libraries, loads them, and compares each call with onnxruntime."""

import argparse
import functools
import re
import sys
import warnings
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx

import tvm_tensorrt
from tvm_tensorrt.compiler.report import Report
from tvm_tensorrt.errors import BugWarning

from .. import offload
from ..sweep import PASSED, Result, sweep
from .draft import session
from .generate import Sample, generate
from .routes import Run, as_library, in_memory
from .selections import poisoned

FAULTS = ("wrong", "crashed", "unbuilt")
LIBRARY_EVERY = 31  # a prime, so that it meets every kind of seed
# The valid calls that docs/reference/shapes.md says are refused. Each error names an input,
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


def check(seed: str, selections: bool = False, library_every: int = LIBRARY_EVERY) -> Result:
    warnings.simplefilter("error", BugWarning)
    sample = generate(number := int(seed), selections)
    route = in_memory if number % library_every else as_library
    with ExitStack() as stack:
        if selections or number % 4 == 2:
            stack.enter_context(poisoned())
        try:
            report, run = stack.enter_context(route(sample.model))
        except tvm_tensorrt.ModelError as error:
            return {"status": "refused", "detail": str(error)}
        return _compare(sample, report, run)


def _compare(sample: Sample, report: Report, run: Run) -> Result:
    model, calls, guarded = sample
    reference = session(model)
    left = sorted({f"{item.operator}: {item.reason}" for item in report.left_in_tvm})
    status = "in TVM" if not report.regions else "partly" if left else "offloaded"
    result = {"status": status, "left": left, "guarded": 0}
    for reason in (reason for reason in left if "TensorRT cannot build" in reason):
        return result | {"status": "unbuilt", "detail": reason}
    for index, feeds in enumerate(calls):
        try:
            outputs = run(feeds)
        except Exception as error:
            if index not in guarded or not _GUARDED.search(str(error)):
                raise
            result["guarded"] += 1
            continue
        expected = reference.run(None, feeds)
        for output, got, wanted in zip(model.graph.output, outputs, expected, strict=True):
            if difference := _difference(got, wanted):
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
    parser.add_argument("--jobs", type=int, default=1, help="how many graphs at a time")
    parser.add_argument(
        "--library-every",
        type=int,
        default=LIBRARY_EVERY,
        metavar="N",
        help="seeds that N divides are compiled into a library, with default options",
    )
    parser.add_argument("--show", action="store_true", help="print the first graph, and stop")
    args = parser.parse_args()
    if min(args.count, args.jobs, args.library_every) < 1:
        parser.error("--count, --jobs and --library-every must be at least 1")
    if args.show:
        model, calls, _ = generate(args.first, args.selections)
        print(
            onnx.printer.to_text(model.graph),
            *({k: x.shape for k, x in c.items()} for c in calls),
            sep="\n",
        )
        return 0
    offload.keep_freed_memory()
    offload.warm_up()
    seeds = map(str, range(args.first, args.first + args.count))
    one = functools.partial(check, selections=args.selections, library_every=args.library_every)
    results = sweep(
        one, seeds, args.results, PASSED + FAULTS * args.resume, 300, args.jobs, per_process=100
    )
    print(dict(Counter(result["status"] for result in results.values())))
    print(sum(result.get("guarded", 0) for result in results.values()), "calls met a guard")
    seconds = sum(result.get("cpu_seconds", 0) for result in results.values())
    print(f"{seconds / len(results):.2f} s of CPU a graph")
    failed = {seed: result for seed, result in results.items() if result["status"] not in PASSED}
    for seed, result in failed.items():
        print(f"seed {seed}: {result['status']}: {result['detail']}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
