import numpy as np
from tvm import relax, tirx
from tvm.relax import op
from tvm.relax.op import nn

from tests.harness import E, H, N, S, T, W, ints

from .base import case, emit, sizes, weight

ALTERNATING = np.array([[300, -300] * 4], "float16")
ROUNDINGS = ("round", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


def affine(*shape, **more):
    return weight(*shape, seed=1, **more), weight(*shape, seed=2, **more)


def batch_norm(x, training):
    statistics = weight(3, seed=3), weight(3, seed=4, low=0.5, high=2)
    result = emit(nn.batch_norm(x, *affine(3), *statistics, axis=1, training=training))
    return [result[0], result[1], result[2]]


def resize(x, size, method, transform, rounding="round", **more):
    return op.image.resize2d(x, size, None, "NCHW", method, transform, rounding, **more)


def round_trip(x, scale, zero, dtype, axis=-1):
    scale = relax.const(scale, "float32")
    zero = relax.const(np.full(scale.value.shape, zero), dtype)
    steps = emit(op.quantize(x, scale, zero, axis, dtype))
    return [steps, op.dequantize(steps, scale, zero, axis)]


def attentions(q, k, v, bias):
    return [
        nn.attention(q, k, v),
        nn.attention(q, k, v, bias, tirx.FloatImm("float32", 0.3)),
        nn.attention(q, k, v, causal_mask="TopLeft"),
        nn.attention(q, k, v, causal_mask="BottomRight"),
    ]


CASES = {
    "conv1d": case(lambda x: nn.conv1d(x, weight(6, 2, 3), 2, (0, 2), groups=2), T(N, 4, S)),
    "conv2d": case(
        lambda x: [
            nn.conv2d(x, weight(1, 3, 3, 2), (2, 1), (1, 0, 2, 1), (1, 2)),
            nn.conv2d(x, weight(3, 1, 3, 3), groups=3),
        ],
        T(N, 3, H, W),
    ),
    "conv2d-NHWC": case(
        lambda x: nn.conv2d(x, weight(3, 2, 3, 1), data_layout="NHWC", kernel_layout="HWIO"),
        T(2, 7, 6, 3),
    ),
    "conv3d": case(lambda x: nn.conv3d(x, weight(1, 2, 2, 3, 1), (1, 2, 1), 1), T(2, 2, 5, 6, 4)),
    "conv1d_transpose": case(
        lambda x: nn.conv1d_transpose(x, weight(3, 2, 3), 2, (1, 0), 1), T(2, 3, 5)
    ),
    "conv2d_transpose": case(
        lambda x: [
            nn.conv2d_transpose(x, weight(4, 1, 3, 3), 2, 1, 1),
            nn.conv2d_transpose(x, weight(4, 1, 2, 2), groups=4),
        ],
        T(N, 4, H, W),
    ),
    "conv3d_transpose": case(
        lambda x: nn.conv3d_transpose(x, weight(1, 3, 2, 3, 2), 2, (0, 1, 0), 1), T(2, 1, 3, 4, 3)
    ),
    "pool": case(
        lambda x: [
            nn.max_pool2d(x, 3, 2, 1),
            nn.avg_pool2d(x, 3, 1, 1, count_include_pad=True),
            nn.avg_pool2d(x, 3, 2, ceil_mode=True),
            nn.adaptive_avg_pool2d(x, 1),
        ],
        T(N, 3, H, W),
    ),
    "pool-ceil-drops-a-window": case(
        lambda x: [
            nn.max_pool2d(x, 2, 2, 1, ceil_mode=True),
            nn.avg_pool2d(x, 2, 2, 1, ceil_mode=True, count_include_pad=True),
        ],
        T(1, 1, 5, 6),
    ),
    "pool-1d-3d": case(
        lambda a, b: [
            nn.max_pool1d(a, 2, 2),
            nn.avg_pool1d(a, 3, 2, 1),
            nn.adaptive_avg_pool1d(a, 4),
            nn.max_pool3d(b, 2),
            nn.avg_pool3d(b, 2, 2),
            nn.adaptive_avg_pool3d(b, 2),
        ],
        T(2, 3, 9),
        T(1, 2, 4, 5, 4),
    ),
    "matmul": case(
        lambda a, b, v: [
            op.matmul(a, b),
            op.matmul(a, v),
            op.matmul(v, b),
            op.matmul(v, v),
            op.linear(a, weight(1, 4), weight(1)),
            op.outer(v, v),
        ],
        T(N, 1, S, 4),
        T(3, 4, 2),
        T(4),
    ),
    "matmul-integers": case(
        op.matmul, *(ints(3, 3, dtype="int64"),) * 2, left={"relax.matmul": "not int64"}
    ),
    "einsum": case(
        lambda a, b: [
            op.einsum([a, b], "bij,jk->bik"),
            op.einsum([a, a], "bij,bkj->bik"),
            op.einsum([b], "ji"),
        ],
        T(2, 3, 4),
        T(4, 5),
    ),
    "attention": case(attentions, T(N, 3, 2, 8), T(N, S, 2, 8), T(N, S, 2, 4), T(1, 2, 3, S)),
    "batch_norm": case(lambda x: batch_norm(x, False)[0], T(N, 3, 4, 5)),
    "batch_norm-training": case(lambda x: batch_norm(x, True), T(2, 3, 4, 5)),
    "norms": case(
        lambda x: [
            nn.layer_norm(x, *affine(4), -1),
            nn.layer_norm(x, *affine(3, 4), [2, 3]),
            nn.group_norm(x, *affine(6), 2, 1, [2, 3]),
            nn.instance_norm(x, *affine(6), 1, [2, 3]),
            nn.rms_norm(x, weight(4)),
        ],
        T(N, 6, 3, 4),
    ),
    "fp16-norms": case(
        lambda x: [
            nn.layer_norm(x, op.ones((8,), "float16"), op.zeros((8,), "float16"), -1),
            nn.rms_norm(x, op.ones((8,), "float16")),
        ],
        ALTERNATING,
        expected=lambda x: [np.sign(x)] * 2,
    ),
    "reductions": case(
        lambda x: [
            f(x, *how)
            for f in (op.sum, op.prod, op.max, op.min, op.mean, op.variance, op.std)
            for how in ((1,), ([0, -1], True), ())
        ],
        T(N, 3, 4),
    ),
    "argmax-ties": case(
        lambda x: [op.argmax(x, 1), op.argmin(x, 0, True), op.argmax(x)], ints(N, 7, low=0, high=3)
    ),
    "topk": case(
        lambda x: [*(emit(op.topk(x, 3))[i] for i in (0, 1)), op.topk(x, 2, 0, "values", False)],
        T(4, 6),
    ),
    "sort": case(
        lambda x, n: [op.sort(x, 0), op.argsort(x, descending=True), op.argsort(n)],
        T(3, 11),
        ints(19, low=0, high=4),
    ),
    "cumsum": case(lambda x: [op.cumsum(x, 1), op.cumsum(x, 0, exclusive=True)], T(3, 4)),
    "resize-nearest": case(
        lambda x: [
            resize(x, (7, 9), "nearest_neighbor", t, r)
            for t in ("half_pixel", "align_corners", "asymmetric")
            for r in ROUNDINGS
        ],
        T(1, 2, 4, 6),
    ),
    "resize-smooth": case(
        lambda x: [
            resize(x, (7, 9), "linear", "half_pixel"),
            resize(x, (3, 9), "linear", "align_corners"),
            resize(x, (7, 9), "cubic", "half_pixel"),
        ],
        T(1, 2, 4, 6),
    ),
    "resize-doubles": case(
        lambda x: [
            resize(x, [n * 2 for n in sizes(x)[2:]], *how)
            for how in (("nearest_neighbor", "asymmetric", "floor"), ("linear", "half_pixel"))
        ],
        T(N, 2, H, W),
    ),
    "reduce-nothing": case(
        lambda a, b, c: [
            op.max(a, 1),
            op.min(a, 1),
            op.max(b, 1),
            op.min(b, 1),
            op.max(c, 1),
            op.sum(c, 1),
        ],
        T(2, E, dtype="int8"),
        T(2, E, dtype="bool"),
        T(2, E),
        expected=lambda a, b, c: [
            a.max(1, initial=-128),
            a.min(1, initial=127),
            b.any(1),
            b.all(1),
            c.max(1, initial=-np.inf),
            c.sum(1),
        ],
    ),
    "quantize": case(
        lambda x: (
            round_trip(x, 0.013, 0, "int8")
            + round_trip(x, [0.01, 0.02, 0.3], 0, "int8", 1)
            + round_trip(x, 0.011, 100, "uint8")
        ),
        T(2, 3, 4, 4),
    ),
    "resize-repeats": case(
        lambda x: [
            resize(x, [h * sizes(x)[2], w * sizes(x)[3]], "nearest_neighbor", "asymmetric", "floor")
            for h, w in ((41, 2), (3, 47), (1, 61))
        ],
        T(1, 1, H, W),
        expected=lambda x: [x.repeat(h, 2).repeat(w, 3) for h, w in ((41, 2), (3, 47), (1, 61))],
    ),
    "quantize-half": case(
        lambda x: (
            [
                op.quantize(x, relax.const(0.30013, scale), relax.const(0, "int8"))
                for scale in ("float16", "float32")
            ]
            + [op.round(x / relax.const(0.30013, "float16"))]
        ),
        T(N, 999, dtype="float16", low=-30, high=30),
        expected=lambda x: [
            np.rint(x / np.float16(0.30013)).astype("int8"),
            np.rint(x.astype("float32") / np.float32(0.30013)).astype("int8"),
            np.rint(x / np.float16(0.30013)),
        ],
    ),
    "topk-on-an-early-axis": case(
        lambda x: op.topk(x, 2, 0, "values"),
        T(4, N, 1, 2, 3),
        expected=lambda x: -np.sort(-x, 0)[:2],
    ),
    "bytes-negated": case(
        lambda *xs: [op.negative(x) for x in xs],
        T(N, 9, dtype="int8", low=-128, high=128),
        T(dtype="int8", low=-128, high=128),
        T(3, dtype="int64", low=-(2**40), high=2**40),
    ),
    "dropout": case(lambda x: nn.relu(emit(nn.dropout(x))[0]), T(2, 3)),
}
