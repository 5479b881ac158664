"""Kernels, bytes moved and arithmetic: our plan beside that of NVIDIA's parser. None is a time.

python -m benchmarks.work FOLDER [MODEL ...]   # after python -m benchmarks.published FOLDER

It fails if a ratio misses its target.
"""

import argparse
import math
import re
import sys
from pathlib import Path
from typing import Any

import onnx_ir

import tvm_tensorrt
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts import api
from tvm_tensorrt.runtime.drivers import library
from tvm_tensorrt.runtime.drivers.diagnostics import LOGGER
from tvm_tensorrt.tools.bench.direct import build_plan
from tvm_tensorrt.tools.bench.onnx_copy import for_parser

from .plans import kernels_and_bytes

_SHAPES = {"yolov8n": {"images": (1, 3, 320, 320)}}
_COLUMNS = {"Kernels": (1, 0), "MB moved": (1e6, 1), "G operations": (1e9, 2)}
_TARGETS = {"distilbert-32": (1.02, 0.92, 0.92)}  # the highest ratio in each column
_USUAL_TARGET = (1.02, 1.02, 1.02)


def _parsed_operations(model: bytes) -> int:
    """Two for each multiply-add in the parser's network, as `explain` counts ours."""
    trt = library.load()
    builder = trt.Builder(LOGGER)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, LOGGER)
    parser.parse(model)
    total = 0
    for layer in map(network.get_layer, range(network.num_layers)):
        if layer.type == trt.LayerType.MATRIX_MULTIPLY:
            layer.__class__ = trt.IMatrixMultiplyLayer
            depth = layer.get_input(0).shape[-1 - (layer.op0 == trt.MatrixOperation.TRANSPOSE)]
        elif layer.type == trt.LayerType.CONVOLUTION:
            layer.__class__ = trt.IConvolutionLayer
            depth = (
                layer.get_input(0).shape[1] // layer.num_groups * math.prod(layer.kernel_size_nd)
            )
        elif re.search("DECONVOLUTION|EINSUM|ATTENTION", layer.type.name):
            raise ValueError(f"{layer.name} is a product that is not counted")
        else:
            continue
        if min(factors := [depth, *layer.get_output(0).shape]) < 0:
            raise ValueError(f"the parser does not know the shape of {layer.name}")
        total += 2 * math.prod(factors)
    return total


def theirs(path: Path, shapes: dict[str, Any], precision: str) -> list[int]:
    model = for_parser(onnx_ir.load(path), shapes, precision == "fp16")
    return [*kernels_and_bytes(build_plan(model, tf32=False)), _parsed_operations(model)]


def ours(module: Any, precision: str) -> list[int]:
    partitioned = api.partition_for_tensorrt(module, precision=precision, require_full_offload=True)
    (graph,) = api.region_graphs(partitioned).values()
    (plan,) = api.plans_of([runtime.create_module(graph)]).values()
    return [*kernels_and_bytes(plan), graph.work.operations]


def main() -> str | None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.work", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="default: all in the folder")
    arguments = parser.parse_args()
    found = sorted(path.name.split(".")[0] for path in arguments.folder.glob("*.dynamo.onnx"))
    if not found:
        parser.error(f"{arguments.folder} has no model: run python -m benchmarks.published")
    print("| Model | Precision |", *(f"{name} | Ratio |" for name in _COLUMNS))
    print("|" + " --- |" * (2 + 2 * len(_COLUMNS)))
    missed = []
    for name in arguments.models or found:
        path, shapes = arguments.folder / f"{name}.dynamo.onnx", _SHAPES.get(name, {})
        module = tvm_tensorrt.load_model(path, shapes)
        for precision in ("fp32", "fp16"):
            sides = ours(module, precision), theirs(path, shapes, precision)
            cells = (
                f"{a / unit:.{digits}f} / {b / unit:.{digits}f} | {a / b:.2f} |"
                for a, b, (unit, digits) in zip(*sides, _COLUMNS.values(), strict=True)
            )
            print(f"| {name} | {precision} |", *cells, flush=True)
            limits = _TARGETS.get(name, _USUAL_TARGET)
            if any(a > b * limit for a, b, limit in zip(*sides, limits, strict=True)):
                missed.append(f"{name} in {precision}")
    return f"above the target: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main())
