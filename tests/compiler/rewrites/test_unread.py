"""Rows and columns that nobody reads."""

import numpy as np
import pytest

from tests.compiler.rewrites.harness import N, check, conv, graph_of, kinds, run, weight
from tvm_tensorrt.compiler.layers.norm import standardize
from tvm_tensorrt.compiler.lowerings.indexing import gather_elements, take
from tvm_tensorrt.compiler.lowerings.slicing import pad, strided_slice
from tvm_tensorrt.layers import (
    activation,
    cast,
    concatenate,
    constant,
    gather,
    matmul,
    reduce,
    reshape,
    softmax,
    transpose,
)
from tvm_tensorrt.operators.primitives import narrow

pytestmark = pytest.mark.once


def share_kept(model, *shapes, **options):
    """Of the operations, having checked the values."""
    graph = check(model, *shapes, **options)
    return graph.work.operations / (graph.work.operations + graph.work.saved.operations)


def dense(x, width=16, seed=1):
    return matmul(x, weight(x.shape[-1], width, seed=seed) * 0.25) + weight(width, seed=seed)


def flat_dense(x, seed=1):
    return reshape(dense(reshape(x, [-1, 16]), seed=seed), x.shape)


def feed_forward(x):
    return x + flat_dense(activation("gelu_erf", flat_dense(standardize(x, [2], 1e-5))), 2)


def at(x, places, axis=1):
    return take(x, constant(places, "int64"), axis, "fast")


def elements_at(x, places):
    indices = np.broadcast_to(places, (2, len(places[0]), 16))
    return gather_elements(x, constant(indices, "int32"), 1)


@pytest.mark.parametrize(
    ("read", "count"),
    [
        (lambda y: at(y, 0), 1),
        (lambda y: at(y, [7, 2, 2]), 3),
        (lambda y: at(y, [[1], [5]]), 2),
        (lambda y: elements_at(y, [[[7], [1]]]), 2),
        (lambda y: elements_at(y, [[[7]], [[1]]]), 8),
        (lambda y: narrow(y, 1, 6, 3, -2), 3),
        (lambda y: [at(y, 0), at(y, -1), narrow(y, 1, 3, 2)], 4),
        (lambda y: at(activation("tanh", narrow(y, 1, 1, 7)), [0, 1, 4]), 3),
        (lambda y: at(transpose(y, [2, 0, 1]), 3, 2), 1),
        (lambda y: at(pad(y, 1.0, [0, 0, 0, 0, 1, 2], "constant"), 3), 1),
    ],
)
def test_only_the_tokens_that_are_read_are_computed(read, count):
    assert share_kept(lambda x: read(feed_forward(x)), (2, 8, 16)) == count / 8


@pytest.mark.parametrize(
    "read",
    [
        lambda y: [at(y, 0), y],
        lambda y: [at(y, 0), reduce("avg", y, [1])],
        lambda y: [narrow(y, 1, 0, 16), narrow(y, 1, 16, 16)],
        lambda y: narrow(y, 1, 1, 31),
        lambda y: at(softmax(y, 1), 0),
        lambda y: at(reshape(y, [2, 64, 8]), 3),
        lambda y: at(pad(y, 1.0, [0, 0, 1, 0, 0, 0], "constant"), 1),
    ],
)
def test_tokens_stay_where_they_are_read_or_too_few_are_not(read):
    assert not graph_of(lambda x: read(feed_forward(x)), [(2, 32, 16)]).work.saved.operations


@pytest.mark.parametrize(
    "read",
    [lambda y: at(y, -1), lambda y: at(y, 0), lambda y: strided_slice(y, [-1], [99], axes=[1])],
)
def test_at_unknown_sizes(read):
    assert share_kept(lambda x: read(feed_forward(x)), (N, N, 16)) == 1 / 32


def test_an_empty_batch_may_have_no_token_to_pick():
    def model(x, places):
        return take(dense(x + dense(places, seed=2)), constant(0, "int32"), 1, "clip")

    shapes = (N, N, 16), (N, 16)
    assert share_kept(model, *shapes) == 1 / 32
    (y,) = run(graph_of(model, shapes), [np.zeros((0, 0, 16), "f"), np.zeros((0, 16), "f")])
    assert y.shape == (0, 16)


def test_a_token_that_an_input_chooses():
    def model(x):
        place = cast(reduce("max", x, [0, 1, 2]), "int32")
        return gather(feed_forward(x), place, 1)

    assert share_kept(model, (2, 8, 16)) == 1 / 8


def test_attention_keeps_every_key_for_the_queries_that_are_read():
    def model(x, mask):
        q, k, v = (
            transpose(reshape(dense(x, seed=i), [2, 8, 2, 8]), [0, 2, 1, 3]) for i in range(3)
        )
        shares = softmax(matmul(q, transpose(k, [0, 1, 3, 2])) + mask, 3)
        return at(dense(reshape(transpose(matmul(shares, v), [0, 2, 1, 3]), x.shape)) + x, 5)

    assert share_kept(model, (2, 8, 16), (2, 1, 8, 8)) == (2 + 3 / 8) / 5


def test_columns_leave_the_weights():
    graph = check(lambda x: at(activation("tanh", dense(x, 64)), [3, 60, 9]), (2, 16))
    assert graph.work.weights == (16 + 1) * 3 * 4 and "gather" not in kinds(graph)


@pytest.mark.parametrize(("groups", "kept"), [(1, 1 / 4), (8, 1 / 4), (2, 1)])
def test_channels_of_a_convolution(groups, kept):
    def model(x):
        return narrow(activation("relu", conv(x, 8, groups=groups) + weight(8, 1, 1)), 1, 3, 2)

    assert share_kept(model, (N, 8, 5, 5)) == kept


@pytest.mark.parametrize(("window", "padding", "kept"), [(1, 0, 1 / 2), (1, 1, 1), (3, 1, 1)])
def test_pixels_of_a_convolution(window, padding, kept):
    def model(x):
        return narrow(conv(x, kernel=weight(16, 4, window, window), padding=padding), 2, 0, 3, 2)

    assert share_kept(model, (2, 4, 6, 6)) == kept


@pytest.mark.parametrize("start", [0, 13, 20])
def test_columns_of_products_that_are_joined(start):
    def model(x):
        return narrow(concatenate([dense(x), dense(x, seed=2)], 1), 1, start, 4, 2)

    assert share_kept(model, (8, 16)) == 4 / 32
