"""Fusion on what the importers and each generation's reader really give it."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks import engines, networks, tables, work
from tests.compiler.rewrites.harness import kinds
from tests.importers.onnx.models import parse, randoms
from tvm_tensorrt import load_model, partition_for_tensorrt
from tvm_tensorrt.hosts.api import region_graphs

MODELS = Path(__file__).parents[2] / "data/models"


def test_a_keras_cnn_keeps_at_most_a_transpose_at_each_end():
    (graph,) = region_graphs(partition_for_tensorrt(load_model(MODELS / "e_cnn.onnx"))).values()
    layers = kinds(graph)
    assert "transpose" not in layers[1:-1]
    assert "deconvolution" in layers


@pytest.mark.parametrize(("network", "attention"), [("convolutional", 0), ("transformer", 1)])
def test_plans_have_no_more_operations_than_the_parsers(network, attention, tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "bindings")
    onnx.save(getattr(networks, network)(1, 128), tmp_path / "model.seeded.onnx")
    single, half = rows = engines.measure_all([tmp_path / "model.seeded.onnx"], repeats=1)
    for row in rows:
        assert 0 < row["ours"]["operations"] <= row["theirs"]["operations"]
    assert half["ours"]["attention"] == half["theirs"]["attention"] == attention

    worse = single["theirs"] | {"operations": single["theirs"]["operations"] + 1}
    figures = {"environments": [{"tvm": "any"}]}
    figures["engines"] = [single | {"generation": "relax", "ours": worse}]
    assert tables.report(figures).count("(miss)") == 1


def test_the_last_tokens_logits_take_less_work_than_the_parsers(tmp_path):
    body = "logits = MatMul(x, w)  y = Gather<axis=1>(logits, last)"
    model = parse(
        f"(float[1,64,64] x) => (float[1,256] y) {{ {body} }}",
        w=randoms(64, 256),
        last=np.int64(-1),
    )
    onnx.save(model, tmp_path / "model.onnx")
    kernels, moved, operations = work.ours(load_model(model), "fp32")
    theirs = work.theirs(tmp_path / "model.onnx", {}, "fp32")
    assert 0 < kernels <= theirs[0] and 4 * 64 * 256 < moved < theirs[1] / 2
    assert (operations, theirs[2]) == (2 * 64 * 256, 2 * 64 * 64 * 256)
