"""Each fault gives a few lines that name the file and the cause, and changes no file."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import tvm_tensorrt
from tests.support import MODELS, TENSORFLOW, needs_tensorflow, write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts import api
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.library import compiling

DENSE = MODELS / "d_dense.onnx"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
EXTENSIONS = ["onnx", "pb", "keras", "h5", "tflite", "pt2"]


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refuses(cli):
    """Runs a command that must fail, beside earlier outputs that must survive."""

    def check(arguments, *words, status=1):
        for name in ("out.so", "out.npz", "out.html"):
            Path(name).write_text("earlier")
        before = snapshot()
        cli(*arguments).refused(*words, status=status)
        assert snapshot() == before

    return check


def compiles(model, *flags):
    return ("compile", model, "-o", "out.so", "--save-plans", "plans", *flags)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "dense.so"
    tvm_tensorrt.compile_model(DENSE, path)
    return path


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (POINTER, "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(200)), "not"),
        (b"some notes, and no model\n", "not"),
    ],
    ids=["missing", "empty", "pointer", "page", "image", "text"],
)
def test_a_file_that_is_no_model(refuses, extension, content, cause):
    name = f"mon modèle.{extension.upper()}"
    if content is not None:
        Path(name).write_bytes(content)
    refuses(compiles(name), name, cause)


@pytest.mark.parametrize("command", [["explain", "--html", "out.html"], ["check"], ["bench"]])
def test_every_command_refuses_alike(refuses, command):
    Path("m.onnx").write_bytes(POINTER)
    refuses([command[0], "m.onnx", *command[1:]], "m.onnx", "Git LFS")


@pytest.mark.parametrize(
    "source",
    [
        DENSE,
        MODELS / "d_dense.keras",
        pytest.param(MODELS / "d_dense.tflite", marks=needs_tensorflow),
        pytest.param(MODELS / "b_bn.pb", marks=needs_tensorflow),
        pytest.param(TENSORFLOW / "two_heads.h5", marks=needs_tensorflow),
    ],
    ids=lambda path: path.name,
)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
def test_a_cut_model(refuses, source, share):
    content = source.read_bytes()
    Path(source.name).write_bytes(content[: int(len(content) * share)])
    refuses(compiles(source.name), source.name, "cut")


@needs_tensorflow
@pytest.mark.parametrize(
    ("part", "content", "cause"),
    [
        ("variables/variables.data-00000-of-00001", None, "incomplete"),
        ("variables/variables.data-00000-of-00001", b"cut", "incomplete"),
        ("variables/variables.data-00000-of-00001", POINTER, "Git LFS"),
        ("saved_model.pb", b"\x08\x01\x12\xff\x01", "cut short"),
        ("saved_model.pb", None, "no saved_model.pb"),
    ],
    ids=["no weights", "cut weights", "pointer", "cut graph", "no graph"],
)
def test_a_damaged_saved_model(refuses, part, content, cause):
    shutil.copytree(MODELS / "a_resource", "saved")
    Path("saved", part).unlink()
    if content:
        Path("saved", part).write_bytes(content)
    refuses(compiles("saved", "--shape", "x=2,8"), "saved", cause)


def test_other_kinds_of_file_are_named(refuses, library):
    with zipfile.ZipFile("model.pt2", "w") as archive:
        archive.writestr("model/data.pkl", "")
    refuses(compiles("model.pt2"), "model.pt2", "checkpoint", "torch.export.save")
    refuses(compiles(MODELS / "d_dense.npz"), "d_dense.npz", "NumPy arrays")
    refuses(compiles(library), "dense.so", "compiled library")
    refuses(["run", DENSE, "-i", MODELS / "d_dense.npz"], "d_dense.onnx", "tvm-tensorrt compile")


def test_missing_external_weights(refuses):
    onnx.save(onnx.load(DENSE), "m.onnx", save_as_external_data=True, location="m.data")
    Path("m.data").unlink()
    refuses(compiles("m.onnx"), "m.onnx", "m.data", "missing")


@pytest.mark.parametrize(
    "model",
    [
        DENSE,
        *(
            pytest.param(MODELS / f"d_dense.{kind}", marks=needs_tensorflow)
            for kind in ("keras", "tflite")
        ),
        pytest.param(MODELS / "b_bn.pb", marks=needs_tensorflow),
    ],
    ids=lambda path: path.name,
)
def test_unknown_names_and_wrong_shapes(refuses, model):
    refuses(compiles(model, "--shape", "image=1,113"), model.name, "'image'", "'x'")
    refuses(compiles(model, "--shape", "x=1,112"), model.name, "'x'", "112")
    refuses(compiles(model, "--output-names", "logits"), model.name, "'logits'")


@needs_tensorflow
def test_a_shape_that_the_operators_cannot_take(refuses):
    refuses(compiles(MODELS / "a_resource", "--shape", "x=2,7"), "a_resource", "7")


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"image": np.zeros((1, 113), "float32")}, ["'image'", "'x'"]),
        ({}, ["no array", "x: float32[1, 113]"]),
        ({"x": np.zeros((113,), "float32")}, ["[1, 113]", "not [113]"]),
        ({"x": np.zeros((2, 113), "float32")}, ["[1, 113]", "not [2, 113]"]),
        ({"x": np.zeros((1, 113))}, ["float32", "not float64"]),
        ({"x": np.array([{}], object)}, ["not plain arrays"]),
    ],
    ids=["name", "none", "rank", "size", "dtype", "pickle"],
)
def test_wrong_arrays(refuses, library, arrays, words):
    np.savez("in.npz", **arrays)
    refuses(["run", library, "-i", "in.npz", "-o", "out.npz", "--simulate"], "in.npz", *words)
    refuses(["check", DENSE, "-i", "in.npz", "--simulate"], "in.npz", *words)


def test_a_damaged_file_of_arrays(refuses, library):
    whole = (MODELS / "d_dense.npz").read_bytes()
    for content, cause in ((b"", "empty"), (whole[:400], "cut short"), (b"1,2\n", "not a NumPy")):
        Path("in.npz").write_bytes(content)
        refuses(["run", library, "-i", "in.npz", "-o", "out.npz", "--simulate"], "in.npz", cause)


def test_a_damaged_or_foreign_library(refuses, library):
    whole = library.read_bytes()
    other = b'"graph",' if generation() == "relax" else b'"relax",'
    own = b'"relax",' if generation() == "relax" else b'"graph",'
    for content, cause in (
        (whole[:30], "cut short"),
        (whole[: len(whole) // 2], "cut short"),
        (whole[:-1], "cut short"),
        (whole.replace(b'-library", "version": 4', b'-library", "version": 9'), "newer"),
        (whole.replace(b'"executor": ' + own, b'"executor": ' + other), "Compile the model again"),
        (runtime.library.LIBRARY.read_bytes(), "not written by"),
    ):
        Path("m.so").write_bytes(content)
        np.savez("in.npz", x=np.zeros((1, 113), "float32"))
        refuses(["run", "m.so", "-i", "in.npz", "-o", "out.npz", "--simulate"], "m.so", cause)


@pytest.mark.skipif(not runtime.gpu_status()["why_not"], reason="needs a machine with no GPU")
def test_the_simulator_is_not_chosen_unasked(refuses, library):
    refuses(["run", library, "-i", MODELS / "d_dense.npz", "-o", "out.npz"], "no GPU", "--simulate")
    refuses(["check", DENSE], "no GPU", "--simulate")


def test_missing_extras(refuses, monkeypatch, tmp_path_factory):
    bare = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    monkeypatch.setenv("TVM_TENSORRT_TF_PYTHON", str(bare / "bin" / "python"))
    refuses(compiles(MODELS / "d_dense.keras"), "d_dense.keras", "tvm-tensorrt[tensorflow]")
    monkeypatch.setenv("TVM_TENSORRT_TF_PYTHON", str(bare / "none"))
    refuses(compiles(MODELS / "d_dense.keras"), "d_dense.keras", "TVM_TENSORRT_TF_PYTHON")

    find_spec = importlib.util.find_spec
    hidden = lambda name: None if name in ("onnx", "torch") else find_spec(name)  # noqa: E731
    monkeypatch.setattr(importlib.util, "find_spec", hidden)
    refuses(compiles(DENSE), "d_dense.onnx", "tvm-tensorrt[onnx]")
    with zipfile.ZipFile("m.pt2", "w") as archive:
        archive.writestr("m/archive_format", "pt2")
    refuses(compiles("m.pt2"), "m.pt2", "tvm-tensorrt[torch]")


def test_faulty_plugins(refuses):
    refuses(compiles(DENSE, "--plugin", "p.py"), "p.py", "no such")
    Path("p.py").write_text("x = 1\ny = z\n")
    refuses(compiles(DENSE, "--plugin", "p.py"), "p.py, line 2", "NameError")
    Path("p.py").write_text("def f(:\n")
    refuses(compiles(DENSE, "--plugin", "p.py"), "p.py", "SyntaxError")


def test_outputs_that_cannot_be_written(refuses):
    shutil.copy(DENSE, "m.onnx")
    refuses(["compile", "m.onnx", "-o", "m.onnx"], "m.onnx", "overwrite")
    refuses(["explain", "m.onnx", "--html", "m.onnx"], "m.onnx", "overwrite")
    refuses(["compile", "m.onnx", "-o", "."], "folder")
    refuses(["compile", "m.onnx", "-o", "none/m.so"], "none", "does not exist")
    refuses(["compile", "m.onnx", "-o", "out.so", "--save-plans", "out.npz"], "not a folder")
    refuses(["compile", "m.onnx", "-o", "out.so", "--save-plans", "out.npz/plans"], "out.npz")
    refuses(compiles("m.onnx", "--target", "cdua"), "cdua")


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored, and Python leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("how", ["full disk", signal.SIGINT, signal.SIGTERM])
def test_a_write_that_stops_midway_leaves_nothing(cli, monkeypatch, how):
    def export(built, metadata, path):
        path.write_bytes(b"half")
        if how == "full disk":
            raise OSError(28, "No space left on device")
        signal.raise_signal(how)

    monkeypatch.setattr(compiling, "export", export)
    write_onnx("m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    Path("out.so").write_text("earlier")
    result = cli(*compiles("m.onnx"))
    assert result.status == (1 if how == "full disk" else 128 + how)
    assert "Traceback" not in result.err
    assert sorted(os.listdir()) == ["m.onnx", "out.so"] and Path("out.so").read_text() == "earlier"


@pytest.mark.once
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape x", "name and its shape"),
        ("--shape x=", "name and its shape"),
        ("--shape x=1,,113", "not a size"),
        ("--shape x=1.5,113", "'1.5'"),
        ("--shape x=4294967296,113", "from 0 to"),
        ("--shape x=-2,113", "'-2'"),
        ("--shape x=8..1,113", "MIN..MAX"),
        ("--shape x=1..8,?", "each that varies"),
        ("--shape x=1,113 --shape x=2,113", "twice"),
        ("--precision fp64", "fp16"),
        ("--precision int8", "Q/DQ"),
        ("--workspace lots", "512M"),
        ("--gpu t4", "sm_75"),
        ("--optimization-level 6", "0 to 5"),
        ("--constant keep_prob", "NAME=VALUE"),
        ("--shpae x=1", "--shpae"),
    ],
)
def test_usage_errors(refuses, flags, cause):
    refuses(compiles(DENSE, *flags.split()), cause, status=2)


@pytest.mark.once
def test_tracebacks_come_only_with_verbose(cli, monkeypatch):
    def fail(*_, **__):
        raise KeyError("unforeseen")

    monkeypatch.setattr(api, "partition_for_tensorrt", fail)
    brief = cli("explain", DENSE, "--json")
    assert brief.status == 1 and "Traceback" not in brief.err and "d_dense.onnx" in brief.err
    assert "unforeseen" in brief.json["error"]
    assert "Traceback" in cli("--verbose", "explain", DENSE).err
    assert "Traceback" in cli("explain", "none.onnx", "-v").err
    assert cli().status == 2
