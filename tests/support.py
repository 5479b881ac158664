"""Shared by the tests of the command line and of the importers."""

import importlib.util
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from tvm_tensorrt.compiler.lowerings.registry import LOWERINGS
from tvm_tensorrt.hosts import api
from tvm_tensorrt.importers.custom import DEFINITIONS

MODELS = Path(__file__).parent / "data" / "models"
TENSORFLOW = MODELS.with_name("tensorflow")

needs_tensorflow = pytest.mark.skipif(
    not (os.environ.get("TVM_TENSORRT_TF_PYTHON") or importlib.util.find_spec("tf2onnx")),
    reason="needs the tensorflow extra, or TVM_TENSORRT_TF_PYTHON",
)

SCALED_TANH = """
import tvm_tensorrt

@tvm_tensorrt.register_operator("ScaledTanh")
def scaled_tanh(op, x, *, alpha):
    return alpha * op.Tanh(x)
"""


@dataclass
class Result:
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err + self.out
        return self

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *words, status=1):
        """A short message with these words, and no traceback."""
        assert self.status == status, self.err + self.out
        lines = [line for line in self.err.splitlines() if not line.endswith(" ...")]
        message = "\n".join(lines)
        assert "error: " in message and "Traceback" not in message and len(lines) <= 6, message
        assert "--verbose" not in message, f"an error that nothing foresaw: {message}"
        for word in words:
            assert str(word) in message, message


@pytest.fixture(autouse=True)
def own_registries():
    """What a test or its plugin registers ends with the test."""
    saved = [(registry, dict(registry)) for registry in (DEFINITIONS, LOWERINGS)]
    yield
    for registry, before in saved:
        registry.clear()
        registry.update(before)


def write_onnx(path, graph, rename=None, opset=17):
    """Saves a graph in ONNX's text syntax. `rename` gives names that the syntax cannot spell."""
    header = f'<ir_version: 8, opset_import: ["": {opset}, "acme": 1]>'
    model = onnx.parser.parse_model(f"{header}\n{graph}")
    rename = rename or {}
    for value in (*model.graph.input, *model.graph.output):
        value.name = rename.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [rename.get(name, name) for name in node.input]
        node.output[:] = [rename.get(name, name) for name in node.output]
        node.name = node.output[0]
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


def run_plain(module, *arrays):
    return api.run(api.build(module), arrays)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
