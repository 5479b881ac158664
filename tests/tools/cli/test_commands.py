import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import MODELS, assert_close, write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.library.metadata import read_metadata
from tvm_tensorrt.tools.cli import COMMANDS, make_parser
from tvm_tensorrt.tools.cli.shapes import parse_shapes

TWO = "g (float[n,3] b, float[n,3] a) => (float[n,3] d, float[n,3] r) { d = Sub(b, a) r = Relu(a) }"


def rand(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


def test_compile_and_run_in_new_processes(tmp_path):
    """With spaces and accents in paths, upper-case extensions and TensorFlow's style of names."""
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    names = {"b": "input:0", "a": "a/b", "d": "file", "r": "tête/sortie:1"}
    model = write_onnx(folder / "réseau n°1.ONNX", TWO, names)
    b, a = rand(2, 3), rand(1, 2, 3)[0]
    np.savez(folder / "entrées.npz", **{"a/b": a, "input:0": b})

    def command(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "tvm_tensorrt", *arguments],
            capture_output=True,
            text=True,
            cwd=folder,
        )
        assert done.returncode == 0, done.stderr
        assert all(line.endswith(" ...") for line in done.stderr.splitlines()), done.stderr
        return done.stdout

    assert "1 TensorRT region" in command(
        "compile", model, "-o", "lib é.SO", "--shape", "input:0:2x3"
    )
    model.unlink()
    command("run", "lib é.SO", "--inputs", "entrées.npz", "-o", "out.NPZ", "--simulate")
    assert sorted(os.listdir(folder)) == ["entrées.npz", "lib é.SO", "out.NPZ"]
    outputs = np.load(folder / "out.NPZ")
    assert list(outputs) == ["file", "tête/sortie:1"]
    assert_close(outputs["file"], b - a)
    assert_close(outputs["tête/sortie:1"], np.maximum(a, 0))


def test_a_range_bounds_every_input_that_shares_the_dimension(cli):
    write_onnx("m.onnx", TWO)
    cli("compile", "m.onnx", "-o", "m.so", "--shape", "b=2..3..5,3").ok()
    for batch in (2, 5):
        np.savez("in.npz", a=rand(batch, 3), b=np.zeros((batch, 3), "float32"))
        report = cli("run", "m.so", "-i", "in.npz", "-o", "out.npz", "--simulate", "--json").ok()
        assert report.json["ran_on"] == "simulator"
        assert_close(np.load("out.npz")["d"], -rand(batch, 3))
    np.savez("in.npz", a=rand(6, 3), b=rand(6, 3))
    cli("run", "m.so", "-i", "in.npz", "--simulate").refused("in.npz", "from 2 to 5")
    np.savez("in.npz", a=rand(2, 3), b=rand(3, 3))
    cli("run", "m.so", "-i", "in.npz", "--simulate").refused("'a'", "n is 3 in input 'b'")


def test_flags_reach_the_regions(cli):
    flags = "--precision fp16 --workspace 1.5M --export graph --no-implicit-batch"
    cli("compile", MODELS / "d_dense.onnx", "-o", "m.so", *flags.split()).ok()
    from tvm_tensorrt import load_library

    library = load_library("m.so")
    options = json.loads(str(runtime.live_modules()[-1]["get_signature"]()))["options"]
    assert library.regions == 1
    assert options == {
        "fp16": True,
        "tf32": False,
        "workspace": 3 << 19,
        "export": "graph",
        "implicit_batch": False,
    }


def test_a_library_without_regions_needs_no_gpu(cli):
    write_onnx("m.onnx", "g (float[3] x) => (float[3] y) { y = Relu(x) }")
    assert (
        "nothing is offloaded"
        in cli("compile", "m.onnx", "-o", "m.so", "--min-region-size", 2).ok().err
    )
    np.save("x.npy", np.array([-1, 0, 2.5], "float32"))
    assert cli("run", "m.so", "-i", "x.npy").ok().out.split() == [
        "y",
        "float32[3]",
        "0",
        "0",
        "2.5",
    ]


@pytest.mark.relax
def test_cuda_target_compiles_without_a_gpu(cli):
    target = json.dumps({"kind": "cuda", "arch": "sm_80"})
    cli("compile", MODELS / "d_dense.onnx", "-o", "m.so", "--target", target).ok()
    if runtime.gpu_status()["why_not"]:
        refusal = cli("run", "m.so", "-i", MODELS / "d_dense.npz", "--simulate")
        refusal.refused("m.so", "compiled for cuda")


def test_explain_gives_the_reason_and_the_remedy(cli):
    result = cli("explain", MODELS / "e_cnn.onnx", "--keep-in-tvm", "relu", "--json").ok()
    assert len(result.json["regions"]) == 3
    left = result.json["left_in_tvm"]
    assert [entry["operator"] for entry in left] == ["Relu", "Relu"]
    text = cli("explain", MODELS / "e_cnn.onnx", "--keep-in-tvm", "relu", "--quiet").ok()
    assert left[0]["reason"] in text.out and left[0]["remedy"] in text.out
    assert "Partitioning" in result.err and not text.err


