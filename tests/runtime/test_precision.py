"""Mixed precision: which layers run in fp16, and that results stay right."""

import re

import numpy as np
import pytest

from tests.runtime.graphs import Writer, call, invoke, random

pytestmark = pytest.mark.once


def halves(spy, writer, *outputs):
    """The graph's own layers that the builder gets in fp16, by their outputs' names."""
    assert writer.module(*outputs)["build"]()
    built = {layer["name"]: layer["outputs"][0] for layer in spy.networks[-1]["layers"]}
    return {
        layer["outputs"][0]["name"]
        for layer in writer.document["layers"]
        if built[layer["name"]]["dtype"] == "float16"
    }


def dense(writer, x, weights=None, **fields):
    shape = writer.types[x]["shape"]
    weights = np.eye(shape[-1]) if weights is None else weights
    return writer.matmul(x, writer.constant(weights), shape, **fields)


def mean(writer, x):
    return writer.layer("reduce", [x], [1, 1], operation="avg", axes=[1], keep_dims=True)


def attention(mask=None, scale="prod", dtype="float32", **options):
    writer = Writer(**options)
    q, k, v = (writer.input(name, [1, 4, 64, 32], dtype) for name in "qkv")
    scores = writer.matmul(q, k, [1, 4, 64, 64], op1="transpose")
    factor = {"prod": 32**-0.5, "div": 32**0.5}[scale]
    scores = writer.binary(scale, scores, writer.constant(factor, dtype))
    if mask is not None:
        scores = writer.binary("sum", scores, writer.constant(mask, dtype))
    writer.matmul(writer.layer("softmax", [scores], axis=3), v, [1, 4, 64, 32])
    return writer


@pytest.mark.parametrize("by", ["option", "variable"])
def test_a_cnn_runs_in_fp16_between_fp32_inputs_and_outputs(spy, monkeypatch, by):
    writer = Writer(fp16=by == "option")
    kernel, bias, x = random(4, 3, 1, 1), random(4), random(1, 3, 5, 5, seed=1)
    image = writer.input("x", x.shape)
    first = writer.conv(image, writer.constant(kernel), [1, 4, 5, 5], writer.constant(bias))
    second = writer.relu(first)
    third = writer.binary("sum", first, second)
    monkeypatch.setenv("TVM_TENSORRT_USE_FP16", str(int(by == "variable")))
    assert halves(spy, writer) == {first, second, third}
    assert [layer["kind"] for layer in spy.networks[0]["layers"]].count("cast") == 2
    assert sum(constant.nbytes for constant in spy.constants) == (kernel.size + bias.size) * 2

    exact = np.einsum("oi,nihw->nohw", kernel[..., 0, 0], x) + bias[:, None, None]
    exact += np.maximum(exact, 0)
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "simulator")
    assert 1e-5 < np.abs(call(writer.module(), x, shape=exact.shape) - exact).max() < 2e-2


def test_the_variable_sets_a_stored_fp32_plan_aside(spy, monkeypatch):
    writer = Writer()
    dense(writer, writer.input("x", [1, 2]))
    module, x = writer.module(), np.full((1, 2), 1.0001, "float32")
    assert module["build"]()
    for value, expected in [("1", 1.0), ("0", x[0, 0])]:
        monkeypatch.setenv("TVM_TENSORRT_USE_FP16", value)
        assert call(module, x)[0, 0] == expected


def test_constants_round_as_numpys_do(spy):
    every = np.arange(0x7C00, dtype="uint16").view("float16").astype("float32")
    ties = (every[1:] + every[:-1]) / 2
    values = [every, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [np.inf, np.nan, 1e-30]]
    values = np.concatenate(values).astype("float32")
    values = np.stack([values, -values])
    writer = Writer(fp16=True)
    writer.matmul(writer.input("x", [1, 2]), writer.constant(values), [1, values.shape[1]])
    assert halves(spy, writer)
    np.testing.assert_array_equal(spy.constants[0], values.astype("float16").ravel().view("uint8"))


def test_a_decomposed_layer_norm_of_300s_does_not_overflow(simulate):
    writer = Writer(fp16=True)
    x = dense(writer, writer.input("x", [1, 8]))
    variance = mean(writer, writer.binary("prod", x, x))
    writer.binary("div", x, writer.layer("unary", [variance], operation="sqrt"))
    signs = np.array([[1, -1] * 4], "float32")
    np.testing.assert_allclose(call(writer.module(), 300 * signs), signs, atol=1e-3)


def test_what_could_overflow_or_vanish_stays_fp32(spy):
    writer = Writer(fp16=True)
    x = writer.input("x", [1, 8])
    a, b = dense(writer, x), dense(writer, x)
    gated = writer.binary("prod", a, b)
    full = [
        writer.relu(x),
        dense(writer, a, precise=True),
        dense(writer, a, np.eye(8) * 1e5),
        dense(writer, a, np.eye(8) * 1e-6),
        mean(writer, writer.binary("prod", a, b)),
        writer.binary("sum", a, writer.layer("unary", [a], operation="exp")),
        writer.binary("pow", a, writer.constant(2)),
        writer.binary("max", a, writer.constant(1e-12)),
        writer.layer("activation", [a], type="clip", alpha=0, beta=1e9),
        writer.layer("softmax", [a], axis=1),
    ]
    assert halves(spy, writer, gated, *full) == {a, b, gated}


