"""Saved work beside quantization, guards, index checks and padding, and its report."""

import numpy as np
import pytest

from tests.harness import offloaded, run
from tests.importers.onnx.models import parse, randoms, reference
from tvm_tensorrt import explain, partition_for_tensorrt
from tvm_tensorrt.importers.onnx import convert

pytestmark = [
    pytest.mark.usefixtures("simulate"),
    pytest.mark.filterwarnings("error::tvm_tensorrt.PrecisionWarning"),
]

WEIGHTS = {
    "w": randoms(32, 32) / 6, "bias": randoms(32), "first": np.int64(0), "last": np.int64(-1),
    "step": np.float32(1 / 32), "zero": np.int8(0), "shift": np.uint8(120),
    "whole": (randoms(32, 32) * 9).astype("int8"),
}  # fmt: skip
HEAD = "p = MatMul(x, w)  h = Add(p, bias)  a = Relu(h)  y = Gather<axis=1>(a, last)"
X = randoms(2, 8, 32)


def model_of(body, inputs="float[2,8,32] x", outputs="y"):
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    return parse(f"({inputs}) => ({outputs}) {{ {body} }}", **used)


def checked(model, *arrays):
    """The module, and the share of its operations that is left."""
    module = partition_for_tensorrt(convert(model))
    feeds = {value.name: x for value, x in zip(model.graph.input, arrays, strict=True)}
    for actual, expected in zip(run(module, arrays), reference(model, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
    (work,) = explain(module).work.values()
    return module, work.operations / (work.operations + work.saved.operations)


@pytest.mark.parametrize("zero", ["zero", "shift"])
@pytest.mark.parametrize(("outputs", "kept"), [("y", 1 / 8), ("y, d", 1)])
def test_a_quantized_product_stays_int8(zero, outputs, kept):
    body = f"""q = QuantizeLinear(x, step, {zero})  d = DequantizeLinear(q, step, {zero})
        e = DequantizeLinear(whole, step)  p = MatMul(d, e)  y = Gather<axis=1>(p, first)"""
    module, share = checked(model_of(body, outputs=outputs), X)
    assert share == kept and [x.precision for x in explain(module).products] == ["int8"]


def test_calibration_finds_the_product_that_is_left():
    module = partition_for_tensorrt(convert(model_of(HEAD)), precision="int8", calibration={"x": X})
    report = explain(module)
    assert [x.precision for x in report.products] == ["int8"] and not report.advice
    assert all(work.weights < 2 * 32 * 32 for work in report.work.values())
    np.testing.assert_allclose(run(module, [X])[0], *reference(model_of(HEAD), {"x": X}), atol=0.1)


def test_the_last_of_no_tokens_is_still_refused():
    module, share = checked(model_of(HEAD, "float[N,T,32] x"), X)
    assert share == 1 / 32
    with pytest.raises(Exception, match="input 'x'"):
        run(module, [X[:, :0]])


def test_a_bad_index_in_a_row_that_nobody_reads_is_still_an_error():
    tokens = np.arange(16).reshape(2, 8)
    module, share = checked(model_of(f"x = Gather(w, at)  {HEAD}", "int64[2,8] at"), tokens)
    assert share == 1 / 8
    with pytest.raises(Exception, match="input 'at' is out of range"):
        run(module, [np.where(tokens == 1, 32, tokens)])


def test_rows_that_a_mask_selects():
    model = model_of(f"x = Compress<axis=0>(all, mask)  {HEAD}", "float[3,8,32] all, bool[3] mask")
    assert checked(model, randoms(3, 8, 32), np.array([True, False, True]))[1] == 1 / 8


def test_the_report_gives_the_work_and_says_when_tensor_cores_are_unused():
    module = convert(model_of(HEAD, "float[N,8,32] x"))
    ranges = {"x": [(1, 8, 32), (4, 8, 32), (9, 8, 32)]}
    lines = str(explain(offloaded(module, shape_ranges=ranges))).splitlines()
    assert lines[2] == "  8.19 k operations at N=4, 4.22 kB of weights"
    assert lines[3].startswith("  Rewrites saved 57.3 k operations (88%)")
    assert lines[-1].startswith("Tensor cores are unused") and "tf32" in lines[-1]
    assert not any(explain(module, precision=name).advice for name in ("tf32", "fp16"))


@pytest.mark.parametrize(("options", "products"), [({}, 1), ({"precision": "int8"}, 2)])
def test_calibration_gets_parallel_convolutions_apart(options, products):
    body = "a = Conv<pads=[1,1,1,1]>(x, wide)  b = Conv(x, narrow)  y = Add(a, b)"
    kernels = {"wide": randoms(32, 32, 3, 3) / 16, "narrow": randoms(32, 32, 1, 1) / 6}
    model, x = parse(f"(float[1,32,6,6] x) => (y) {{ {body} }}", **kernels), randoms(1, 32, 6, 6)
    samples = {"calibration": {"x": x}} if options else {}
    module = partition_for_tensorrt(convert(model), **options, **samples)
    assert len(explain(module).products) == products
    np.testing.assert_allclose(run(module, [x])[0], *reference(model, {"x": x}), atol=0.15)
