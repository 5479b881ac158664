"""Times the simulator against onnxruntime on one CPU thread. Neither figure is a GPU time.

    python -m benchmarks.simulator [MODEL.onnx ...]

With no file it uses three networks with seeded weights. NVIDIA's ONNX parser makes the TensorRT
network, so no TVM is needed. Exits 1 if a result differs or ResNet-18 misses its target.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import math
import sys
import time

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.drivers.onnx_parser import Parsed, ParserRefuses
from tests.drivers.parsed_program import ParsedProgram

TARGET = 20  # times onnxruntime's time, on ResNet-18


class Model:
    def __init__(self):
        self.nodes, self.weights = [], []
        self.rng = np.random.default_rng(0)

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, fan_in=100):
        return self.constant(self.rng.standard_normal(shape, np.float32) / math.sqrt(fan_in))

    def op(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs, outputs, size, stride=1, groups=1, relu=True):
        depth = inputs // groups
        kernel = self.weight(outputs, depth, size, size, fan_in=depth * size * size)
        attributes = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        y = self.op("Conv", x, kernel, self.weight(outputs), **attributes)
        return self.op("Relu", y) if relu else y

    def dense(self, x, inputs, outputs):
        y = self.op("MatMul", x, self.weight(inputs, outputs, fan_in=inputs))
        return self.op("Add", y, self.weight(outputs))

    def classify(self, x, channels):
        return self.dense(self.op("Flatten", self.op("GlobalAveragePool", x)), channels, 1000)

    def finish(self, shape, y):
        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims)
            for name, dims in (("x", shape), (y, None))
        )
        graph = helper.make_graph(self.nodes, "model", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def resnet18():
    m, channels = Model(), 64
    x = m.op("MaxPool", m.conv("x", 3, 64, 7, 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // channels
        y = m.conv(m.conv(x, channels, width, 3, stride), width, width, 3, relu=False)
        skip = x if stride == 1 else m.conv(x, channels, width, 1, stride, relu=False)
        x, channels = m.op("Relu", m.op("Add", y, skip)), width
    return m.finish([1, 3, 224, 224], m.classify(x, 512))


def mobilenet():
    m, channels = Model(), 32
    x = m.conv("x", 3, 32, 3, 2)
    for width in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 1 if width in (64, channels) else 2
        x = m.conv(m.conv(x, channels, channels, 3, stride, groups=channels), channels, width, 1)
        channels = width
    return m.finish([1, 3, 224, 224], m.classify(x, 1024))


def transformer(layers=6, tokens=256, width=384, heads=6):
    m, x = Model(), "x"

    def split(y, order):
        y = m.op("Reshape", m.dense(y, width, width), m.constant([1, tokens, heads, -1]))
        return m.op("Transpose", y, perm=order)

    def add_and_norm(a, b):
        ones = m.constant(np.ones(width, np.float32))
        return m.op("LayerNormalization", m.op("Add", a, b), ones, m.weight(width))

    for _ in range(layers):
        scores = m.op("MatMul", split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1]))
        scores = m.op("Softmax", m.op("Mul", scores, m.constant(np.float32(0.125))))
        y = m.op("Transpose", m.op("MatMul", scores, split(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        y = m.op("Reshape", y, m.constant([1, tokens, width]))
        x = add_and_norm(x, m.dense(y, width, width))
        x = add_and_norm(x, m.dense(m.op("Gelu", m.dense(x, width, 4 * width)), 4 * width, width))
    return m.finish([1, tokens, width], x)


def least_cpu_time(run, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def measure(model):
    """The simulator's and onnxruntime's seconds, and their difference over the output's scale."""
    try:
        parsed = Parsed(model)
    except ParserRefuses as refusal:
        sys.exit(str(refusal))
    network, data = parsed.network, model.SerializeToString()
    program = ParsedProgram(network)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])

    rng = np.random.default_rng(0)
    feed = {
        name: rng.standard_normal(np.abs(network.get_input(index).shape)).astype(dtype)
        for index, (name, dtype) in enumerate(program.inputs)
    }
    result, expected = program.run(feed)[0], session.run(None, feed)[0]
    return (
        least_cpu_time(lambda: program.run(feed)),
        least_cpu_time(lambda: session.run(None, feed)),
        np.abs(result - expected).max() / np.abs(expected).max(),
    )


def main(paths):
    models = {path: lambda path=path: onnx.load(path) for path in paths} or {
        "ResNet-18": resnet18,
        "MobileNetV1": mobilenet,
        "Transformer, 6 layers, 256 tokens": transformer,
    }
    print("| Network | Simulator | onnxruntime | Ratio | Difference |\n" + "| --- " * 5 + "|")
    failed = False
    for name, make in models.items():
        ours, theirs, difference = measure(make())
        times = f"{ours * 1e3:.0f} ms | {theirs * 1e3:.0f} ms"
        print(f"| {name} | {times} | {ours / theirs:.1f} | {difference:.0e} |", flush=True)
        failed |= not difference < 1e-4 or (name == "ResNet-18" and ours > TARGET * theirs)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
