import shutil

import numpy as np
import pytest

from tests.support import MODELS, TENSORFLOW, assert_close, needs_tensorflow, run_plain
from tvm_tensorrt import ModelError, load_model
from tvm_tensorrt.importers import read_model
from tvm_tensorrt.importers.tensorflow import process

pytestmark = needs_tensorflow


def assert_as_recorded(model, case):
    recorded = np.load(TENSORFLOW / f"{case}.npz")
    arrays = [recorded[spec.name] for spec in model.inputs]
    for results in (run_plain(model.module, *arrays), model.frameworks[0].run(arrays)):
        for spec, result in zip(model.outputs, results, strict=True):
            assert_close(result, recorded[f"expected/{spec.name}"])


def test_h5_keeps_the_order_and_names_of_several_inputs_and_outputs():
    model = read_model(TENSORFLOW / "two_heads.h5")
    assert [str(spec) for spec in model.inputs] == ["z: float32[batch, 5]", "a: float32[batch, 5]"]
    assert [spec.name for spec in model.outputs] == ["score", "box"]
    assert_as_recorded(model, "two_heads")
    chosen = read_model(TENSORFLOW / "two_heads.h5", inputs=["a", "z"], outputs=["box"])
    assert [spec.name for spec in chosen.inputs + chosen.outputs] == ["a", "z", "box"]
    assert_as_recorded(chosen, "two_heads")


def test_a_text_graph_with_placeholders_for_training():
    path = TENSORFLOW / "switches.pbtxt"
    assert_as_recorded(read_model(path, constants={"keep_prob": 1}), "switches")
    with pytest.raises(ModelError, match="--constant keep_prob="):
        load_model(path, inputs=["tower/input"])
    with pytest.raises(ModelError, match="draws random numbers"):
        load_model(path, {"keep_prob": ()})


def test_a_saved_model_of_tensorflow_1():
    model = read_model(TENSORFLOW / "session", {"in": (2, 3)})
    assert [str(spec) for spec in model.inputs] == ["in: float32[2, 3]"]
    assert_as_recorded(model, "session")


def test_sparse_weights_and_mediapipes_transposed_convolution():
    assert_as_recorded(read_model(TENSORFLOW / "mediapipe.tflite"), "mediapipe")


def test_weights_alone_are_refused():
    with pytest.raises(ModelError, match="not only weights"):
        load_model(TENSORFLOW / "only.weights.h5")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("d_dense.keras", "modèle 1.KERAS"),
        ("d_dense.keras", "renamed.h5"),
        ("d_dense.tflite", "modèle 1.TFLITE"),
        ("d_dense.tflite", "renamed.onnx"),
        ("d_dense.onnx", "renamed.pb"),
        ("b_bn.pb", "no extension"),
        ("a_resource", "modèle 1/saved_model.pb"),
    ],
)
def test_the_content_decides_the_format(tmp_path, source, name):
    if source == "a_resource":
        shutil.copytree(MODELS / source, (tmp_path / name).parent)
    else:
        shutil.copy(MODELS / source, tmp_path / name)
    recorded = np.load(MODELS / f"{source.partition('.')[0]}.npz")
    model = read_model(tmp_path / name, {"x": recorded["x"].shape})
    assert_close(model.frameworks[-1].run([recorded["x"]])[0], recorded["y"])


@pytest.mark.once
def test_a_process_that_has_ended_is_replaced():
    load_model(MODELS / "b_bn.pb")
    process._worker.process.terminate()
    process._worker.process.wait()
    assert read_model(MODELS / "b_bn.pb").outputs[0].shape == (1, 8, 8, 4)


@pytest.mark.once
def test_a_process_that_crashes_is_reported(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho 'Illegal instruction' >&2\nexit 132\n")
    python.chmod(0o755)
    monkeypatch.setattr(process, "_worker", None)
    monkeypatch.setenv(process.VARIABLE, str(python))
    with pytest.raises(ModelError, match=r"b_bn.pb: .*status 132\nIllegal instruction"):
        load_model(MODELS / "b_bn.pb")
