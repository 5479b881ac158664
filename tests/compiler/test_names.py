"""A plan's tensors carry the model's own names."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.compiler.either import case, op
from tests.harness import T, assert_close, run
from tvm_tensorrt import build_engines, load_model, load_region, partition_for_tensorrt

pytestmark = pytest.mark.usefixtures("simulate")
X = T(2, 3).array()


@pytest.fixture
def partition(tmp_path):
    def partition(inputs, nodes, outputs, shapes=None, **options):
        def declare(name):
            return helper.make_tensor_value_info(name, 1, (shapes or {}).get(name, [2, 3]))

        nodes = [helper.make_node(kind, given, [y], name=y) for kind, given, y in nodes]
        graph = helper.make_graph(nodes, "g", [*map(declare, inputs)], [*map(declare, outputs)])
        onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
        return partition_for_tensorrt(load_model(tmp_path / "m.onnx"), **options)

    return partition


def names(mod, symbol=None):
    region = load_region(mod, symbol)
    return [[spec["name"] for spec in side] for side in (region.inputs, region.outputs)]


@pytest.mark.parametrize("use_fp16", [False, True])
@pytest.mark.parametrize(
    ("a", "b", "y", "z"),
    [
        ("input.1", "onnx::Conv_0", "495", "/head/Softmax:0"),
        ("画像", "音声", "größe 😀", 'a "b"\\'),
        ("t3", "c0", "t2", "result"),
        ("x" * 300, "x" * 301, "output", "output_1"),
    ],
    ids=["exporters", "non-ascii", "internal", "long"],
)
def test_a_plan_has_the_files_names(partition, a, b, y, z, use_fp16):
    nodes = [("Sub", [a, b], "d"), ("Relu", ["d"], z), ("Tanh", ["d"], y)]
    mod = partition([a, b], nodes, [y, z], use_fp16=use_fp16)
    assert names(mod) == [[a, b], [y, z]]
    assert_close(run(mod, [X, -X]), [np.tanh(2 * X), np.maximum(2 * X, 0)], 1e-2)
    (plan,) = build_engines(mod).values()
    for name in (a, b, y, z):
        assert name.encode() in plan


def test_a_tensor_with_several_names_keeps_the_first(partition):
    nodes = [("Relu", ["x"], "y"), ("Identity", ["y"], "again"), ("Identity", ["x"], "same")]
    mod = partition(["x"], nodes, ["same", "y", "x", "again", "y"])
    assert names(mod) == [["x"], ["y"]]
    y = np.maximum(X, 0)
    assert_close(run(mod, [X]), [X, y, X, y, y])


def test_regions_agree_on_what_passes_between_them(partition):
    nodes = [("Relu", ["x"], "y.0"), ("Sin", ["y.0"], "y.1"), ("Add", ["y.0", "y.1"], "y.2")]
    mod = partition(["x"], nodes, ["y.2", "y.1", "y.0"], keep_in_tvm=["sin"])
    assert names(mod, "tensorrt_main_0") == [["x"], ["y.0"]]
    assert names(mod, "tensorrt_main_1") == [["y.0", "y.1"], ["y.2"]]


def test_dimensions_with_non_ascii_names_stay_apart(partition):
    nodes = [("Relu", ["x"], "y")]
    mod = partition(["x"], nodes, ["y"], shapes=dict.fromkeys("xy", ("行", "列")))
    assert names(mod) == [["x"], ["y"]]
    assert_close(run(mod, [X]), [np.maximum(X, 0)])


def test_a_module_written_by_hand_has_its_variables_names():
    inputs, outputs = names(partition_for_tensorrt(case(op.add, T(2), T(2)).module()))
    assert inputs == ["x0", "x1"]
    assert len(outputs) == 1
