"""Our plan beside the plan from NVIDIA's ONNX parser: operations, memory and time to build."""

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import onnx_ir

import tvm_tensorrt
from tvm_tensorrt.runtime.drivers.diagnostics import LOGGER
from tvm_tensorrt.tools.bench.direct import build_plan
from tvm_tensorrt.tools.bench.onnx_copy import for_parser

from . import networks
from .common import cpu_seconds, imported, plans
from .plans import attention, operations


def _build(work: Callable[[], list[bytes]]) -> dict[str, Any]:
    # Without a GPU no plan can be loaded and asked, but the builder logs its memory.
    log: list[str] = []
    with mock.patch.object(type(LOGGER), "log", lambda _, severity, line: log.append(line)):
        seconds, built = cpu_seconds(work)
    program = [operation for plan in built for operation in operations(plan)]
    result = {"seconds": seconds, "program": program}
    result |= {"operations": len(program), "attention": attention(program)}
    for kind in ("Activation", "Weights"):
        amounts = re.findall(rf"Total {kind} Memory: (\d+)", "\n".join(log))
        if len(amounts) != len(built):
            raise RuntimeError(f"the builder did not report its {kind.lower()} memory")
        result[kind.lower()] = sum(map(int, amounts))
    return result


def measure(path: Path, repeats: int) -> dict[str, dict[str, Any]]:
    """For each precision, each side's fastest build."""
    module, model, results = tvm_tensorrt.load_model(path), onnx_ir.load(path), {}
    for precision, fp16 in (("fp32", False), ("fp16", True)):
        sides = {
            "ours": functools.partial(plans, module, use_fp16=fp16, use_tf32=False),
            "theirs": functools.partial(_parsed_plans, for_parser(model, {}, fp16)),
        }
        rounds = [{side: _build(work) for side, work in sides.items()} for _ in range(repeats)]
        results[precision] = {
            side: min((one[side] for one in rounds), key=lambda build: build["seconds"])
            for side in sides
        }
    return results


def _parsed_plans(file: bytes) -> list[bytes]:
    return [build_plan(file, tf32=False)]


def measure_all(paths: list[str], repeats: int) -> list[dict[str, Any]]:
    warm_up = networks.convolutional(1, 4)
    plans(imported(warm_up))
    _parsed_plans(warm_up.SerializeToString())
    rows = []
    for path in map(Path, paths):
        print(f"  {path.name}", file=sys.stderr)
        model, exporter = path.name.split(".")[:2]
        for precision, sides in measure(path, repeats).items():
            rows.append({"model": model, "exporter": exporter, "precision": precision, **sides})
    return rows
