"""Our side. Each function runs in a process of its own."""

import os
from pathlib import Path

import numpy as np

import tvm_tensorrt
from tvm_tensorrt.hosts import detection


def quantize(folder, out, precision, method):
    data = None if precision == "int4" else Path(folder, "calibration.npz")
    report = tvm_tensorrt.compile_model(
        Path(folder, "model.onnx"),
        Path(out, "model.so"),
        save_plans=out,
        precision=precision,
        calibration=data,
        calibration_method=method,
    )
    return {"side": f"tvm-tensorrt, {detection.generation()}", "method": report.calibration.method}


def run(folder, out, batch):
    os.environ["TVM_TENSORRT_SIMULATE"] = "1"
    library = tvm_tensorrt.load_library(Path(out, "model.so"))
    logits = [library.run(inputs)["logits"] for inputs in test_batches(folder, batch)]
    np.save(Path(out, "logits.npy"), np.concatenate(logits))


def test_batches(folder, batch):
    arrays = dict(np.load(Path(folder, "test.npz")))
    for start in range(0, len(np.load(Path(folder, "labels.npy"))), batch):
        yield {name: array[start : start + batch] for name, array in arrays.items()}
