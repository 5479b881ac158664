import math

import pytest

from tests.compiler.rewrites.harness import check, fuses, named, weight
from tvm_tensorrt.compiler.lowerings.elementwise import clip
from tvm_tensorrt.layers import activation, cast, select, unary
from tvm_tensorrt.operators.primitives import maximum, minimum

pytestmark = pytest.mark.once

SHAPE = (8, 16)
ROOT = math.sqrt(2 / math.pi)


def erf(x):
    return unary("erf", x)


def tanh(x):
    return activation("tanh", x)


def gate(x):
    return erf(x / math.sqrt(2)) + 1


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda x: x * gate(x) * 0.5, "gelu_erf"),
        (lambda x: gate(x) * (0.5 * x), "gelu_erf"),
        (lambda x: x * (gate(x) / 2), "gelu_erf"),
        (lambda x: x * (0.5 + erf(x * 0.707107) * 0.5), "gelu_erf"),
        (lambda x: 0.5 * x * (1 - erf(unary("neg", x) * math.sqrt(0.5))), "gelu_erf"),
        (lambda x: (x * 3) * gate(x * 3) * 0.5, "prod gelu_erf"),
        (lambda x: 0.5 * x * (1 + tanh(ROOT * (x + 0.044715 * (x * x * x)))), "gelu_tanh"),
        (lambda x: 0.5 * x * (1 + tanh(x * ROOT * (1 + 0.044715 * x * x))), "gelu_tanh"),
        (lambda x: maximum(x, 0), "relu"),
        (lambda x: clip(x, 0, math.inf), "relu"),
        (lambda x: minimum(maximum(0, x), 1.5), "clip"),
        (lambda x: maximum(minimum(x, 1), -0.5), "clip"),
        (lambda x: clip(activation("relu", x), -1, 0.5), "clip"),
        (lambda x: clip(x * 0.2 + 0.5, 0, 1), "hard_sigmoid"),
        (lambda x: clip((x + 3) / 6, 0, 1), "hard_sigmoid"),
        (lambda x: select(x > 0, x, (unary("exp", x) - 1) * 1.5), "elu"),
    ],
)
def test_arithmetic_becomes_its_activation(model, expected, dtype):
    assert fuses(model, SHAPE, dtype=dtype) == expected


@pytest.mark.parametrize(
    "model",
    [
        lambda x, y: x * gate(x),
        lambda x, y: y * gate(x) * 0.5,
        lambda x, y: (x + 1) * gate(x) * 0.5,
        lambda x, y: x * (erf(x / 1.42) + 1) * 0.5,
        lambda x, y: x * (erf(x / math.sqrt(2) + 0.1) + 1) * 0.5,
        lambda x, y: x * (1 - erf(x / math.sqrt(2))) * 0.5,
        lambda x, y: x * (erf(x / math.sqrt(2)) * 2 + 1) * 0.5,
        lambda x, y: (x * gate(x) + 1) * 0.5,
        lambda x, y: x * gate(x) * weight(16),
        lambda x, y: 0.5 / (x * gate(x)),
        lambda x, y: (x * gate(x) * 0.5, gate(x)),
        lambda x, y: 0.5 * x * (1 + tanh(x / math.sqrt(2))),
        lambda x, y: 0.5 * x * (1 + tanh(ROOT * (x + 0.044715 * (x * x)))),
        lambda x, y: 0.5 * x * (1 + tanh(ROOT * (x + 0.044715 * (x * x * y)))),
        lambda x, y: maximum(x, 0.5),
        lambda x, y: maximum(x, weight(16)),
        lambda x, y: maximum(minimum(x, -1), 1),
        lambda x, y: maximum(cast(x, "int32"), 0),
        lambda x, y: select(y > 0, x, unary("exp", x) - 1),
        lambda x, y: select(x > 1, x, unary("exp", x) - 1),
        lambda x, y: select(x < 0, x, unary("exp", x) - 1),
        lambda x, y: select(x > 0, x, unary("exp", x) - 2),
    ],
)
def test_near_misses_stay_arithmetic(model):
    made = {"gelu_erf", "gelu_tanh", "relu", "clip", "elu"}
    assert made.isdisjoint(fuses(model, SHAPE, SHAPE).split())


def test_a_limit_with_another_reader_is_kept():
    def model(x):
        y = maximum(x, 0)
        return minimum(y, 1), y

    assert fuses(model, SHAPE) == "relu min"


def test_another_line_before_a_clip_is_kept():
    assert fuses(lambda x: clip((x - 1) * 4, 0, 1), SHAPE) == "sub prod clip"


def test_one_precise_part_makes_the_activation_precise():
    def model(x):
        return named(named(x * named(gate(x), "a", precise=True), "b") * 0.5, "c")

    (layer,) = check(model, SHAPE).document["layers"]
    assert (layer["name"], layer["precise"]) == ("c", True)
