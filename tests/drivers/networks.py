"""Writes networks, as drivers receive them, by hand."""

import copy

import numpy as np

from tvm_tensorrt.ir.graph import FORMAT, VERSION, Graph, all_layers, numpy_dtype
from tvm_tensorrt.runtime.drivers.builder import build
from tvm_tensorrt.runtime.simulator import SimulatedEngine


def packed(array):
    """The bytes of a constant."""
    data = array.ravel().view(np.uint8)
    if array.dtype.name not in ("int4", "float4_e2m1fn"):
        return data
    return np.packbits(np.unpackbits(data[:, None], 1, 4, "little"), bitorder="little")


class Net:
    def __init__(self, **options):
        self.document = {
            "format": FORMAT,
            "version": VERSION,
            "name": "region",
            "options": {"tf32": False, "workspace": None, **options},
            "inputs": [],
            "constants": [],
            "layers": [],
            "outputs": [],
        }
        self.arrays = []
        self.types = {}
        self.layers = self.document["layers"]  # where the next one goes
        self.count = 0

    def input(self, dtype, shape, low=1, high=8, **fields):
        """An unknown dimension ranges from `low` to `high`."""
        name = f"x{len(self.document['inputs'])}"
        if -1 in shape:
            bounds = {"min": low, "opt": high, "max": high}
            fields["profile"] = {k: [v if n < 0 else n for n in shape] for k, v in bounds.items()}
        entry = self.types[name] = {"name": name, "dtype": dtype, "shape": list(shape)}
        self.document["inputs"].append({**entry, **fields})
        return name

    def weight(self, array):
        name = f"c{len(self.arrays)}"
        entry = {"name": name, "dtype": array.dtype.name, "shape": list(array.shape)}
        self.document["constants"].append(entry)
        self.arrays.append(np.array(array, order="C"))
        return name

    def constant(self, values, dtype=None):
        array = np.asarray(values, dtype and numpy_dtype(dtype))
        return self.layer("constant", [], array.shape, array.dtype.name, {"values": array})

    def layer(self, kind, inputs, shape, /, dtype=None, weights=None, **attrs):
        """Returns the output's name. Its dtype is the first input's unless given."""
        name = self._name(kind)
        dtypes = [dtype or self.types[inputs[0]]["dtype"]] + ["int32"] * (kind == "topk")
        outputs = [
            {"name": f"{name}.{i}", "dtype": dtype, "shape": list(shape)}
            for i, dtype in enumerate(dtypes)
        ]
        entry = {"kind": kind, "name": name, "inputs": inputs, "attrs": attrs, "outputs": outputs}
        if weights:
            entry["weights"] = {role: self.weight(array) for role, array in weights.items()}
        (self.document["layers"] if kind == "constant" else self.layers).append(entry)
        self.types.update((output["name"], output) for output in outputs)
        return outputs[0]["name"]

    def _name(self, kind):
        self.count += 1
        return f"{kind}_{self.count - 1}"

    def _declare(self, like, shape=list):
        name = self._name("value")
        self.types[name] = {**self.types[like], "name": name}
        self.types[name]["shape"] = shape(self.types[like]["shape"])
        return self.types[name]

    def _block(self, body, inputs):
        outer, self.layers = self.layers, []
        outputs = list(body(*(x["name"] for x in inputs)))
        block = {"inputs": inputs, "layers": self.layers, "outputs": outputs}
        self.layers = outer
        return block

    def _control(self, kind, inputs, blocks, outputs, **attrs):
        entry = {"kind": kind, "name": self._name(kind), "inputs": inputs, "attrs": attrs}
        self.layers.append({**entry, "blocks": blocks, "outputs": outputs})
        return [output["name"] for output in outputs]

    def conditional(self, condition, captured, *sides):
        """A side, like a body below, is a function from the block's inputs to its outputs."""
        blocks = [self._block(side, [*map(self._declare, captured)]) for side in sides]
        outputs = [*map(self._declare, blocks[0]["outputs"])]
        return self._control("conditional", [condition, *captured], blocks, outputs)

    def scan(self, count, carried, scanned, captured, body, reverse=False):
        rows = [self._declare(x, lambda shape: shape[1:]) for x in scanned]
        inputs = [*map(self._declare, carried), *rows, *map(self._declare, captured)]
        block, length = self._block(body, inputs), self.types[scanned[0]]["shape"][0]
        stacks = [
            self._declare(x, lambda s: [length, *s]) for x in block["outputs"][len(carried) :]
        ]
        attrs = {"carried": len(carried), "scanned": len(scanned), "reverse": reverse}
        outputs = [*map(self._declare, carried), *stacks]
        return self._control(
            "scan", [count, *carried, *scanned, *captured], [block], outputs, **attrs
        )

    def loop(self, carried, captured, body):
        block = self._block(body, [*map(self._declare, carried + captured)])
        outputs = [*map(self._declare, carried)]
        return self._control("while", carried + captured, [block], outputs, carried=len(carried))

    def finish(self, *outputs):
        """Marks the outputs: by default, those of the last layer."""
        last = [output["name"] for output in self.document["layers"][-1]["outputs"]]
        self.document["outputs"] = list(outputs) or last
        return self

    @property
    def constants(self):
        return [packed(array) for array in self.arrays]

    def graph(self):
        """The graph that the runtime would resolve into this network."""
        layers = self.document["layers"]
        constants = {
            layer["outputs"][0]["name"]: layer["weights"]["values"]
            for layer in layers
            if layer["kind"] == "constant"
        }
        layers = copy.deepcopy([layer for layer in layers if layer["kind"] != "constant"])
        for layer in all_layers({"layers": layers}):
            layer["inputs"] = [constants.get(name, name) for name in layer["inputs"]]
        options = {"fp16": False, "implicit_batch": False, "export": "both"}
        options.update(self.document["options"])
        return Graph({**self.document, "layers": layers, "options": options}, self.arrays)

    def build(self):
        return bytes(build(self.document, self.constants)[0])

    def simulate(self, *inputs, context=None):
        context = context or SimulatedEngine(self.document, self.constants).create_context()
        inputs = [np.array(array, order="C") for array in inputs]
        shapes = context.set_shapes([array.shape for array in inputs])
        outputs = [
            np.empty(shape, numpy_dtype(self.types[name]["dtype"]))
            for name, shape in zip(self.document["outputs"], shapes, strict=True)
        ]
        context.enqueue([array.ctypes.data for array in inputs + outputs], 0)
        return outputs
