import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.harness import H, N, S, T, W, ints

from .base import case, weight


def size(x, axis):
    return relay.take(relay.shape_of(x, "int64"), relay.const(axis))


def vector(*items):
    parts = [relay.const(item, "int64") if isinstance(item, int) else item for item in items]
    return relay.stack(parts, 0)


PADS = ((0, 0), (1, 2), (2, 0))

CASES = {
    "reshape": case(
        lambda x: [
            relay.reshape(x, shape)
            for shape in ((-1, 4), (0, -1), (-3, 0), (0, -2, 1), (0, 0, -4, 2, -1))
        ],
        T(N, 3, 4),
    ),
    "reshape-others": case(
        lambda x, like: [
            nn.batch_flatten(x),
            relay.reverse_reshape(x, (-1, 0)),
            relay.reshape_like(x, like),
            relay.reshape(relay.sum(x, keepdims=True), ()),
        ],
        T(2, 3, 4),
        T(6, 4),
    ),
    "expand-squeeze": case(
        lambda x: [
            relay.expand_dims(x, 1, 2),
            relay.expand_dims(x, -1),
            relay.squeeze(x, [1]),
            relay.squeeze(x, [-1, 1]),
        ],
        T(N, 1, 3, 1),
    ),
    "squeeze-all": case(relay.squeeze, T(1, 3, 1)),
    "transpose": case(
        lambda x: [
            relay.transpose(x),
            relay.transpose(x, (1, -1, 0)),
            relay.transpose(relay.transpose(x)),
        ],
        T(N, 3, S),
    ),
    "rank-9": case(
        lambda x: relay.expand_dims(x, 0, 7), T(2, 3), left={"expand_dims": "9 dimensions"}
    ),
    "layout_transform": case(
        lambda x, blocked: [
            relay.layout_transform(x, "NCHW", "NHWC"),
            relay.layout_transform(x, "NCHW", "NCHW4c"),
            relay.layout_transform(blocked, "NCHW4c", "NHWC"),
            relay.layout_transform(blocked, "NCHW4c", "NCHW2c"),
        ],
        T(2, 8, 3, 5),
        T(1, 2, 3, 5, 4),
    ),
    "concatenate": case(
        lambda a, b: [
            relay.concatenate([a, b, a], 0),
            relay.concatenate([a, b], -1),
            relay.concatenate([weight(1, 4), a], 0),
            relay.stack([a, b], 1),
        ],
        T(N, 4),
        T(N, 4),
    ),
    "split": case(lambda x: [*relay.split(x, 3, 1), *relay.split(x, [1, 4], -2)], T(N, 6, 2)),
    "strided_slice": case(
        lambda x: [
            relay.strided_slice(x, [0, 1], [2, -1]),
            relay.strided_slice(x, [1, -1, 0], [2, -99, 9], [1, -2, 3]),
            relay.strided_slice(x, [1, 1], [-1, 2], slice_mode="size"),
            relay.strided_slice(x, [-3], [2**31 - 1], [2], [1]),
        ],
        T(2, S, 7),
    ),
    "strided_slice-empty": case(
        lambda x: relay.strided_slice(x, [2], [2]),
        T(4),
        left={"strided_slice": "empty"},
        expected=lambda x: x[2:2],
    ),
    "slice_like-reverse": case(
        lambda x, like: [
            relay.slice_like(x, like),
            relay.slice_like(x, like, [1]),
            relay.reverse(x, 1),
        ],
        T(4, 5),
        T(2, 3),
    ),
    "pad": case(
        lambda x, value: [
            nn.pad(x, PADS, 1.5),
            nn.pad(x, PADS, value),
            nn.pad(x, PADS, pad_mode="edge"),
            nn.pad(x, PADS, pad_mode="reflect"),
            nn.pad(x, ((0, 0), (-1, 1), (0, -2))),
        ],
        T(N, S, 4),
        T(),
        expected=lambda x, v: [
            np.pad(x, PADS, constant_values=1.5),
            np.pad(x, PADS, constant_values=v),
            np.pad(x, PADS, "edge"),
            np.pad(x, PADS, "reflect"),
            np.pad(x[:, 1:, :-2], ((0, 0), (0, 1), (0, 0))),
        ],
    ),
    "pad-as-tvm": case(
        lambda x: [
            nn.pad(x, PADS, 1.5),
            nn.pad(x, PADS, pad_mode="edge"),
            nn.pad(x, PADS, pad_mode="reflect"),
            nn.mirror_pad(x, PADS),
            nn.mirror_pad(x, PADS, "REFLECT"),
        ],
        T(2, 5, 4),
    ),
    "broadcast-tile-repeat": case(
        lambda x: [
            relay.broadcast_to(x, (2, 3, 4, 2)),
            relay.tile(x, (2, 1, 3, 2)),
            relay.tile(x, (2,)),
            relay.repeat(x, 3, 0),
        ],
        T(3, 1, 2),
    ),
    "depth-space": case(
        lambda x: [
            nn.depth_to_space(x, 2),
            nn.depth_to_space(x, 2, mode="CRD"),
            nn.space_to_depth(x, 2),
            nn.depth_to_space(x, 2, "NHWC"),
            nn.space_to_depth(x, 2, "NHWC"),
        ],
        T(2, 8, 4, 4),
    ),
    "take": case(
        lambda x, i: [
            relay.take(x, i, 1),
            relay.take(x, i, 2, mode="wrap"),
            relay.take(x, i),
            relay.take(x, relay.const(-1), 1),
            relay.take(weight(20, 3), i, 0),
        ],
        T(N, S, 4),
        ints(2, 3),
    ),
    "take-batch": case(
        lambda x, i: [relay.take(x, i, 1, 1), relay.take(x, i, 2, 1)],
        T(2, 5, 4),
        ints(2, 3, low=0, high=4),
    ),
    "gather": case(
        lambda x, i: [
            relay.gather(x, 1, i),
            relay.gather_nd(x, i),
            relay.adv_index([x, i, relay.const([1, 0, 1])]),
        ],
        T(2, 4),
        ints(2, 3, dtype="int64", low=0, high=2),
    ),
    "gather_nd-batch": case(
        lambda x, i: relay.gather_nd(x, i, 1), T(2, 4, 5), ints(1, 2, 3, low=0, high=4)
    ),
    "scatter": case(
        lambda x, u: [
            relay.scatter_elements(x, relay.const([[2, 0, -1], [1, 3, 0]]), u, 1),
            relay.scatter_elements(
                relay.transpose(x), relay.const([[2, 2, -1], [1, 2, 3]]), u, 0, "add"
            ),
            relay.scatter_nd(relay.transpose(x), relay.const([[3, 1]]), u),
            relay.scatter_nd(relay.transpose(x), relay.const([[3, 3]]), u, "max"),
        ],
        T(3, 4),
        T(2, 3),
    ),
    "one_hot": case(
        lambda i: relay.one_hot(i, relay.const(2.0), relay.const(-1.0), 4, 1, "float32"),
        ints(2, 3, low=-1, high=5),
    ),
    "bytes-and-bools": case(
        lambda u, b: [
            f(x)
            for x in (u, b)
            for f in (
                relay.transpose,
                lambda t: relay.concatenate([t, t], 0),
                lambda t: relay.strided_slice(t, [1], [2]),
                relay.copy,
            )
        ],
        ints(2, 3, dtype="uint8", low=0, high=256),
        T(2, 3, dtype="bool"),
    ),
    "fills": case(
        lambda x, v: [
            x + relay.ones_like(x),
            x + relay.zeros((4,), "float32"),
            relay.full(v, (2, 3), "float32"),
            relay.full_like(x, v),
        ],
        T(N, 4),
        T(),
    ),
    "arange": case(
        lambda x: [
            x + relay.arange(relay.const(0.5), relay.const(2.4), relay.const(0.5)),
            x
            * relay.arange(relay.const(8), relay.const(0), relay.const(-2), "int32").astype(
                "float32"
            ),
        ],
        T(2, 4),
    ),
    "trilu": case(
        lambda x: [
            relay.trilu(x, relay.const(k), upper) for k in (-1, 2) for upper in (False, True)
        ],
        T(2, 4, S),
    ),
    "meshgrid": case(lambda a, b: relay.meshgrid([a, b], "xy"), T(3), T(4)),
    "shape-arithmetic": case(
        lambda x: relay.reshape(x, vector(size(x, 0) * size(x, 2), size(x, 3), -1)),
        T(N, 3, H, W),
        expected=lambda x: x.reshape(-1, x.shape[3], 3),
    ),
    "positions": case(
        lambda x: (
            x
            + relay.arange(
                relay.const(0, "int64"), size(x, 1), relay.const(1, "int64"), "int64"
            ).astype("float32")
            / size(x, 0).astype("float32")
        ),
        T(N, S),
        expected=lambda x: x + np.arange(x.shape[1], dtype="float32") / len(x),
    ),
    "position-table": case(
        lambda x: x + relay.strided_slice(weight(16, 3), vector(0, 0), vector(size(x, 1), 3)),
        T(N, S, 3),
        expected=lambda x: x + weight(16, 3).data.numpy()[: x.shape[1]],
    ),
    "bounds-by-scatter": case(
        lambda x: relay.strided_slice(
            x,
            vector(0, 0),
            relay.scatter_elements(
                relay.shape_of(x, "int64"), relay.const([1]), vector(size(x, 0))
            ),
        ),
        T(N, S),
        expected=lambda x: x[:, : len(x)],
    ),
    "shape-from-data": case(
        lambda x, shape: relay.reshape(x, shape),
        T(2, 6),
        np.array([3, 4]),
        left={"dyn.reshape": "depends on a tensor's values"},
    ),
}
