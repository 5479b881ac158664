"""Runs the GPU benchmark: python -m benchmarks.gpu PREPARED. Needs no network and no TVM.

With --files it also times ONNX files, such as those of benchmarks.published, which does need TVM.
The exit status is 1 where a target is missed or an engine could not be measured.
"""

import argparse
import itertools
import json
import sys
from pathlib import Path

import tvm_tensorrt
from benchmarks.gpu import PRECISIONS, contenders, tokens
from tests.gpu import bundle
from tvm_tensorrt.importers.model import gist
from tvm_tensorrt.tools.bench import machine, text
from tvm_tensorrt.tools.bench.jobs import DIRECT, DIRECT_GRAPH
from tvm_tensorrt.tools.bench.timing import Effort

MOST_RATIO = 1.03
LEAST_SPEEDUPS = {("resnet50", 32, "int8"): 1.5}  # throughput, over that of fp16
COLUMNS = {
    "model": "Model",
    "batch": "Batch",
    "precision": "Precision",
    "ours": "tvm-tensorrt",
    "direct_graph": "TensorRT, graph",
    "direct_enqueue": "TensorRT, enqueue",
    "ratio": "Ratio",
    "speedup": "Over fp16",
    "met": "Targets met",
    "eager": "PyTorch eager",
    "compiled": "torch.compile",
}


def judge(row):
    """Like with like: against TensorRT's own graph, unless it cannot be captured."""
    ratio = row["ours"] / (row["direct_graph"] or row["direct_enqueue"])
    below_enqueue = row["batch"] != 1 or row["ours"] < row["direct_enqueue"]
    return {"ratio": ratio, "met": ratio <= MOST_RATIO and below_enqueue}


def columns_of(case):
    return tokens.COLUMNS if "capacity" in case else COLUMNS


def against_fp16(row, rows):
    """A row's throughput over that of the same model and batch in fp16, and its target if any."""
    key = row["model"], row["batch"]
    half = [r["ours"] for r in rows if (r["model"], r["batch"], r["precision"]) == (*key, "fp16")]
    if not (row["ours"] and any(half)):
        return {}
    speedup, least = half[0] / row["ours"], LEAST_SPEEDUPS.get((*key, row["precision"]))
    return {"speedup": speedup, "met": speedup >= least if least else row["met"]}


def from_file(case):
    """The milliseconds of each engine, by `bench`, which first compares their outputs."""
    if tvm_tensorrt.explain(tvm_tensorrt.load_model(case["file"])).left_in_tvm:
        raise RuntimeError("it is not one region, so an engine's time is not the model's")
    result = tvm_tensorrt.bench(case["file"], precisions=case["precision"], against="tensorrt")
    ours, *rivals = result.results
    times = {row["runner"]: row["latency_ms"]["median"] for row in rivals if row["latency_ms"]}
    if DIRECT not in times or ours["compute_ms"] is None:
        raise RuntimeError(" ".join(result.notes))
    own = {"batch": ours["batch"], "ours": ours["compute_ms"]}
    return own | {"direct_enqueue": times[DIRECT], "direct_graph": times.get(DIRECT_GRAPH)}


def measure(case, row, effort, pytorch_modes):
    try:
        if "capacity" in case:
            row |= tokens.speeds(case) | {"met": True}  # it has no target
            return
        if "file" in case:
            row |= from_file(case)
            row |= judge(row)
            return
        output, times = contenders.engines(case, effort)
    except Exception as error:
        row["notes"].append(gist(error))
        return
    row |= times
    if "recipes" in case:  # Its only rival is fp16, without which a target is not known to be met.
        row["met"] = (row["model"], row["batch"], row["precision"]) not in LEAST_SPEEDUPS
        return
    row |= judge(row)
    for mode in pytorch_modes:
        try:
            row[mode] = contenders.pytorch(case, effort, output, compiled=mode == "compiled")
        except Exception as error:  # no PyTorch, or no compiler for its kernels
            row["notes"].append(f"{COLUMNS[mode]}: {gist(error)}")


def render(rows):
    def cell(value):
        if isinstance(value, bool):
            return "yes" if value else "no"
        if value is None:
            return "not measured"
        return f"{value:.3f}" if isinstance(value, float) else value

    lines = []
    for heading, own in (("Median latency (ms)", COLUMNS), ("Generating", tokens.COLUMNS)):
        columns = [(title, lambda row, key=key: cell(row[key])) for key, title in own.items()]
        if part := [row for row in rows if columns_of(row) is own]:
            lines += [heading, text.table(part, columns)]
    notes = [f"{row['model']}: {note}" for row in rows for note in row["notes"]]
    return "\n".join([*lines, *dict.fromkeys(notes)])


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("prepared", type=Path, help="what benchmarks.gpu.prepare wrote")
    add("--models", nargs="+", help="only these")
    add("--files", nargs="+", type=Path, default=[], help="ONNX files of fixed shapes to add")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    add("--pytorch", nargs="*", choices=["eager", "compiled"], default=["eager", "compiled"])
    add("--seconds", type=float, default=0.5, help="for each round of each contender")
    add("-o", "--output", type=Path, help="JSON, written again after each case")
    args = parser.parse_args(argv)

    cases = [c for c in bundle.read(args.prepared) if not args.models or c["model"] in args.models]
    for file, precision in itertools.product(args.files, ("fp32", "fp16")):
        cases.append({"model": file.name.partition(".")[0], "precision": precision, "file": file})
    cases = [case for case in cases if case["precision"] in args.precisions]
    if not cases:
        parser.error(f"{args.prepared} holds none of these models and precisions")
    rows = [{key: case.get(key) for key in columns_of(case)} | {"notes": []} for case in cases]
    reason = machine.why_no_gpu()
    for case, row in zip(cases, rows, strict=True):
        if reason is None:
            batch = f", batch {row['batch']}" if row.get("batch") else ""
            print(f"{row['model']}{batch}, {row['precision']}", file=sys.stderr)
            measure(case, row, Effort(seconds=args.seconds), args.pytorch)
            latencies = [each for each in rows if columns_of(each) is COLUMNS]
            for each in latencies:
                each |= against_fp16(each, latencies)
        if args.output:
            report = {"machine": machine.describe(), "results": rows}
            args.output.write_text(json.dumps(report, indent=2) + "\n")
    print(text.conditions(machine.describe()), render(rows), sep="\n\n")
    if reason is not None:
        print(f"No GPU was used: {reason}.")
        return 0
    return int(not all(row.get("met") for row in rows))


if __name__ == "__main__":
    sys.exit(main())
