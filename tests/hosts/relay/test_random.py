"""Seeded random shapes and attributes, against plain TVM."""

import random

import pytest
from tvm import relay
from tvm.relay import nn

from tests.harness import T
from tests.hosts.relay.cases.base import case, weight


def some(rng, count, low, high):
    return [rng.randint(low, high) for _ in range(count)]


def convolution(rng):
    count = rng.randint(1, 3)
    groups = rng.randint(1, 3) if count == 2 else 1
    inner, outer, size = rng.randint(1, 3), rng.randint(1, 3), some(rng, count, 1, 3)
    attrs = {
        "strides": some(rng, count, 1, 3),
        "padding": some(rng, 2 * count, 0, 2),
        "dilation": some(rng, count, 1, 2),
        "groups": groups,
        "channels": outer * groups,
        "kernel_size": size,
    }
    kernel = weight(outer * groups, inner, *size)
    return lambda x: getattr(nn, f"conv{count}d")(x, kernel, **attrs), T(
        rng.randint(1, 3), inner * groups, *some(rng, count, 5, 8)
    )


def transposed(rng):
    count = rng.randint(1, 3)
    inner, strides = rng.randint(1, 3), some(rng, count, 1, 3)
    outer, size = rng.randint(1, 3), some(rng, count, 2, 4)
    kernel = weight(inner, outer, *size)
    attrs = {
        "channels": outer,
        "kernel_size": size,
        "strides": strides,
        "padding": some(rng, 2 * count, 0, 1),
        "output_padding": [rng.randrange(step) for step in strides],
    }
    return lambda x: getattr(nn, f"conv{count}d_transpose")(x, kernel, **attrs), T(
        rng.randint(1, 3), inner, *some(rng, count, 2, 4)
    )


def pooling(rng):
    count, kind = rng.randint(2, 3), rng.choice(["max", "avg"])
    attrs = {
        "pool_size": some(rng, count, 3, 4),
        "strides": some(rng, count, 1, 2),
        "padding": some(rng, 2 * count, 0, 1),
        "ceil_mode": rng.random() < 0.5,
    }
    if kind == "avg":
        attrs["count_include_pad"] = rng.random() < 0.5
    return lambda x: getattr(nn, f"{kind}_pool{count}d")(x, **attrs), T(
        *some(rng, 2, 1, 3), *some(rng, count, 4, 8)
    )


def broadcasting(rng):
    shape = some(rng, rng.randint(0, 4), 1, 4)
    own, other = ([rng.choice([1, n]) for n in shape[rng.randint(0, len(shape)) :]] for _ in "ab")
    f = getattr(relay, rng.choice(["add", "subtract", "multiply", "maximum", "minimum"]))
    return lambda x: f(weight(*other), f(x, weight(*shape))), T(*own)


def reduction(rng):
    rank = rng.randint(2, 5)
    axes = [
        axis - rng.choice([0, rank]) for axis in rng.sample(range(rank), rng.randint(1, rank - 1))
    ]
    f, flags = getattr(relay, rng.choice(["sum", "prod", "max", "min", "mean"])), some(rng, 2, 0, 1)
    return lambda x: f(x, axes, *map(bool, flags)), T(*some(rng, rank, 1, 3))


def slicing(rng):
    shape = some(rng, rng.randint(1, 4), 3, 6)
    axes = rng.sample(range(len(shape)), rng.randint(1, len(shape)))
    bounds = []
    for axis in axes:
        low, high = sorted(rng.sample(range(shape[axis]), 2))
        low, high = low - rng.choice([0, shape[axis]]), rng.choice([high, high - shape[axis], 99])
        bounds.append(rng.choice([(low, high, rng.randint(1, 3)), (high, low, -rng.randint(1, 3))]))
    order = rng.sample(range(len(shape)), len(shape))
    return lambda x: relay.transpose(
        relay.strided_slice(x, *zip(*bounds, strict=True), axes), order
    ), T(*shape)


def normalization(rng):
    shape = some(rng, rng.randint(3, 4), 2, 4)
    axis = rng.randrange(1, len(shape))
    gain, bias, spread = (weight(shape[axis], seed=i, low=0.5) for i in range(3))
    flags = {
        "axis": axis,
        "center": rng.random() < 0.5,
        "scale": rng.random() < 0.5,
        "epsilon": 1e-3,
    }
    return lambda x: [
        nn.layer_norm(x, gain, bias, **flags),
        nn.instance_norm(x, gain, bias, **flags),
        nn.batch_norm(x, gain, bias, gain, spread, **flags)[0],
        nn.softmax(x, axis),
    ], T(*shape)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "draw", [convolution, transposed, pooling, broadcasting, reduction, slicing, normalization]
)
def test_random(simulate, draw, seed):
    rng = random.Random(f"{draw.__name__} {seed}")
    builds, specs = zip(*(draw(rng) for _ in range(4)), strict=True)

    def together(*inputs):
        results = [build(x) for build, x in zip(builds, inputs, strict=True)]
        return [y for result in results for y in (result if isinstance(result, list) else [result])]

    case(together, *specs).check()
