"""The latency of one prepared case by each way of running it, all on tensors in GPU memory."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import tvm_ffi

from benchmarks.gpu import WEIGHTS_FILE
from tvm_tensorrt import runtime
from tvm_tensorrt.compiler.calibration.agreement import difference
from tvm_tensorrt.compiler.calibration.placing import quantized
from tvm_tensorrt.ir.graph import Graph
from tvm_tensorrt.runtime import cuda
from tvm_tensorrt.tools.bench import direct
from tvm_tensorrt.tools.bench.sweep import TOLERANCES
from tvm_tensorrt.tools.bench.timing import event_clock
from tvm_tensorrt.tools.check.tolerance import DEFAULTS

# The engines take turns, so that a card which warms up or throttles treats them alike.
ROUNDS = 3


def parser_plan(case):
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, WEIGHTS_FILE), "wb") as file:
            for make in case["onnx_weights"]:
                file.write(make().tobytes())
        return direct.build_plan(case["onnx"]().tobytes(), False, path=Path(folder, "model.onnx"))


def require_agreement(case, ours, theirs, who):
    gap, precision = difference([ours], [theirs]), case["precision"]
    if not (
        gap <= (TOLERANCES.get(precision) or DEFAULTS[precision].relative)
        and np.isfinite(ours).all()
    ):
        raise RuntimeError(f"{who} differs from tvm-tensorrt by {gap:.2g}")


def engines(case, effort):
    """Our output, and the milliseconds of `ours`, `direct_enqueue` and `direct_graph`."""
    graph = Graph(case["graph"], [make() for make in case["constants"]])
    module = runtime.create_module(quantized(graph, case.get("recipes", {})))
    inputs = {name: make() for name, make in case["inputs"].items()}
    tensors = [cuda.upload(array) for array in inputs.values()]
    (shape,) = module["output_shapes"]([array.shape for array in inputs.values()])
    tensors.append(cuda.empty(shape, "float32"))
    run = module[graph.name]
    run(*tensors)
    output = cuda.download(tensors[-1])
    plan = None if "recipes" in case else parser_plan(case)  # The parser cannot calibrate.
    if plan is None:
        runtime.create_module(graph)[graph.name](*tensors)
        require_agreement(case, output, cuda.download(tensors[-1]), "fp16")
        run(*tensors)
    medians = {"ours": [], "direct_enqueue": [], "direct_graph": []}

    def measure(stream):
        if rival := plan and direct.DirectEngine(plan, inputs, 0, stream):
            require_agreement(case, output, *rival.run().values(), "TensorRT used directly")
        for _ in range(ROUNDS):
            with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda", 0), stream):
                times = effort.sample(lambda: run(*tensors), event_clock(0, stream))
            medians["ours"].append(statistics.median(times))
            if not rival:
                continue
            medians["direct_enqueue"].append(rival.enqueue_speed(effort, 1)["latency_ms"]["median"])
            if replayed := rival.graph_speed(effort, 1):
                medians["direct_graph"].append(replayed["latency_ms"]["median"])

    cuda.function("with_stream")(0, measure)
    require_agreement(case, output, cuda.download(tensors[-1]), "the timed run")
    return output, {name: statistics.median(ms) for name, ms in medians.items() if ms}


def pytorch(case, effort, expected, compiled, device="cuda"):
    """The milliseconds of PyTorch eager, or of torch.compile, with TF32 off as in the engines."""
    import torch

    from benchmarks.gpu import models

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    dtype = torch.float16 if case["precision"] == "fp16" else torch.float32
    model = models.build(case["model"], case["small"])[0].to(device, dtype)
    inputs = [torch.from_numpy(make()).to(device) for make in case["inputs"].values()]
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    if compiled:
        torch.compiler.reset()  # Else it gives up on a class after a few variants.
        model = torch.compile(model, dynamic=False, mode="reduce-overhead")

    def run():
        model(*inputs)

    with torch.no_grad():
        require_agreement(case, expected, model(*inputs).float().cpu().numpy(), "PyTorch")
        return statistics.median(effort.sample(run, event_clock(0)))
