"""TensorRT may pick any of several equal values, and the results must not show which."""

import numpy as np
import pytest

from tests.importers.onnx.models import Graph, assert_matches
from tvm_tensorrt import explain
from tvm_tensorrt.importers.onnx import convert
from tvm_tensorrt.runtime.simulator.reader import KERNELS, axes_of


@pytest.fixture
def shuffled_ties(simulate, monkeypatch):
    class_name, kernel = KERNELS["TOPK"]

    def shuffled(layer, x):
        (axis,) = axes_of(layer.axes)
        order = np.random.default_rng(0).permutation(x.shape[axis])
        values, indices = kernel(layer, x.take(order, axis))
        return values, order[indices]

    monkeypatch.setitem(KERNELS, "TOPK", (class_name, shuffled))


def test_of_equal_values_top_k_takes_the_first(shuffled_ties):
    def tied(*shape):
        return np.random.default_rng(shape).integers(0, 4, shape)

    graph = Graph()
    x = graph.input(tied(3, 40).astype("float32"), ["N", "L"])
    whole = graph.input(tied(20, 2, 1, 1, 2).astype("int32"))
    for k, largest in ((1, 1), (2, 0), (17, 1), (30, 0)):
        graph.add("TopK", x, [k], largest=largest, outputs=2)
    graph.add("TopK", whole, [20], axis=0, outputs=2)
    model = graph.model()
    assert not explain(convert(model)).left_in_tvm
    same = graph.feeds | {x: np.full((1, 30), -np.inf, "float32")}
    assert_matches(model, graph.feeds, same, offload=True)
