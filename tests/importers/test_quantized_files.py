"""Quantized files as onnxruntime's quantizers and TFLite's converter write them."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from tests.harness import offloaded, run
from tests.importers.onnx.models import parse, randoms, reference
from tests.support import TENSORFLOW, needs_tensorflow
from tvm_tensorrt import build_engines, explain
from tvm_tensorrt.importers import read_model

pytestmark = [
    pytest.mark.usefixtures("simulate"),
    pytest.mark.filterwarnings("error::tvm_tensorrt.PrecisionWarning"),
]

# onnxruntime's sums of uint8 times int8 overflow on some CPUs, unless the weights have 7 bits.
SEVEN_BITS = {"reduce_range": True}


def cnn():
    return parse(
        """(float[N, 3, 8, 8] x) => (float[N, 32] y) {
            a = Conv<pads=[1, 1, 1, 1]>(x, w1, b1)  r = Relu(a)
            d = Conv<pads=[1, 1, 1, 1], group=16>(r, w2)  s = Sigmoid(d)  m = Mul(d, s)
            e = Add(m, r)  p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(e)
            c = Conv(p, w3, b1)  l = LeakyRelu<alpha=0.1>(c)  j = Concat<axis=1>(l, p)
            g = GlobalAveragePool(j)  f = Flatten(g)  y = Gemm<transB=1>(f, w4, b2) }""",
        w1=randoms(16, 3, 3, 3) / 5, w2=randoms(16, 1, 3, 3) / 3, w3=randoms(16, 16, 1, 1) / 4,
        w4=randoms(32, 32) / 5, b1=randoms(16) / 5, b2=randoms(32) / 5,
    )  # fmt: skip


def attention():
    return parse(
        """(int64[N, 16] x) => (float[N, 16, 64] y) {
            e = Gather(table, x)  q = MatMul(e, w1)  k = MatMul(e, w2)
            t = Transpose<perm=[0, 2, 1]>(k)  s = MatMul(q, t)  p = Softmax(s)  m = MatMul(p, k)
            o = MatMul(m, w3)  b = Add(o, bias)  y = Add(b, e) }""",
        table=randoms(50, 64), bias=randoms(64),
        **{f"w{i}": randoms(64, 64, seed=i) / 20 for i in (1, 2, 3)},
    )  # fmt: skip


SAMPLES = {cnn: randoms(8, 3, 8, 8), attention: np.random.default_rng(0).integers(0, 50, (8, 16))}


class Samples:
    def __init__(self, x):
        self.rest = [{"x": x}]

    def get_next(self):
        return self.rest.pop() if self.rest else None


def precisions(path, x, expected=None, tolerance=0.02):
    """Of the products of one engine that gives the expected result, or else onnxruntime's."""
    expected = reference(onnx.load(path), {"x": x})[0] if expected is None else expected
    partitioned = offloaded(read_model(path, {"x": x.shape}).module)
    (result,) = run(partitioned, [x])
    assert result.dtype == expected.dtype
    wanted = expected.astype("float64")
    np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
    found = [product.runs_in for product in explain(partitioned).products]
    (plan,) = build_engines(partitioned).values()
    assert set(found) != {"int8"} or b"__myl_CastMulCast" not in plan  # which widens weights
    return found


@pytest.mark.once
@pytest.mark.parametrize(
    ("model", "form", "activations", "per_channel"),
    [
        (cnn, QuantFormat.QDQ, QuantType.QInt8, True),
        (cnn, QuantFormat.QOperator, QuantType.QUInt8, False),
        (attention, QuantFormat.QDQ, QuantType.QUInt8, False),
        (attention, QuantFormat.QOperator, QuantType.QUInt8, True),
    ],
)
def test_static_quantization(model, form, activations, per_channel, tmp_path):
    x, path = SAMPLES[model], tmp_path / "m.onnx"
    options = {"activation_type": activations, "per_channel": per_channel, **SEVEN_BITS}
    quantization.quantize_static(model(), path, Samples(x), form, **options)
    assert precisions(path, x) == ["int8"] * (4 if model is cnn else 5)


@pytest.mark.parametrize("model", [pytest.param(cnn, marks=pytest.mark.once), attention])
def test_dynamic_quantization(model, tmp_path):
    """The quantizer leaves a product of two activations alone."""
    quantization.quantize_dynamic(model(), tmp_path / "m.onnx", **SEVEN_BITS)
    found = precisions(tmp_path / "m.onnx", SAMPLES[model])
    assert sorted(found) == (["int8"] * 4 if model is cnn else ["float32"] * 2 + ["int8"] * 3)


@pytest.mark.once
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_weights_of_four_bits(form, tmp_path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    options = {"quant_format": form, "op_types_to_quantize": ("MatMul", "Gather")}
    if form == QuantFormat.QDQ:
        options = {"quant_format": form, "is_symmetric": True}
    quantizer = MatMulNBitsQuantizer(attention(), block_size=32, **options)
    quantizer.process()
    onnx.save(quantizer.model.model, tmp_path / "m.onnx")
    found = precisions(tmp_path / "m.onnx", SAMPLES[attention], tolerance=1e-4)
    assert found.count("float32 with int4 weights") == 3


@needs_tensorflow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("int8", ["int8"] * 5),
        # The converter leaves small kernels in floats.
        pytest.param(
            "int8_weights",
            ["float32"] * 3 + ["float32 with int8 weights"] * 2,
            marks=pytest.mark.once,
        ),
    ],
)
def test_tflite(name, expected):
    x, y = np.load(TENSORFLOW / f"{name}.npz").values()
    assert sorted(precisions(TENSORFLOW / f"{name}.tflite", x, y)) == expected
