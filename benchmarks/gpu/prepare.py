"""Writes the GPU benchmark's inputs: python -m benchmarks.gpu.prepare OUT

Needs TVM, PyTorch, onnx and onnxruntime, and no GPU.
"""

import argparse
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx_ir
import torch
from onnx import external_data_helper, numpy_helper

from benchmarks.gpu import PRECISIONS, WEIGHTS_FILE, decoder, models
from tests.gpu import bundle
from tvm_tensorrt import explain, partition_for_tensorrt
from tvm_tensorrt.compiler.region_spec import RegionSpec
from tvm_tensorrt.hosts import installed_host
from tvm_tensorrt.hosts.api import region_graphs
from tvm_tensorrt.importers.onnx import convert
from tvm_tensorrt.ir.option_schema import QUANTIZED
from tvm_tensorrt.tools.bench import onnx_copy

TRANSFORMERS = ("minilm", "dinov2")  # int4 is for matrix products


def export(model, inputs):
    file = io.BytesIO()
    arguments = tuple(map(torch.from_numpy, inputs.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # This exporter is the older one, but keeps each weight.
        torch.onnx.export(
            model, arguments, file, input_names=list(inputs), opset_version=17, dynamo=False
        )
    return onnx.load_from_string(file.getvalue())


def without_weights(model, fp16):
    """The file for NVIDIA's parser, and the arrays that fill its external data in order."""
    originals = {tensor.name: tensor for tensor in model.graph.initializer}
    model = onnx.load_from_string(onnx_copy.for_parser(onnx_ir.from_proto(model), {}, fp16))
    weights, offset = [], 0
    for tensor in model.graph.initializer:
        # From the original, since the fp16 converter rounds tiny values in its own way.
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        weights.append(numpy_helper.to_array(originals[tensor.name]).astype(dtype, copy=False))
        external_data_helper.set_external_data(tensor, WEIGHTS_FILE, offset, weights[-1].nbytes)
        tensor.ClearField("raw_data")
        offset += weights[-1].nbytes
    return np.frombuffer(model.SerializeToString(), np.uint8), weights


def our_region(model, precision):
    module = partition_for_tensorrt(convert(model), precision=precision)
    graphs = list(region_graphs(module).values())
    if len(graphs) != 1 or explain(module).left_in_tvm:
        raise SystemExit(f"the model is not one region:\n{explain(module)}")
    return graphs[0]


def recipes_for(name, model, precision, small):
    """From calibrating at batch 1. They hold at any batch, and are far smaller than the weights."""
    samples = None if precision == "int4" else models.inputs(name, 4, small)[0]
    module = convert(export(model, models.inputs(name, 1, small)[0]))
    module = partition_for_tensorrt(module, precision=precision, calibration=samples)
    (region,) = installed_host().regions(module).values()
    return RegionSpec.of(region).recipes


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.prepare", description=__doc__)
    add = parser.add_argument
    add("out", type=Path)
    names = [*models.MODELS, decoder.NAME]
    add("--models", nargs="+", choices=names, default=names)
    add("--batch", nargs="+", type=int, default=[1, 32])
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    add("--small", action="store_true", help="cut the models down, to test the benchmark itself")
    args = parser.parse_args(argv)

    cases, seeds = [], []
    for name in args.models:
        if name == decoder.NAME:
            cases += decoder.cases(args.small, seeds)
            continue
        model, weight_seeds = models.build(name, args.small)
        precisions = [p for p in args.precisions if p != "int4" or name in TRANSFORMERS]
        recipes = {p: recipes_for(name, model, p, args.small) for p in precisions if p in QUANTIZED}
        for batch in args.batch:
            inputs, input_seeds = models.inputs(name, batch, args.small)
            seeds += weight_seeds + input_seeds
            exported = export(model, inputs)
            for precision in precisions:
                print(f"{name}, batch {batch}, {precision}", flush=True)
                graph = our_region(exported, "fp16" if precision in recipes else precision)
                case = {"model": name, "batch": batch, "precision": precision, "small": args.small}
                case |= {"graph": graph.document, "constants": graph.constants, "inputs": inputs}
                if precision in recipes:
                    cases.append(case | {"recipes": recipes[precision]})
                else:
                    skeleton, weights = without_weights(exported, precision == "fp16")
                    cases.append(case | {"onnx": skeleton, "onnx_weights": weights})
    args.out.parent.mkdir(parents=True, exist_ok=True)
    bundle.write(args.out, cases, seeds)
    print(f"Wrote {args.out}: {args.out.stat().st_size / 2**20:.2f} MiB")


if __name__ == "__main__":
    main()
