"""Runs the `sh` and `python` blocks of the README and of each guide, in order.

A `text` block must be in the output of the block before it. There, `...` stands for anything. A
comment on the line before a block skips it (`<!-- not run -->`), or limits it to one generation
(`<!-- relay -->`) or to where a package is installed (`<!-- needs transformers -->`).
"""

import importlib.util
import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tvm_tensorrt
from benchmarks.gpu.decoder import SMALL, seeded
from examples.generate import generate
from examples.llama import llama, profiles
from tests.support import assert_close, run_plain, write_onnx
from tvm_tensorrt.hosts import loading
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.runtime import region_modules

ROOT = Path(__file__).parents[3]
BLOCK = re.compile(r"^(?:<!-- ([\w ]+) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CNN = """g (float[batch,3,32,32] x) => (float[batch,16,1,1] y)
    { a = Conv(x, first) b = Relu(a) c = Conv(b, second) y = GlobalAveragePool(c) }"""
DECODER = """g (int64[1,new] ids, int64[1,total_new] mask, float[1,2,past_new,64] keys,
    float[1,2,past_new,64] values)
    => (float[1,new,64] logits, float[1,2,?,64] present_keys, float[1,2,?,64] present_values)
    <int64[1] heads = {1}> {
    tokens = Gather(table, ids) rows = Unsqueeze(tokens, heads) x = Mul(rows, scales)
    present_keys = Concat<axis=2>(keys, x) present_values = Concat<axis=2>(values, x)
    turned = Transpose<perm=[0,1,3,2]>(present_keys) scores = MatMul(x, turned)
    seen = Cast<to=1>(mask) masked = Mul(scores, seen) mixed = MatMul(masked, present_values)
    logits = ReduceSum<keepdims=0>(mixed, heads) }"""


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


def save(path, graph, **weights):
    model = onnx.load(write_onnx(path, graph))
    arrays = (onnx.numpy_helper.from_array(noise(*shape), name) for name, shape in weights.items())
    model.graph.initializer.extend(arrays)
    onnx.save(model, path)


def is_wanted(mark):
    if mark.startswith("needs "):
        return importlib.util.find_spec(mark.removeprefix("needs ")) is not None
    assert mark in ("", "not run", "relay", "relax")
    return mark in ("", generation())


def shows(output, sample):
    pattern = ".*".join(re.escape(part.strip()) for part in " ".join(sample.split()).split("..."))
    return re.search(pattern, " ".join(output.split()))


@pytest.fixture
def follow(cli, capfd, monkeypatch):
    """Runs a page's blocks, and returns the names that its Python has defined."""
    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    save("model.onnx", CNN, first=(16, 3, 3, 3), second=(16, 16, 3, 3))

    def command(program, *arguments):
        if program == "tvm-tensorrt":
            return cli(*arguments).ok().out
        if program == "export":
            monkeypatch.setenv(*arguments[0].split("="))
        else:
            assert program == "hf", f"mark the block as not run: {program}"
            subprocess.run([program, *arguments], check=True)
        return ""

    def run(page, **names):
        output = None
        for mark, language, code in BLOCK.findall((ROOT / page).read_text()):
            if not is_wanted(mark):
                output = None
            elif language == "text":
                assert output is None or shows(output, code), output
            elif language == "python":
                capfd.readouterr()
                exec(compile(code, page, "exec"), names)
                output = capfd.readouterr().out
            elif language == "sh":
                lines = code.replace("\\\n", " ").splitlines()
                output = "".join(command(*shlex.split(line, comments=True)) for line in lines)
        return names

    return run


def test_the_readme(follow):
    x = noise(1, 3, 32, 32)
    np.savez("in.npz", x=x)
    mod = tvm_tensorrt.load_model("model.onnx", {"x": x.shape})
    assert len(tvm_tensorrt.explain(follow("README.md", mod=mod, params={})["mod"]).regions) == 1
    assert_close(np.load("out.npz")["y"], *run_plain(mod, x))


def test_a_tvm_module(follow):
    follow("docs/guides/tvm-module.md")
    assert len(region_modules(loading.load_module(Path("model.so")))) == 1


@pytest.mark.relax
def test_an_onnx_file(follow):
    follow("docs/guides/onnx.md")
    rows = json.loads(Path("bench.json").read_text())["results"]
    assert [(row["batch"], row["latency_ms"]) for row in rows] == [(1, None), (4, None)]
    assert all(row["regions"] == 1 and row["plan_bytes"] > 80e6 for row in rows)


@pytest.mark.relax
def test_a_pytorch_model(follow):
    follow("docs/guides/pytorch.md")
    assert tvm_tensorrt.load_library("model.so").regions == 1


@pytest.mark.once
def test_lower_precision(follow, cli):
    np.savez("samples.npz", x=noise(16, 3, 32, 32))
    np.savez("test.npz", x=noise(4, 3, 32, 32))
    follow("docs/guides/precision.md")
    assert "int8" in cli("inspect", "model.so", "--json").json["regions"][0]["precision"]


@pytest.mark.once
def test_text_generation(follow):
    save("decoder.onnx", DECODER, table=(64, 64), scales=(2, 1, 64))
    model = llama(SMALL | {"num_hidden_layers": 1}, lambda n, s: seeded(n, s).array(), 8, False)
    tvm_tensorrt.compile_model(model, "llama.so", shape_ranges=profiles(8))
    names = follow("docs/guides/generation.md")
    assert len(names["tokens"]) == 8 and names["past"]["keys"].shape == (1, 2, 7, 64)
    assert names["state"]["tokens"].item() == [*generate(names["library"], [3, 1, 4])][5]


@pytest.mark.once
def test_serving(follow):
    assert [len(result["y"]) for result in follow("docs/guides/serving.md")["results"]] == [1, 8, 3]
    assert "dynamic_batching" in Path("models/model/config.pbtxt").read_text()


@pytest.mark.once
def test_every_guide_is_followed():
    source = Path(__file__).read_text()
    guides = (ROOT / "docs" / "guides").glob("*.md")
    assert [page.name for page in guides if f"guides/{page.name}" not in source] == []
