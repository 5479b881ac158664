"""Writes layer graphs by hand, and calls their modules."""

import numpy as np
import tvm_ffi

from tvm_tensorrt import runtime
from tvm_tensorrt.ir.graph import FORMAT, VERSION, Graph, numpy_dtype


class Writer:
    def __init__(self, name="region", **options):
        self.document = {"format": FORMAT, "version": VERSION, "name": name, "options": options}
        self.document |= {"inputs": [], "constants": [], "layers": [], "outputs": []}
        self.arrays = []
        self.types = {}

    def _define(self, name, shape, dtype):
        self.types[name] = {"name": name, "dtype": dtype, "shape": list(shape)}
        return self.types[name]

    def input(self, name, shape, dtype="float32", **fields):
        self.document["inputs"].append(self._define(name, shape, dtype) | fields)
        return name

    def constant(self, values, dtype="float32"):
        array = np.asarray(values, numpy_dtype(dtype))
        name = f"c{len(self.arrays)}"
        self.document["constants"].append(self._define(name, array.shape, dtype))
        self.arrays.append(array)
        return name

    def layer(self, kind, inputs, shape=None, dtype=None, weights=None, precise=False, **attrs):
        """Returns the output's name. Its shape and dtype are the first input's unless given."""
        first = self.types[inputs[0]]
        number = len(self.document["layers"])
        shape = first["shape"] if shape is None else shape
        output = self._define(f"t{number}", shape, dtype or first["dtype"])
        self.document["layers"].append(
            {"kind": kind, "name": f"{kind}_{number}", "inputs": inputs, "attrs": attrs}
            | {"weights": weights or {}, "precise": precise, "outputs": [output]}
        )
        return output["name"]

    def binary(self, operation, a, b, shape=None, **fields):
        return self.layer("elementwise", [a, b], shape, operation=operation, **fields)

    def relu(self, x):
        return self.layer("activation", [x], type="relu", alpha=0, beta=0)

    def matmul(self, a, b, shape, op1="none", **fields):
        return self.layer("matrix_multiply", [a, b], shape, op0="none", op1=op1, **fields)

    def conv(self, x, kernel, shape, bias=None):
        attrs = {"stride": [1, 1], "dilation": [1, 1], "groups": 1}
        attrs |= {"pre_padding": [0, 0], "post_padding": [0, 0]}
        weights = {"kernel": kernel, "bias": bias}
        return self.layer("convolution", [x], shape, weights=weights, **attrs)

    def graph(self, *outputs):
        """By default, the output is that of the last layer."""
        last = self.document["layers"][-1]["outputs"][0]["name"]
        return Graph(self.document | {"outputs": list(outputs) or [last]}, self.arrays)

    def module(self, *outputs):
        return runtime.create_module(self.graph(*outputs))


def adder(shape, addend=1.0, fields=None, **options):
    """The graph of x + addend."""
    writer = Writer(**options)
    writer.binary("sum", writer.input("x", shape, **fields or {}), writer.constant(addend))
    return writer.graph()


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def invoke(module, *arrays, name="region"):
    module[name](*map(tvm_ffi.from_dlpack, arrays))


def call(module, *inputs, shape=None, dtype=np.float32):
    """Runs a region with one output, which has the first input's shape unless given."""
    output = np.full(inputs[0].shape if shape is None else shape, 77, dtype)
    invoke(module, *inputs, output)
    return output


def assert_adds(module, shape, addend=1.0):
    x = random(*shape)
    np.testing.assert_allclose(call(module, x), x + np.float32(addend), rtol=1e-6)


def builds(module):
    return runtime.stats(module)["builds"]
