"""Attention stays products where TensorRT's layer would cost further kernels."""

import numpy as np
import pytest

from benchmarks import plans
from tests.compiler.rewrites.harness import N, check, graph_of, kinds
from tests.compiler.rewrites.test_attention import adding, attend, earlier, repeated
from tvm_tensorrt import runtime
from tvm_tensorrt.compiler.layers.arithmetic import select
from tvm_tensorrt.hosts.api import plans_of
from tvm_tensorrt.operators.primitives import concat

pytestmark = pytest.mark.once


def token(query, past, new, mask):
    cache = concat([past, new], 2)
    return [attend(query, repeated(cache), repeated(cache), lambda x: x + mask), cache]


def prompt(query, key):
    def masking(x):
        return select(earlier(x), x, -np.inf)

    return attend(query, repeated(key), repeated(key), masking).transpose([0, 2, 1, 3])


@pytest.mark.parametrize(("past", "rows", "has_layer"), [(4, 1, 0), (N, 1, 0), (4, 2, 1)])
def test_one_query_on_a_growing_cache(past, rows, has_layer):
    shapes = (2, 4, rows, 8), (2, 2, past, 8), (2, 2, rows, 8), (2, 1, rows, past + rows)
    assert kinds(check(token, *shapes)).count("attention") == has_layer


@pytest.mark.parametrize(
    ("rows", "columns", "dtype", "has_layer"),
    [(5, 5, "float32", 0), (3, 6, "float16", 0), (N, N, "float32", 1)],
)
def test_causal_attention_whose_heads_are_joined(rows, columns, dtype, has_layer):
    graph = check(prompt, (2, 4, rows, 8), (2, 2, columns, 8), dtype=dtype)
    assert kinds(graph).count("attention") == has_layer


def test_a_diagonal_that_ends_at_the_last_key_keeps_the_layer():
    def model(query, key):
        return attend(query, key, key, adding(np.tri(3, 5, 2))).transpose([0, 2, 1, 3])

    assert "attention" in kinds(check(model, (1, 2, 3, 8), (1, 2, 5, 8)))


def test_tensorrt_fuses_the_products_and_stores_no_mask():
    graph = graph_of(prompt, [(1, 4, 1024, 64), (1, 2, 1024, 64)], "float16")
    (plan,) = plans_of([runtime.create_module(graph)]).values()
    assert plans.attention(plans.operations(plan)) == 1
    assert (
        len(plan) < 1024 * 1024 and plans.kernels_and_bytes(plan)[1] < 4 * 1024 * 1024 * 2
    )  # the scores


def test_a_single_shared_head_keeps_the_layer():
    assert "attention" in kinds(graph_of(prompt, [(1, 2, 5, 8), (1, 1, 5, 8)]))


@pytest.mark.parametrize(("rows", "layers"), [(1, 0), (2, 2)])
def test_products_and_layers_are_not_mixed(rows, layers):
    def model(query, key, other):
        return [prompt(query, key), attend(other, repeated(key), repeated(key))]

    graph = check(model, (1, 4, 5, 8), (1, 2, 5, 8), (1, 4, rows, 8))
    assert kinds(graph).count("attention") == layers
