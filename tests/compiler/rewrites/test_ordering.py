import numpy as np
import pytest

from tests.compiler.rewrites.harness import N, check, conv, graph_of, kinds, weight
from tvm_tensorrt.compiler.lowerings.indexing import one_hot
from tvm_tensorrt.compiler.lowerings.registry import LOWERINGS
from tvm_tensorrt.compiler.lowerings.resize import resize
from tvm_tensorrt.layers import (
    activation,
    broadcast_to,
    cast,
    constant,
    matmul,
    reduce,
    reshape,
    softmax,
    transpose,
    unary,
)
from tvm_tensorrt.operators.primitives import narrow

pytestmark = pytest.mark.once

IMAGE = (N, 4, 4, 4)


def fused(model, shape):
    """The layers. The values are compared only where a rewrite has saved some work."""
    graph = graph_of(model, [shape])
    return " ".join(kinds(check(model, shape) if graph.work.saved.operations else graph))


def mix(x, channels=4, padding=0):
    ones = [1] * (x.rank - 2)
    kernel = weight(channels, x.shape[1], *ones, dtype=x.dtype)
    return conv(x, kernel=kernel, padding=padding) + weight(channels, *ones, dtype=x.dtype)


def enlarged(x, factor=2, method="nearest"):
    size = [size * factor for size in x.shape[2:]]
    return resize(x, size, method, layout="NCHW", coordinate_transformation_mode="asymmetric")


def repeated(x):
    n, c, h, w = x.shape
    wide = broadcast_to(reshape(x, [n, c, h, 1, w, 1]), [n, c, h, 2, w, 2])
    return reshape(wide, [n, c, 2 * h, 2 * w])


def silu(x):
    return x * activation("sigmoid", x)


@pytest.mark.parametrize(
    ("model", "layers"),
    [
        (lambda x: silu(mix(enlarged(x), 16)), "convolution sigmoid prod resize"),
        (lambda x: silu(mix(enlarged(x, method="linear"))), "convolution resize sigmoid prod"),
        (lambda x: mix(enlarged(x)) * weight(8), "convolution resize prod"),
        (lambda x: mix(enlarged(x), 17), "resize convolution"),
        (lambda x: mix(enlarged(x), padding=1), "resize convolution"),
        (lambda x: conv(enlarged(x)), "resize convolution"),
        (lambda x: [mix(y := enlarged(x)), y], "resize convolution"),
    ],
)
def test_a_1x1_convolution_goes_before_an_enlargement(model, layers):
    assert fused(model, (2, 4, 4, 4)) == layers


@pytest.mark.parametrize(("enlarge", "factor"), [(repeated, 4), (lambda x: enlarged(x, 3), 9)])
def test_other_enlargements_at_unknown_sizes(enlarge, factor):
    graph = check(lambda x: activation("relu", mix(enlarge(x))), (1, 4, N, N))
    assert graph.work.saved.operations == (factor - 1) * graph.work.operations


def pooled(x, padding=0, counts_padding=False, type="avg", size=2, stride=2):
    window = {"strides": [stride], "padding": [padding], "dilation": [1], "ceil_mode": False}
    pool = LOWERINGS[f"{type}_pool2d"].function
    return pool(x, pool_size=[size], layout="NCHW", count_include_pad=counts_padding, **window)


@pytest.mark.parametrize(
    ("model", "layers"),
    [
        (lambda x: pooled(mix(x)), "pooling convolution"),
        (lambda x: pooled(mix(x), 1), "pooling convolution"),
        (lambda x: reduce("avg", mix(x), [2, 3]), "reduce reshape matrix_multiply sum"),
        (
            lambda x: reduce("avg", matmul(x, weight(4, 3)) + weight(3), [1], True),
            "reduce matrix_multiply sum",
        ),
        (lambda x: pooled(mix(x), 1, True), "convolution pooling"),
        (lambda x: pooled(mix(x), type="max"), "convolution pooling"),
        (lambda x: pooled(mix(x, 1)), "convolution pooling"),
        (lambda x: pooled(conv(x)), "convolution pooling"),
        (lambda x: [pooled(y := mix(x)), y], "convolution pooling"),
        (lambda x: reduce("avg", mix(x), [1, 2]), "convolution reduce"),
        (
            lambda x: reduce("avg", narrow(x, 1, 1, 3), [1]),
            "shape gather concatenation slice reduce",
        ),
        (
            lambda x: reduce("avg", matmul(x, weight(4, 4)) * weight(4, 1), [2]),
            "matrix_multiply prod reduce",
        ),
    ],
)
def test_an_average_goes_first(model, layers):
    assert fused(model, IMAGE) == layers


def test_the_average_of_a_line_in_float16():
    graph = check(lambda x: reduce("avg", mix(x), [2]), (2, 4, N), dtype="float16")
    assert kinds(graph).index("reduce") < kinds(graph).index("matrix_multiply")


def marked(x, on=1.0, off=0.0, axis=-1):
    """Some of the indices are outside the 4 classes, on both sides."""
    return one_hot(cast(x * 3, "int32"), on, off, 4, axis, "float32")


@pytest.mark.parametrize(
    ("model", "products"),
    [
        (lambda x: matmul(marked(x), weight(4, 5)), 0),
        (lambda x: matmul(reshape(marked(x, 0.9, 0.1), [-1, 4]), weight(4, 5)), 0),
        (lambda x: matmul(cast(marked(x, 2.5, 0.5) > 1, "float32"), weight(4, 5)), 1),
        (lambda x: matmul(cast(cast(marked(x, 2.5, 0.5), "int32"), "float32"), weight(4, 5)), 0),
        (lambda x: matmul(marked(x, axis=1), weight(4, 5)), 1),
        (lambda x: matmul(marked(x), constant(np.float32([[1], [np.inf], [2], [3]]))), 1),
    ],
)
def test_a_product_with_a_one_hot_is_a_gather(model, products):
    assert fused(model, (N, 4)).count("matrix_multiply") == products


def position(x, axis=1, name="argmax"):
    return LOWERINGS[name].function(x, axis, False, "int32")


@pytest.mark.parametrize(
    "model",
    [
        lambda x: position(softmax(unary("round", x), 1)),  # with ties
        lambda x: position(cast(softmax(x + 5000, 1), "float16")),
        lambda x: position(LOWERINGS["log_softmax"].function(x, 1)),
        lambda x: position(unary("log", softmax(x, 1))),
        lambda x: position(reshape(transpose(softmax(x, 1), [0, 2, 3, 1]), [-1, 4])),
    ],
)
def test_an_argmax_needs_no_softmax(model):
    assert not {"softmax", "log"} & {*kinds(check(model, IMAGE))}


@pytest.mark.parametrize(
    "model",
    [
        lambda x: position(softmax(x, 2)),
        lambda x: position(cast(softmax(x, 1), "int32")),
        lambda x: position(softmax(x, 1), name="argmin"),
        lambda x: position(reshape(softmax(x, 3), [N, 64])),
        lambda x: [position(y := softmax(x, 1)), y],
        lambda x: [position(y := softmax(x, 1)), reduce("max", y, [1], True)],
    ],
)
def test_a_softmax_that_stays(model):
    assert "softmax" in fused(model, IMAGE)
