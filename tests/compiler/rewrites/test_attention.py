"""Attention that is spelled out becomes TensorRT's layer where that is causal or shares heads."""

from unittest import mock

import numpy as np
import pytest

from tests.compiler.rewrites.harness import N, check, graph_of, kinds
from tvm_tensorrt import runtime
from tvm_tensorrt.compiler.layers.arithmetic import select, softmax, swap_last_axes, unary
from tvm_tensorrt.compiler.layers.casting import cast
from tvm_tensorrt.compiler.layers.movement import arange, broadcast_to, gather, window
from tvm_tensorrt.compiler.rows.stored import why_stored_rows_depend
from tvm_tensorrt.layers import constant
from tvm_tensorrt.operators.primitives import concat as concatenate
from tvm_tensorrt.operators.primitives import matmul, reshape, transpose

pytestmark = pytest.mark.once

LOWEST = float(np.finfo("float32").min)
TRIANGLE = np.tri(5, dtype=bool)


def attend(query, key, value, masking=lambda x: x, guarded=False):
    scores = masking(matmul(query, swap_last_axes(key)) / 3)
    shares = cast(softmax(cast(scores, "float32"), -1), value.dtype)
    return matmul(select(unary("isnan", shares), 0, shares) if guarded else shares, value)


def adding(visible, hidden=-np.inf):
    return lambda x: x + constant(np.where(visible, 0, hidden), x.dtype)


def earlier(x, reach=0):
    rows, columns = x.shape[-2:]
    return arange(columns) <= reshape(arange(rows), [rows, 1]) + reach


def repeated(x, times=2):
    batch, heads, *rest = x.shape
    wide = broadcast_to(reshape(x, [batch, heads, 1, *rest]), [batch, heads, times, *rest])
    return reshape(wide, [batch, heads * times, *rest])


def fused(model, *shapes, **options):
    """The attention layers, having checked the values."""
    layers = check(model, *shapes, **options).document["layers"]
    return [layer for layer in layers if layer["kind"] == "attention"]


def but(*places):
    visible = TRIANGLE.copy()
    visible[places] ^= True
    return visible


CAUSAL = {
    "added": (5, adding(TRIANGLE)),
    "lowest": (5, adding(TRIANGLE[None, None], LOWEST)),
    "selected": (5, lambda x: select(constant(TRIANGLE), x, LOWEST)),
    "filled": (5, lambda x: select(constant(~TRIANGLE), -np.inf, x)),
    "computed": (N, lambda x: x + (1 - cast(earlier(x), x.dtype)) * LOWEST),
    "cut": (N, lambda x: select(window(constant(TRIANGLE), [0, 0], x.shape[2:]), x, LOWEST)),
}
NEARLY_CAUSAL = {
    "one more": adding(but(1, 3)),
    "one less": adding(but(4, 2)),
    "one ahead": adding(np.tri(5, k=1)),
    "an empty row": adding(np.tri(5, k=-1), LOWEST),
    "a window": adding(TRIANGLE & ~np.tri(5, k=-3, dtype=bool)),
    "upside down": adding(TRIANGLE.T),
    "mild": adding(TRIANGLE, -3),
    "by head": adding(np.stack([TRIANGLE, TRIANGLE.T])),
    "scaled away": lambda x: adding(TRIANGLE, -1e10)(x) * 1e-10,
    "selected zeros": lambda x: select(constant(TRIANGLE), x, 0),
    "computed ahead": lambda x: select(earlier(x, 1), x, -np.inf),
}


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_mask_is_neither_stored_nor_computed(name):
    length, masking = CAUSAL[name]
    graph = check(lambda *x: attend(*x, masking, guarded=True), *[(2, 2, length, 8)] * 3)
    assert kinds(graph) == ["prod", "attention"]
    assert graph.document["layers"][1]["attrs"] == {"causal": True, "lower_right": False}


@pytest.mark.parametrize("name", NEARLY_CAUSAL)
def test_a_mask_that_is_nearly_causal_stays(name):
    assert not fused(lambda *x: attend(*x, NEARLY_CAUSAL[name]), *[(1, 2, 5, 8)] * 3)


