"""benchmarks/gpu from end to end, on cut-down models, so that it cannot rot."""

import json
from functools import partial

import numpy as np
import pytest

import tvm_tensorrt
from benchmarks.gpu import contenders
from benchmarks.gpu.__main__ import against_fp16, judge, main
from tests.cuda.on_stand_in import direct_runtime
from tests.gpu import bundle
from tests.tools.bench.models import classifier
from tvm_tensorrt.tools.bench.timing import Effort

pytestmark = pytest.mark.relax


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    pytest.importorskip("torch")
    from benchmarks.gpu import prepare

    path = tmp_path_factory.mktemp("prepared") / "benchmark.xz"
    prepare.main([str(path), "--small", "--batch", "2", "--precisions", "fp32", "fp16"])
    return path


def test_every_model_is_checked_and_timed(prepared, tmp_path, monkeypatch, capsys):
    direct_runtime.install(monkeypatch)
    monkeypatch.setattr(contenders, "ROUNDS", 1)
    report = tmp_path / "report.json"
    status = main([str(prepared), "--seconds=0", "--pytorch", "eager", f"--output={report}"])
    *rows, full, half = json.loads(report.read_text())["results"]
    assert all(row["prefill"] > 0 and row["decode"] > 0 for row in (full, half)), (full, half)
    # MiniLM's tokens are checked, and the stand-in takes 0.5 ms for any copy, so also the fault's.
    assert [(row["ours"], row["direct_graph"], row["ratio"]) for row in rows] == [
        (2.5, 2, 1.25) if row["model"] == "minilm" else (2, 2, 1) for row in rows
    ]
    assert len(rows) == 8 and status == 1 and prepared.stat().st_size < 100_000
    # This PyTorch has no GPU, which costs only its own column.
    assert rows[0]["eager"] is None and "PyTorch eager" in rows[0]["notes"][0]
    assert "not measured" in capsys.readouterr().out


def test_quantized_engines_are_checked_and_timed_beside_fp16(prepared, tmp_path, monkeypatch):
    from benchmarks.gpu import prepare

    path, report = tmp_path / "benchmark.xz", tmp_path / "report.json"
    prepare.main([str(path), "--small", "--batch", "2", "--models", "minilm"])
    direct_runtime.install(monkeypatch)
    monkeypatch.setattr(contenders, "ROUNDS", 1)
    precisions = ["fp16", "int8", "fp8", "int4"]
    main([str(path), "--seconds=0", f"--output={report}", "--precisions", *precisions, "--pytorch"])
    rows = json.loads(report.read_text())["results"]
    found = [(row["precision"], row["speedup"], row["notes"]) for row in rows]
    assert found == [(precision, 1, []) for precision in precisions]


def test_a_file_is_timed_beside_the_parsers_engine(prepared, tmp_path, monkeypatch):
    direct_runtime.install(monkeypatch)
    monkeypatch.setattr(tvm_tensorrt, "bench", partial(tvm_tensorrt.bench, warmup=1, repeat=2))
    report, files = tmp_path / "report.json", [classifier(tmp_path, batch=2), tmp_path / "no.onnx"]
    only = ["--models", "none", "--precisions", "fp32"]
    assert main([str(prepared), *only, f"--output={report}", "--files", *map(str, files)]) == 1
    row, missing = json.loads(report.read_text())["results"]
    assert (row["batch"], row["ours"], row["direct_graph"], row["met"]) == (2, 2, 2, True)
    assert missing["ours"] is None and "no.onnx" in missing["notes"][0]


def test_pytorch_runs_the_same_weights(prepared):
    for case in bundle.read(prepared)[:8:4]:
        with pytest.MonkeyPatch.context() as patch:
            direct_runtime.install(patch)
            patch.setattr(contenders, "ROUNDS", 0)
            output, _ = contenders.engines(case, None)
        assert contenders.pytorch(case, Effort(0, 1), output, False, "cpu") == 0
        with pytest.raises(RuntimeError, match="PyTorch differs"):
            contenders.pytorch(case, Effort(0, 1), np.flip(output), False, "cpu")


def test_with_no_gpu_every_row_is_not_measured(prepared, simulate, capsys):
    assert main([str(prepared), "--models", "minilm", "smollm2"]) == 0
    assert capsys.readouterr().out.count("not measured") == 2 * 8 + 2 * 2


def test_the_targets():
    row = {"batch": 1, "ours": 1.02, "direct_graph": 1.0, "direct_enqueue": 1.1}
    assert judge(row) == {"ratio": 1.02, "met": True}
    assert not judge(row | {"ours": 1.04})["met"]
    assert not judge(row | {"direct_enqueue": 1.01})["met"]
    assert judge(row | {"direct_enqueue": 1.01, "batch": 32})["met"]
    assert judge(row | {"direct_graph": None})["ratio"] == 1.02 / 1.1
    int8 = {"model": "resnet50", "batch": 32, "precision": "int8", "ours": 2.0, "met": True}
    for ms, met in ((3.0, True), (2.9, False)):
        half = int8 | {"precision": "fp16", "ours": ms}
        assert against_fp16(int8, [half]) == {"speedup": ms / 2, "met": met}
