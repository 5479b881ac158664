"""Small files that would grow past the limits. Without the checks, these would run for hours."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tvm_tensorrt
from tests.support import own_registries, run_plain, write_onnx  # noqa: F401
from tvm_tensorrt import ModelError, load_model
from tvm_tensorrt.importers import limits
from tvm_tensorrt.importers.onnx import walker

HEADER = '<domain: "acme", opset_import: ["": 17, "acme": 1]>'


def functions(count, body="t = acme.F{0}(a) b = acme.F{0}(t)", first="b = Neg(a)"):
    text = f"g (float[2] x) => (float[2] y) {{ m = acme.F{count}(x) y = Identity(m) }}"
    bodies = [first, *(body.format(level) for level in range(count))]
    return text + "".join(f"{HEADER} F{i} (a) => (b) {{ {b} }}" for i, b in enumerate(bodies))


def loop(result, start, inner, name):
    return f"""{result} = Loop(n, yes, {start}) <body = {name} (int64 i{name}, bool c{name},
        float[2] {name}) => (bool k{name}, float[2] r{name}) {{
        k{name} = Identity(c{name}) {inner} }}>"""


def looping(steps, body):
    constants = f"<int64 n = {{{steps}}}, bool yes = {{1}}>"
    return f"g (float[2] x) => (float[2] y) {constants} {{ {body} }}"


@pytest.fixture
def converted(monkeypatch):
    """The nodes that the importer has started on."""
    convert, seen = walker.Walker._convert, []
    monkeypatch.setattr(walker.Walker, "_convert", lambda *a: seen.append(a[1]) or convert(*a))
    return seen


@pytest.mark.parametrize("way", ["plain", "cut", "custom operator"])
def test_functions_that_double_are_refused_before_anything_expands_them(tmp_path, converted, way):
    tvm_tensorrt.register_operator("Mine")(lambda op, x: op.Neg(x))
    first = "b = acme.Mine(a)" if way == "custom operator" else "b = Neg(a)"
    path = write_onnx(tmp_path / "m.onnx", functions(22, first=first))
    with pytest.raises(ModelError, match=r"m\.onnx: .*100,000 nodes once its functions"):
        load_model(path, outputs=["m"] if way == "cut" else None)
    assert not converted


def test_a_graph_that_doubles_as_it_is_passed_down(tmp_path, converted):
    twice = "If(a) <then_branch: graph = @g, else_branch: graph = @g>"
    text = "g (bool x) => (bool y) { y = acme.F22 <g = s () => (bool r) { r = Not(x) }> (x) }"
    text += f"{HEADER} F0 <g> (a) => (b) {{ b = {twice} }}"
    for i in range(22):
        call = f"acme.F{i} <g = s () => (bool r) {{ r = {twice} }}> (a)"
        text += f"{HEADER} F{i + 1} <g> (a) => (b) {{ b = {call} }}"
    with pytest.raises(ModelError, match="100,000 nodes"):
        load_model(write_onnx(tmp_path / "m.onnx", text))
    assert not converted


def test_nesting_is_allowed_up_to_its_limit(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", functions(62, "b = acme.F{0}(a)"))
    assert run_plain(load_model(path), np.float32([1, 2]))[0].tolist() == [-1, -2]
    for count in (63, 2000):
        with pytest.raises(ModelError, match="nest more than 64"):
            load_model(write_onnx(path, functions(count, "b = acme.F{0}(a)")))


@pytest.mark.parametrize(
    "text",
    [
        looping(1000, loop("y", "x", loop("ra", "a", "rb = Neg(b)", "b"), "a")),
        looping(10**12, loop("y", "x", "ra = Neg(a)", "a")),
        """g (float[1000,1000] x) => (y) { y = Scan(x) <num_scan_inputs = 1, body =
        a (row) => (r) { r = Scan(row) <num_scan_inputs = 1, body =
        b (e) => (s) { s = Neg(e) }> }> }""",
    ],
    ids=["nested loops", "long loop", "nested scans"],
)
def test_a_huge_loop_is_converted_once(tmp_path, converted, text):
    load_model(write_onnx(tmp_path / "m.onnx", text))
    assert len(converted) < 6


def test_loops_that_are_unrolled_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 50)
    growing = "ra = Concat<axis=0>(a, x)"
    first = loop("m", "x", growing, "a")
    path = write_onnx(tmp_path / "m.onnx", looping(15, first + "y = Identity(m)"))
    assert run_plain(load_model(path), np.float32([1, 2]))[0].tolist() == [1, 2] * 16
    second = loop("y", "m", "rb = Concat<axis=0>(b, x)", "b")
    with pytest.raises(ModelError, match="more than 50 nodes"):
        load_model(write_onnx(path, looping(15, first + second)))


@pytest.mark.parametrize("as_node", [False, True])
def test_a_sparse_tensor_is_not_filled_in_past_the_limit(tmp_path, as_node):
    path = write_onnx(tmp_path / "m.onnx", "g (float x) => (y) { y = Add(x, w) }")
    parts = (numpy_helper.from_array(a, "w") for a in (np.float32([1]), np.int64([0])))
    sparse, model = helper.make_sparse_tensor(*parts, [2**15, 2**15]), onnx.load(path)
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    onnx.save(model, path)
    with pytest.raises(ModelError, match=r"'w'.*the limit is 268,435,456"):
        load_model(path)


def test_declared_sizes(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", "g (float[2097152,2097152] x) => (y) { y = Neg(x) }")
    with pytest.raises(ModelError, match=r"x: float32.*2\^40 elements"):
        load_model(path)
    with pytest.raises(ModelError, match=r"'x'.*the limit is 268,435,456"):
        load_model(path, constants={"x": 1})
