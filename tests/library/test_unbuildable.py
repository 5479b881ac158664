"""Operators that have a lowering, and that TensorRT then cannot build."""

import contextlib
import re

import numpy as np
import pytest

import tvm_tensorrt
from tests.support import assert_close, write_onnx
from tvm_tensorrt import layers, runtime
from tvm_tensorrt.library import building

pytestmark = pytest.mark.usefixtures("simulate")

# Names that differ by a number alone, as a layer's does from its operator's.
GRAPH = """g (float[{0},4] x) => (float[{0},3] y) <int64[1] one = {{1}}, int64[1] four = {{4}}> {{
    t = Tanh(x)  cut = Slice(t, one, four, one)  t_1 = Tanh(cut)  e = Exp(t_1)  t_2 = Tanh(e)
    y = Neg(t_2)
}}"""
X = np.linspace(-2, 2, 8, dtype="float32").reshape(2, 4)


@pytest.fixture
def refused_tanh():
    """On rows of 3, it asks for the hyperbolic sine of integers."""

    @tvm_tensorrt.register_lowering("tanh")
    def tanh(x):
        if x.shape[-1] != 3:
            return layers.activation("tanh", x)
        whole = layers.cast(x, "int32")
        return layers.cast(
            layers.add_layer("unary", [whole], "int32", x.shape, operation="sinh"), x.dtype
        )


@pytest.fixture
def steps():
    return []


@pytest.fixture
def compiled(tmp_path, steps):
    def progress(step):
        steps.append(step)
        return contextlib.nullcontext()

    def run(batch=2, **options):
        model = write_onnx(tmp_path / "m.onnx", GRAPH.format(batch))
        return tvm_tensorrt.compile_model(model, tmp_path / "m.so", progress=progress, **options)

    return run


@pytest.mark.parametrize("batch", [2, "N"])
@pytest.mark.parametrize("names_layer", [True, False])
def test_they_alone_stay_in_tvm_with_the_reason(
    tmp_path, monkeypatch, refused_tanh, compiled, steps, batch, names_layer
):
    if not names_layer:
        monkeypatch.setattr(building._Region, "operator_of", lambda *_: None)
    with pytest.warns(UserWarning, match=r"tanh \(t_1\) stays in TVM, like 1 more"):
        report = compiled(batch)
    assert [left.name for left in report.left_in_tvm] == ["t_1", "t_2"]
    assert all(re.match("TensorRT cannot build it: .*Error", x.reason) for x in report.left_in_tvm)
    assert len(report.regions) == 3 and steps.count("Partitioning") == 2
    y = tvm_tensorrt.load_library(tmp_path / "m.so").run({"x": X})["y"]
    assert_close(y, -np.tanh(np.exp(np.tanh(np.tanh(X)[:, 1:]))))


def test_explain_lists_them_when_it_builds(cli, refused_tanh):
    write_onnx("m.onnx", GRAPH.format(2))
    assert "explain --build" in cli("compile", "m.onnx", "-o", "m.so").ok().out
    assert "(t_2): TensorRT cannot build it" in cli("explain", "m.onnx", "--build").ok().out


def test_a_model_that_builds_is_built_once(monkeypatch, compiled):
    create, created = runtime.create_module, []
    monkeypatch.setattr(runtime, "create_module", lambda g: created.append(g.name) or create(g))
    assert not compiled().left_in_tvm and len(created) == 1


@pytest.mark.parametrize(
    ("cause", "always"),
    [("Error Code 2: OutOfMemory", False), ("insufficient workspace", False), ("bad flag", True)],
)
def test_a_failure_that_no_operator_causes_stays_an_error(
    tmp_path, monkeypatch, compiled, steps, cause, always
):
    create = runtime.create_module

    def failing(graph):
        if always or graph.name != "trial":
            subject = "TensorRT cannot build layer exp:e (unary)"
            raise RuntimeError(f"TensorRT region '{graph.name}': {subject}: {cause}")
        return create(graph)

    monkeypatch.setattr(runtime, "create_module", failing)
    with pytest.raises(Exception, match=cause):
        compiled()
    assert steps.count("Partitioning") == 1 and not (tmp_path / "m.so").exists()
