import numpy as np
import pytest

from tests.compiler.rewrites.harness import (
    N,
    check,
    fuses,
    graph_of,
    kinds,
    named,
    noise,
    run,
    weight,
)
from tvm_tensorrt.compiler.layers.arithmetic import swap_last_axes
from tvm_tensorrt.ir import sizes
from tvm_tensorrt.layers import cast, matmul, reshape, select, softmax, transpose, unary

pytestmark = pytest.mark.once


def flat(x):
    return reshape(x, [sizes.product(x.shape[:-2]), *x.shape[-2:]])


def batch_matmul(a, b):
    """As Relay's importers write a product."""
    product = matmul(flat(a), swap_last_axes(flat(swap_last_axes(b))))
    return reshape(product, [*a.shape[:-1], b.shape[-1]])


@pytest.mark.parametrize("shape", [(2, 3, 3, 3), (1, 3, 2, 4), (N, N, 2, 4)])
def test_attention_has_no_reshapes_inside(shape):
    def model(q, k, v):
        q, k, v = (transpose(x, [0, 2, 1, 3]) for x in (q, k, v))
        return batch_matmul(softmax(batch_matmul(q, swap_last_axes(k)) * 0.5, 3), v)

    assert fuses(model, shape, shape, shape) == (
        "transpose transpose matrix_multiply prod softmax transpose matrix_multiply"
    )


@pytest.mark.parametrize("shape", [(2, 3, 4), (N, 3, 4), (2, 2, N, 4)])
def test_a_dense_layer_on_flattened_rows(shape):
    def model(x):
        product = matmul(reshape(x, [-1, 4]), swap_last_axes(weight(5, 4)))
        return reshape(named(product, "dense:a", precise=True), [*x.shape[:-1], 5])

    (layer,) = check(model, shape).document["layers"]
    assert (layer["kind"], layer["name"], layer["precise"]) == ("matrix_multiply", "dense:a", True)


def test_a_right_operand_that_is_computed():
    def model(x, y):
        return reshape(matmul(reshape(x, [6, 4]), y), [2, 3, 4])

    assert fuses(model, (2, 3, 4), (4, 4)) == "reshape matrix_multiply"


@pytest.mark.parametrize(
    "model",
    [
        lambda x: reshape(matmul(reshape(x, [4, 16]), weight(16, 4)), [2, 2, 4]),
        lambda x: reshape(matmul(swap_last_axes(reshape(x, [16, 4])), weight(16, 4)), [2, 2, 4]),
        lambda x: reshape(matmul(reshape(x, [2, 8, 4]), weight(2, 4, 4)), [2, 2, 4, 4]),
        lambda x: reshape(matmul(reshape(x, [1, 16, 4]), weight(3, 4, 4)), [2, 2, 12, 4]),
        lambda x: reshape(matmul(reshape(x, [16, 4]), weight(4, 4)), [8, 8]),
    ],
)
def test_other_reshapes_stay(model):
    assert fuses(model, (2, 2, 4, 4)) == "reshape matrix_multiply reshape"


def test_a_flat_product_with_another_reader_is_computed_once():
    def model(x):
        product = matmul(reshape(x, [6, 4]), weight(4, 4))
        return reshape(product, [2, 3, 4]), unary("abs", product)

    assert fuses(model, (2, 3, 4)).count("matrix_multiply") == 1


def test_float16_attention_with_a_float32_softmax_and_guard_builds():
    def model(q, k, v):
        shares = softmax(cast(matmul(q, swap_last_axes(k)), "float32"), 3)
        return matmul(cast(select(unary("isnan", shares), 0, shares), "float16"), v)

    q, k, v = (noise(1, 2, 32, 32, seed=seed).astype("float16") / 2 for seed in range(3))
    q[0, 0, 0] = np.nan
    graph = graph_of(model, [q.shape] * 3, "float16")
    assert kinds(graph)[2:6] == ["softmax", "cast", "isnan", "select"]
    powers = np.exp(q.astype("float64") @ k.swapaxes(2, 3))
    wanted = np.nan_to_num(powers / powers.sum(3, keepdims=True)) @ v
    np.testing.assert_allclose(run(graph, [q, k, v])[0], wanted, atol=3e-3)


@pytest.mark.parametrize(("scale", "products"), [(0.35, 1), (1e-3, 2), (30, 2)])
def test_a_query_takes_the_scale_of_its_key(scale, products):
    def model(q, k):
        return matmul(q * scale, swap_last_axes(k) * scale)

    assert fuses(model, (2, 3, 4), (2, 5, 4)).count("prod") == products
