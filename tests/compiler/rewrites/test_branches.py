import numpy as np
import pytest

from tests.compiler.rewrites.harness import N, fuses, graph_of, kinds, named, weight
from tests.compiler.rewrites.test_ordering import pooled
from tvm_tensorrt.compiler.lowerings.convolution import convolution
from tvm_tensorrt.layers import activation, cast, constant, matmul, reshape, transpose

pytestmark = pytest.mark.once

IMAGE = (N, 4, 4, 4)


def conv(x, *window, outputs=4, groups=1, stride=1, dilation=1, padding=None, seed=1):
    """With a bias. By default the result has the input's size."""
    space = "HW"[4 - x.rank :]
    kernel = weight(outputs, x.shape[1] // groups, *window, dtype=x.dtype, seed=seed)
    padding = padding or [size // 2 * dilation for size in window]
    layouts = {"data_layout": f"NC{space}", "out_layout": ""}
    window = {"strides": [stride], "padding": padding, "dilation": [dilation]}
    y = convolution(x, kernel, groups, f"OI{space}", None, **layouts, **window)
    return y + channel(y, seed) if seed else y


def channel(x, seed=1):
    return weight(x.shape[1], *[1] * (x.rank - 2), dtype=x.dtype, seed=seed)


def average(x, counts_padding):
    return pooled(x, 1, counts_padding, size=3, stride=1)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x * channel(x) + channel(x, 2) + conv(x, 1, 1) + conv(x, 3, 3) * channel(x, 3),
        lambda x: conv(x, 1, 3) - (conv(x, 3, 1) - conv(x, 3, 3)),
        lambda x: x - conv(x, 3, 3, dilation=2),
        lambda x: conv(x, 3, 3, stride=2) + conv(x, 1, 1, stride=2),
        lambda x: conv(x, 5, 5, groups=2) + conv(x, 3, 3, groups=4, dilation=2) - x,
        lambda x: conv(x, 3, 3, padding=[2, 0, 0, 2]) + conv(x, 2, 2, padding=[1, 0, 0, 1]),
        lambda x: conv(x, 3, 3) + average(x, True),
        lambda x: conv(x, 3, 3) + conv(conv(x, 3, 3, outputs=2), 1, 1) * 0.5,
        lambda x: conv(x, 3, 3) + conv(conv(x, 1, 1, outputs=2, seed=0), 3, 3),
        lambda x: conv(x * channel(x), 3, 3) + conv(x + channel(x), 1, 1),
    ],
)
def test_branches_become_one_convolution(model):
    assert fuses(model, IMAGE) == "convolution"


def test_other_terms_and_one_dimension():
    def model(x):
        return conv(x, 3) - activation("tanh", x) + x * channel(x) + conv(x, 1)

    assert fuses(model, (2, 4, N)).count("convolution") == 1


@pytest.mark.parametrize(
    "model",
    [
        lambda x: conv(x, 1, 3) + conv(x, 3, 1),
        lambda x: conv(x, 3, 3) + conv(x, 3, 3, dilation=2, seed=2),
        lambda x: conv(x, 3, 3) + conv(x, 3, 3, padding=[2, 1, 0, 1], seed=2),
        lambda x: conv(x, 5, 5, groups=4) + conv(x, 1, 1),
        lambda x: conv(x, 3, 3, stride=2) + conv(x, 3, 3, padding=[0, 0], seed=2),
        lambda x: conv(x, 3, 3) + conv(x, 1, 1, outputs=1),
        lambda x: conv(x, 3, 3) + conv(x + channel(x), 3, 3, seed=2),
        lambda x: conv(x, 3, 3) + activation("relu", conv(x, 1, 1)),
        lambda x: [conv(x, 3, 3) + (y := conv(x, 1, 1)), y],
        lambda x: conv(x, 3, 3) + named(conv(x, 1, 1), "kept", precise=True),
        lambda x: conv(x, 3, 3) + conv(transpose(x, [0, 1, 3, 2]), 1, 1),
    ],
)
def test_convolutions_that_stay_apart(model):
    assert kinds(graph_of(model, [IMAGE])).count("convolution") == 2


@pytest.mark.parametrize("other", [lambda x: average(x, False), lambda x: x * weight(4)])
def test_a_branch_that_differs_from_pixel_to_pixel_stays(other):
    assert kinds(graph_of(lambda x: conv(x, 3, 3) + other(x), [IMAGE]))[-1] == "sum"


def adapter(x):
    return matmul(matmul(x, weight(8, 2, dtype=x.dtype)), weight(2, 8, dtype=x.dtype)) * 2


@pytest.mark.parametrize(
    ("model", "layers"),
    [
        (lambda x: matmul(x, weight(8, 8)) + adapter(x), "matrix_multiply"),
        (lambda x: matmul(x, weight(8, 8)) + x, "matrix_multiply"),
        (lambda x: adapter(x) - matmul(x, transpose(weight(8, 8), [1, 0])) - x, "matrix_multiply"),
        (
            lambda x: matmul(weight(8, 8), x) + matmul(weight(8, 2), matmul(weight(2, 8), x)),
            "matrix_multiply",
        ),
        (
            lambda x: (
                reshape(matmul(reshape(x, [-1, 8]), weight(8, 8)) + weight(8), x.shape) + adapter(x)
            ),
            "reshape matrix_multiply sum reshape",
        ),
    ],
)
def test_adapters_go_into_the_weights(model, layers):
    assert fuses(model, (N, 8, 8)) == layers


def test_an_adapter_in_float32_beside_weights_in_float16():
    def model(x):
        wide = cast(matmul(x, weight(8, 8, dtype="float16")), "float32")
        return cast(wide + adapter(cast(x, "float32")), "float16")

    assert fuses(model, (3, 8), dtype="float16").count("matrix_multiply") == 1


def test_products_that_stay_apart():
    def shared_weights(x):
        w = weight(8, 8)
        return matmul(activation("tanh", matmul(x, w) + adapter(x)), w)

    def other_axis(x):
        return matmul(x, weight(8, 8)) + matmul(weight(8, 8, seed=2), x)

    def too_large(x):
        large = constant(np.full((8, 8), 40000), "float16")
        return matmul(y := x * 1e-3, large) + matmul(y, large + 64)

    assert kinds(graph_of(shared_weights, [(8, 8)])).count("matrix_multiply") == 4
    assert kinds(graph_of(other_axis, [(8, 8)])).count("matrix_multiply") == 2
    assert kinds(graph_of(too_large, [(8, 8)], "float16")).count("matrix_multiply") == 2


def test_calibration_gets_convolutions_apart_and_adapters_merged():
    def model(x):
        return matmul(y := conv(x, 3, 3) - x, weight(8, 8)) + adapter(y)

    graph = graph_of(model, [(1, 4, 8, 8)], precision="int8", use_fp16=True)
    assert kinds(graph) == ["convolution", "sub", "matrix_multiply"]


def test_a_plain_skip_path_is_left_to_tensorrt():
    assert kinds(graph_of(lambda x: conv(x, 3, 3) + x, [IMAGE])) == ["convolution", "sum"]