def test_a_huge_mask_stays_fp32_as_far_as_the_softmax(spy):
    writer = Writer(fp16=True)
    x = writer.input("x", [1, 8])
    masked = writer.binary("prod", x, writer.constant(-3e38))
    after = dense(writer, writer.layer("softmax", [dense(writer, masked)], axis=1))
    assert halves(spy, writer) == {after}


def test_a_row_that_is_wholly_masked_gives_no_nan(simulate):
    mask = np.triu(np.full((64, 64), -3e38))
    inputs = [random(1, 4, 64, 32, seed=seed) for seed in range(3)]
    full, mixed = (call(attention(mask, fp16=fp16).module(), *inputs) for fp16 in (False, True))
    assert np.isfinite(mixed).all()
    np.testing.assert_allclose(mixed, full, atol=1e-2)


@pytest.mark.parametrize(("mask", "scale"), [(None, "prod"), (-1e4, "prod"), (-3e38, "div")])
def test_attention_still_fuses(simulate, mask, scale):
    module = attention(mask and np.triu(np.full((64, 64), mask), 1), scale, fp16=True).module()
    assert module["build"]()
    assert re.search(rb"name=\w*mha", module["get_plan"]())  # TensorRT-RTX's fused kernel


def guarded_attention(length, precise="", **options):
    """As PyTorch exports it, with the mask as an input."""
    writer = Writer(**options)
    q, k, v = (writer.input(name, [1, 2, length, 32]) for name in "qkv")
    scores = writer.matmul(q, k, [1, 2, length, length], op1="transpose", precise=precise == "qk")
    scores = writer.binary("div", scores, writer.constant(32**0.5))
    scores = writer.binary("sum", scores, writer.input("mask", [1, 1, length, length]))
    shares = writer.layer("softmax", [scores], axis=3, precise=precise == "softmax")
    lost = writer.layer("unary", [shares], dtype="bool", operation="isnan", precise=True)
    shares = writer.layer("select", [lost, writer.constant(0), shares], dtype="float32")
    writer.matmul(shares, v, [1, 2, length, 32])
    return writer.module()


@pytest.mark.parametrize("length", [64, 1024])
def test_attention_with_a_guard_against_nan_fuses(simulate, length):
    module = guarded_attention(length, fp16=True)
    assert module["build"]()
    assert re.search(rb"name=\w*mha", module["get_plan"]())


@pytest.mark.parametrize("precise", ["", "qk", "softmax"])
@pytest.mark.parametrize("masked", [-3e38, -1e9, -np.inf])
def test_guarded_attention_keeps_the_values_of_masked_rows(simulate, masked, precise):
    mask = np.triu(np.full((1, 1, 64, 64), masked, "float32"))
    inputs = [*(random(1, 2, 64, 32, seed=seed) for seed in range(3)), mask]
    full, mixed = (call(guarded_attention(64, precise, fp16=on), *inputs) for on in (False, True))
    assert full[0, 0, 0].any() == np.isfinite(masked)
    np.testing.assert_allclose(mixed, full, atol=1e-2)


@pytest.mark.parametrize("step", [0.1, 1e-6])
def test_a_product_has_the_precision_of_its_dequantize(spy, step):
    writer = Writer(fp16=True)
    scale = writer.constant(step)
    before = dense(writer, writer.input("x", [1, 8]))
    quantized = writer.layer("quantize", [before, scale], dtype="int8")
    x = writer.layer("dequantize", [quantized, scale], dtype="float32")
    moved = writer.layer("shuffle", [x], [2, 4], reshape=[2, 4])
    after = dense(writer, moved)
    assert halves(spy, writer) == ({before, x, moved, after} if step == 0.1 else {before})


def test_an_embedding_table_is_halved_but_a_small_lookup_is_not(spy):
    writer = Writer(fp16=True)
    ids = writer.input("ids", [3], "int32")
    attrs = {"mode": "default", "axis": 0, "elementwise_dims": 0}
    large, small = (
        writer.layer("gather", [writer.constant(random(rows, 8)), ids], [3, 8], **attrs)
        for rows in (1000, 10)
    )
    assert halves(spy, writer, large, small) == {large}


def test_an_output_that_is_also_used_inside_and_other_dtypes(simulate):
    writer = Writer(fp16=True)
    product = dense(writer, writer.input("x", [1, 2]))
    whole = writer.layer("cast", [product], dtype="int32")
    positive = writer.binary("greater", product, writer.constant(0), dtype="bool")
    outputs = [np.zeros((1, 2), dtype) for dtype in ("float32", "int32", "bool")]
    invoke(writer.module(product, whole, positive), np.array([[2.5, -1]], "float32"), *outputs)
    assert [output.tolist() for output in outputs] == [[[2.5, -1]], [[2, -1]], [[True, False]]]


