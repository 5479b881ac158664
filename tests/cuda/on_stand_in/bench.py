"""The GPU paths of `bench`. The stand-in's clock gives each kind of work a fixed cost:
0.25 for an upload, 2 for an engine and 0.5 for a download. These are no measurements.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.cuda.on_stand_in import direct_runtime
from tests.tools.bench.models import classifier
from tvm_tensorrt import bench, register_operator
from tvm_tensorrt.tools.bench import measure
from tvm_tensorrt.tools.cli import main

BRIEF = {"warmup": 2, "repeat": 8}
MODELS = Path(__file__).parents[2] / "data" / "models"


def test_a_run_is_timed_by_events_and_profiled(tmp_path):
    result = bench(
        classifier(tmp_path), batch_sizes=11, keep_in_tvm=["tanh"], profile=True, **BRIEF
    )
    (row,) = result.results
    assert result.machine["gpu"] == "Stand-in 0 (sm_86)" and result.notes == []
    assert row["latency_ms"] == {"median": 5.5, "p90": 5.5, "p99": 5.5, "min": 5.5, "samples": 8}
    assert (row["copy_in_ms"], row["compute_ms"], row["copy_out_ms"]) == (0.5, 4, 1)
    assert row["throughput"] == 2000 and row["graph_replay"] and row["ran_on"] == "gpu"
    assert row["gpu_memory_bytes"] > 0 and row["cold_start_s"] > 0
    regions, layers = result.profile["regions"], result.profile["layers"]
    assert [(each["calls"], each["compute_ms"]) for each in regions] == [(1, 2), (1, 2)]
    assert {(each["region"], each["layer"], each["ms"]) for each in layers} == {
        (region["region"], *layer)
        for region in regions
        for layer in (("first", 0.5), ("second", 1.5))
    }
    assert ["tanh" in each["operator"] for each in result.profile["operators"]] == [True]
    for heading in ("p99", "Copy in", "Regions (ms)", "TensorRT layers", "left in TVM", "GPU MiB"):
        assert heading in str(result)


def test_a_dynamic_model_with_replay_off(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_CUDA_GRAPHS", "0")
    result = bench(classifier(tmp_path), shape_ranges={"x": ((1, 8), (3, 8), (8, 8))}, **BRIEF)
    (row,) = result.results
    assert (row["batch"], row["latency_ms"]["median"], row["graph_replay"]) == (3, 2.75, False)


@pytest.mark.relax
def test_rivals_are_timed_once_their_outputs_agree(tmp_path, monkeypatch, capsys):
    direct_runtime.install(monkeypatch)
    flags = ["--batch=2", "--precision=fp16", "--against", "--warmup=2", "--repeat=4", "--json"]
    assert (
        main(["bench", str(classifier(tmp_path)), *flags, f"--plot={tmp_path / 'plot.svg'}"]) == 0
    )
    ours, plain, direct, replayed = json.loads(capsys.readouterr().out)["results"]
    assert plain["agrees"] and plain["ran_on"] == "cpu" and 0 < plain["difference"] < 0.01
    assert direct["agrees"] and direct["gpu_memory_bytes"] > 0
    assert ours["compute_ms"] == direct["latency_ms"]["median"] == 2
    assert replayed["latency_ms"]["median"] == 2
    assert "Stand-in 0 (sm_86)" in (tmp_path / "plot.svg").read_text()


@pytest.mark.relay
def test_a_rival_that_differs_or_cannot_load_is_not_timed(tmp_path, monkeypatch):
    model = classifier(tmp_path, batch=1)
    result = bench(model, against="tensorrt", **BRIEF)  # TensorRT itself refuses the stand-in.
    assert len(result.results) == 1 and "TensorRT is left out" in result.notes[0]
    direct_runtime.install(monkeypatch, error=1.0)
    result = bench(model, against="tensorrt", **BRIEF)
    assert not result.agrees and [row["latency_ms"] for row in result.results[1:]] == [None]


@pytest.mark.relay
def test_the_simulator_is_not_timed_beside_a_gpu(tmp_path, simulate):
    result = bench(classifier(tmp_path, batch=1), **BRIEF)
    assert result.results[0]["latency_ms"] is None and "simulator" in result.notes[0]


@pytest.mark.relax
def test_for_a_cuda_target_the_copies_are_timed_by_themselves(tmp_path, monkeypatch):
    # TVM's own CUDA runtime cannot use the stand-in, so the library only passes for such a one.
    read = measure.read_metadata
    monkeypatch.setattr(measure, "read_metadata", lambda p: replace(read(p), device="cuda"))
    (row,) = bench(classifier(tmp_path, batch=1), **BRIEF).results
    assert (row["copy_in_ms"], row["compute_ms"], row["copy_out_ms"]) == (0, 2, 0)


@pytest.mark.relax
def test_a_custom_operator_is_timed_as_an_engine_of_its_own():
    register_operator("ScaledTanh")(lambda op, x, *, alpha: alpha * op.Tanh(x))
    result = bench(MODELS / "c_custom.onnx", profile=True, **BRIEF)
    (entry,) = result.profile["custom_operators"]
    assert (entry["operator"], entry["ran_on"], entry["ms"]) == ("ScaledTanh", "tensorrt", 2)
    assert "Custom operators (each timed alone)" in str(result)


@pytest.mark.parametrize("batch", [2, "n"])
def test_streams_are_timed_together(tmp_path, batch, capsys):
    model = classifier(tmp_path, batch=batch)
    assert main(["bench", str(model), "--streams=3", "--warmup=2", "--repeat=8", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["results"]
    assert row["streams"] == 3 and row["streams_throughput"] > 0
