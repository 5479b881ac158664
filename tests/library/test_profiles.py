"""`shape_ranges` as a list of profiles."""

import numpy as np
import onnx
import pytest

import tvm_tensorrt
from tests.support import write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.errors import Error
from tvm_tensorrt.hosts import api

WIDTH = 384
WEIGHT = np.random.default_rng(0).standard_normal((WIDTH, WIDTH)).astype("float32") / 20
STEP = f"""g (float[1,S,{WIDTH}] x, float[1,P,{WIDTH}] past, float[1,T,1] mask)
    => (float[1,?,{WIDTH}] y)
    {{ h = MatMul(x, w) all = Concat<axis=1>(past, h) y = Mul(all, mask) }}"""


def profile(new, past):
    widths = {"x": WIDTH, "past": WIDTH, "mask": 1}
    lengths = {"x": new, "past": past, "mask": np.add(new, past).tolist()}
    return {name: [(1, n, widths[name]) for n in lengths[name]] for name in widths}


DECODE, PREFILL = profile((1, 1, 1), (1, 8, 20)), profile((1, 4, 8), (0, 0, 0))


@pytest.fixture
def model(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", STEP)
    proto = onnx.load(path)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(proto, path)
    return path


def step(library, new, past):
    random = np.random.default_rng(new).standard_normal
    x, cache = (random((1, n, WIDTH), "float32") for n in (new, past))
    mask = random((1, new + past, 1), "float32")
    y = library.run({"x": x, "past": cache, "mask": mask})["y"]
    np.testing.assert_allclose(y, np.concatenate([cache, x @ WEIGHT], 1) * mask, atol=1e-4)


def test_prefill_and_decode_share_one_plan_and_its_weights(model, tmp_path, simulate):
    tvm_tensorrt.compile_model(model, tmp_path / "m.so", shape_ranges=[DECODE, PREFILL])
    library = tvm_tensorrt.load_library(tmp_path / "m.so")
    for new, past in [(8, 0), (1, 8), (1, 20), (1, 0), (1, 1)]:
        step(library, new, past)
    (region,) = map(runtime.stats, runtime.region_modules(library.module))
    assert region["builds"] == 0 and len(region["engines"]) == 1
    assert WEIGHT.nbytes < region["plan_bytes"] < 2 * WEIGHT.nbytes
    with pytest.raises(Error, match=r"no profile fits: input 'x'.*profile 0.*'past'.*profile 1"):
        step(library, 2, 3)


def test_the_command_line_separates_profiles_with_a_slash(model, cli, monkeypatch):
    shapes = [f"x=1,1,{WIDTH}/1,1..4..8,{WIDTH}", f"past=1,1..8..20,{WIDTH}/1,0,{WIDTH}"]
    flags = [f"--shape={shape}" for shape in (*shapes, "mask=1,2..9..21,1/1,1..4..8,1")]
    assert cli("compile", model, "-o", "m.so", *flags).status == 0
    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
    library = tvm_tensorrt.load_library("m.so")
    step(library, 5, 0)
    step(library, 1, 5)
    assert cli("check", model, *flags).status == 0
    uneven = cli("compile", model, "-o", "m.so", *flags[:2], flags[2] + "/1,3,1")
    assert uneven.status != 0 and "profiles" in uneven.err


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ([DECODE, {}], "none of them empty"),
        ([DECODE] * 33, "at most 32"),
        ([DECODE, {"x": PREFILL["x"]}], "needs one too"),
        ([DECODE, 3], "shape_ranges"),
    ],
)
def test_a_bad_list_is_refused(model, tmp_path, ranges, message):
    with pytest.raises(Error, match=message):
        tvm_tensorrt.compile_model(model, tmp_path / "m.so", shape_ranges=ranges)


def test_a_region_after_an_operator_in_tvm_has_its_range(tmp_path):
    path = write_onnx(
        tmp_path / "joined.onnx",
        "g (float[n,4] a, float[m,4] b) => (float[?,4] y) {"
        " joined = Concat<axis=0>(a, b) t = Tanh(joined) y = Relu(t) }",
    )
    ranges = {"a": [(1, 4), (2, 4), (3, 4)], "b": [(10, 4), (20, 4), (30, 4)]}
    mod = tvm_tensorrt.partition_for_tensorrt(
        tvm_tensorrt.load_model(path), shape_ranges=ranges, keep_in_tvm=["Concat", "Tanh"]
    )
    (graph,) = api.region_graphs(mod).values()
    profiles = [entry["profile"] for entry in graph.document["inputs"]]
    assert {"min": [11, 4], "opt": [22, 4], "max": [33, 4]} in profiles
