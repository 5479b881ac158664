"""`check` fails a library whose weights differ, and passes the right one."""

import contextlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.importers.onnx.models import parse, randoms
from tvm_tensorrt import bench, compile_model
from tvm_tensorrt.compiler.calibration.agreement import difference
from tvm_tensorrt.tools.bench.subject import Subject

TABLE, MATRIX = randoms(300, 4), randoms(8, 6)
SELECTION = """(float[50,8] x) => (float[?,6] y) <int64[1] one = {1}, float t = {%s}> {
    s = ReduceSum<keepdims=0>(x, one)  k = Greater(s, t)  b = MatMul(x, w)
    y = Compress<axis=0>(b, k) }"""
LOOKUP = "(%s[2,8] x) => (float[2,8,4] y) <int64 two = {2}> { %s }"
MASKED = """(float[4,8] x) => (float[4,6] y) <float[6] mask = {0, 0, 0, 0, 0, -1e9}> {
    p = MatMul(x, w)  y = Add(p, mask) }"""
# A model, its weights, and the place at which a wrong library's differ.
CASES = {
    "masked logit": (MASKED, MATRIX, np.s_[:, 0]),
    "one token": (LOOKUP % ("int64", "y = Gather(w, x)"), TABLE, 177),
    "shifted tokens": (LOOKUP % ("int64", "i = Add(x, two) y = Gather(w, i)"), TABLE, 299),
    "float tokens": (LOOKUP % ("float", "i = Cast<to=7>(x) y = Gather(w, i)"), TABLE, 50),
    "one-hot": (
        """(int64[3] x) => (float[3,4] y) <int64 depth = {300}, float[2] v = {0, 1}> {
        h = OneHot(x, depth, v)  y = MatMul(h, w) }""",
        TABLE,
        40,
    ),
    "rare selection": (SELECTION % 100, MATRIX, 0),
    "flag": (
        "(float[8,6] x, bool[1] c) => (float[8,6] y) { p = Mul(x, w) y = Where(c, x, p) }",
        MATRIX,
        0,
    ),
    "float mask": (
        """(float[1,2] x, float[1,2] mask) => (float[1,2] y) <float zero = {0}> {
        hidden = Equal(mask, zero)  y = Where(hidden, w, x) }""",
        randoms(2),
        1,
    ),
    "logarithm": ("(float[2,8] x) => (float[2,6] y) { r = Log(x) y = MatMul(r, w) }", MATRIX, 0),
}


def saved(text, path="m.onnx", **weights):
    onnx.save(parse(text, **weights), path)
    return path


def with_wrong_library(text, right, place):
    wrong = right.copy()
    wrong[place] *= 0.5
    compile_model(saved(text, "wrong.onnx", w=wrong), "wrong.so")
    return "check", saved(text, w=right), "--simulate", "--json"


@pytest.mark.parametrize("name", CASES)
def test_only_the_right_library_passes(cli, monkeypatch, name):
    monkeypatch.setattr("tvm_tensorrt.tools.check.diagnose.locate", lambda *_: None)  # it is slow
    check = with_wrong_library(*CASES[name])
    result = cli(*check, "--library", "wrong.so")
    assert result.status == 1 and result.json["mismatch"]["stage"] == "library"
    assert not cli(*check).ok().json["unproven"]


@pytest.mark.once
def test_a_data_set_is_judged_past_a_masked_logit_too(cli):
    check = (*with_wrong_library(*CASES["masked logit"]), "--data", "data.npz")
    np.savez("data.npz", x=randoms(12, 8))
    assert cli(*check, "--library", "wrong.so").json["mismatch"]
    cli(*check).ok()


@pytest.mark.once
def test_a_selection_that_stays_empty_proves_nothing(cli, monkeypatch):
    check = ("check", saved(SELECTION % "1e9", w=MATRIX), "--simulate")
    result = cli(*check)
    assert result.status == 1 and "'y' is empty" in result.out and "--value-range" in result.out
    np.savez("data.npz", x=randoms(100, 8))
    report = cli(*check, "--data", "data.npz", "--json").json
    assert not report["passed"] and report["unproven"] == {"y": "is empty"}
    cli(*check, "--value-range", "0..3e8").ok()

    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
    timed = bench("m.onnx", against="tvm", warmup=0, repeat=1)
    assert timed.results[1]["agrees"] is None and "'y' is empty" in str(timed)


@pytest.mark.once
def test_an_output_that_no_input_changes_needs_no_proof(cli):
    text = """(float[4] x) => (float[4] y, float[4] z) {
        y = Tanh(x)  s = Shape(x)  z = ConstantOfShape(s) }"""
    cli("check", saved(text), "--simulate").ok()


@pytest.mark.once
def test_bench_takes_tokens_from_the_whole_table(cli):
    path = saved(CASES["shifted tokens"][0], w=TABLE)
    tokens = Subject(Path(path), None, None, None, {}, contextlib.nullcontext).at(None)[1]["x"]
    assert tokens.max() == 297 and len(np.unique(tokens)) == tokens.size


def scaled(columns):
    return randoms(16, len(columns)) * np.float32(columns)


@pytest.mark.once
@pytest.mark.parametrize(
    ("reference", "place"),
    [
        (np.float32([0.7, -1e9]), 0),
        (randoms(1, 500) - np.float32(1e4) * (np.arange(500) > 4), np.s_[0, 2]),
        (scaled([640, 640, 480, 480, 1, 80]), np.s_[:, 4]),
        (scaled(np.logspace(0, 8, 30)), np.s_[:, 0]),
        (scaled(np.logspace(0, 8, 30)).T, 0),
        (np.exp(randoms(1000) * 4), np.abs(randoms(1000) - 0.5) < 0.1),
        (randoms(100) * 1e-12, np.s_[:50]),
        (np.arange(1000) < 5, np.s_[:5]),
    ],
)
def test_large_or_many_values_hide_no_others(reference, place):
    wrong = reference.copy()
    wrong[place] = 0
    assert difference([wrong], [reference]) > 0.05


@pytest.mark.once
@pytest.mark.parametrize("shape", [(2,), (1, 10), (4, 10), (32, 1000), (2, 64, 7, 7)])
def test_rounding_is_no_difference_even_where_a_sum_is_near_0(shape):
    random = np.random.default_rng(0)
    for _ in range(20):
        sums = random.normal(0, 30, shape)
        repeated = sums[:1] + sums / 1000
        for x in (sums, repeated, np.maximum(sums + 40, 0)):
            noise = random.uniform(-1e-3, 1e-3, shape) * np.abs(x).max()
            assert difference([x + noise], [x]) < 2e-2
