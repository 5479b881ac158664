import numpy as np
import pytest

from tests.compiler.rewrites.harness import N, check, conv, fuses, named, noise, weight
from tvm_tensorrt.compiler.lowerings.normalization import batch_norm
from tvm_tensorrt.compiler.lowerings.quantization import dequantize
from tvm_tensorrt.compiler.lowerings.slicing import pad
from tvm_tensorrt.layers import activation, cast, constant, reshape, unary

pytestmark = pytest.mark.once

IMAGE = (2, 4, 4, 4)  # equal sizes, so that only the numbers can tell a wrong axis


def channel(x, seed=1):
    return weight(x.shape[1], *[1] * (x.rank - 2), dtype=x.dtype, seed=seed)


def normalized(x):
    gamma, beta, mean, spread = (weight(x.shape[1], dtype=x.dtype, seed=i) for i in range(4))
    weights = gamma, beta, mean, spread * spread + 0.5
    return batch_norm(x, *weights, axis=1, epsilon=1e-5, center=True, scale=True)[0]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("shape", "channels", "groups"),
    [(IMAGE, 4, 1), (IMAGE, 6, 2), (IMAGE, 4, 4), (IMAGE, 1, 1), ((N, 2, 3, 3, 3), 4, 2)],
)
def test_bias_and_batch_norm_go_into_the_layer(shape, channels, groups, transposed):
    def model(x):
        y = conv(x, channels, groups=groups, transposed=transposed)
        return normalized(y + channel(y))

    assert fuses(model, shape) == "de" * transposed + "convolution"


@pytest.mark.parametrize("shape", [(2, 4, 4), (N, 4, 5), (1, 4, N)])
def test_a_stack_of_1d_convolutions_keeps_one_reshape_at_each_end(shape):
    def model(x):
        return normalized(conv(activation("relu", normalized(conv(x))), transposed=True))

    assert fuses(model, shape) == "reshape convolution relu deconvolution reshape"


