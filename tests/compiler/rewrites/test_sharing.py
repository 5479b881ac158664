import pytest

from tests.compiler.rewrites.harness import conv, fuses, noise, weight
from tvm_tensorrt.compiler.lowerings.quantization import dequantize, quantize
from tvm_tensorrt.layers import cast, constant, matmul, reduce, unary

pytestmark = pytest.mark.once


def test_repeated_work_is_done_once():
    def model(x):
        return unary("exp", x * weight(4)) + unary("exp", x * weight(4))

    assert fuses(model, (4, 4)) == "prod exp sum"


def test_outputs_that_become_one_tensor_are_both_written():
    assert fuses(lambda x: (unary("abs", x), unary("abs", x)), (4, 4)) == "abs identity"


MATRIX = noise(40, 40)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x * weight(40), lambda x: x * weight(40, 1)),
        (lambda x: x * 2, lambda x: x * 3),
        (lambda x: x - 2, lambda x: 2 - x),
        (lambda x: reduce("sum", x, [2]), lambda x: reduce("sum", x, [3])),
        (lambda x: cast(x, "int32"), lambda x: cast(x, "float16")),
        (lambda x: x + constant(MATRIX), lambda x: x + constant(MATRIX.T)),
        (lambda x: matmul(x, constant(MATRIX)), lambda x: matmul(x, constant(MATRIX.T))),
        (lambda x: conv(x), lambda x: conv(x, kernel=weight(4, 1, 3, 3, seed=2))),
    ],
)
def test_similar_work_is_kept_apart(first, second):
    layers = fuses(lambda x: (first(x), second(x)), (1, 1, 40, 40)).split()
    assert len(layers) == 2
    assert "identity" not in layers


def test_each_reader_keeps_its_own_quantization():
    def requantized(x):
        scale, zero = constant(0.125, "float32"), constant(0, "int8")
        return dequantize(quantize(x, scale, zero, 0, "int8"), scale, zero, 0, "float32")

    layers = fuses(lambda x: requantized(x) + requantized(x), (4, 4))
    assert layers == "quantize dequantize quantize dequantize sum"
