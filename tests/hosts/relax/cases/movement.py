import numpy as np
from tvm import relax
from tvm.relax import op
from tvm.relax.op import nn

from tests.harness import H, N, S, T, W, ints

from .base import case, emit, sizes, weight


def parts(expr, count):
    whole = emit(expr)
    return [whole[i] for i in range(count)]


def indices(values):
    return relax.const(values, "int64")


CASES = {
    "reshape": case(
        lambda x: [
            op.reshape(x, (-1, 4)),
            op.reshape(x, (*sizes(x)[:2], 2, 2)),
            op.flatten(x),
            nn.batch_flatten(x),
            op.expand_dims(x, [0, -1]),
            op.squeeze(op.expand_dims(x, 1), 1),
        ],
        T(N, S, 4),
    ),
    "permute_dims": case(
        lambda x: [op.permute_dims(x), op.permute_dims(x, [1, -1, 0])], T(N, 3, S)
    ),
    "concat-stack-split": case(
        lambda a, b: [
            op.concat([a, b], 0),
            op.stack([a, b], -1),
            *parts(op.split(a, 3, 1), 3),
            *parts(op.split(a, [1, 4], 1), 3),
        ],
        T(N, 7),
        T(N, 7),
    ),
    "strided_slice": case(
        lambda x: [
            op.strided_slice(x, [1], [1], [-1]),
            op.strided_slice(x, [2, 1], [5, 0], [-99, 99], [-2, 3]),
            op.strided_slice(weight(16, 2), [0], [0], [sizes(x)[1]]) * op.sum(x),
        ],
        T(2, S, 7),
    ),
    "dynamic_strided_slice": case(
        lambda x: op.dynamic_strided_slice(x, indices([0, 4]), indices([1, 0]), indices([1, -2])),
        T(2, 5),
        expected=lambda x: x[:1, 4:0:-2],
    ),
    "pad": case(
        lambda x: [
            nn.pad(x, [0, 0, 1, 2, 2, 0], mode, 1.5)
            for mode in ("constant", "reflect", "replicate", "circular")
        ],
        T(N, S, 4),
    ),
    "copies": case(
        lambda x: [
            op.broadcast_to(x, (2, sizes(x)[0], 4, 2)),
            op.tile(x, (2, 1, 3, 2)),
            op.repeat(x, 3, 0),
            op.repeat(x, 2),
            op.flip(x, 0),
        ],
        T(N, 1, 2),
    ),
    "pixel_shuffle": case(
        lambda x: nn.pixel_shuffle(x, 2),
        T(2, 8, 3, 4),
        expected=lambda x: (
            x.reshape(2, 2, 2, 2, 3, 4).transpose(0, 1, 4, 2, 5, 3).reshape(2, 2, 6, 8)
        ),
    ),
    "take": case(
        lambda x, i: [
            op.take(x, i, 1, "clip"),
            op.take(x, i, 2, "wrap"),
            op.take(x, op.abs(i), 1),
            op.take(x, indices(2), 1),
        ],
        T(N, S, 4),
        ints(2, 3, low=-4, high=5),
    ),
    "gather": case(
        lambda x, i: [
            op.gather_elements(x, i, 1),
            op.gather_nd(x, i),
            op.index_tensor(x, [i, i]),
            op.gather_nd(x, op.strided_slice(i, [1], [0], [1]), 1),
        ],
        T(3, 4),
        ints(3, 2, dtype="int64", low=0, high=3),
    ),
    "scatter": case(
        lambda x, u: [
            op.scatter_elements(x, indices([[2, 0, 3], [1, 3, 0]]), u, 1),
            op.scatter_elements(op.permute_dims(x), indices([[2, 2, 3], [1, 2, 3]]), u, 0, "add"),
            op.scatter_nd(op.permute_dims(x), indices([[3], [1]]), u),
            op.scatter_nd(op.permute_dims(x), indices([[3], [3]]), u, "max"),
            op.slice_scatter(op.permute_dims(x), u, 1, 4, 2, 0),
        ],
        T(3, 4),
        T(2, 3),
    ),
    "one_hot": case(
        lambda i: op.one_hot(
            i, relax.prim_value(2.0, "float32"), relax.prim_value(0.0, "float32"), 4
        ),
        ints(2, 3, low=0, high=4),
    ),
    "creation": case(
        lambda x, v: [
            x + op.ones_like(x),
            x + op.arange(0, sizes(x)[1], 1, "float32"),
            op.full(sizes(x), v),
            op.full_like(x, v),
            x * op.eye(*sizes(x), 1),
            x + op.zeros((1,), "float32"),
        ],
        T(N, S),
        T(),
    ),
    "triangles": case(
        lambda x: [op.tril(x, -1), op.triu(x, 2), x * op.tril(op.ones(sizes(x)[1:], "float32"))],
        T(2, 4, S),
    ),
    "meshgrid": case(
        lambda a, b: parts(op.meshgrid([a, b]), 2) + parts(op.meshgrid([a, a], "xy"), 2), T(3), T(4)
    ),
    "shape-as-data": case(
        lambda x: x / op.sum(op.shape_to_tensor(op.shape_of(x))).astype("float32"),
        T(N, 3, H, W),
        expected=lambda x: x / np.float32(sum(x.shape)),
    ),
    "repeated-outputs": case(
        lambda x: [y := emit(nn.relu(x)), y, x, op.reshape(x, (2, 3))], T(2, 3)
    ),
}
