"""Takes a small ONNX graph through a library, and compares each call with onnxruntime's."""

from dataclasses import dataclass, field

import numpy as np
import onnx

from tests.documented import undocumented
from tests.harness import assert_close
from tests.importers.onnx.models import parse, randoms, reference
from tvm_tensorrt import compile_model, load_library, load_model, partition_for_tensorrt
from tvm_tensorrt.hosts import api

FAR = 2**63 - 1


@dataclass
class Small:
    """A call lists the inputs. A tuple, there or in `weights`, is the shape of random floats."""

    text: str
    calls: list
    weights: dict = field(default_factory=dict)
    left: tuple | None = ()  # the op types that stay in TVM, or None where that does not matter
    options: dict = field(default_factory=dict)
    tolerance: float = 1e-4

    def model(self):
        weights = {k: _array(v, i) for i, (k, v) in enumerate(self.weights.items())}
        return parse(self.text, 18, **weights)

    def feeds(self):
        names = [value.name for value in self.model().graph.input]
        return [
            {name: _array(x, seed) for seed, (name, x) in enumerate(zip(names, call, strict=True))}
            for call in self.calls
        ]

    def compile(self, folder):
        onnx.save(self.model(), folder / "m.onnx")
        report = compile_model(folder / "m.onnx", folder / "m.so", **self.options)
        if self.left is not None:
            assert tuple(left.operator for left in report.left_in_tvm) == self.left, str(report)
            assert self.left or len(report.regions) == 1, str(report)
        return load_library(folder / "m.so")

    def check(self, folder):
        library = self.compile(folder)
        for feed in self.feeds():
            expected = reference(self.model(), feed)
            assert_close(list(library.run(feed).values()), expected, self.tolerance)

    def layer_kinds(self, folder):
        """Of the outermost layers, after `check`."""
        module = partition_for_tensorrt(load_model(folder / "m.onnx"))
        graphs = api.region_graphs(module).values()
        assert not any(map(undocumented, graphs))
        return [layer["kind"] for graph in graphs for layer in graph.document["layers"]]


def _array(x, seed):
    return np.asarray(randoms(*x, seed=seed) / 2) if isinstance(x, tuple) else np.asarray(x)
