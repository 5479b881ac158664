"""Quantized ONNX graphs: the numbers, the precision of each product, and what the plan holds."""

import warnings

import ml_dtypes
import numpy as np
import onnx
import onnx.reference
import pytest

from tests.harness import offloaded, run
from tests.importers.onnx.models import parse, randoms, reference
from tvm_tensorrt import ModelError, PrecisionWarning, build_engines, explain, runtime
from tvm_tensorrt.hosts import api
from tvm_tensorrt.importers.onnx import convert

pytestmark = [
    pytest.mark.usefixtures("simulate"),
    pytest.mark.filterwarnings("error::tvm_tensorrt.PrecisionWarning"),
]

FP8, FP4, INT4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.int4
QDQ = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
WIDENS_WEIGHTS = b"__myl_CastMulCast"  # TensorRT-RTX's kernel that turns bytes into floats


def whole(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape, dtype="float32"):
    return np.random.default_rng(shape).uniform(0.002, 0.004, shape).astype(dtype)


def model_of(body, x, opset=21, **weights):
    type_ = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    shape = ", ".join(["N", *map(str, x.shape[1:])])
    return parse(f"({type_}[{shape}] x) => (y) {{ {body} }}", opset, **weights)


def check(model, x, runs_in, tolerance=1e-5, expected=None, in_tvm=False, **options):
    """One region, with the reference's result and its first product so. Returns the plan."""
    expected = reference(model, {"x": x})[0] if expected is None else expected
    mod = convert(model)
    partitioned = offloaded(mod, **options)
    for result in (run(one, [x])[0] for one in [partitioned, mod][: 1 + in_tvm]):
        assert result.dtype == expected.dtype
        wanted = expected.astype("float64")
        limit = tolerance * np.abs(wanted).max()
        np.testing.assert_allclose(result.astype("float64"), wanted, rtol=0, atol=limit)
    assert [product.runs_in for product in explain(partitioned).products][:1] == [runs_in]
    (plan,) = build_engines(partitioned).values()
    assert runs_in not in ("int8", "fp8") or WIDENS_WEIGHTS not in plan
    return plan


def by_onnx(model, x):
    return onnx.reference.ReferenceEvaluator(model).run(None, {"x": x})[0]


@pytest.mark.parametrize(
    ("dtype", "zero", "weight_zero"),
    [
        ("float16", np.int8(0), np.int8(0)),
        ("float16", np.uint8(99), np.int8(0)),
        ("float32", np.int8(-21), np.int8(0)),
        ("float32", np.uint8(117), np.uint8(131)),
    ],
)
def test_int8_products(dtype, zero, weight_zero):
    x = randoms(2, 8, 64).astype(dtype)
    model = model_of(
        f"{QDQ} e = DequantizeLinear<axis=1>(w, ws, wz) y = MatMul(d, e)",
        x, s=np.array(0.02, dtype), z=zero, w=whole(weight_zero.dtype, 64, 32),
        ws=scales(32, dtype=dtype), wz=np.full(32, weight_zero),
    )  # fmt: skip
    check(model, x, "int8", 1e-5 if dtype == "float32" else 1e-2, in_tvm=dtype == "float32")


@pytest.mark.once
def test_bfloat16_scales():
    x, w = randoms(4, 64).astype(ml_dtypes.bfloat16), whole("int8", 64, 32)
    step = np.array(2**-5, x.dtype)
    body = f"{QDQ} e = DequantizeLinear(w, s) y = MatMul(d, e)"
    expected = np.rint(x.astype("float32") * 32) @ w / 1024
    check(model_of(body, x, s=step, z=np.int8(0), w=w), x, "int8", 1e-2, expected.astype(x.dtype))


@pytest.mark.once
def test_a_product_of_two_inputs_with_zero_points():
    x = randoms(2, 16, 32)
    body = f"""{QDQ} t = Transpose<perm=[0, 2, 1]>(x) r = QuantizeLinear(t, s, u)
        e = DequantizeLinear(r, s, u) y = MatMul(d, e)"""
    check(model_of(body, x, s=np.float32(0.02), z=np.uint8(90), u=np.int8(11)), x, "int8")