@pytest.mark.parametrize(("rows", "columns"), [(2, 5), (N, N + 2), (5, 2)])
def test_causal_after_a_past(rows, columns):
    def model(*x):
        return attend(*x, lambda s: select(earlier(s, columns - rows), s, LOWEST))

    layers = fused(model, (1, 2, rows, 8), *[(1, 2, columns, 8)] * 2)
    assert [x["attrs"]["lower_right"] for x in layers] == [True] * (columns != 2)


@pytest.mark.parametrize("shape", [(5, 8), (N, 5, 8)])
def test_causal_with_no_heads_in_fp16(shape):
    assert fused(lambda *x: attend(*x, adding(TRIANGLE, -65504)), *[shape] * 3, dtype="float16")


def _before_the_transpose(x):
    batch, heads, length, size = x.shape
    single = reshape(transpose(x, [0, 2, 1, 3]), [batch, length, heads, 1, size])
    wide = reshape(concatenate([single] * 2, 3), [batch, length, heads * 2, size])
    return transpose(wide, [0, 2, 1, 3])


@pytest.mark.parametrize(
    ("repeat", "is_shared"),
    [
        (repeated, True),
        (_before_the_transpose, True),
        (lambda x: gather(x, constant([0, 0, 1, 1], "int32"), 1), True),
        (lambda x: gather(x, constant([0, 1, 0, 1], "int32"), 1), False),
        (lambda x: concatenate([x, x], 1), False),
    ],
)
@pytest.mark.parametrize("rows", [1, 3])
def test_shared_heads_are_not_repeated(repeat, is_shared, rows):
    def model(query, key, value, mask):
        return attend(query, repeat(key), repeat(value), lambda x: x + mask)

    layers = fused(model, (2, 4, rows, 8), *[(2, 2, N, 8)] * 2, (2, 1, 1, N))
    assert [x["inputs"][1:3] for x in layers] == [["x1", "x2"]] * is_shared


@pytest.mark.parametrize(("hidden", "is_fused"), [(LOWEST, True), (-1e4, False)])
def test_a_select_is_a_mask_if_its_value_would_swallow_a_score(hidden, is_fused):
    def model(query, key, value, mask):
        visible = mask * constant([[1], [0], [1]], "float32") > 0
        return attend(query, repeated(key), repeated(value), lambda x: select(visible, x, hidden))

    assert len(fused(model, (1, 4, 3, 8), *[(1, 2, 6, 8)] * 2, (3, 6))) == is_fused


@pytest.mark.parametrize("use_fp16", [False, True])
@pytest.mark.parametrize(("hidden", "guarded"), [(-np.inf, True), (LOWEST, True), (LOWEST, False)])
def test_a_row_that_is_masked_throughout(hidden, guarded, use_fp16):
    def model(query, key, value, mask):
        bias = select(
            mask * constant([[1], [0], [1]], "float32") > 0, constant(0.0, "float32"), hidden
        )
        return attend(query, repeated(key), repeated(value), lambda x: x + bias, guarded)

    shapes = (1, 4, 3, 8), (1, 2, 6, 8), (1, 2, 6, 8), (3, 6)
    graph = check(model, *shapes, tolerance=4e-3, use_fp16=use_fp16)
    (layer,) = (x["name"] for x in graph.document["layers"] if x["kind"] == "attention")
    assert not use_fp16 or layer in runtime.layers_in_half(graph)


def test_scores_that_have_a_second_reader_are_computed_once():
    def model(query, key, value):
        shares = softmax(adding(TRIANGLE)(matmul(query, swap_last_axes(key))), -1)
        return matmul(shares, value), shares

    assert not fused(model, *[(1, 2, 5, 8)] * 3)


def test_an_older_tensorrt_gets_the_products():
    old = {"flavour": "tensorrt", "version": "10.3.0.30"}
    with mock.patch.object(runtime, "driver_info", lambda: old):
        graph = graph_of(lambda *x: attend(*x, adding(TRIANGLE)), [(1, 2, 5, 8)] * 3)
    assert kinds(graph).count("matrix_multiply") == 2


def test_a_batch_stays_independent_but_a_sequence_does_not():
    batched = graph_of(lambda x: attend(x, x, x, adding(TRIANGLE)), [(N, 2, 5, 8)])
    assert "attention" in kinds(batched) and why_stored_rows_depend(batched.document) == ""
    joined = graph_of(lambda x: attend(x, x, x, CAUSAL["computed"][1]), [(N, 8)])
    assert "attention" in kinds(joined) and why_stored_rows_depend(joined.document) != ""
