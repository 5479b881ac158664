"""Small models as Relax's own frontends write them, each to one engine and right numbers."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tvm
from tvm.relax.frontend import nn
from tvm.relax.frontend.onnx import from_onnx

from tests.harness import T, assert_close, check, offloaded, run
from tests.importers.onnx.models import parse

pytestmark = pytest.mark.usefixtures("simulate")

FILES = Path(__file__).parents[2] / "models" / "files"


@pytest.mark.parametrize("name", ["unet", "whisper"])
def test_from_onnx(name):
    model = onnx.load(FILES / f"{name}.torchscript.onnx")
    stored = np.load(FILES / f"{name}.npz")
    feed = {value.name: stored[value.name] for value in model.graph.input}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    assert_close(run(offloaded(from_onnx(model)), list(feed.values())), expected)


@pytest.mark.filterwarnings("ignore:Field .type.")
@pytest.mark.parametrize(("width", "dtype"), [(7, "float32"), ("w", "int64")])
def test_a_range_up_to_a_size_as_yolo_makes_its_anchors(width, dtype):
    zero, one = np.arange(2, dtype=dtype)
    model = parse(
        f"""(float[2, {width}] x) => (y) {{
            s = Shape(x) n = Gather(s, last)
            end = Cast<to={onnx.helper.np_dtype_to_tensor_dtype(one.dtype)}>(n)
            r = Range(zero, end, one) f = Cast<to=1>(r) y = Add(x, f) }}""",
        opset=18,
        last=np.int64(1),
        zero=zero,
        one=one,
    )
    x = T(2, 7).array()  # Plain TVM cannot compile this.
    assert_close(run(offloaded(from_onnx(model)), [x]), [x + np.arange(7, dtype=x.dtype)])


def test_from_exported_program():
    torch = pytest.importorskip("torch")
    from tvm.relax.frontend.torch import from_exported_program

    program = torch.export.load(FILES / "dinov2.pt2")
    inputs = program.example_inputs[0]
    expected = torch.utils._pytree.tree_leaves(program.module()(*inputs))
    outputs = run(offloaded(from_exported_program(program)), [x.numpy() for x in inputs])
    assert_close(outputs, [y.detach().numpy() for y in expected])


class Decoder(nn.Module):
    def __init__(self):
        self.table, self.head = nn.Embedding(11, 8), nn.Linear(8, 11)
        self.first, self.second = nn.RMSNorm(8, -1, bias=False), nn.LayerNorm(8)
        self.heads, self.wide, self.narrow = nn.Linear(8, 24), nn.Linear(8, 16), nn.Linear(16, 8)

    def main(self, tokens):
        x = self.table(tokens)
        parts = nn.split(nn.reshape(self.heads(self.first(x)), [2, 5, 6, 4]), 3, axis=2)
        x = x + nn.reshape(nn.scaled_dot_product_attention(*parts), [2, 5, 8])
        return self.head(x + self.narrow(nn.silu(self.wide(self.second(x)))))


def test_a_decoder_of_relaxs_own_modules():
    mod, named = Decoder().export_tvm({"main": {"tokens": nn.spec.Tensor([2, 5], "int32")}})
    weights = {name: T(*x.shape, low=-1, high=1).array(n) for n, (name, x) in enumerate(named)}
    mod = tvm.relax.transform.BindParams("main", weights)(mod)
    check(mod, [T(2, 5, dtype="int32", low=0, high=11).array()])
