"""What a graph can do next. Each step adds a few nodes, and returns its result."""

from collections.abc import Callable

import numpy as np
from onnx import helper

from .draft import Draft, Misfit, Value

FAR = 2**63 - 1
Step = Callable[[Draft], Value]
STEPS: list[Step] = []


def step(weight: int = 1, steps: list[Step] = STEPS) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        steps.extend([function] * weight)
        return function

    return register


def grow(g: Draft, count: int) -> None:
    """Takes `count` steps, as far as any fit."""
    for _ in range(count * 12):
        count -= g.attempt(g.one_of(*g.steps)) is not None
        if not count:
            break


def cast(g: Draft, x: Value, dtype: str) -> Value:
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return x if x.dtype == dtype else g.add("Cast", x, to=to)


def is_number(x: Value) -> bool:
    return x.dtype in ("float32", "int32", "int64")


def floats(g: Draft, least_rank: int = 0) -> Value:
    return g.pick(lambda x: x.dtype == "float32" and x.rank >= least_rank)


def with_axis(g: Draft, fits: Callable[[Value], bool] = lambda x: True) -> tuple[Value, int]:
    x = g.pick(lambda x: x.rank and fits(x))
    return x, g.between(-x.rank, x.rank - 1)


def dimension(g: Draft, x: Value, axis: int) -> Value:
    """In the ways that exporters write it."""
    axis %= x.rank
    return g.one_of(
        lambda: g.add("Shape", x, start=axis, end=axis + 1),
        lambda: g.add("Gather", g.add("Shape", x), [axis - x.rank * g.between(0, 1)]),
        lambda: g.add("Unsqueeze", g.add("Gather", g.add("Shape", x), axis), [0]),
        lambda: cast(
            g, g.add("Slice", cast(g, g.add("Shape", x), "int32"), [axis], [axis + 1]), "int64"
        ),
    )()


def size(g: Draft, depth: int = 2) -> Value:
    """An int64 vector of one element, from arithmetic on sizes. It may be negative."""
    kind = g.between(0, 11) if depth else g.between(0, 3)
    if kind == 0:
        return g.constant([g.between(-2, 4)])
    if kind <= 4:
        return dimension(g, *with_axis(g))
    a = size(g, depth - 1)
    if kind == 5:
        return g.add(g.one_of("Neg", "Abs", "Neg", "Sign"), a)
    if kind == 6:
        return g.add(g.one_of("Div", "Mod"), a, divisor(g, size(g, 0)))
    if kind == 7:
        test = g.add(g.one_of("Less", "Equal", "GreaterOrEqual"), a, size(g, 0))
        return g.add("Where", test, size(g, 0), size(g, 0))
    if kind == 8:
        scale = g.constant(g.one_of(0.5, 1.5, 2, 3), "float32")
        scaled = g.add("Mul", cast(g, a, "float32"), scale)
        return cast(g, g.add(g.one_of("Floor", "Ceil", "Identity"), scaled), "int64")
    return g.add(g.one_of("Add", "Sub", "Mul", "Min", "Max"), a, size(g, depth - 1))


def divisor(g: Draft, x: Value) -> Value:
    if not all(array.all() for array in x.arrays):
        raise Misfit
    return x


def extent(g: Draft) -> Value:
    return g.one_of(lambda x: x, lambda x: g.add("Abs", x), lambda x: g.add("Max", x, [0]))(size(g))


def vector(g: Draft, parts: list[Value]) -> Value:
    return g.add("Concat", *parts, axis=0) if parts else g.constant([])


def partner(g: Draft, x: Value) -> Value:
    """Something that may broadcast against `x`: another tensor, a size or a constant."""
    kind = g.between(0, 5)
    if kind == 0:
        shape = [g.one_of(1, n) for n in x.arrays[0].shape][g.between(0, x.rank) :]
        return g.constant(g.noise(shape, x.dtype), x.dtype)
    if kind == 1 and is_number(x):
        return cast(g, size(g), x.dtype)
    return g.pick(lambda y: y.dtype == x.dtype and (y is not x or kind == 2))


@step(5)
def binary(g: Draft) -> Value:
    x = g.pick(is_number)
    pair = [x, partner(g, x)][:: g.one_of(1, -1)]
    op = g.one_of("Add", "Sub", "Mul", "Max", "Min", "Add", "Div", "Mod")
    if op in ("Div", "Mod") and not (divisor(g, pair[1]).exact and pair[0].exact):
        raise Misfit
    return g.add(op, *pair, **({"fmod": g.between(0, 1)} if op == "Mod" else {}))


