"""Calibrates a CNN and a transformer beside NVIDIA's Model Optimizer, and scores both.

The exit status is 1 where a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tvm_tensorrt.compiler.calibration.agreement import Agreement
from tvm_tensorrt.tools.bench import text

from . import BATCH

ROOT = Path(__file__).resolve().parents[2]
MODELS = ("resnet", "distilbert")
MOST_PLAN_RATIO = 1.05
CALL = """
import importlib, json, sys
result, side, function, arguments = sys.argv[1:]
if side == "ours":
    sys.modules["torch"] = None  # tvm-ffi would import it, which would count as our memory
function = getattr(importlib.import_module(f"benchmarks.calibration.{side}"), function)
with open(result, "w") as file:
    json.dump(function(*json.loads(arguments)), file)
"""
COLUMNS = {
    "Model": "{model}",
    "Quantized by": "{side}",
    "Method": "{method}",
    "Accuracy": "{accuracy:.2%}",
    "Top-1 agreement": "{top1:.2%}",
    "RMS error": "{error:.2%}",
    "Plan MB": "{plan_mb:.3f}",
    "CPU s": "{cpu_s:.0f}",
    "Peak MB": "{peak_mb:.0f}",
    "Targets met": "{met}",
}


def call(python, side, function, *arguments):
    """The function's result, and what its process used."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TVM_TENSORRT_")}
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TVM_NUM_THREADS"), "1")
    environment = inherited | threads | {"TOPHUB_LOCATION": "NONE"}
    with tempfile.NamedTemporaryFile("r") as result:
        command = [python, "-c", CALL, result.name, side, function]
        command.append(json.dumps(arguments, default=str))
        process = subprocess.Popen(command, env=environment, cwd=ROOT, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{side}.{function} failed in {python}")
        costs = {"cpu_s": usage.ru_utime + usage.ru_stime, "peak_mb": usage.ru_maxrss * 1024 / 1e6}
        return json.load(result), costs


def scores(logits, exact, labels):
    agreement = Agreement()
    agreement.add(logits, exact)
    accuracy = float(np.mean(logits.argmax(-1) == labels))
    return {"accuracy": accuracy, "top1": agreement.top1, "error": agreement.noise**0.5}


def measure(model, args):
    folder = args.folder / model
    if not (folder / "labels.npy").exists():
        call(args.peer, "prepare", "write", folder, model)
    labels = np.load(folder / "labels.npy")
    call(args.peer, "peer", "run", folder, folder, BATCH, folder / "model.onnx")
    exact = np.load(folder / "logits.npy")
    rows = [{"side": "nobody (fp32)", **scores(exact, exact, labels)}]
    sides = [(args.peer, "peer", method) for method in args.peer_method]
    sides += [(python, "ours", method) for python in args.python for method in args.method]
    for python, side, method in sides:
        print(f"{model}: {side}, in {python}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as out:
            row, costs = call(python, side, "quantize", folder, out, args.precision, method)
            call(python, side, "run", folder, out, BATCH)
            row |= costs | scores(np.load(Path(out, "logits.npy")), exact, labels)
            row["plan_mb"] = sum(plan.stat().st_size for plan in Path(out).glob("*.plan")) / 1e6
        if side == "ours":
            peer = rows[1]
            # Scoring above the float model is luck, and no standard to be held to.
            accurate = row["accuracy"] >= min(peer["accuracy"], rows[0]["accuracy"])
            small = row["plan_mb"] <= MOST_PLAN_RATIO * peer["plan_mb"]
            row["met"] = "yes" if accurate and small else "no"
        rows.append(row)
    return [{"model": model, **row} for row in rows]


def cell(pattern, row):
    try:
        return pattern.format(**{key: value for key, value in row.items() if value is not None})
    except KeyError:
        return ""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    add = parser.add_argument
    add("--peer", required=True, help="a Python with requirements/calibration.txt")
    add("--python", nargs="+", default=[sys.executable], help="one for each TVM generation")
    add("--models", nargs="+", choices=MODELS, default=MODELS)
    add("--precision", choices=("int8", "fp8", "int4"), default="int8")
    add("--method", nargs="+", default=[None], help="our methods (default: our default)")
    add("--peer-method", nargs="+", default=[None], help="the first of them sets the targets")
    add("--folder", type=Path, default=ROOT / "build/calibration", help="for models and data")
    args = parser.parse_args()
    args.folder, args.peer = args.folder.resolve(), os.path.abspath(args.peer)
    args.python = [os.path.abspath(python) for python in args.python]
    rows = [row for model in args.models for row in measure(model, args)]
    columns = [(title, lambda row, p=pattern: cell(p, row)) for title, pattern in COLUMNS.items()]
    print(text.table(rows, columns))
    return int(any(row.get("met") == "no" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
