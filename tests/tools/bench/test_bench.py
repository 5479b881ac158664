"""`bench` where there is no GPU. tests/cuda/on_stand_in/bench.py has the paths that need one."""

import json
from pathlib import Path

import numpy as np
import pytest

import tvm_tensorrt
from tests.tools.bench.models import classifier
from tvm_tensorrt import Error, bench
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.runtime import cuda
from tvm_tensorrt.tools.cli import main

pytestmark = pytest.mark.skipif(not cuda.why_unavailable(), reason="is about machines with no GPU")

BRIEF = {"warmup": 1, "repeat": 3}
ONLY_ON_A_GPU = ["latency_ms", "throughput", "compute_ms", "cold_start_s", "gpu_memory_bytes"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="module")
def library(model):
    path = model.with_name("dynamic model.SO")
    ranges = {"x": ((2, 8), (4, 8), (8, 8))}
    tvm_tensorrt.compile_model(model, path, keep_in_tvm=["tanh"], shape_ranges=ranges)
    return path


def test_only_what_needs_no_gpu_is_reported(model):
    arrays = {"x": np.ones((3, 8), np.float32)}
    result = bench(model, arrays=arrays, keep_in_tvm=["tanh"], against=True, profile=True, **BRIEF)
    ours, plain, direct = result.results
    assert [ours[key] or direct[key] for key in ONLY_ON_A_GPU] == [None] * 5
    assert (ours["regions"], ours["shapes"], ours["precision"]) == (2, {"x": [3, 8]}, "fp32")
    assert min(ours["build_s"], ours["plan_bytes"], direct["build_s"], direct["plan_bytes"]) > 0
    (operator,) = result.profile["operators"]
    assert "tanh" in operator["operator"] and 0 < operator["ms"] == ours["tvm_operators_ms"]
    assert result.profile["regions"] == result.profile["layers"] == []
    assert plain["ran_on"] == "cpu" and plain["latency_ms"]["samples"] == 3
    assert plain["agrees"] is None
    assert "No GPU was used" in str(result) and "not compared" in str(result)


def test_the_simulator_checks_outputs_and_is_never_timed(model, simulate):
    result = bench(model, {"x": (2, 8)}, against="tvm", profile=True, **BRIEF)
    ours, plain = result.results
    assert [ours[key] for key in ONLY_ON_A_GPU] == [None] * 5
    assert ours["tvm_operators_ms"] == 0 and not any(result.profile.values())
    assert plain["agrees"] and plain["difference"] < 1e-5


@pytest.mark.once
def test_outputs_that_differ_are_not_timed(model, simulate, capsys):
    flags = ["--batch=2", "--precision=fp16", "--against=tvm", "--tolerance=1e-7", "--json"]
    assert main(["bench", str(model), *flags]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["results"][1]["agrees"] is False and report["results"][1]["latency_ms"] is None
    assert "plain TVM differs" in report["notes"][-1]


@pytest.mark.once
def test_a_sweep_writes_a_table_json_and_a_plot(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    path = classifier(tmp_path, name="a $\\bad$ é.onnx")
    files = ["-o", str(tmp_path / "out.json"), "--plot", str(tmp_path / "out.SVG")]
    assert main(["bench", str(path), "--batch", "1,4", "--precision", "fp32,fp16", *files]) == 0
    report = json.loads((tmp_path / "out.json").read_text())
    cases = [(row["batch"], row["precision"]) for row in report["results"]]
    assert cases == [(1, "fp32"), (1, "fp16"), (4, "fp32"), (4, "fp16")]
    assert {"tvm", "tensorrt_rtx", "tvm-tensorrt"} <= set(report["machine"]["versions"])
    table = capsys.readouterr().out
    assert "Plan MiB" in table and "Median" not in table and "No GPU" in table
    picture = (tmp_path / "out.SVG").read_text()
    assert path.name in picture and "tensorrt_rtx" in picture and "Median" not in picture


def test_a_library_is_measured_within_its_range(library, monkeypatch):
    result = bench(library, **BRIEF)
    (row,) = result.results
    assert (row["batch"], row["regions"], row["build_s"], row["precision"]) == (2, 2, None, None)
    if generation() == "relay":
        assert row["tvm_operators_ms"] is None and "Relay's VM" in result.notes[-1]
    else:
        assert row["tvm_operators_ms"] > 0
    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
    result = bench(
        library, arrays={"x": np.ones((2, 8), np.float32)}, batch_sizes=[5], profile=True
    )
    assert result.results[0]["shapes"] == {"x": [5, 8]}
    assert any("tanh" in entry["operator"] for entry in result.profile["operators"])


@pytest.mark.relax
def test_a_cuda_target_is_compiled_and_not_run(model):
    target = '{"kind": "cuda", "arch": "sm_86"}'
    result = bench(model, batch_sizes=1, target=target)
    assert result.results[0]["regions"] == 1 and result.results[0]["latency_ms"] is None


@pytest.mark.once
@pytest.mark.parametrize(
    ("which", "options", "message"),
    [
        ("library", {"batch_sizes": [9]}, "must be from 2 to 8"),
        ("library", {"precisions": "fp16"}, "already compiled, so precisions needs the model file"),
        ("library", {"against": True}, "already compiled, so against"),
        ("library", {"use_implicit_batch": False}, "already compiled, so use_implicit_batch"),
        ("library", {"shapes": {"z": (2, 8)}}, "no input is named 'z'"),
        ("library", {"shapes": {"x": (2, 9)}}, "must have the shape"),
        ("model", {"shapes": {"x": (2, 8)}, "batch_sizes": [4]}, "the batch is fixed at 2"),
        ("model", {"arrays": {"x": np.ones((1, 8))}}, "must be float32"),
        ("model", {"precisions": ["int8"]}, "takes fp32, tf32, fp16, bf16; not 'int8'"),
        ("model", {"against": "torch"}, "takes tvm, tensorrt"),
        ("model", {"batch_sizes": [0]}, "a batch size must be a whole number"),
        ("model", {"repeat": 0}, "repeat must be"),
        ("model", {"tolerance": float("nan")}, "tolerance must be"),
    ],
)
def test_what_cannot_be_measured_is_refused(request, which, options, message):
    with pytest.raises(Error, match=message):
        bench(request.getfixturevalue(which), **options)


@pytest.mark.once
@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--batch", "0"], 2, "0 is not from 1"),
        (["--precision", "fp8"], 2, "not one of fp32"),
        (["--rpc", "nowhere"], 2, "not HOST:PORT"),
        (["--plot", "out.bmp"], 1, "must end in .png"),
        (["-o", "absent/out.json"], 1, "does not exist"),
        (["-o", "model.onnx"], 1, "overwrite an input"),
        (["--inputs", "absent.npz"], 1, "absent.npz"),
    ],
)
def test_the_command_refuses_before_it_compiles(model, flags, status, message, capsys, monkeypatch):
    monkeypatch.chdir(model.parent)
    before = sorted(Path().iterdir())
    assert main(["bench", model.name, *flags]) == status
    printed = capsys.readouterr().err
    assert message in printed and "Compiling" not in printed and "Traceback" not in printed
    assert sorted(Path().iterdir()) == before