@step(2)
def unary(g: Draft) -> Value:
    op = g.one_of(
        "Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Softplus", "Erf", "Floor", "Round", "Sign"
    )
    x = g.pick(lambda x: is_number(x) and (x.exact or op not in ("Floor", "Round", "Sign")))
    return g.add(op, x, rounds=op in ("Tanh", "Sigmoid", "Softplus", "Erf"))


@step(2)
def comparison(g: Draft) -> Value:
    x = g.pick(lambda x: is_number(x) and x.exact)
    if not (y := partner(g, x)).exact:
        raise Misfit
    test = g.add(g.one_of("Less", "Equal", "Greater", "LessOrEqual"), x, y)
    return g.one_of(lambda: test, lambda: g.add("Where", test, x, partner(g, x)))()


@step()
def logic(g: Draft) -> Value:
    x = g.pick(lambda x: x.dtype == "bool")
    return g.add(g.one_of("And", "Or", "Xor"), g.add("Not", x), partner(g, x))


@step(2)
def conversion(g: Draft) -> Value:
    x = g.pick(lambda x: x.exact)
    dtype = g.one_of("float32", "float32", "int32", "int64", "int8", "uint8", "bool", "float16")
    if "float" in x.dtype and dtype.endswith("int8"):
        x = cast(g, x, "int32")  # a float outside the range has no defined result
    if dtype == "float16" and not all(np.array_equal(a.astype(dtype), a) for a in x.arrays):
        raise Misfit
    return g.add("Identity", cast(g, x, dtype))


@step(2)
def value_from_size(g: Draft) -> Value:
    x = cast(g, size(g), g.one_of("int32", "float32", "int8", "int64", "float32"))
    other = g.constant([g.one_of(0.5, 3, -7.25) if x.dtype == "float32" else 3], x.dtype)
    if x.dtype == "int32":
        return cast(g, g.add("Mul", x, g.constant(g.one_of(3, 1103515245), "int32")), "int64")
    return g.one_of(lambda: g.add("Concat", x, other, axis=0), lambda: g.add("Div", x, other))()


@step(4)
def slicing(g: Draft) -> Value:
    x, axis = with_axis(g)
    stride = g.one_of(1, 1, 1, 2, 3, -1, -2)
    ends = [-FAR] if stride < 0 else [FAR, 2**31 - 1]

    def bound(*fixed: int) -> Value:
        return size(g) if g.between(0, 1) else g.constant([g.one_of(g.between(-3, 4), *fixed)])

    return g.add("Slice", x, bound(0 if stride > 0 else -1), bound(*ends), [axis], [stride])


@step(2)
def padding(g: Draft) -> Value:
    x, axis = with_axis(g, is_number)
    mode = g.one_of("constant", "constant", "edge", "reflect", "wrap")
    widths = [g.one_of(extent, lambda g: g.constant([g.between(0, 2)]))(g) for _ in "ab"]
    if mode == "constant" and g.between(0, 2) == 0:
        widths[g.between(0, 1)] = size(g, 1)
    for array, before, after in zip(x.arrays, *(width.arrays for width in widths), strict=True):
        crops, most = -min(before[0], 0) - min(after[0], 0), max(before[0], after[0])
        # ONNX does not say what these give, and onnxruntime reads outside the tensor.
        if crops > array.shape[axis] or (mode != "constant" and most >= array.shape[axis]):
            raise Misfit
    value = g.constant(g.noise((), x.dtype), x.dtype)
    return g.add("Pad", x, vector(g, widths), value, [axis], mode=mode)


@step(3)
def reshaping(g: Draft) -> Value:
    x = g.pick()
    parts = [dimension(g, x, axis) for axis in range(x.rank)]
    for _ in range(g.between(1, 2)):
        at, kind = g.between(0, max(len(parts) - 1, 0)), g.between(0, 4)
        if kind == 0 and at + 1 < len(parts):
            parts[at : at + 2] = [g.add("Mul", *parts[at : at + 2])]
        elif kind == 1 and parts:
            parts[at : at + 1] = [g.add("Div", parts[at], [2]), g.constant([2])]
        elif kind == 2:
            parts.insert(at, g.constant([1]))
        elif kind == 3:
            parts.reverse()
    if parts and g.between(0, 1):
        parts[g.between(0, len(parts) - 1)] = g.constant([g.one_of(-1, -1, 0)])
    target = vector(g, parts)
    if any(-1 in array and 0 in array for array in target.arrays) and 0 in map(np.size, x.arrays):
        raise Misfit  # any size would do for the -1
    return g.add("Reshape", x, target, allowzero=g.one_of(0, 0, 1))