@pytest.mark.once
@pytest.mark.parametrize(
    ("between", "groups", "weight_type"),
    [
        ("p = Identity(d)", 1, "int8"),
        ("p = MaxPool<kernel_shape=[2, 2]>(d)", 1, INT4),
        ("p = Pad(d, pads)", 2, "uint8"),
        ("p = Identity(d)", 8, "uint8"),
    ],
)
def test_padded_convolutions_with_zero_points(between, groups, weight_type):
    x = randoms(2, 8, 7, 7)
    model = model_of(
        f"""{QDQ} {between} e = DequantizeLinear<axis=0>(w, ws, wz)
            y = Conv<pads=[1, 0, 2, 1], strides=[2, 1], group={groups}>(p, e, b)""",
        x, s=np.float32(0.02), z=np.uint8(77), w=whole(weight_type, 8, 8 // groups, 3, 3),
        ws=scales(8), wz=whole(weight_type, 8) if groups > 1 else np.zeros(8, weight_type),
        b=randoms(8), pads=[0, 0, 1, 1, 0, 0, 1, 1],
    )  # fmt: skip
    check(model, x, "int8")


@pytest.mark.once
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(77)])
def test_mixed_precision_keeps_int8_kernels(zero):
    x = randoms(8, 64)
    model = model_of(
        f"{QDQ} e = DequantizeLinear<axis=1>(w, ws) p = MatMul(d, e) y = MatMul(p, v)",
        x, s=np.float32(0.02), z=zero, w=whole("int8", 64, 32), ws=scales(32), v=randoms(32, 8),
    )  # fmt: skip
    check(model, x, "int8", 1e-2, use_fp16=True)
    assert explain(convert(model), use_fp16=True).products[1].precision == "float16"


def test_fp8_in_both_spellings():
    x, w = randoms(8, 64) * 30, (randoms(64, 32) * 20).astype(FP8)
    weights = {"s": np.float32(0.11), "z": np.zeros((), FP8), "v": randoms(64, 32), "w": w}
    standard = model_of(f"{QDQ} e = DequantizeLinear(w, s) y = MatMul(d, e)", x, **weights)
    check(standard, x, "fp8", expected=by_onnx(standard, x), in_tvm=True)
    pairs = """q = {0}QuantizeLinear(x, s{1}) d = {0}DequantizeLinear(q, s{1})
        r = {0}QuantizeLinear(v, s{1}) e = {0}DequantizeLinear(r, s{1}) y = MatMul(d, e)"""
    expected = by_onnx(model_of(pairs.format("", ", z"), x, **weights), x)
    model = model_of(pairs.format("trt.TRT_FP8", ""), x, **weights)
    model.opset_import.add(domain="trt", version=1)
    check(model, x, "fp8", expected=expected)


REQUANTIZE = "r = QuantizeLinear({}, s, other) {} = DequantizeLinear(r, s, other)"


@pytest.mark.parametrize(
    ("first", "second", "rest", "options"),
    [
        ("int8", FP8, REQUANTIZE.format("d", "y"), {}),
        ("int8", FP8, "n = Neg(d) " + REQUANTIZE.format("n", "y"), {"use_fp16": True}),
        (FP8, "int8", "t = Transpose(d) y = QuantizeLinear(t, s, other)", {}),
        (
            FP8,
            "int8",
            f"""y = Scan<num_scan_inputs = 1, body = step (float[4] row) => (float[N, 4] o) {{
                {REQUANTIZE.format("d", "e")} o = Add(e, row) }}>(x)""",
            {},
        ),
    ],
    ids=["at once", "after a negation", "after a transpose", "in a loop"],
)
def test_one_scale_for_int8_and_then_fp8_or_the_reverse(first, second, rest, options):
    x = np.float32([[-500, -37, 0.25, 1.25], [3, 21, 55, 150]])
    zeros = {"z": np.zeros((), first), "other": np.zeros((), second)}
    model = model_of(f"{QDQ} {rest}", x, s=np.float32(0.5), **zeros)
    np.testing.assert_array_equal(
        run(offloaded(convert(model), **options), [x])[0], by_onnx(model, x)
    )


def test_nan_reaches_fp8_past_the_sum_with_dequantized_int8():
    x = np.float32([[np.nan, 3, -20]])
    body = "d = DequantizeLinear(w, s) a = Add(d, x) " + REQUANTIZE.format("a", "y")
    model = model_of(body, x, w=np.int8([1, 2, 4]), s=np.float32(0.5), other=np.zeros((), FP8))
    np.testing.assert_array_equal(run(offloaded(convert(model)), [x])[0], [[np.nan, 4, -18]])


