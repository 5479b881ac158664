"""Small models for the tests of calibration."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support import write_onnx

RESIDUAL = """g (float[{0},16,8,8] x) => (float[{0},16] y) {{
    stem = Conv<pads=[1,1,1,1]>(x, k1, b)  r = Relu(stem)
    body = Conv<pads=[1,1,1,1]>(r, k2)  s = Add(body, r)  t = Relu(s)
    p = GlobalAveragePool(t)  f = Flatten(p)  y = Gemm<transB=1>(f, w)
}}"""
MLP = """g (float[{0},128] x) => (float[{0},32] y) {{
    first = MatMul(x, w1)  a = Relu(first)  second = MatMul(a, w2)  b = Relu(second)
    y = MatMul(b, w3)
}}"""


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "float32")


def write(path, graph, **weights):
    """A weight is an array, or the shape of a seeded one."""
    model = onnx.load(write_onnx(path, graph))
    for seed, (name, value) in enumerate(weights.items()):
        if isinstance(value, tuple):
            value = noise(*value, seed=seed) / np.float32(np.sqrt(np.prod(value[1:])))
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    onnx.save(model, path)
    return path


def residual(path, batch=2):
    kernel = (16, 16, 3, 3)
    return write(path, RESIDUAL.format(batch), k1=kernel, k2=kernel, b=(16,), w=(16, 16))


def mlp(path, batch=4, **weights):
    shapes = {"w1": (128, 128), "w2": (128, 128), "w3": (128, 32)}
    return write(path, MLP.format(batch), **shapes | weights)


def error(ours, exact):
    return np.abs(ours.astype("float32") - exact).max() / np.abs(exact.astype("float32")).max()