@step(3)
def rearranging(g: Draft) -> Value:
    x, axis = with_axis(g)
    return g.one_of(
        lambda: g.add("Transpose", x, perm=g.random.permutation(x.rank).tolist()),
        lambda: g.add("Transpose", x),
        lambda: g.add("Unsqueeze", x, [axis]),
        lambda: g.add("Squeeze", x, [axis]),
        lambda: g.add("Flatten", x, axis=axis),
        lambda: g.one_of(*g.add_many("Split", 2, x, axis=axis, num_outputs=2)),
        lambda: g.add(
            "Tile",
            x,
            vector(g, [g.one_of(extent, lambda g: g.constant([1]))(g) for _ in range(x.rank)]),
        ),
        lambda: g.add("Trilu", x, g.add("Squeeze", size(g), [0]), upper=g.between(0, 1)),
    )()


@step(3)
def joining(g: Draft) -> Value:
    x, axis = with_axis(g)

    def others(value: Value) -> list[list[int]]:
        return [np.delete(array.shape, axis).tolist() for array in value.arrays]

    def fits(y: Value) -> bool:
        return (y.dtype, y.rank) == (x.dtype, x.rank) and others(y) == others(x)

    return g.add("Concat", x, *(g.pick(fits) for _ in range(g.between(1, 2))), axis=axis)


@step(2)
def expanding(g: Draft) -> Value:
    x = g.pick()
    kinds = (extent, lambda g: g.constant([1]), lambda g: dimension(g, *with_axis(g)))
    target = vector(g, [g.one_of(*kinds)(g) for _ in range(g.between(1, 3))])
    for array, wanted in zip(x.arrays, target.arrays, strict=True):
        if min(wanted) < 0 or any(
            1 not in pair and len({*pair}) > 1
            for pair in zip(array.shape[::-1], wanted[::-1], strict=False)
        ):
            raise Misfit
    return g.add("Expand", x, target)


@step(2)
def creating(g: Draft) -> Value:
    if g.between(0, 1):
        value = helper.make_tensor("value", 1, [1], [g.one_of(0, 1, 2.5)])
        like = g.add("Shape", g.pick()) if g.between(0, 1) else vector(g, [extent(g), extent(g)])
        return g.add("ConstantOfShape", like, value=value)
    start, limit = (g.add("Squeeze", size(g, depth), [0]) for depth in (0, 2))
    dtype = g.one_of("int64", "int64", "float32", "int32")
    return g.add(
        "Range",
        cast(g, start, dtype),
        cast(g, limit, dtype),
        g.constant(g.one_of(1, 1, 2, -1), dtype),
    )


@step(3)
def reduction(g: Draft) -> Value:
    x, axis = with_axis(g, is_number)
    op = g.one_of(
        "ReduceSum",
        "ReduceSum",
        "ReduceMax",
        "ReduceMin",
        "ReduceMean",
        "ArgMax",
        "CumSum",
        "Softmax",
    )
    if op not in ("ReduceSum", "CumSum", "Softmax") and any(not a.shape[axis] for a in x.arrays):
        raise Misfit
    if op == "ArgMax" and not x.exact:
        raise Misfit
    if op == "CumSum":
        return g.add(op, x, axis, reverse=g.between(0, 1), exclusive=g.between(0, 1))
    if op == "Softmax":
        return g.add(op, x, axis=axis, rounds=True)
    # Beside an empty axis, onnxruntime reduces nothing if it is told a negative one.
    axis, keep = axis % x.rank, g.between(0, 1)
    if op == "ArgMax":
        return g.add(op, x, axis=axis, keepdims=keep, select_last_index=g.between(0, 1))
    if op == "ReduceMean" and x.dtype != "float32":
        raise Misfit
    if x.dtype != "float32" and not all(np.all(np.abs(a) < 2**20) for a in x.arrays):
        raise Misfit  # onnxruntime sums integers in floats
    return g.add(op, x, [axis], keepdims=keep, rounds=op == "ReduceMean")


@step(2)
def product(g: Draft) -> Value:
    x = floats(g, 1)
    y = g.one_of(
        lambda: floats(g, 1),
        lambda: g.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]),
        lambda: g.constant(g.noise((x.arrays[0].shape[-1], g.between(1, 4)), "float32"), "float32"),
    )()
    result = g.add("MatMul", x, y)
    if not all(
        np.allclose(r, a @ b, atol=1e-2) and r.shape == (a @ b).shape
        for r, a, b in zip(result.arrays, x.arrays, y.arrays, strict=True)
    ):
        raise Misfit  # onnxruntime leaves some products over an empty axis unwritten
    return result