@pytest.mark.parametrize(
    ("dtype", "attributes", "shape", "with_zero"),
    [
        ("int8", "axis=1", (512,), False),
        ("uint8", "axis=1", (512,), True),
        (INT4, "axis=0, block_size=256", (2, 512), False),
        (INT4, "axis=1", (512,), False),
        (ml_dtypes.uint4, "axis=0, block_size=64", (8, 512), True),
    ],
)
def test_weights_stay_packed_and_widen_inside_the_kernel(dtype, attributes, shape, with_zero):
    x, w = randoms(2, 3, 512), whole(dtype, 512, 512)
    zero = whole(dtype, *shape) if with_zero else np.zeros(shape, dtype)
    body = f"e = DequantizeLinear<{attributes}>(w, s, z) y = MatMul(x, e)"
    model, bits = model_of(body, x, w=w, s=scales(*shape), z=zero), ml_dtypes.iinfo(dtype).bits
    plan = check(model, x, f"float32 with int{bits} weights", in_tvm=with_zero)
    assert b"CastMulCastFc" in plan
    (graph,) = api.region_graphs(offloaded(convert(model))).values()
    assert sum(array.nbytes for array in graph.constants) < w.size * bits / 8 * 1.4


def test_fp4_weights_with_fp8_scales():
    x = randoms(4, 64)
    model = model_of(
        """t = DequantizeLinear(s, g) d = DequantizeLinear<axis=1, block_size=16>(w, t)
           e = Transpose(d) y = MatMul(x, e)""",
        x, 23, w=(randoms(32, 64) * 3).astype(FP4), s=(scales(32, 4) * 99).astype(FP8),
        g=np.float32(0.3),
    )  # fmt: skip
    check(model, x, "float32 with fp4 weights", expected=by_onnx(model, x), in_tvm=True)


@pytest.mark.parametrize("zero", ["", ", z"])
def test_matmul_nbits(zero):
    """With a last block that is not full, and scales of both signs."""
    x = randoms(2, 3, 80)
    model = model_of(
        f"y = com.microsoft.MatMulNBits<K=80, N=16, bits=4, block_size=32>(x, w, s{zero})",
        x, w=whole("uint8", 16, 3, 16), s=randoms(48), z=whole("uint8", 32),
    )  # fmt: skip
    assert b"CastMulCastFc" in check(model, x, "float32 with int4 weights")


@pytest.mark.once
@pytest.mark.parametrize("dtype", [INT4, FP4])
@pytest.mark.parametrize("axis", [0, 1])
def test_blocks_with_scales_of_0_and_below(dtype, axis):
    """The harness asserts that TensorRT is given none of them."""
    x, w = randoms(2, 64), (randoms(64, 64) * 4).clip(-8, 7).astype(dtype)
    s = scales(2, 64) * np.resize(np.float32([1, -1, 0]), (2, 64))
    s = s.T.copy() if axis else s
    body = f"d = DequantizeLinear<axis={axis}, block_size=32>(w, s) y = MatMul(x, d)"
    runs_in = f"float32 with {'int4' if dtype is INT4 else 'fp4'} weights"
    expected = x @ (w.astype("float32") * s.repeat(32, axis))
    check(model_of(body, x, 23, w=w, s=s), x, runs_in, expected=expected)


@pytest.mark.parametrize(
    ("body", "weights", "lacks"),
    [
        ("c = CumSum(x, a) y = Relu(c)", {"a": np.int64(1)}, "cumulative"),
        (
            "d = DequantizeLinear<axis=0, block_size=16>(w, s) y = MatMul(x, d)",
            {"w": randoms(32, 8).astype(FP4), "s": scales(2, 8)},
            "float4_e2m1fn",
        ),
    ],
)
def test_what_tensorrt_10_3_lacks_stays_in_tvm(monkeypatch, body, weights, lacks):
    x = randoms(2, 32)
    model = model_of(body, x, 23, **weights)
    with monkeypatch.context() as patch:
        old = {"flavour": "tensorrt", "version": "10.3.0.30"}
        for module in (runtime, runtime.status):
            patch.setattr(module, "driver_info", lambda: old)
        partitioned = api.partition_for_tensorrt(convert(model))
        report = explain(partitioned)
    assert [left.reason for left in report.left_in_tvm] == [f"TensorRT 10.3.0.30 has no {lacks}"]
    assert len(report.regions) == 1
    np.testing.assert_allclose(run(partitioned, [x])[0], by_onnx(model, x), atol=1e-5)


def test_integer_products_are_exact_past_what_float32_holds():
    x, w = np.full((2, 2500), 255, "uint8"), whole("int8", 2500, 4) | np.int8(1)
    w[:, 0] = 127
    model = model_of("y = MatMulInteger(x, w, z)", x, w=w, z=np.uint8(2))
    check(model, x, "int8", 0, (x.astype("int32") - 2) @ w)


