import math

import numpy as np
import onnx
import pytest

from tests.support import MODELS, assert_close, own_registries, run_plain, write_onnx  # noqa: F401
from tvm_tensorrt import ModelError, load_model, register_operator
from tvm_tensorrt.importers import read_model
from tvm_tensorrt.importers.onnx import convert

X = np.random.default_rng(0).standard_normal((2, 6)).astype("float32")


def test_a_definition_from_python_and_its_call_alone():
    with pytest.raises(ModelError, match=r"(?s)c_custom.onnx.*'ScaledTanh'.*op, x, \*, alpha"):
        load_model(MODELS / "c_custom.onnx")
    register_operator("ScaledTanh")(lambda op, x, *, alpha: op.Mul(alpha, op.Tanh(x)))
    model, recorded = read_model(MODELS / "c_custom.onnx"), np.load(MODELS / "c_custom.npz")
    assert_close(run_plain(model.module, recorded["x"])[0], recorded["y"])
    (call,) = model.custom_operators
    assert call.operator == "ScaledTanh"
    assert_close(
        run_plain(convert(onnx.load_from_string(call.serialized)), X[:1])[0], 1.5 * np.tanh(X[:1])
    )


def test_chained_calls_with_several_outputs_shapes_and_attributes(tmp_path):
    graph = """g (float[n,6] x) => (float[n,3] y) {
        a, b = acme.Halves<axis = 1, ignored = "yes">(x)
        s = Sub(a, b)
        t = acme.Blend<mode = "mean", weights = [1.0, 2.0, 3.0]>(s, a)
        y = acme.Blend<mode = "max", weights = [1.0, 1.0, 0.5]>(t, t)
    }"""

    @register_operator("acme.Halves")
    def halves(op, x, axis):
        assert x.shape == (2, 6) and x.dtype == np.float32
        return op.Split(x, [x.shape[axis] // 2] * 2, axis=axis, outputs=2)

    @register_operator("Blend")
    def blend(op, a, b, **attributes):
        assert a.shape == (2, 3)
        mixed = (a + b) / 2 if attributes["mode"] == "mean" else op.Max(a, 1 - b)
        return np.array(attributes["weights"]) * -op.LeakyRelu(mixed, alpha=1)

    module = load_model(write_onnx(tmp_path / "m.onnx", graph), {"x": (2, 6)})
    t = -(2 * X[:, :3] - X[:, 3:]) / 2 * [1, 2, 3]
    assert_close(run_plain(module, X)[0], -np.maximum(t, 1 - t) * [1, 1, 0.5])


def test_gelu_as_tf2onnx_leaves_it_needs_no_definition(tmp_path):
    graph = """g (float[2,6] x) => (float[2,6] a, float[2,6] b, float[2,6] c) {
        a = Erfc(x)  b = TFL_GELU<approximate = 0>(x)  c = TFL_GELU<approximate = 1>(x) }"""
    model = read_model(write_onnx(tmp_path / "m.onnx", graph))
    erfc, exact, approximate = run_plain(model.module, X)
    assert_close(erfc, np.vectorize(math.erfc)(X))
    assert_close(exact, X / 2 * np.vectorize(math.erfc)(-X / 2**0.5))
    assert 1e-5 < np.abs(approximate - exact).max() < 5e-4
    assert not model.custom_operators


@pytest.mark.once
@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        (lambda op, x: None, "must return 1 tensor"),
        (lambda op, x: (x, x), "must return 1 tensor"),
        (lambda op, x: op.Tanhh(x), "no operator Tanhh"),
        (lambda op, x: op.tanh(x), "capital"),
        (lambda op, x, beta: x, "beta"),
        (lambda op, x: op.Softmax(x, axes=1), "axes"),
        (lambda op, x: op.Transpose(x), r"returns float32\[6, 1\], but the model expects"),
        (lambda op, x: op.Cast(x, to=np.int32), "returns int32"),
        (lambda op, x: op.Cast(x, to=np.int32) * 0.5, "cannot combine int32 with 0.5"),
        (lambda op, x: x if x else -x, "op.Where"),
    ],
)
def test_a_faulty_definition_is_refused(tmp_path, definition, cause):
    graph = "g (float[1,6] x) => (float[1,6] y) { y = acme.ScaledTanh<alpha = 1.5>(x) }"
    register_operator("ScaledTanh")(definition)
    with pytest.raises(ModelError, match=f"(?s)definition of ScaledTanh.*{cause}"):
        load_model(write_onnx(tmp_path / "m.onnx", graph))
