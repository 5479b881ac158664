import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.harness import N, S, T, ints, positive

from .base import case, weight

ARITHMETIC = (relay.add, relay.subtract, relay.multiply, relay.maximum, relay.minimum)
DIVISIONS = (relay.divide, relay.floor_divide, relay.floor_mod, relay.mod, relay.trunc_divide)
COMPARISONS = (
    relay.equal,
    relay.not_equal,
    relay.less,
    relay.less_equal,
    relay.greater,
    relay.greater_equal,
)
ANY_REAL = (
    "sigmoid", "tanh", "exp", "abs", "negative", "sin", "cos", "atan", "ceil", "floor", "erf",
    "sinh", "cosh", "asinh", "sign", "trunc", "copy",
)  # fmt: skip
HALVES = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.4, -2.6], "float32")
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, 1], "float32")
DIVISORS = np.array([-4, -1, 3, 5], "int32")

CASES = {
    "binary": case(
        lambda a, b: [f(a, b) for f in (*ARITHMETIC, relay.divide)], T(N, 3, S), positive(3, S)
    ),
    "binary-constants": case(
        lambda x: [
            f(*pair) for f in ARITHMETIC for pair in ((x, weight(4)), (weight(2, 1, 1, 4), x))
        ],
        T(3, 4),
    ),
    "binary-scalars": case(
        lambda a, b: [a + b, a * relay.const(3.0), relay.exp(a) / b], T(), positive()
    ),
    "binary-neutral": case(
        lambda x: [
            x + relay.const(0.0),
            relay.const(np.ones((2, 1, 1), "float32")) * x,
            relay.const(0.0) - x,
        ],
        T(3, 4),
    ),
    "power": case(
        lambda a, b: [
            relay.power(a, b),
            *(relay.power(b, relay.const(n)) for n in (2.0, 3.0, 4.0)),
            relay.power(a, relay.const(0.5)),
        ],
        positive(3, 4),
        T(4),
    ),
    "integers": case(
        lambda a, b: [f(a, b) for f in ARITHMETIC + DIVISIONS],
        ints(6, 4),
        DIVISORS,
        # This Relay build cannot compile a vectorized floor division of integers.
        expected=lambda a, b: [
            a + b,
            a - b,
            a * b,
            np.maximum(a, b),
            np.minimum(a, b),
            (a / b).astype("int32"),
            a // b,
            a % b,
            np.fmod(a, b),
            (a / b).astype("int32"),
        ],
    ),
    "integers-64": case(
        lambda a, b: [
            a + b,
            a * b,
            relay.abs(a),
            -a,
            relay.sign(a),
            nn.relu(a),
            relay.clip(a, -3, 4),
            relay.bitwise_not(a),
        ],
        ints(6, 4, dtype="int64"),
        ints(4, dtype="int64", low=2**33, high=2**34),
    ),
    "bytes-wrap": case(
        lambda a, b: (
            [f(x, x) for f in ARITHMETIC for x in (a, b)]
            + [relay.cast(a, "uint8"), relay.cast(b, "int8")]
        ),
        ints(16, dtype="int8", low=-128, high=128),
        ints(16, dtype="uint8", low=0, high=256),
    ),
    "floor-division": case(
        lambda a, b: [relay.floor_divide(a, b), relay.floor_mod(a, b)], T(3, 4), positive(4)
    ),
    "float-remainder": case(relay.mod, T(3, 4), positive(4), left={"mod": "remainder"}),
    "remainder-by-powers-of-two": case(
        lambda x: relay.mod(x, relay.const(np.float32([1, 2, 4, 64]))), T(9, 4, low=-300, high=300)
    ),
    "unary": case(lambda x: [getattr(relay, name)(x) for name in ANY_REAL], T(N, 5)),
    "unary-positive": case(
        lambda x: [f(x) for f in (relay.log, relay.log2, relay.log10, relay.sqrt, relay.rsqrt)],
        positive(3, 5),
    ),
    "unary-unit": case(
        lambda x: [
            relay.asin(x),
            relay.acos(x),
            relay.atanh(x),
            relay.tan(x),
            relay.acosh(x + relay.const(2.0)),
        ],
        T(9, low=-0.9, high=0.9),
    ),
    "round": case(relay.round, HALVES),
    "clip": case(
        lambda x: [relay.clip(x, -0.5, 1), relay.clip(x, 0, np.inf), relay.clip(x, -np.inf, 0.2)],
        T(3, 4),
    ),
    "special-values": case(
        lambda x: [
            relay.isnan(x),
            relay.isinf(x),
            relay.isfinite(x),
            relay.less_equal(x, relay.const(0.0)),
        ],
        SPECIAL,
    ),
    "comparisons": case(
        lambda a, b: [
            f(*pair)
            for f in COMPARISONS
            for pair in ((a, b), (a.astype("float32"), b.astype("float32")))
        ],
        ints(5, 4, low=0, high=3),
        ints(4, low=0, high=3),
    ),
    "logic": case(
        lambda a, b: [
            relay.logical_and(a, b),
            relay.logical_or(a, b),
            relay.logical_xor(a, b),
            relay.logical_not(a),
            relay.equal(a, b),
        ],
        T(5, 4, dtype="bool"),
        T(4, dtype="bool"),
    ),
    "where": case(
        lambda c, x: [relay.where(c, x, weight(4)), relay.where(c, relay.const(1), relay.const(7))],
        T(N, 1, dtype="bool"),
        T(N, 4),
    ),
    "cast": case(
        lambda x, n: (
            [x.astype(to) for to in ("float16", "int32", "int64", "int8", "bool")]
            + [n.astype("float32"), relay.cast_like(n, x)]
        ),
        T(9, low=-9, high=9),
        ints(9, dtype="uint8", low=0, high=256),
    ),
    "float64": case(relay.exp, T(3, dtype="float64"), left={"exp": "float64"}),
    "activations": case(
        lambda x: [
            nn.relu(x),
            nn.leaky_relu(x, 0.2),
            nn.prelu(x, weight(3)),
            nn.prelu(x, weight(4), axis=2),
        ],
        T(N, 3, 4),
    ),
    "softmax": case(
        lambda x, v: [nn.softmax(x, axis) for axis in (0, 1, -1)] + [nn.softmax(v)],
        T(N, 3, S),
        T(5),
    ),
    "log_softmax-large": case(nn.log_softmax, T(3, 7, low=-500, high=500)),
}
