import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.harness import E, H, N, S, T, W, ints, positive

from .base import case, weight

REDUCTIONS = (relay.sum, relay.prod, relay.max, relay.min, relay.mean)
TRANSFORMS = ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
REPEATS = ((41, 2), (3, 47), (1, 61))
ROUNDINGS = ("", "floor", "ceil", "round", "round_prefer_floor", "round_prefer_ceil")


def affine(size):
    return weight(size, seed=1), weight(size, seed=2)


def statistics(size):
    return weight(size, seed=3), weight(size, seed=4, low=0.5, high=2)


def resize(x, size, method, transform, rounding="", **more):
    return relay.image.resize2d(x, size, None, "NCHW", method, transform, rounding, **more)


def round_trip(x, scale, zero, dtype, axis=-1):
    scale, zero = relay.const(scale, "float32"), relay.const(zero, "int32")
    steps = relay.qnn.op.quantize(x, scale, zero, axis, dtype)
    return [steps, relay.qnn.op.dequantize(steps, scale, zero, axis)]


CASES = {
    "dense": case(
        lambda x, w: [nn.dense(x, weight(5, 8)), nn.dense(x, w), nn.matmul(x, weight(8, 3))],
        T(N, 8),
        T(4, 8),
    ),
    "batch_matmul": case(
        lambda a, b: [
            nn.batch_matmul(a, b, transpose_a=ta, transpose_b=tb)
            for ta in (False, True)
            for tb in (False, True)
        ],
        T(3, 4, 4),
        T(3, 4, 4),
    ),
    "batch_matmul-broadcast": case(lambda a: nn.batch_matmul(a, weight(1, 6, 4)), T(N, S, 4)),
    "bias_add": case(
        lambda x, b: [
            nn.bias_add(x, weight(3)),
            nn.bias_add(x, b, axis=2),
            nn.bias_add(x, weight(5), axis=-1),
        ],
        T(N, 3, 4, 5),
        T(4),
    ),
    "einsum": case(
        lambda a, b, c: [
            relay.einsum([a, b], "bij,jk->bik"),
            relay.einsum([a, a], "bij,bkj->ik"),
            relay.einsum([c], "ii->i"),
            relay.einsum([a], "...j->j..."),
            relay.einsum([a, b, b], "bij,jk,jk->b"),
        ],
        T(2, 3, 4),
        T(4, 5),
        T(3, 3),
    ),
    "batch_norm": case(
        lambda x: [
            nn.batch_norm(x, *affine(3), *statistics(3))[0],
            nn.batch_norm(
                x, *affine(5), *statistics(5), axis=-1, epsilon=0.1, center=False, scale=False
            )[0],
        ],
        T(N, 3, 4, 5),
    ),
    "batch_norm-inputs": case(
        lambda x, a, b: nn.batch_norm(x, a, a, a, b)[0], T(2, 3), T(3), positive(3)
    ),
    "layer_norm": case(
        lambda x: [
            nn.layer_norm(x, *affine(6)),
            nn.layer_norm(x, *affine(3), axis=1, epsilon=0.1),
            nn.layer_norm(x, *affine(6), center=False, scale=False),
        ],
        T(N, 3, S, 6),
    ),
    "layer_norm-ranks": case(
        lambda a, b, g: [nn.layer_norm(a, *affine(6)), nn.layer_norm(b, g, g)], T(6), T(3, 6), T(6)
    ),
    "instance_norm": case(
        lambda x: [
            nn.instance_norm(x, *affine(3)),
            nn.instance_norm(x, *affine(5), axis=3, center=False),
        ],
        T(2, 3, 4, 5),
    ),
    "instance_norm-1d": case(lambda x: nn.instance_norm(x, *affine(3)), T(N, 3, S)),
    "group_norm": case(
        lambda x: [nn.group_norm(x, *affine(6), groups) for groups in (1, 2, 6)], T(2, 6, 3, 4)
    ),
    "group_norm-other-axes": case(
        lambda x: [nn.group_norm(x, *affine(6), 2, axis) for axis in (0, 2, -1)], T(6, 3, 6, 6)
    ),
    "lrn": case(
        lambda x: [
            nn.lrn(x, 3, 1, 1.0, 0.5, 0.75),
            nn.lrn(x, 5, 3, 2.0, 0.1, 0.5),
        ],
        T(2, 6, 3, 7),
    ),
    "l2_normalize": case(lambda x: nn.l2_normalize(x, 1e-3, [1]), T(2, 6, 3)),
    "reductions": case(
        lambda x: [
            f(x, *how)
            for f in REDUCTIONS
            for how in ((1,), ((0, -1), True), (1, False, True), (None,))
        ],
        T(N, 3, 4),
    ),
    "reductions-no-axes": case(
        lambda x: [relay.sum(x, []), relay.max(x, [0, 1], exclude=True)],
        T(2, 3),
        expected=lambda x: [x.sum(), x],
    ),
    "reductions-integers": case(
        lambda x, b: [
            relay.sum(x, 1),
            relay.max(x, 0),
            relay.mean(x, 1),
            relay.any(b, 1),
            relay.all(b, 0),
        ],
        ints(3, 4),
        T(3, 4, dtype="bool"),
    ),
    "variance": case(
        lambda x: [
            relay.variance(x, 1),
            relay.variance(x, (1, 2), True, unbiased=True),
            relay.std(x, 0, exclude=True),
            relay.variance(x, 2, keepdims=1),
        ],
        T(2, 3, 4),
    ),
    "dft": case(
        lambda a, b: [relay.dft(a, b, inverse)[i] for inverse in (False, True) for i in (0, 1)],
        T(2, 3, 6),
        T(2, 3, 6),
    ),
    "stft": case(
        lambda x: [relay.stft(x, 8, 3, 8, weight(8), flag, flag) for flag in (False, True)],
        T(2, 30),
    ),
    "argmax-ties": case(
        lambda x: [
            f(x, axis, keep, False, last)
            for f in (relay.argmax, relay.argmin)
            for axis, keep, last in ((1, False, False), (0, True, True), (None, False, False))
        ],
        ints(N, 7, low=0, high=3),
    ),
    "topk": case(
        lambda x, v: [
            *relay.topk(x, 3),
            relay.topk(x, 2, 0, "values", True),
            relay.topk(v, 2, ret_type="indices", dtype="int64"),
        ],
        T(4, 6),
        T(5),
    ),
    "sort": case(
        lambda x, n: [relay.sort(x, 0), relay.argsort(x, is_ascend=False), relay.argsort(n)],
        T(3, 11),
        ints(19, low=0, high=4),
    ),
    "cumsum": case(
        lambda x, n: [
            relay.cumsum(x, 1, exclusive=False),
            relay.cumsum(x, None, exclusive=True),
            relay.cumsum(n, 0, "int64", False),
        ],
        T(3, 4),
        ints(5),
    ),
    "resize-nearest": case(
        lambda x: (
            [
                resize(x, (7, 9), "nearest_neighbor", t, r)
                for t in TRANSFORMS
                for r in ROUNDINGS[::2]
            ]
            + [
                resize(x, (8, 3), "nearest_neighbor", t, r)
                for t in TRANSFORMS
                for r in ROUNDINGS[1::2]
            ]
        ),
        T(1, 2, 4, 6),
    ),
    "resize-linear": case(
        lambda x: (
            [resize(x, size, "linear", t) for t in TRANSFORMS for size in ((7, 9), (3, 2))]
            + [resize(x, (1, 1), "linear", t) for t in ("half_pixel", "pytorch_half_pixel")]
        ),
        T(N, 2, 4, 6),
    ),
    "resize-cubic": case(
        lambda x: [
            resize(x, (7, 9), "cubic", "half_pixel"),
            resize(x, (6, 5), "cubic", "align_corners", cubic_alpha=-0.75, cubic_exclude=1),
        ],
        T(1, 2, 4, 6),
    ),
    "resize-1d-3d": case(
        lambda a, b: [relay.image.resize1d(a, (9,)), relay.image.resize3d(b, (3, 5, 4))],
        T(1, 2, 5),
        T(1, 2, 2, 3, 3),
    ),
    "upsampling": case(
        lambda x: [
            nn.upsampling(x, 2, 3),
            nn.upsampling(x, 1.5, 2, "NHWC"),
            nn.upsampling(x, 2, 2, method="bilinear"),
            nn.upsampling(x, 2, 2, method="bilinear", align_corners=True),
        ],
        T(1, 4, 4, 3),
    ),
    "upsampling3d": case(
        lambda x: [nn.upsampling3d(x, 2, 2, 2), nn.upsampling3d(x, 2, 1, 2, method="trilinear")],
        T(1, 2, 2, 3, 3),
    ),
    "resize-to-a-shape": case(
        lambda x: resize(
            x,
            relay.strided_slice(relay.shape_of(x), [2], [4]) * relay.const(2),
            "nearest_neighbor",
            "asymmetric",
        ),
        T(N, 2, H, W),
        expected=lambda x: x.repeat(2, 2).repeat(2, 3),
    ),
    "resize-repeats": case(
        lambda x: [nn.upsampling(x, h, w) for h, w in REPEATS],
        T(1, 1, H, W),
        expected=lambda x: [x.repeat(h, 2).repeat(w, 3) for h, w in REPEATS],
    ),
    "round-half-quotient": case(
        lambda x: relay.round(x / relay.const(0.3, "float16")).astype("int32"),
        T(999, dtype="float16", low=0, high=30),
        expected=lambda x: np.floor((x / np.float16(0.3)).astype("float32") + 0.5).astype("int32"),
    ),
    "topk-on-an-early-axis": case(
        lambda x: relay.topk(x, 2, 0, "values"),
        T(4, N, 1, 2, 3),
        expected=lambda x: -np.sort(-x, 0)[:2],
    ),
    "reduce-nothing": case(
        lambda a, b, c: [
            relay.max(a, 1),
            relay.min(a, 1),
            relay.any(b, 1),
            relay.all(b, 1),
            relay.max(c, 1),
            relay.sum(c, 1),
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
            + round_trip(x, np.array([0.01, 0.02, 0.3]), 0, "int8", 1)
            + round_trip(x, 0.011, 100, "uint8")
        ),
        T(2, 3, 4, 4),
    ),
}