def from_input(writer, dtype, shape=(1, 2)):
    return writer.layer("cast", [writer.input("x", shape, dtype)], dtype="float32")


def test_a_product_of_bytes_is_exact(simulate):
    writer = Writer(fp16=True)
    x = writer.binary("sub", from_input(writer, "uint8"), writer.constant(1))
    dense(writer, x, [[201, 11], [201, 12]])
    assert call(writer.module(), np.uint8([[201, 202]])).tolist() == [[80601, 4612]]


@pytest.mark.parametrize("source", ["int32", "int64", "size"])
def test_what_comes_from_a_wide_integer_stays_fp32_up_to_a_norm_or_a_mask(spy, source):
    writer = Writer(fp16=True)
    if source == "size":
        size = writer.layer("shape", [writer.input("x", [1, 2])], [2], "int64")
        x = writer.layer("cast", [size], dtype="float32")
        x = writer.layer("shuffle", [x], [1, 2], reshape=[1, 2])
    else:
        x = from_input(writer, source)
    x = writer.binary("prod", x, writer.constant(0.3))
    x = dense(writer, writer.relu(dense(writer, x, random(2, 2))), random(2, 2))
    bounded = dense(writer, writer.layer("softmax", [x], axis=1))
    masked = dense(writer, writer.binary("prod", writer.input("y", [1, 2]), x))
    assert halves(spy, writer, bounded, masked) == {bounded, masked}


@pytest.mark.parametrize("reader", ["sin", "cos", "tan", "floor", "ceil", "round", "int32"])
def test_what_is_rounded_or_is_an_angle_stays_fp32_back_to_its_product(spy, reader):
    writer = Writer(fp16=True)
    early = dense(writer, writer.input("x", [1, 2]))
    activated = writer.relu(early)
    x = writer.binary("prod", dense(writer, dense(writer, activated)), writer.constant(3))
    if reader == "int32":
        writer.layer("cast", [x], dtype=reader)
    else:
        writer.layer("unary", [x], operation=reader)
    assert halves(spy, writer) == {early, activated}


@pytest.mark.parametrize("through", [None, "int32"])
def test_an_image_of_bytes_keeps_fp16(spy, through):
    writer = Writer(fp16=True)
    x = writer.input("x", [1, 3, 4, 4], "uint8")
    x = writer.layer("cast", [x], dtype=through) if through else x
    x = writer.binary("sub", writer.layer("cast", [x], dtype="float32"), writer.constant(128))
    y = writer.conv(x, writer.constant(random(2, 3, 1, 1)), [1, 2, 4, 4])
    assert halves(spy, writer) == {y}


def test_attention_under_a_mask_of_integers_keeps_fp16(spy):
    writer = Writer(fp16=True)
    mask = writer.binary("sub", writer.constant(1), from_input(writer, "int64"), [1, 2])
    scores = dense(writer, writer.input("q", [1, 2]))
    masked = writer.binary("sum", scores, writer.binary("prod", mask, writer.constant(-1e4)))
    mixed = dense(writer, writer.layer("softmax", [masked], axis=1))
    assert halves(spy, writer) == {scores, mixed}


@pytest.mark.parametrize(
    ("version", "field", "is_exact"),
    [(3, "exact_operands", True), (3, "precise", False), (2, "precise", True)],
)
def test_exact_operands_keep_their_product_in_fp32(spy, version, field, is_exact):
    writer = Writer(fp16=True)
    first = writer.relu(dense(writer, writer.input("x", [2, 4])))
    second = dense(writer, first)
    writer.binary("greater", second, writer.constant(0.5), dtype="bool")
    writer.document["layers"][-1][field] = True
    writer.document["version"] = version
    in_fp16 = halves(spy, writer)
    assert first in in_fp16 and (second not in in_fp16) == is_exact


@pytest.mark.parametrize("precise", [False, True])
def test_a_residual_sum_reads_the_fp16_copy_of_a_norm(spy, monkeypatch, precise):
    writer, values = Writer(fp16=True), random(2, 8)
    parameters = [writer.constant(np.full((1, 8), value)) for value in (1, 0)]
    inputs = [writer.input("x", [2, 8]), *parameters]
    normal = writer.layer("normalization", inputs, axes=[1], epsilon=0.0, groups=1)
    total = writer.binary("sum", normal, dense(writer, normal))
    writer.document["layers"][-1]["precise"] = precise
    assert total not in halves(spy, writer)
    readers = [layer["kind"] for layer in spy.networks[-1]["layers"] if normal in layer["inputs"]]
    assert readers == ["cast"] + ["elementwise"] * precise
    centred = values - values.mean(1, keepdims=True)
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "simulator")
    result = call(writer.module(), values)
    np.testing.assert_allclose(result, 2 * centred / centred.std(1, keepdims=True), atol=4e-3)