@pytest.mark.parametrize(
    "after",
    [
        lambda y: channel(y) - y,
        lambda y: y - channel(y),
        lambda y: y / (channel(y) * channel(y) + 1),
        lambda y: 3 * y + 2,
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_every_affine_form(after, dtype):
    assert fuses(lambda x: after(conv(x)), IMAGE, dtype=dtype) == "convolution"


def test_bfloat16():
    def model(x):
        return cast(normalized(conv(cast(x, "bfloat16"))), "float32")

    assert fuses(model, IMAGE, tolerance=3e-2) == "cast convolution cast"


@pytest.mark.parametrize(
    ("after", "left"),
    [
        (lambda y: y + weight(4), "sum"),
        (lambda y: y * weight(4, 1), "prod"),
        (lambda y: y + weight(2, 4, 1, 1), "sum"),
        (lambda y: y + weight(4, 4, 4), "sum"),
        (lambda y: channel(y) / y, "div"),
        (lambda y: y * y, "prod"),
        (lambda y: y + weight(3, 1, 4, 1, 1), "reshape sum"),
        (lambda y: reshape(y, [8, 4, 4]) + weight(4, 1), "reshape sum"),
        (lambda y: reshape(y, [2, 16, 4]) + weight(4), "reshape sum"),
        (lambda y: y * 1e5, "prod"),
        (lambda y: y * 1e-6, "prod"),
        (lambda y: y / constant([[[0]], [[1]], [[2]], [[3]]], "float32"), "div"),
        (lambda y: y + -np.inf, "sum"),
        (lambda y: unary("abs", y) + channel(y), "abs sum"),
    ],
)
def test_other_arithmetic_stays(after, left):
    assert fuses(lambda x: after(conv(x)), IMAGE) == f"convolution {left}"


@pytest.mark.parametrize(("batch", "operand"), [(2, (4, 1, 1)), (1, (4, 1, 1, 1))])
def test_an_operand_that_grows_the_result_stays(batch, operand):
    assert fuses(lambda x: conv(x, 1) + weight(*operand), (batch, 4, 4, 4)) == "convolution sum"


def test_a_result_with_another_reader_keeps_its_value():
    def model(x):
        y = conv(x)
        return y + channel(y), y

    assert fuses(model, IMAGE) == "convolution sum"


def test_a_second_reader_behind_the_reshape_counts():
    def model(x):
        y = conv(x)
        return reshape(y, [2, 4, 16]) + weight(4, 1), unary("abs", y)

    assert fuses(model, IMAGE) == "convolution reshape sum abs"


def test_a_shared_kernel_is_stored_once_and_never_changed():
    data = noise(4, 4, 3, 3)

    def model(x):
        first = conv(x, kernel=constant(data))
        return conv(first * channel(first), kernel=constant(data)) * 2

    graph = check(model, IMAGE)
    assert sum(array.size == data.size for array in graph.constants) == 1
    assert fuses(lambda x: conv(x, kernel=constant(data)) * 2, IMAGE) == "convolution"
    np.testing.assert_array_equal(data, noise(4, 4, 3, 3))


def test_a_quantized_kernel_takes_a_bias_but_no_scale():
    def model(x):
        steps = constant(noise(4, 4, 3, 3) * 30, "int8")
        kernel = dequantize(steps, constant(0.01, "float32"), constant(0, "int8"), 0, "float32")
        y = conv(x, kernel=kernel)
        return (y + channel(y)) * channel(y, seed=2)

    assert fuses(model, IMAGE) == "dequantize convolution prod"


@pytest.mark.parametrize(
    ("input_scale", "kernel_scale", "gain"), [(1e-3, 1e3, 1e2), (1e3, 1e-3, 1e-3)]
)
def test_a_float16_kernel_stays_in_range(input_scale, kernel_scale, gain):
    def model(x):
        kernel = constant(noise(4, 4, 3, 3) * kernel_scale, "float16")
        return conv(x * input_scale, kernel=kernel) * gain

    assert fuses(model, IMAGE, dtype="float16") == "prod convolution prod"


def test_a_precise_layer_does_not_join_an_imprecise_one():
    assert fuses(lambda x: named(named(conv(x), "a") + 1, "b", True), IMAGE) == "convolution sum"


def test_the_layer_keeps_its_origin_and_precision():
    graph = check(lambda x: named(named(conv(x), "conv2d:a", True) * 2, "multiply:b"), IMAGE)
    assert [(one["name"], one["precise"]) for one in graph.document["layers"]] == [
        ("conv2d:a", True)
    ]


@pytest.mark.parametrize(
    ("shape", "widths", "value", "mode", "expected"),
    [
        (IMAGE, [0, 0, 0, 0, 0, 1, 2, 3], 0, "constant", "convolution"),
        ((1, 4, N, N), [0, 0, 0, 0, 0, 1, 2, 3], 0, "constant", "convolution"),
        ((2, 4, 5), [0, 0, 0, 0, 2, 0], 0, "constant", "reshape convolution reshape"),
        (IMAGE, [0, 0, 0, 0, 1, 1, 1, 1], 1, "constant", "slice convolution"),
        (IMAGE, [0, 0, 0, 0, 1, 1, 1, 1], 0, "reflect", "slice convolution"),
        (IMAGE, [0, 0, 0, 0, 1, -1, 1, 1], 0, "constant", "slice convolution"),
        (IMAGE, [0, 0, 0, 1, 1, 1, 1, 1], 0, "constant", "slice convolution"),
        (IMAGE, [1, 0, 0, 0, 1, 1, 1, 1], 0, "constant", "slice convolution"),
    ],
)
def test_only_zeros_around_the_image_become_padding(shape, widths, value, mode, expected):
    assert fuses(lambda x: conv(pad(x, value, widths, mode)), shape) == expected
