import numpy as np
import pytest

from tests.compiler.rewrites.harness import (
    N,
    check,
    conv,
    fuses,
    graph_of,
    kinds,
    noise,
    run,
    weight,
)
from tvm_tensorrt.layers import reduce, unary

pytestmark = pytest.mark.once

SHAPE = (4, 4, 4)


def mean(x, axes=(-1,)):
    return reduce("avg", x, axes, keep_dims=True)


def variance(x, axes=(-1,)):
    return mean((x - mean(x, axes)) * (x - mean(x, axes)), axes) + 1e-3


def root(x):
    return unary("sqrt", x)


def layer_norm(x, axes=(-1,)):
    return (x - mean(x, axes)) / root(variance(x, axes))


def tensorflow(x, gain, bias):
    factor = unary("recip", root(variance(x))) * gain
    return x * factor + (bias - mean(x) * factor)


def keras(x, gain, bias):
    factor = 1 / root(variance(x)) * gain
    return x * factor + (unary("neg", mean(x)) * factor + bias)


FORMS = {
    "divided": lambda x, gain, bias: layer_norm(x) * gain + bias,
    "reciprocal": lambda x, g, b: g * (unary("recip", root(variance(x))) * (x - mean(x))) - b,
    "power": lambda x, gain, bias: ((x - mean(x)) * variance(x) ** -0.5 + bias) * gain,
    "tensorflow": tensorflow,
    "keras": keras,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("dtype", "expected"), [("float32", "normalization"), ("float16", "cast normalization cast")]
)
def test_every_form_becomes_one_layer(form, dtype, expected):
    gain, bias = (weight(8, dtype=dtype, seed=seed) for seed in (1, 2))
    assert fuses(lambda x: FORMS[form](x, gain, bias), (2, N, 8), dtype=dtype) == expected


def test_a_float16_model_no_longer_overflows():
    x = (noise(*SHAPE) * 1000).astype("float16")
    (actual,) = run(graph_of(layer_norm, [SHAPE], "float16"), [x])
    wide = x.astype("float64")
    wanted = (wide - wide.mean(-1, keepdims=True)) / wide.std(-1, keepdims=True)
    np.testing.assert_allclose(actual, wanted, atol=2e-3)


def test_an_instance_norm_in_nhwc_becomes_the_layer_once_channels_are_first():
    def model(x):
        y = layer_norm(conv(x, 4, "NHWC"), [1, 2]) * weight(4) + weight(4, seed=2)
        return conv(y, 4, "NHWC")

    assert fuses(model, (2, 4, 4, 4)) == "transpose convolution normalization convolution transpose"


def test_a_layer_norm_over_nhwc_channels_stays_the_layer():
    layers = kinds(check(lambda x: conv(layer_norm(conv(x, 4, "NHWC")), 4, "NHWC"), (2, 4, 4, 4)))
    assert "normalization" in layers


@pytest.mark.parametrize(
    "model",
    [
        lambda x, y: (x - mean(x, [1])) / root(variance(x)),
        lambda x, y: (x - mean(y)) / root(variance(x)),
        lambda x, y: (y - mean(x)) / root(variance(x)),
        lambda x, y: (mean(x) - x) / root(variance(x)),
        lambda x, y: (x - mean(x)) / variance(x),
        lambda x, y: (x - mean(x)) * root(variance(x)),
        lambda x, y: (x - mean(x)) * (2 / root(variance(x))),
        lambda x, y: (x - mean(x)) * variance(x) ** 0.5,
        lambda x, y: (x - mean(x)) / root(mean(x * x) + 1e-3),
        lambda x, y: (x - mean(x)) / root(mean((x - mean(x)) * (y - mean(y))) + 9),
        lambda x, y: (x - mean(x)) / root(mean((x - mean(x)) * (x - mean(x)), [1]) + 1e-3),
        lambda x, y: (x - mean(x)) / root(mean((x - mean(x)) * (x - mean(x))) + y * y),
        lambda x, y: (x - reduce("max", x, [2], True)) / root(variance(x)),
        lambda x, y: x * (1 / root(variance(x))) + (y - mean(y) * (1 / root(variance(x)))),
        lambda x, y: layer_norm(x, [1]),
    ],
)
def test_near_misses_stay_arithmetic(model):
    assert "normalization" not in fuses(model, SHAPE, SHAPE)


@pytest.mark.parametrize(
    ("after", "left"),
    [
        (lambda y: y * weight(4, 1), "prod"),
        (lambda y: y + weight(4, 4), "sum"),
        (lambda y: y + 1e9, "sum"),
        (lambda y: (y * weight(4), y), "prod"),
        (lambda y: y + weight(2, 1, 1, 4), "reshape sum"),
    ],
)
def test_what_is_no_gain_or_bias_follows_the_layer(after, left):
    assert fuses(lambda x: after(layer_norm(x)), SHAPE) == f"normalization {left}"


def test_statistics_that_are_read_elsewhere_are_still_computed():
    assert fuses(lambda x: (layer_norm(x), mean(x)), SHAPE) == "normalization reduce"
