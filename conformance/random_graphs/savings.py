"""Steps that write work which the compiler saves, and near misses of those forms."""

from .draft import Draft, Misfit, Value
from .steps import FAR, Step, cast, floats, step

SAVINGS: list[Step] = []


def _weights(g: Draft, *shape: int) -> Value:
    return g.constant(g.noise(shape, "float32") / 2, "float32")


def _fixed(x: Value, axis: int) -> int:
    if len(found := {array.shape[axis] for array in x.arrays}) > 1 or 0 in found:
        raise Misfit
    return found.pop()


def _widened(g: Draft, rank: int) -> Value:
    """A tensor of that rank, whose last axis has a known length."""
    x = floats(g, 1)
    for _ in range(rank - 1 - x.rank):
        x = g.add("Unsqueeze", x, [g.between(0, x.rank)])
    if x.rank != rank - 1:
        raise Misfit
    return g.add("Mul", g.add("Unsqueeze", x, [-1]), _weights(g, g.between(2, 4)))


def _image(g: Draft) -> Value:
    rank = g.between(3, 4)
    x = g.add("Transpose", _widened(g, rank), perm=[0, rank - 1, *range(1, rank - 1)])
    if any(0 in array.shape[2:] for array in x.arrays):
        raise Misfit
    return x


def _dense(g: Draft, x: Value, width: int) -> Value:
    if any(not array.size for array in x.arrays[:1]):
        raise Misfit
    return _leaked(g, g.add("MatMul", x, _weights(g, _fixed(x, -1), width)))


def _convolved(g: Draft, x: Value, window: int, count: int, **attributes: object) -> Value:
    kernel = _weights(g, count, _fixed(x, 1), *[window] * (x.rank - 2))
    pads = [g.one_of(*[window // 2] * 7, 1)] * (2 * x.rank - 4)
    return _leaked(g, g.add("Conv", x, kernel, _weights(g, count), pads=pads, **attributes))


def _leaked(g: Draft, x: Value) -> Value:
    """Now and then a tensor has a second reader."""
    if not g.between(0, 7):
        g.values.append(g.add("Neg", x))
    return x


@step(8, SAVINGS)
def read_in_part(g: Draft) -> Value:
    x = y = _widened(g, g.between(2, 4))
    width = _fixed(x, -1)
    for _ in range(g.between(1, 3)):
        y = g.one_of(
            lambda y: g.add("Add", _dense(g, y, width), g.one_of(x, _weights(g, width))),
            lambda y: g.add(
                "Reshape",
                _dense(g, g.add("Flatten", y, axis=-1), width),
                g.add("Shape", y),
                allowzero=1,
            ),
            lambda y: g.add("Softmax", y, axis=g.between(0, y.rank - 1), rounds=True),
            lambda y: g.add("Sub", y, g.add("ReduceMax", y, [-1])),
            lambda y: g.add("Tanh", _dense(g, y, width), rounds=True),
        )(y)
    axis = g.one_of(*(axis for axis, size in enumerate(y.arrays[0].shape) if size > 1))
    start = g.between(-2, 1)
    return g.one_of(
        lambda: g.add("Gather", y, g.one_of(0, -1, [0], [-1, 0]), axis=axis),
        lambda: g.add("Slice", y, [start], [g.one_of(start + 1, FAR)], [axis], [g.between(1, 2)]),
    )()


@step(2, SAVINGS)
def parallel_convolutions(g: Draft) -> Value:
    x = _image(g)
    count, strides = _fixed(x, 1), [g.one_of(1, 1, 2)] * (x.rank - 2)
    y = _convolved(g, x, 3, count, strides=strides)
    for _ in range(g.between(1, 2)):
        other = g.one_of(
            lambda: _convolved(g, x, g.one_of(1, 3), count, strides=strides),
            lambda: g.add("Mul", x, _weights(g, count, *[1] * (x.rank - 2))),
        )()
        y = g.add(g.one_of("Add", "Sub"), *[y, other][:: g.one_of(1, -1)])
    return y


@step(1, SAVINGS)
def adapter(g: Draft) -> Value:
    x = _widened(g, g.between(2, 4))
    return g.add("Add", _dense(g, x, 3), g.add("Mul", _dense(g, _dense(g, x, 1), 3), _weights(g)))


@step(2, SAVINGS)
def mixed_channels(g: Draft) -> Value:
    x = _image(g)
    twos = [2] * (x.rank - 2)
    if g.between(0, 1):
        scales = g.constant([1, 1, *(g.one_of(2, 3, 1.5) for _ in twos)], "float32")
        mode = g.one_of("nearest", "nearest", "linear")
        large = _leaked(g, g.add("Resize", x, None, scales, mode=mode, rounds=mode == "linear"))
        return g.add("Relu", _convolved(g, large, 1, 3))
    y = _convolved(g, x, 1, 4)
    window = {"kernel_shape": twos, "strides": twos, "pads": [1] * 2 * len(twos)}
    return g.one_of(
        lambda: g.add("GlobalAveragePool", y, rounds=True),
        lambda: g.add("AveragePool", y, rounds=True, count_include_pad=g.between(0, 1), **window),
    )()


@step(1, SAVINGS)
def likeliest_class(g: Draft) -> Value:
    x = g.pick(lambda x: x.dtype == "float32" and x.rank and x.exact)
    axis = g.between(0, x.rank - 1)
    shares = _leaked(g, g.add(g.one_of("Softmax", "LogSoftmax"), x, axis=axis, rounds=True))
    if any(not array.shape[axis] for array in x.arrays):
        raise Misfit
    return g.add("ArgMax", shares, axis=axis, select_last_index=g.between(0, 1))


@step(1, SAVINGS)
def one_hot_product(g: Draft) -> Value:
    indices = cast(g, g.pick(lambda x: x.exact and x.rank), "int64")
    values = g.constant(g.one_of([0, 1], [0, 1], [0.25, 2]), "float32")
    return _dense(g, g.add("OneHot", indices, 3, values), 2)
