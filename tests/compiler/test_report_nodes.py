"""A report on a model's file speaks of that file's nodes, and its remedies work."""

import numpy as np
import onnx
import pytest

from tvm_tensorrt import explain, load_model

pytestmark = pytest.mark.usefixtures("simulate")


def saved(folder, text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def listed(report):
    return {node.name: (node.operator, node.region is not None) for node in report.nodes}


CHAIN = """(float[N,4] x) => (float[N,4] y) {
    ["/block.0/gate"] a = HardSigmoid(x)
    ["/block.0/rest: é"] b = Mod<fmod=1>(a, x)
    y = LogSoftmax(b)
}"""


def test_a_node_counts_once_however_many_calls_it_becomes(tmp_path):
    report = explain(load_model(saved(tmp_path, CHAIN)))
    assert listed(report) == {
        "/block.0/gate": ("HardSigmoid", True),
        "/block.0/rest: é": ("Mod", False),
        "y": ("LogSoftmax", True),
    }
    assert [node.inputs for node in report.nodes][1] == ["/block.0/gate", "x"]
    assert [region.operators for region in report.regions] == [["HardSigmoid"], ["LogSoftmax"]]
    assert str(report).startswith("2 regions with 2 of 3 operators; 1 left in TVM")


@pytest.mark.parametrize("kept", ["HardSigmoid", "/block.0/gate"])
def test_keep_in_tvm_takes_the_reports_names(tmp_path, kept):
    report = explain(load_model(saved(tmp_path, CHAIN)), keep_in_tvm=[kept])
    assert [left.name for left in report.left_in_tvm] == ["/block.0/gate", "/block.0/rest: é"]


def test_a_size_from_data_names_its_node_and_a_remedy_that_works(tmp_path):
    path = saved(
        tmp_path, "(float[2,6] x, int64[2] to) => (float[?,?] y) {a=Reshape(x,to) y=Exp(a)}"
    )
    (left,) = explain(load_model(path)).left_in_tvm
    assert (left.operator, left.name) == ("Reshape", "a") and "params=" in left.remedy
    assert not explain(load_model(path), params={"to": np.int64([3, 4])}).left_in_tvm


BRANCHES = """(float[N,4] x, bool c) => (float[?,4] y) {
    [choice] y = If(c) <then_branch = t() => (float[?,4] p) { [once] p = Selu(x) },
        else_branch = e() => (float[?,4] q) { [twice] q = Concat<axis=0>(x, x) }>
}"""


def test_the_nodes_inside_a_branch_are_listed(tmp_path):
    report = explain(load_model(saved(tmp_path, BRANCHES)))
    assert listed(report) == {
        "choice": ("If", False),
        "once": ("Selu", True),
        "twice": ("Concat", True),
    }


def test_a_recurrent_layer_is_one_node(tmp_path):
    text = """(float[S,1,2] x) => (float[S,1,1,1] y)
        <float[1,4,2] w = {1,2,3,4,5,6,7,8}, float[1,4,1] r = {1,2,3,4}>
        { [memory] y = LSTM<hidden_size=1>(x, w, r) }"""
    assert listed(explain(load_model(saved(tmp_path, text)))) == {"memory": ("LSTM", True)}
