import numpy as np
from tvm import relax
from tvm.relax import op
from tvm.relax.op import nn

from tests.harness import N, S, T, ints, positive

from .base import case, weight

ARITHMETIC = (op.add, op.subtract, op.multiply, op.maximum, op.minimum)
DIVISIONS = (op.divide, op.floor_divide, op.floor_mod, op.mod)
COMPARISONS = (op.equal, op.not_equal, op.less, op.less_equal, op.greater, op.greater_equal)
ANY_REAL = (
    op.sigmoid,
    op.tanh,
    op.exp,
    op.abs,
    op.negative,
    op.sin,
    op.cos,
    op.atan,
    op.ceil,
    op.floor,
    op.erf,
    op.sign,
    op.trunc,
    op.square,
)
ACTIVATIONS = (nn.relu, nn.gelu, nn.gelu_tanh, nn.silu, nn.selu, nn.softplus)
HALVES = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.4, -2.6], "float32")

CASES = {
    "binary": case(
        lambda a, b: [f(a, b) for f in (*ARITHMETIC, op.divide, op.log_add_exp)] + [op.power(b, a)],
        T(N, 3, S),
        positive(3, S),
    ),
    "ewise_fma": case(op.ewise_fma, T(3), T(3), T(3), expected=lambda a, b, c: a * b + c),
    "binary-constants": case(
        lambda x, s: [weight(4) - x, x * weight(1, 1), x / s, s * s], T(N, 4), positive()
    ),
    "integers": case(
        lambda a, b: [f(a, b) for f in ARITHMETIC + DIVISIONS],
        ints(6, 4),
        np.array([-4, -1, 3, 5], "int32"),
    ),
    "unary": case(
        lambda x, p: [f(x) for f in ANY_REAL] + [op.log(p), op.sqrt(p), op.rsqrt(p)],
        T(3, 5),
        positive(4),
    ),
    "round": case(op.round, HALVES),
    "clip": case(
        lambda x, n: [op.clip(x, 0, 1.5), op.clip(x, -np.inf, 0.2), op.clip(n, -2, 3)],
        T(3, 4),
        ints(9),
    ),
    "comparisons": case(
        lambda a, b: [f(a, b) for f in COMPARISONS],
        ints(5, 4, low=0, high=3),
        ints(4, low=0, high=3),
    ),
    "logic": case(
        lambda a, b: [
            op.logical_and(a, b),
            op.logical_or(a, b),
            op.logical_xor(a, b),
            op.logical_not(a),
            op.bitwise_and(a, b),
            op.bitwise_not(a),
        ],
        T(5, 4, dtype="bool"),
        T(4, dtype="bool"),
    ),
    "lowest-bytes": case(
        lambda x: [op.bitwise_and(x, relax.const(mask)) for mask in (255, 65535)],
        ints(40, low=-(2**31), high=2**31 - 1),
    ),
    "bitwise": case(op.bitwise_xor, ints(4), ints(4), left={"relax.bitwise_xor": "int32"}),
    "where-cast": case(
        lambda c, x: [
            op.where(c, x, relax.const(-1.0)),
            c.astype("float32"),
            x.astype("int64"),
            x.astype("float16"),
        ],
        T(N, 1, dtype="bool"),
        T(N, 4),
    ),
    "activations": case(
        lambda x: (
            [f(x) for f in ACTIVATIONS]
            + [nn.leakyrelu(x, 0.2), nn.prelu(x, weight(3)), nn.softplus(x, 2.0, 1.0)]
        ),
        T(N, 3, 4),
    ),
    "softmax": case(
        lambda x: [nn.softmax(x, 1), nn.log_softmax(x * relax.const(200.0))], T(N, 3, S)
    ),
    "bf16": case(
        lambda x: (
            op.matmul(nn.relu(x), weight(4, 3, dtype="bfloat16")) * weight(3, dtype="bfloat16")
        ),
        T(2, 4, dtype="bfloat16"),
        expected=lambda x: (
            (
                np.maximum(x.astype("f"), 0)
                @ weight(4, 3, dtype="bfloat16").value.numpy().astype("f")
            )
            * weight(3, dtype="bfloat16").value.numpy().astype("f")
        ).astype(x.dtype),
    ),
}
