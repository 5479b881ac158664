"""Fused against unfused, on seeded graphs made of what the rewrites look for."""

import math
import random

import pytest

from tests.compiler.rewrites.harness import N, check, conv, graph_of, kinds, weight
from tests.compiler.rewrites.test_norms import layer_norm
from tvm_tensorrt.compiler.lowerings.slicing import pad
from tvm_tensorrt.ir import sizes
from tvm_tensorrt.layers import (
    activation,
    concatenate,
    matmul,
    reduce,
    reshape,
    softmax,
    transpose,
    unary,
)
from tvm_tensorrt.operators.primitives import maximum, minimum, narrow

pytestmark = pytest.mark.once


def static_axes(x):
    return [axis for axis, size in enumerate(x.shape) if isinstance(size, int)]


def convolve(r, x, pool):
    layout = r.choice({3: ["NCW", "NWC"], 4: ["NCHW", "NHWC"]}.get(x.rank, [""]))
    if not layout or layout.index("C") not in static_axes(x):
        return x
    groups = r.choice([1, x.shape[layout.index("C")]])
    return conv(x, groups * r.choice([1, 3]), layout, groups, transposed=r.random() < 0.3)


def with_constant(r, x, pool):
    axes = r.sample(static_axes(x), min(r.choice([0, 1, 1, 1, 2]), len(static_axes(x))))
    shape = [(n if n > 1 else r.choice([1, 3])) if i in axes else 1 for i, n in enumerate(
        size if isinstance(size, int) else 1 for size in x.shape)]  # fmt: skip
    other = weight(*shape[r.randint(0, min(axes, default=x.rank)) :], seed=r.randrange(99))
    return r.choice([x + other, x * other, other - x, x / (other * other + 1)])


def with_another(r, x, pool):
    other = r.choice([y for y in pool if y.shape == x.shape])
    joined = concatenate([x, other], r.randrange(x.rank))
    return r.choice([x + other, x * activation("tanh", other), maximum(x, other), joined])


def permute(r, x, pool):
    return transpose(x, r.sample(range(x.rank), x.rank))


def regroup(r, x, pool):
    at = r.randrange(x.rank)
    if x.rank == 4:
        return reshape(x, [*x.shape[:at], sizes.product(x.shape[at : at + 2]), *x.shape[at + 2 :]])
    return reshape(x, [*x.shape[:at], 1, *x.shape[at:]])


def activate(r, x, pool):
    gelu = x * (unary("erf", x / math.sqrt(2)) + 1) * 0.5
    along = softmax(x, r.randrange(x.rank))
    return r.choice([maximum(x, 0), minimum(x, 1), activation("tanh", x), gelu, along])


def summarize(r, x, pool):
    axis = r.randrange(x.rank)
    if r.random() < 0.4:
        return layer_norm(x, r.choice([[axis], range(axis, x.rank)])) if x.shape[axis] != 1 else x
    return reduce(r.choice(["avg", "max"]), x, [axis], x.rank < 3 or r.random() < 0.5)


def resize(r, x, pool):
    axis = r.randrange(x.rank)
    widths = [r.randint(0, 1) if i // 2 == axis else 0 for i in range(2 * x.rank)]
    flipped = narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return r.choice([flipped, pad(x, r.choice([0, 0, 1]), widths, "constant")])


def dense(r, x, pool):
    if not isinstance(depth := x.shape[-1], int):
        return x
    return reshape(matmul(reshape(x, [-1, depth]), weight(depth, 3) * 0.5), [*x.shape[:-1], 3])


STEPS = [
    *[convolve, with_constant, permute] * 2,
    *[with_another, regroup, activate, summarize, resize, dense],
]


def random_model(seed, length=16):
    def model(*inputs):
        r, pool = random.Random(seed), list(inputs)
        for _ in range(length):
            x = pool[-1] if r.random() < 0.85 else r.choice(pool)
            pool.append(r.choice(STEPS)(r, x, pool))
        return [pool[-1], *r.sample(pool, 2)]

    return model


@pytest.mark.parametrize("seed", [*range(60), 81])
def test_fusion_keeps_the_values_and_adds_no_work(seed):
    shapes = [(N if seed % 4 == 0 else 3, 3, 3, 3)] * 2
    fused = kinds(check(random_model(seed), *shapes, tolerance=2e-4))
    plain = kinds(graph_of(random_model(seed), shapes, fused=False))
    for kind in ("convolution", "deconvolution", "matrix_multiply", "transpose"):
        assert fused.count(kind) <= plain.count(kind)


def test_a_long_chain_needs_no_recursion():
    def model(x):
        for _ in range(1500):
            x = activation("relu", conv(x, 2, "NHWC") + weight(2))
        return x

    layers = kinds(graph_of(model, [(1, 2, 2, 2)]))
    assert layers == ["transpose", *["convolution", "relu"] * 1500, "transpose"]
