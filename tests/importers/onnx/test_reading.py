import numpy as np
import onnx
import pytest

from tests.importers.onnx.models import parse, randoms
from tvm_tensorrt.errors import ModelError
from tvm_tensorrt.importers.onnx import read

pytestmark = pytest.mark.once

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
WEIGHTS = randoms(8, 8)


def model():
    return parse("(float[8, 8] x) => (y) { y = Add(x, w) }", w=WEIGHTS)


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "modèle 1.onnx"
    onnx.save(model(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def weights_of(path):
    return read(path).graph.initializers["w"].const_value.numpy()


def test_external_weights_are_loaded(external):
    np.testing.assert_array_equal(weights_of(external), WEIGHTS)


def test_external_weights_may_be_a_link_as_in_a_download_cache(external, tmp_path):
    (tmp_path / "w.bin").rename(tmp_path / "blob")
    (tmp_path / "w.bin").symlink_to("blob")
    np.testing.assert_array_equal(weights_of(external), WEIGHTS)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "missing"), (b"\0" * 100, "cut"), (POINTER, "git lfs pull")]
)
def test_bad_external_weights_are_named(external, tmp_path, content, cause):
    (tmp_path / "w.bin").unlink()
    if content is not None:
        (tmp_path / "w.bin").write_bytes(content)
    with pytest.raises(ModelError, match=f"modèle 1.onnx.*w.bin.*{cause}"):
        read(external)


def test_external_weights_stay_in_the_models_folder(external, tmp_path):
    moved = onnx.load(external, load_external_data=False)
    moved.graph.initializer[0].external_data[0].value = "../w.bin"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/m.onnx").write_bytes(moved.SerializeToString())
    with pytest.raises(ModelError, match="outside its folder"):
        read(tmp_path / "inner/m.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (POINTER, "Git LFS"), (b"<html>", "not an ONNX")],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=f"m.onnx.*{cause}"):
        read(tmp_path / "m.onnx")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    whole = model()
    del whole.opset_import[1:]
    data = whole.SerializeToString()
    for length in range(1, len(data)):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(ModelError, match="cut"):
            read(tmp_path / "m.onnx")