@pytest.mark.once
def test_mixed_precision_holds_the_sums_of_a_dynamically_quantized_product():
    """They pass 65,504. onnxruntime is no reference here, since it saturates on some CPUs."""
    x, w = np.float32([[1, 0.9, 0.8, 0.7]]), np.int8([[127], [100], [90], [120]])
    body = """q, s, z = DynamicQuantizeLinear(x) m = MatMulInteger(q, w, z)
        f = Cast<to=1>(m) y = Mul(f, s)"""
    check(model_of(body, x, w=w), x, "int8", 3e-3, x @ w, use_fp16=True)


@pytest.mark.once
def test_bytes_that_leave_the_engine_round_halves_to_even():
    x = np.arange(-16, 16, dtype="float32").reshape(2, 16) / 2
    model = model_of("y = QuantizeLinear(x, s, z)", x, s=np.float32(1), z=np.uint8(33))
    np.testing.assert_array_equal(run(offloaded(convert(model)), [x])[0], np.rint(x) + 33)


@pytest.mark.once
def test_an_embedding_of_bytes_stays_bytes():
    x, table = np.int64([[3, 999, 0]]), whole("uint8", 1000, 64)
    body = "g = Gather(w, x) y = DequantizeLinear(g, s, z)"
    model = model_of(body, x, w=table, s=np.float32(0.1), z=np.uint8(140))
    partitioned = offloaded(convert(model))
    np.testing.assert_allclose(run(partitioned, [x])[0], reference(model, {"x": x})[0], atol=1e-5)
    (graph,) = api.region_graphs(partitioned).values()
    assert max(array.nbytes for array in graph.constants) == table.size


W8 = {"w": whole("int8", 64, 64), "ws": scales(64)}
PRODUCT = "e = DequantizeLinear<axis=1>(w, ws) y = MatMul(d, e)"
FALLBACKS = {
    "more than 8 bits": (PRODUCT, {**W8, "z": np.uint16(900)}),
    "only weights by channel": (PRODUCT, {**W8, "s": scales(64) * 9, "z": np.zeros(64, "int8")}),
    "the axis that is summed": (PRODUCT.replace("axis=1", "axis=0"), W8),
    "only one of its operands": ("y = MatMul(d, w)", {"w": randoms(64, 8)}),
    "int8 with int4 in blocks": (
        PRODUCT.replace("axis=1", "axis=0, block_size=32"),
        {"w": whole(INT4, 64, 64), "ws": scales(2, 64)},
    ),
    "only of 4-bit weights": (
        PRODUCT.replace("axis=1", "axis=0, block_size=32"),
        {**W8, "ws": scales(2, 64)},
    ),
    "part of a block": (
        PRODUCT.replace("axis=1", "axis=0, block_size=48").replace("(d,", "(x,"),
        {"w": whole(INT4, 64, 64), "ws": scales(2, 64)},
    ),
}


@pytest.mark.once
@pytest.mark.parametrize("reason", FALLBACKS)
def test_a_product_that_falls_back_to_floats_says_why(reason):
    body, weights = FALLBACKS[reason]
    x = randoms(4, 64)
    model = model_of(f"{QDQ} {body}", x, **{"s": np.float32(0.02), "z": np.int8(0), **weights})
    with pytest.warns(PrecisionWarning, match=f"y is quantized but runs in floats: .*{reason}"):
        report = explain(convert(model))
    (product,) = report.products
    assert product.precision == "float32" and reason in product.fallback and reason in str(report)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PrecisionWarning)
        check(model, x, product.runs_in)


@pytest.mark.once
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = DequantizeLinear<axis=0, block_size=4>(w, s)", "does not fit"),
        ("y = com.microsoft.MatMulNBits<K=8, N=9, block_size=16>(x, w, s)", "not 9 rows"),
        ("q = QuantizeLinear<saturate=0>(x, s, z) y = DequantizeLinear(q, s)", "not saturate"),
        ("y = QuantizeLinear(x, s, z)", "type float8_e4m3fn, which is not supported"),
    ],
)
def test_what_cannot_be_imported_is_named(body, message):
    weights = {"w": whole("uint8", 8, 8), "s": scales(8), "z": np.zeros(8, FP8)}
    with pytest.raises(ModelError, match=message):
        convert(model_of(body, randoms(2, 8), **weights))