@pytest.mark.once
@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(cli, name):
    examples = cli(name, "--help").ok().out.partition("examples:")[2].strip().splitlines()
    assert examples
    for example in examples:
        assert shlex.split(example)[:2] == ["tvm-tensorrt", name]
        make_parser().parse_args(shlex.split(example)[1:])


@pytest.mark.once
def test_help_imports_no_framework():
    script = (
        "import sys, tvm_tensorrt.tools.cli as cli; cli.main(['--help'])\n"
        "assert not {'tvm', 'onnx', 'tensorrt_rtx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.once
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x=1,3,224,224", {"x": (1, 3, 224, 224)}),
        ("x:1x3x224x224", {"x": (1, 3, 224, 224)}),
        ("x=1X3", {"x": (1, 3)}),
        ("x:[1, 3]", {"x": (1, 3)}),
        ("x=(5,)", {"x": (5,)}),
        ("x=[]", {"x": ()}),
        ("input:0=1,3", {"input:0": (1, 3)}),
        ("input:0:1x3", {"input:0": (1, 3)}),
        ("a/b:1,3", {"a/b": (1, 3)}),
        ("a:1x3,b:0:2x?", {"a": (1, 3), "b:0": (2, None)}),
        ("x:-1x3x-1", {"x": (None, 3, None)}),
        ("x=batch,max_length", {"x": ("batch", "max_length")}),
        ("x:Nx3", {"x": ("N", 3)}),
        ("x=1..8,3", {"x": ((1, 8, 8), 3)}),
        ("x=1:2:8,3", {"x": ((1, 2, 8), 3)}),
        ("x:1-8x3", {"x": ((1, 8, 8), 3)}),
        ("x=4..4,3", {"x": (4, 3)}),
        ("'x':2x3", {"x": (2, 3)}),
        ("'a:0':2x3,'b':4", {"a:0": (2, 3), "b": (4,)}),
        ('"x"=2,3', {"x": (2, 3)}),
        ("a=1,3,b=2x5", {"a": (1, 3), "b": (2, 5)}),
        ("x=2\u00d73", {"x": (2, 3)}),
        ("x=batch \u00d7 3", {"x": ("batch", 3)}),
        ("x=2 3", {"x": (2, 3)}),
        ("x = 2 x 3", {"x": (2, 3)}),
        ("x=[0 .. 8  3]", {"x": ((0, 8, 8), 3)}),
        ("x=2,0", {"x": (2, 0)}),
        ("2x3", {"": (2, 3)}),
        ("Nx3", {"": ("N", 3)}),
        ("1..8,3", {"": ((1, 8, 8), 3)}),
    ],
)
def test_shape_syntax(text, expected):
    assert {shape.name: shape.dims for shape in parse_shapes(text)} == expected


@pytest.mark.parametrize(
    ("words", "size"), [("2x3", 2), ("x=2 3", 2), ("2 x 3", 2), ("-1x3", None), ("1..4x3", None)]
)
def test_a_size_stored_as_0_takes_a_shape_as_people_type_it(cli, words, size):
    write_onnx("m.onnx", "g (float[0,3] x) => (float[0,3] y) { y = Relu(x) }")
    report = cli("check", "--shape", *words.split(), "m.onnx", "--simulate", "--json").ok().json
    assert not report["skipped"] and report["comparisons"][0]["shape"][0] > 0
    assert size is None or report["comparisons"][0]["shape"] == [size, 3]


def test_gpus_and_the_optimization_level_reach_the_library(cli):
    write_onnx("m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    flags = ("--gpu", "sm_89", "--gpu", "SM_75", "--optimization-level", "0")
    cli("compile", "m.onnx", "-o", "m.so", *flags).ok()
    options = read_metadata(Path("m.so")).options
    assert options == {"gpus": ["sm_75", "sm_89"], "optimization_level": 0}


def test_shapes_that_leave_a_doubt(cli):
    write_onnx("m.onnx", "g (float[0,3] a, float[3] b) => (float[0,3] y) { y = Add(a, b) }")
    cli("explain", "m.onnx", "--shape", "2x3").refused("input's name", "'a', 'b'")
    assert "give --shape" in cli("explain", "m.onnx").ok().err


def test_doctor_reports_what_is_here(cli):
    report = cli("doctor", "--json").ok().json
    found = {finding["name"]: finding for finding in report["findings"]}
    assert report["can_compile"] and generation().title() in found["TVM"]["detail"]
    assert runtime.driver_info()["version"] in found["TensorRT"]["detail"]
    assert (
        found["GPU"]["found"] == report["can_run_on_gpu"] == bool(runtime.gpu_status()["devices"])
    )


@pytest.mark.once
def test_doctor_gives_the_command_that_mends(cli, monkeypatch):
    monkeypatch.setattr("tvm_tensorrt.hosts.detection.generation", lambda: None)
    monkeypatch.setenv("TVM_TENSORRT_TF_PYTHON", str(Path("no-python").absolute()))
    result = cli("doctor")
    assert result.status == 1
    assert "MISSING" in result.out and 'pip install "tvm-tensorrt[relax]"' in result.out
    assert "no-python" in result.out and 'pip install "tvm-tensorrt[tensorflow]"' in result.out
