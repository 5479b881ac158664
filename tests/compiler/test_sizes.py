import json
import operator
import random

import pytest

from tvm_tensorrt.ir import sizes

pytestmark = pytest.mark.once

a, b = sizes.symbol("a"), sizes.symbol("b")

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.less, lambda x, y: int(x < y)),
]


def expression(rng, depth, values):
    """A random size, and its value."""
    if not depth:
        leaf = rng.choice(["a", "b", "c?", rng.randint(-4, 9)])
        return (sizes.symbol(leaf), values[leaf]) if leaf in values else (leaf, leaf)
    x, y = expression(rng, depth - 1, values), expression(rng, rng.randrange(depth), values)
    ours, plain = rng.choice(
        OPERATIONS + [(operator.floordiv,) * 2, (operator.mod,) * 2] * bool(y[1])
    )
    return ours(x[0], y[0]), plain(x[1], y[1])


def test_simplifying_keeps_the_value():
    rng = random.Random(0)
    for _ in range(3000):
        values = {
            "a": rng.randint(1, 12),
            "b": rng.choice([1, 2, 7, 1000]),
            "c?": rng.randint(0, 2),
        }
        size, value = expression(rng, rng.randint(1, 4), values)
        assert sizes.at([size], values) == [value], size
        low, high = sizes.bounds(size)
        assert low <= value <= high, size
        assert sizes.from_json(json.loads(json.dumps(sizes.to_json(size)))) == size


@pytest.mark.parametrize("top", [a, a - 2, a - 9, 5 - a, a // 4 - 1, a - b])
@pytest.mark.parametrize("bottom", [1, 4, b])
def test_truncating_division_rounds_toward_zero(top, bottom):
    quotient = sizes.truncating_divide(top, bottom)
    for values in ({"a": m, "b": n} for m in range(1, 14) for n in (1, 3, 20)):
        ours, m, n = sizes.at([quotient, top, bottom], values)
        assert ours == int(m / n)


@pytest.mark.parametrize(
    ("size", "simple"),
    [
        (a * b * 384 // (a * 12), b * 32),
        ((a * b + b) // (a + 1), b),
        (a // 2 // 2, a // 4),
        ((2 * a + 1) // 2, a),
        (sizes.maximum(a, sizes.minimum(a, 512)), a),
        (sizes.less(a, 0), 0),
        (((a + 1) // 2 + 1) // 2, (a + 3) // 4),
        (sizes.minimum(a, 2**63 - 1), a),
        (sizes.minimum(a // 2, a), a // 2),
    ],
)
def test_what_models_need_is_simplified(size, simple):
    assert size == simple
