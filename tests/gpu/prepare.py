"""Writes the prepared cases: python -m tests.gpu.prepare [OUT]. Needs Relay, and no GPU.

The graphs are the partitioner's. The expected values are plain TVM's, on the CPU, or for an ONNX
graph onnxruntime's.
"""

import math
import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import relay

from tests.gpu import bundle
from tests.gpu.checks import PREPARED
from tests.gpu.flow_cases import FLOWS
from tests.harness import TOLERANCE
from tests.hosts.relay.cases import CASES
from tests.importers.onnx.models import reference
from tvm_tensorrt import explain, load_model, partition_for_tensorrt
from tvm_tensorrt.hosts import api


def resnet50():
    """ResNet-50 with its batch norms folded, an image, and the seeds of both."""
    seeds = [bundle.Seeded(0, (1, 3, 224, 224))]

    def weight(*shape):
        deviation = math.sqrt(1.2 / math.prod(shape[1:])) if len(shape) > 1 else 0.05
        seeds.append(bundle.Seeded(len(seeds), shape, deviation))
        return relay.const(seeds[-1].array())

    def conv(x, inputs, outputs, size=1, stride=1):
        kernel = weight(outputs, inputs, size, size)
        y = relay.nn.conv2d(x, kernel, (stride, stride), (size // 2,) * 2, kernel_size=(size, size))
        return relay.nn.bias_add(y, weight(outputs))

    image = relay.var("image", shape=seeds[0].shape)
    x = relay.nn.max_pool2d(relay.nn.relu(conv(image, 3, 64, 7, 2)), 3, 2, padding=1)
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = relay.nn.relu(conv(x, channels, width))
            y = conv(relay.nn.relu(conv(y, width, width, 3, stride)), width, 4 * width)
            x = relay.nn.relu(y + (x if block else conv(x, channels, 4 * width, 1, stride)))
            channels = 4 * width
    x = relay.nn.batch_flatten(relay.nn.global_avg_pool2d(x))
    x = relay.nn.bias_add(relay.nn.dense(x, weight(1000, channels)), weight(1000))
    return tvm.IRModule.from_expr(x), [seeds[0].array()], seeds


def minilm():
    """MiniLM-L6's encoder, a padded sentence of 128 tokens, and the seeds of the weights."""
    length, width, heads, seeds = 128, 384, 12, []

    def weight(*shape, mean=0.0):
        deviation = math.sqrt(1.2 / shape[1]) if len(shape) > 1 else 0.05
        seeds.append(bundle.Seeded(1000 + len(seeds), shape, deviation, mean))
        return relay.const(seeds[-1].array())

    def linear(x, inputs=width, outputs=width):
        return relay.nn.dense(x, weight(outputs, inputs)) + weight(outputs)

    def norm(x):
        return relay.nn.layer_norm(x, weight(width, mean=1.0), weight(width), epsilon=1e-12)

    def by_head(x):
        return relay.transpose(relay.reshape(x, (length, heads, -1)), (1, 0, 2))

    ids, mask = (relay.var(name, shape=(length,), dtype="int64") for name in ("ids", "mask"))
    bias = (relay.const(1.0) - relay.cast(mask, "float32")) * relay.const(-1e4)
    x = norm(relay.take(weight(30522, width), ids, axis=0) + weight(length, width))
    for _ in range(6):
        query, key, value = (by_head(linear(x)) for _ in range(3))
        scores = relay.nn.batch_matmul(query, key) * relay.const((width // heads) ** -0.5)
        mixed = relay.nn.batch_matmul(relay.nn.softmax(scores + bias), value, transpose_b=False)
        x = norm(x + linear(relay.reshape(relay.transpose(mixed, (1, 0, 2)), (length, width))))
        y = linear(x, outputs=4 * width)
        y = y * relay.const(0.5) * (relay.erf(y / relay.const(2**0.5)) + relay.const(1.0))
        x = norm(x + linear(y, inputs=4 * width))
    tokens = np.random.RandomState(0).randint(0, 30522, length, np.int64)
    inputs = [tokens, (np.arange(length) < 100).astype(np.int64)]
    return tvm.IRModule.from_expr(relay.Function([ids, mask], x)), inputs, seeds


def prepared_case(name, module, runs, tolerance, **options):
    """`runs` holds each run's inputs and expected outputs. None unless the module is one region."""
    partitioned = partition_for_tensorrt(module, **options)
    graphs = list(api.region_graphs(partitioned).values())
    if len(graphs) != 1 or explain(partitioned).left_in_tvm:
        return None
    main, calls = partitioned["main"], []
    relay.analysis.post_order_visit(main, lambda e: isinstance(e, relay.Call) and calls.append(e))
    used = [list(main.params).index(argument) for argument in calls[-1].args]
    if len(graphs[0].outputs) != len(getattr(main.ret_type, "fields", [main.ret_type])):
        return None  # TVM itself repeats an output, or hands back an input.
    return {
        "name": name,
        "graph": graphs[0].document,
        "constants": graphs[0].constants,
        "runs": [{"inputs": [xs[i] for i in used], "expected": ys} for xs, ys in runs],
        "tolerance": tolerance,
    }


def operator_cases(cases, compute=True):
    """Each case with static shapes and, where it has sizes that can be unknown, with those."""
    for name, case in cases.items():
        runs = [
            (case.inputs(other), list(map(np.asarray, case.reference(other))) if compute else [])
            for other in (False, True)[: 1 + case.can_be_dynamic]
        ]
        arrays = [array for side in runs[0] for array in side]
        tolerance = max((TOLERANCE.get(array.dtype.name, 1e-4) for array in arrays), default=1e-4)
        tolerance = 5e-3 if name.endswith("/fp8") else tolerance  # Some GPUs sum fp8 in few bits.
        yield prepared_case(name, case.module(), runs[:1], tolerance, use_tf32=False)
        if case.can_be_dynamic:
            module = case.module(dynamic=True)
            yield prepared_case(f"{name}/dynamic", module, runs, tolerance, use_tf32=False)


def onnx_cases(cases, compute=True):
    for name, case in cases.items():
        model = case.model()
        runs = [
            ([*feed.values()], reference(model, feed) if compute else []) for feed in case.feeds()
        ]
        prepared = prepared_case(name, load_model(model), runs, case.tolerance, **case.options)
        assert prepared, f"{name} is not one region"
        yield prepared


def all_cases(compute=True):
    """The cases and their seeds. Without `compute` there are no expected values, which is quick."""
    cases, all_seeds = [], []
    for model in (resnet50, minilm):
        module, inputs, seeds = model()
        all_seeds += seeds
        runs = [(inputs, api.run(api.build(module), inputs) if compute else [])]
        cases += [
            prepared_case(model.__name__, module, runs, 1e-4, use_tf32=False),
            prepared_case(f"{model.__name__}-fp16", module, runs, 2e-2, use_fp16=True),
        ]
        assert all(cases), f"{model.__name__} is not one region"
    cases += onnx_cases(FLOWS, compute)
    offloaded = {name: case for name, case in CASES.items() if not case.left}
    return [*cases, *filter(None, operator_cases(offloaded, compute))], all_seeds


def main(out=PREPARED):
    cases, seeds = all_cases()
    bundle.write(Path(out), cases, seeds)
    print(f"Wrote {len(cases)} cases to {out}: {Path(out).stat().st_size / 2**20:.2f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
