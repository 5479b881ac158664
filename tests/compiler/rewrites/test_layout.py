import numpy as np
import pytest

from tests.compiler.rewrites.harness import N, check, conv, fuses, kinds, named, noise, weight
from tvm_tensorrt.compiler.lowerings.activation import prelu
from tvm_tensorrt.compiler.lowerings.quantization import dequantize, quantize
from tvm_tensorrt.compiler.lowerings.slicing import pad
from tvm_tensorrt.layers import (
    activation,
    add_layer,
    cast,
    concatenate,
    constant,
    gather,
    matmul,
    reduce,
    reshape,
    select,
    softmax,
    transpose,
    unary,
)
from tvm_tensorrt.operators.primitives import narrow

pytestmark = pytest.mark.once

ZERO = constant(0, "int8")


def nhwc(x, channels=4, **options):
    return conv(x, channels, "NHWC", **options)


def requantized(x):
    scale = constant(1 / 16, "float32")
    return dequantize(quantize(x, scale, ZERO, 3, "int8"), scale, ZERO, 3, "float32")


def squeeze_and_excite(x):
    gate = activation("sigmoid", matmul(reduce("avg", x, [1, 2]), weight(4, 4)))
    return x * reshape(gate, [x.shape[0], 1, 1, 4])


BETWEEN = {
    "activation": lambda x: activation("tanh", x),
    "prelu": lambda x: prelu(x, weight(4), 3),
    "constants": lambda x: unary("abs", x) * weight(4, 1) + weight(4, 1, 4),
    "select": lambda x: select(x > 0, x, weight(4)),
    "casts": lambda x: cast(cast(x, "int32"), "float32"),
    "concatenation": lambda x: concatenate([x, nhwc(x, 2), x * x], 3),
    "concatenation of rows": lambda x: concatenate([x, unary("neg", x)], 1),
    "slice": lambda x: narrow(narrow(x, 3, 1, 2), 2, 3, 2, -2),
    "pad": lambda x: pad(x, 0, [0, 0, 1, 2, 0, 1, 0, 0], "reflect"),
    "gather": lambda x: gather(x, constant([0, 0, 3, 1, 1], "int32"), 2),
    "reduction": lambda x: x - reduce("max", x, [1, 3], keep_dims=True),
    "softmax": lambda x: softmax(x, 3),
    "residual": lambda x: x + nhwc(activation("relu", x)),
    "squeeze and excite": squeeze_and_excite,
    "quantization": requantized,
}


@pytest.mark.parametrize("batch", [4, N])
@pytest.mark.parametrize("name", BETWEEN)
def test_an_nhwc_network_keeps_a_transpose_at_each_end(name, batch):
    layers = kinds(check(lambda x: nhwc(BETWEEN[name](nhwc(x))), (batch, 4, 4, 4)))
    assert layers.count("transpose") == 2
    assert layers[-1] == "transpose"


@pytest.mark.parametrize("channels", [1, 4])
def test_bias_and_activation_stay_beside_the_last_convolution(channels):
    def model(x):
        return activation("relu", nhwc(x, channels, transposed=True) + weight(channels))

    last = "reshape" if channels == 1 else "transpose"
    assert fuses(model, (2, 4, 4, 4)) == f"transpose deconvolution relu {last}"


def test_a_residual_from_the_input_shares_its_transpose():
    assert fuses(lambda x: nhwc(nhwc(x) + x), (2, 4, 4, 4)) == (
        "transpose convolution sum convolution transpose"
    )


@pytest.mark.parametrize(
    ("axes", "expected"), [([1, 2], "reduce"), ([1], "reduce transpose"), ([3], "reduce")]
)
def test_a_reduction_that_drops_axes(axes, expected):
    layers = fuses(lambda x: reduce("sum", nhwc(x), axes), (4, 4, 4, 4))
    assert layers == f"transpose convolution {expected}"


@pytest.mark.parametrize(("layout", "shape"), [("NWC", (2, 4, 4)), ("NDHWC", (2, 4, 4, 4, 4))])
def test_other_ranks(layout, shape):
    def model(x):
        return conv(activation("relu", conv(x, 4, layout) + weight(4)), 4, layout)

    layers = fuses(model, shape).replace("reshape ", "")
    assert layers == "transpose convolution relu convolution transpose"


def test_a_quantized_kernel_is_stored_transposed():
    def model(x):
        steps = constant(noise(3, 3, 4, 4) * 30, "int8")
        scales = constant([0.01, 0.02, 0.03, 0.04], "float32")
        return conv(
            x, kernel=transpose(dequantize(steps, scales, ZERO, 3, "float32"), [3, 2, 0, 1])
        )

    assert fuses(model, (2, 4, 4, 4)) == "dequantize convolution"


def test_an_intermediate_output_keeps_its_layout():
    def model(x):
        y = activation("relu", nhwc(x))
        return nhwc(y), y

    assert kinds(check(model, (4, 4, 4, 4))).count("transpose") == 3


def test_a_transpose_stays_where_moving_it_would_add_others():
    def model(x, y, z):
        return transpose(x, [1, 0]) + y * z

    assert fuses(model, (3, 3), (3, 3), (3, 3)) == "transpose prod sum"


def test_a_tensor_beside_its_own_transpose():
    def model(x):
        y = unary("exp", transpose(x, [1, 2, 0]))
        return transpose(y - transpose(y, [0, 2, 1]), [2, 0, 1])

    assert fuses(model, (3, 3, 3)) == "exp transpose sub"


def test_a_matrix_product_takes_a_transpose_that_reaches_it():
    def model(x, y):
        return matmul(reshape(transpose(x, [0, 2, 1]), [2, 3, 3]), y)

    assert fuses(model, (2, 3, 3), (2, 3, 3)) == "matrix_multiply"


def test_bytes_at_the_edge_are_not_transposed():
    def model(x):
        y = nhwc(x)
        return [cast(unary("abs", y) > 1, "uint8") for _ in range(2)]

    layers = kinds(check(model, (2, 4, 4, 4)))
    assert layers[:7] == ["transpose", "convolution", "abs", "greater", "cast", "transpose", "cast"]


def test_a_shuffle_that_does_two_things_is_left_alone():
    def model(x):
        both = add_layer("shuffle", [x], x.dtype, [2, 6], first_transpose=[1, 0], reshape=[2, 6])
        return reshape(transpose(unary("abs", both), [1, 0]), [12]), reshape(both, [12])

    graph = check(model, (3, 4))
    assert kinds(graph) == ["transpose", "abs", "transpose", "reshape", "reshape"]


def test_layers_keep_their_origins():
    def model(x):
        y = named(activation("relu", named(nhwc(x), "first")), "relu", precise=True)
        return named(nhwc(y), "second")

    layers = check(model, (2, 4, 4, 4)).document["layers"]
    assert [layer["name"] for layer in layers] == ["first", "first_1", "relu", "second", "second_1"]
    assert np.flatnonzero(["precise" in layer for layer in layers]).tolist() == [2]
