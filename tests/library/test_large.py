"""What large models need, on small ones. benchmarks/memory.py has the large ones."""

import time
from unittest import mock

import numpy as np
import onnx
import pytest

import tvm_tensorrt
from benchmarks import networks
from tests.importers.onnx.models import randoms, reference
from tvm_tensorrt.compiler.rewrites import convolutions
from tvm_tensorrt.library import metadata, payload
from tvm_tensorrt.tools.cli import console


@pytest.mark.parametrize(
    ("network", "width", "options"),
    [("convolutional", 256, {}), ("transformer", 256, {"keep_in_tvm": ["softmax"]})],
)
def test_weights_are_stored_once_and_last(tmp_path, simulate, network, width, options):
    model, path = getattr(networks, network)(2, width), tmp_path / "m.so"
    onnx.save(model, tmp_path / "m.onnx")
    tvm_tensorrt.compile_model(tmp_path / "m.onnx", path, **options)
    assert path.stat().st_size < 1.5 * model.ByteSize()
    with open(path, "rb") as file:
        last = max(metadata.sections(file), key=lambda section: section.offset)
    assert last.name == payload.SECTION and last.size > 0.9 * model.ByteSize()

    library = tvm_tensorrt.load_library(path)
    feeds = {"x": randoms(*library.inputs[0].shape)}
    (result,) = library.run(feeds).values()
    (expected,) = reference(model, feeds)
    np.testing.assert_allclose(result, expected, 1e-3, 1e-4 * np.abs(expected).max())


def test_weights_are_folded_once_for_the_engine_and_the_report(tmp_path):
    """Memory that a first folding freed would stay with malloc, and add to the builder's peak."""
    path = tmp_path / "m.onnx"
    onnx.save(networks.convolutional(2, 8), path)
    with mock.patch.object(
        convolutions, "_scaled_kernel", wraps=convolutions._scaled_kernel
    ) as fold:
        report = tvm_tensorrt.compile_model(path, tmp_path / "m.so", use_fp16=True)
    assert fold.call_count == len(report.products) == 2
    explained = tvm_tensorrt.explain(tvm_tensorrt.load_model(path), use_fp16=True)
    assert report.products == explained.products


@pytest.mark.once
def test_a_long_step_says_in_a_log_that_it_goes_on(monkeypatch):
    lines = []
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0.001)
    monkeypatch.setattr(console, "note", lines.append)
    with console.step("Building"):
        for _ in range(5000):
            if len(lines) < 2:
                time.sleep(0.001)
    assert lines[0] == "Building ..." and lines[1].endswith(" s so far")
