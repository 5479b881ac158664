"""Four reports from users, each from the original file to the result of a compiled library."""

import json
from pathlib import Path

import numpy as np
import pytest

import tvm_tensorrt
from tests.support import MODELS, SCALED_TANH, TENSORFLOW, assert_close, needs_tensorflow

pytestmark = needs_tensorflow


def compile_to_one_engine(cli, model, *flags):
    report = cli("compile", MODELS / model, "-o", "m.so", "--json", "--save-plans", "p", *flags)
    report = report.ok().json
    assert (report["regions"], report["left_in_tvm"]) == (1, 0)
    assert Path(report["plans"][0]).stat().st_size > 1000


def run_library(cli, inputs):
    np.savez("in.npz", **inputs)
    cli("run", "m.so", "--inputs", "in.npz", "-o", "out.npz", "--simulate").ok()
    with np.load("out.npz") as outputs:
        return dict(outputs)


def assert_as_tensorflow(cli, model, *flags, given="x", returned=None):
    compile_to_one_engine(cli, model, *flags)
    recorded = np.load(MODELS / f"{Path(model).stem}.npz")
    ((name, result),) = run_library(cli, {given: recorded["x"]}).items()
    assert returned in (None, name)
    assert_close(result, recorded["y"])


def test_saved_model_with_resource_variables(cli):
    cli("compile", MODELS / "a_resource", "-o", "m.so").refused("a_resource", "'x'", "--shape x=")
    assert_as_tensorflow(cli, "a_resource", "--shape", "x=2,8", returned="y")


def test_unfrozen_graph_and_hash_table_say_what_to_do(cli):
    unfrozen = cli("compile", MODELS / "a_resource_unfrozen.pb", "-o", "m.so")
    unfrozen.refused("a_resource_unfrozen.pb", "not frozen", "SavedModel's folder")
    table = cli("compile", TENSORFLOW / "hash_table", "-o", "m.so")
    table.refused("hash_table", "hash table", "before the model")


@pytest.mark.parametrize("model", ["b_bn.pb", "b_bn_training.pb"])
def test_fused_batch_norm(cli, model):
    assert_as_tensorflow(cli, model, returned="y")


def test_training_operators_left_in_the_graph(cli):
    whole = cli("compile", MODELS / "b_train_ops.pb", "-o", "m.so")
    whole.refused("b_train_ops.pb", "--input-names batch:0", "'y'")
    cut = ("--input-names", "batch:0", "--output-names", "y:0")
    assert_as_tensorflow(cli, "b_train_ops.pb", *cut, given="batch:0", returned="y:0")


def test_custom_operator_from_a_plugin(cli):
    refusal = cli("compile", MODELS / "c_custom.tflite", "-o", "m.so")
    refusal.refused("c_custom.tflite", "'ScaledTanh'", "--plugin", "alpha")
    Path("plugin.py").write_text(SCALED_TANH)
    assert_as_tensorflow(cli, "c_custom.tflite", "--plugin", "plugin.py")


@pytest.mark.parametrize("subject", ["model", "library"])
def test_custom_operator_is_profiled_by_name(cli, subject):
    Path("plugin.py").write_text(SCALED_TANH)
    what = (MODELS / "c_custom.tflite", "--plugin", "plugin.py")
    if subject == "library":
        cli("compile", *what, "-o", "m.so").ok()
        tvm_tensorrt.importers.custom.DEFINITIONS.clear()
        what = ("m.so",)
    result = cli("bench", *what, "--profile", "--repeat", 3, "-o", "bench.json").ok()
    assert "ScaledTanh" in result.out
    (row,) = json.loads(Path("bench.json").read_text())["profile"]["custom_operators"]
    assert row["operator"] == "ScaledTanh" and row["ms"] > 0


@pytest.mark.parametrize("model", ["d_dense.keras", "e_cnn.keras", "e_cnn.tflite"])
def test_keras_models_are_one_engine(cli, model):
    assert_as_tensorflow(cli, model)


@pytest.mark.parametrize(("case", "shape"), [("d_dense", "x=?,113"), ("e_cnn", "x:1..4x16x16x3")])
def test_keras_models_with_an_unknown_batch(cli, case, shape):
    compile_to_one_engine(cli, f"{case}.keras", "--shape", shape)
    recorded = np.load(MODELS / f"{case}.npz")
    batch = np.concatenate([-recorded["x"], recorded["x"], 2 * recorded["x"]])
    (result,) = run_library(cli, {"x": batch}).values()
    assert len(result) == 3 and not np.allclose(result[0], result[1])
    assert_close(result[1:2], recorded["y"])


@pytest.mark.parametrize(
    ("model", "flags", "framework"),
    [
        ("a_resource", ["--shape", "x=3,8"], "TensorFlow"),
        ("b_bn_training.pb", ["--shape", "x=2,8,8,3"], "TensorFlow"),
        ("d_dense.keras", [], "Keras"),
        ("b_train_ops.tflite", [], None),
        ("d_dense.tflite", [], "TFLite"),
    ],
)
def test_check_uses_the_models_own_framework(cli, model, flags, framework):
    report = cli("check", MODELS / model, *flags, "--simulate", "--json").ok().json
    first, second = (comparison["reference"] for comparison in report["comparisons"])
    assert first == "plain TVM" and framework in (None, second)