@step(3)
def image(g: Draft) -> Value:
    x = floats(g, 2)
    x = g.add("Unsqueeze", x, [g.between(0, 1)]) if x.rank == 2 else x
    channels, spatial = x.arrays[0].shape[1], x.rank - 2
    if any(array.shape[1] != channels or 0 in array.shape[1:] for array in x.arrays):
        raise Misfit
    kernel = [g.between(1, 3) for _ in range(spatial)]
    window = {
        "kernel_shape": kernel,
        "strides": [g.between(1, 2) for _ in kernel],
        "pads": [g.between(0, k - 1) for k in kernel * 2],
    }
    for array in x.arrays:
        padded = np.add(array.shape[2:], np.reshape(window["pads"], (2, -1)).sum(0))
        if np.any(padded < kernel):
            raise Misfit

    def weights(*shape: int) -> Value:
        return g.constant(g.noise(shape, "float32"), "float32")

    count = g.between(1, 3)
    scales = [1, 1, *(g.one_of(1, 2, 0.5, 3) for _ in kernel)]
    mode = g.one_of("nearest", "linear")
    return g.one_of(
        lambda: g.add("Conv", x, weights(count, channels, *kernel), weights(count), **window),
        lambda: g.add("Conv", x, weights(count, channels, *kernel), **window),
        lambda: g.add("ConvTranspose", x, weights(channels, count, *kernel), **window),
        lambda: g.add("MaxPool", x, **window),
        lambda: g.add("AveragePool", x, rounds=True, count_include_pad=g.between(0, 1), **window),
        lambda: g.add("GlobalAveragePool", x, rounds=True),
        lambda: g.add(
            "Resize", x, None, g.constant(scales, "float32"), mode=mode, rounds=mode != "nearest"
        ),
        lambda: g.add(
            "InstanceNormalization",
            x,
            weights(channels),
            weights(channels),
            epsilon=0.1,
            rounds=True,
        ),
    )()


@step()
def normalizing(g: Draft) -> Value:
    x = floats(g, 1)
    if len(widths := {array.shape[-1] for array in x.arrays}) > 1 or 0 in widths:
        raise Misfit
    gain = g.constant(g.noise([*widths], "float32"), "float32")
    return g.add("LayerNormalization", x, gain, epsilon=0.1, rounds=True)


@step(3)
def indexing(g: Draft) -> Value:
    x, axis = with_axis(g)
    count = dimension(g, x, axis)
    indices = g.one_of(
        lambda: g.constant(g.one_of(0, -1, [0, -1], [[1], [0]])),
        lambda: size(g),
        lambda: g.add("Mod", cast(g, g.pick(lambda y: y.exact), "int64"), divisor(g, count)),
        lambda: g.add(
            "Sub", g.add("Mod", g.pick(lambda y: y.dtype == "int64"), divisor(g, count)), count
        ),
    )()
    for array, at in zip(x.arrays, indices.arrays, strict=True):
        if np.any(at >= array.shape[axis]) or np.any(at < -array.shape[axis]):
            raise Misfit
    op = g.one_of("Gather", "Gather", "GatherElements")
    return g.add(op, x, cast(g, indices, g.one_of("int64", "int32")), axis=axis)


@step()
def selecting(g: Draft) -> Value:
    """Sizes that depend on data."""
    x, axis = with_axis(g, lambda x: x.exact and is_number(x))
    total = g.add("ReduceSum", g.add("Sign", cast(g, x, "int64")), keepdims=0)
    count = g.add("Unsqueeze", g.add("Mod", total, 4), [0])
    return g.one_of(
        lambda: g.add("NonZero", x),
        lambda: g.add("GatherND", x, g.add("Transpose", g.add("NonZero", x))),
        lambda: g.add("Slice", x, g.add("Neg", count), [FAR], [axis]),
        lambda: g.add_many("TopK", 2, x, [g.between(1, 2)], axis=axis)[0],
    )()


@step(2)
def branch(g: Draft) -> Value:
    test = g.one_of(
        lambda: g.add(g.one_of("Less", "Equal"), size(g, 1), size(g, 0)),
        lambda: g.pick(lambda x: x.dtype == "bool" and all(a.size == 1 for a in x.arrays)),
    )()
    outer, visible, sides = g.nodes, g.values, []
    for _ in "ab":
        g.nodes, g.values = [], list(visible)
        grow(g, g.between(1, 2))
        like = sides[0][1] if sides else g.values[-1]
        result = g.pick(lambda x, like=like: (x.dtype, x.rank) == (like.dtype, like.rank))
        result = g.add("Identity", result)
        sides.append((helper.make_graph(g.nodes, g.name(), [], [result.info()]), result))
    g.nodes, g.values = outer, visible
    (then, a), (otherwise, b) = sides
    arrays = [m if c.item() else n for c, m, n in zip(test.arrays, a.arrays, b.arrays, strict=True)]
    chosen = Value(g.name(), arrays, a.exact and b.exact)
    branches = {"then_branch": then, "else_branch": otherwise}
    g.nodes.append(helper.make_node("If", [test.name], [chosen.name], **branches))
    return chosen
