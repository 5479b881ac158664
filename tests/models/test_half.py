"""fp16 that does not overflow, and bf16."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler import either
from tests.harness import assert_close, run
from tests.importers.onnx.models import randoms, reference
from tests.models.small import Small
from tvm_tensorrt import explain, load_model, partition_for_tensorrt
from tvm_tensorrt.errors import OptionError

pytestmark = pytest.mark.usefixtures("simulate")

_WEIGHTS = {"w0": randoms(16, 16) * 200, "w1": randoms(16, 16, seed=1) * 500}
_WEIGHTS |= {"w2": randoms(16, 16, seed=2) / 8, "s": np.ones(16, "float32")}
_END = "n=LayerNormalization(big,s) last=MatMul(n,w2) y=Tanh(last) }"
_SAMPLES = {"precision": "fp16", "calibration": {"x": randoms(16, 16)}}
OVERFLOWS = Small(
    f"(float[2,16] x) => (y) {{ a=MatMul(x,w0) r=Relu(a) big=MatMul(r,w1) {_END}",
    [[(2, 16)]], _WEIGHTS, tolerance=0.02,
)  # fmt: skip
# No product overflows here, but what follows two of them does.
GATED = replace(
    OVERFLOWS, text=f"(float[2,16] x) => (y) {{ a=MatMul(x,w0) b=MatMul(x,w1) big=Mul(a,b) {_END}"
)
# The GPU tests run these too.
NARROW = {
    "fp32-by-hand": replace(OVERFLOWS, options={"precision": "fp16", "keep_in_fp32": ["big"]}),
    "fp32-by-samples": replace(GATED, options=_SAMPLES),
    "bf16": replace(OVERFLOWS, options={"precision": "bf16"}, tolerance=0.06),
    "bf16-images": Small(
        """(float[1,8,8,8] x) => (y, z) { c=Conv<pads=[1,1,1,1]>(x,k,b) r=LeakyRelu(c)
            p=MaxPool<kernel_shape=[2,2],strides=[2,2]>(r) z=AveragePool<kernel_shape=[2,2]>(p)
            up=Resize<mode="linear">(p,,twice) y=ConvTranspose(up,k) }""",
        [[(1, 8, 8, 8)]],
        {"k": randoms(8, 8, 3, 3) / 9, "b": (8,), "twice": np.float32([1, 1, 2, 2])},
        options={"precision": "bf16"}, tolerance=0.03,
    ),
    "bf16-attention": Small(
        """(float[1,2,16,32] q, float[1,2,32,16] k, float[1,2,16,32] v) => (y) {
            scores=MatMul(q,k) masked=Add(scores,mask) p=Softmax(masked) lost=IsNaN(p)
            safe=Where(lost,zero,p) y=MatMul(safe,v) }""",
        [[(1, 2, 16, 32), (1, 2, 32, 16), (1, 2, 16, 32)]],
        {"mask": np.triu(np.full((16, 16), np.finfo("f4").min), 1), "zero": np.float32(0)},
        options={"precision": "bf16"}, tolerance=0.03,
    ),
}  # fmt: skip


def types(report):
    return {product.name: product.precision for product in report.products}


@pytest.mark.parametrize(
    ("name", "wide"),
    [
        ("fp32-by-hand", ["big"]),
        ("fp32-by-samples", []),
        ("bf16", []),
        pytest.param("bf16-images", ["y"], marks=pytest.mark.once),
        pytest.param("bf16-attention", [], marks=pytest.mark.once),
    ],
)
def test_results_are_right_with_the_other_products_in_16_bits(name, wide):
    case = NARROW[name]
    module, (feed,) = partition_for_tensorrt(load_model(case.model()), **case.options), case.feeds()
    report, half = explain(module), "bfloat16" if "bf16" in name else "float16"
    assert len(report.regions) == 1 and not report.left_in_tvm
    assert types(report) == {node: "float32" if node in wide else half for node in types(report)}
    assert_close(run(module, list(feed.values())), reference(case.model(), feed), case.tolerance)


@pytest.mark.once
def test_fp32_lasts_until_the_range_is_safe_and_is_reported():
    case = replace(
        OVERFLOWS,
        text=OVERFLOWS.text.replace("big=", "huge=").replace("n=", "big=MatMul(huge,w2) n="),
    )
    report = explain(load_model(case.model()), **_SAMPLES)
    assert list(types(report).values()) == ["float16", "float32", "float32", "float16"]
    assert list(report.calibration.overflows) == ["huge", "big"]
    assert "Kept in fp32, since it reaches" in str(report)


@pytest.mark.once
def test_a_sum_that_overflows_is_fp32_from_its_start():
    text = """(float[2,16] x, float[2,16] late) => (y) { a=MatMul(x,w0) r=Relu(x) b=MatMul(r,w0)
        early=Add(a,b) c=MatMul(late,w1) big=Add(early,c) """
    case = replace(OVERFLOWS, text=text + _END, weights=_WEIGHTS | {"w0": np.eye(16, dtype="f4")})
    feed = {"x": randoms(2, 16), "late": randoms(2, 16) * 99}
    module = partition_for_tensorrt(load_model(case.model()), precision="fp16", calibration=feed)
    feed["x"] = feed["x"] * 0 + 4e4  # unlike the samples: each product fits, and their sum does not
    assert_close(run(module, list(feed.values())), reference(case.model(), feed), 0.02)


@pytest.mark.once
def test_max_error_keeps_in_fp32_what_fp16_rounds_away():
    text = "(float[2,16] x) => (y) { moved=Add(x,far) first=MatMul(moved,w) y=MatMul(first,w2) }"
    pairs = np.repeat(randoms(8, 16), 2, 0) * np.tile(np.float32([1, -1]), 8)[:, None]
    case = Small(text, [[(2, 16)]], {"far": np.float32(900), "w": pairs, "w2": _WEIGHTS["w2"]})
    module, (feed,) = load_model(case.model()), case.feeds()
    assert explain(module, **_SAMPLES).calibration.errors["y"] > 0.03
    narrow = partition_for_tensorrt(module, **_SAMPLES, max_error=0.01)
    assert types(explain(narrow)) == {"first": "float32", "y": "float16"}
    assert "Kept in fp32 for max_error: first" in str(explain(narrow))
    assert_close(run(narrow, list(feed.values())), reference(case.model(), feed), 0.01)


def test_the_names_in_a_report_keep_a_module_s_own_operators():
    def model(x):
        return either.dense(either.dense(x, either.weight(8, 8)), either.weight(4, 8))

    module = either.case(model, either.base.T(2, 8)).module()
    first, second = types(explain(module))
    report = explain(module, precision="fp16", keep_in_fp32=[second])
    assert types(report) == {first: "float16", second: "float32"}
    assert list(types(explain(module, keep_in_tvm=[second]))) == [first]


@pytest.mark.once
def test_bf16_is_refused_for_a_card_that_lacks_it():
    with pytest.raises(OptionError, match="bf16 needs sm_80 or later"):
        explain(load_model(OVERFLOWS.model()), precision="bf16", gpus=["sm_75", "sm_86"])


@pytest.mark.once
def test_a_name_that_would_have_no_effect_is_refused():
    module = load_model(Small("(float16[2,2] x) => (y) { y=MatMul(x,x) }", []).model())
    with pytest.raises(OptionError, match=r"keep_in_fp32 names 'Matmul'.* nearest are 'MatMul'"):
        partition_for_tensorrt(module, keep_in_fp32=["Matmul"])
    with pytest.raises(OptionError, match="the model itself has in float16"):
        partition_for_tensorrt(module, keep_in_fp32=["MatMul"])
