"""NVIDIA's side: Model Optimizer quantizes the file, and TensorRT's parser builds the plan."""

import importlib.metadata
from pathlib import Path

import numpy as np
import onnxruntime


def quantize(folder, out, precision, method):
    import modelopt.onnx.quantization

    from tvm_tensorrt.tools.bench import direct

    path = Path(out, "model.onnx")
    method = method or {"int4": "rtn_dq"}.get(precision, "entropy")  # its default, if it has data
    modelopt.onnx.quantization.quantize(
        str(Path(folder, "model.onnx")),
        precision,
        dict(np.load(Path(folder, "calibration.npz"))),
        method,
        calibration_eps=["cpu"],
        output_path=str(path),
        log_level="ERROR",
    )
    Path(out, "model.plan").write_bytes(direct.build_plan(path.read_bytes(), False, path=path))
    return {"side": f"ModelOpt {importlib.metadata.version('nvidia-modelopt')}", "method": method}


def run(folder, out, batch, model=None):
    """onnxruntime computes the file's operators as they are written, with no fusion."""
    from .ours import test_batches

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model or Path(out, "model.onnx"), options)
    logits = [session.run(None, inputs)[0] for inputs in test_batches(folder, batch)]
    np.save(Path(out, "logits.npy"), np.concatenate(logits))
