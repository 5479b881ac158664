"""A module's arguments and results, as they come to be a library's inputs and outputs."""

import collections

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import tvm_tensorrt  # noqa: E402
from tests.importers.torch.programs import Net, assert_same, compiled, noise  # noqa: E402
from tvm_tensorrt.importers import read_model  # noqa: E402

pytestmark = pytest.mark.usefixtures("simulate")


class Cache:
    """As Hugging Face's caches, which torch.export does not know."""

    def __init__(self, keys, seen=0):
        self.layers, self.seen = [collections.UserDict(keys=keys)], seen


class Decoder(torch.nn.Module):
    def forward(self, x, past, *, scale, returns_cache=True):
        keys = past.layers[0]["keys"] = torch.cat([past.layers[0]["keys"], x], 1)
        past.seen += x.shape[1]
        return {
            "x": keys.sum(1) * scale,
            "attentions": None,
            "past": past if returns_cache else None,
        }


@pytest.mark.parametrize(
    ("returns_cache", "name"), [(True, "past.layers.0.keys"), (False, "past_layers_0_keys.updated")]
)
def test_objects_are_taken_apart_and_left_as_they_were(tmp_path, returns_cache, name):
    past = Cache(keys := noise(2, 3))
    example = {"x": noise(2, 1), "past": past, "scale": 2, "returns_cache": returns_cache}
    library = compiled(
        tmp_path, Decoder(), {"past_layers_0_keys": (2, None)}, example_inputs=example
    )
    assert past.layers[0]["keys"] is keys and past.seen == 0
    assert [spec.name for spec in library.outputs] == ["x", name]
    x, longer = noise(2, 1, seed=1), noise(2, 5)
    present = torch.cat([longer, x], 1)
    assert_same(library(x, past_layers_0_keys=longer), (present.sum(1) * 2, present))


def test_a_count_that_a_cache_keeps_in_python_is_refused():
    example = {"x": noise(2, 1), "past": Cache(noise(2, 3), seen=3), "scale": 2}
    with pytest.raises(tvm_tensorrt.ModelError, match=r"changes the number past\.seen"):
        read_model(Decoder(), example_inputs=example)


def test_an_updated_input_is_an_output(tmp_path):
    def write(cache, new):
        cache[:, 2:4] = new
        return cache.sum(1), None, 3

    program = torch.export.export(Net(write), (noise(1, 6), noise(1, 2)))
    model = read_model(program)
    assert [spec.name for spec in model.outputs] == ["output_0", "output_1", "x_0.updated"]
    cache, new = noise(1, 6), noise(1, 2, seed=1)
    reference = model.frameworks[0].run([cache.numpy(), new.numpy()])
    outputs = compiled(tmp_path, model).run({"x_0": cache, "x_1": new}, out={"x_0.updated": cache})
    assert_same(cache[:, 2:4], new)
    for ours, theirs in zip(outputs.values(), reference, strict=True):
        assert_same(np.asarray(ours), theirs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_kept(tmp_path, dtype):
    torch.manual_seed(0)
    layers = torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.GELU()
    net, x = (
        torch.nn.Sequential(*layers).to(getattr(torch, dtype)),
        noise(8, 2).to(getattr(torch, dtype)).T,
    )
    report = tvm_tensorrt.compile_model(net, tmp_path / "m.so", example_inputs=x)
    assert not report.left_in_tvm and f" {dtype}" in str(report).split("products")[-1]
    y = tvm_tensorrt.load_library(tmp_path / "m.so")(x.requires_grad_())
    torch.testing.assert_close(y, net(x), atol=0.03, rtol=0)


@pytest.mark.once
def test_the_examples_keep_fp16_from_overflowing(tmp_path):
    layers = torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 4)
    net, x = torch.nn.Sequential(*layers).eval(), noise(2, 8) * 1e6
    report = tvm_tensorrt.compile_model(net, tmp_path / "m.so", example_inputs=x, precision="fp16")
    assert [product.precision for product in report.products] == ["float32", "float16"]
    ours = tvm_tensorrt.load_library(tmp_path / "m.so")(x)
    torch.testing.assert_close(ours, net(x).detach(), atol=0.01, rtol=0)
