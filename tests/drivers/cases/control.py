"""Conditionals and loops, and the ways in which they nest."""

import numpy as np

from tests.drivers.cases.registry import case
from tvm_tensorrt.ir.graph import numpy_dtype


def binary(c, operation, a, b):
    dtype = "bool" if operation in ("less", "greater") else None
    return c.layer("elementwise", [a, b], c.types[a]["shape"], dtype, operation=operation)


def unary(c, operation, x):
    return c.layer("unary", [x], c.types[x]["shape"], operation=operation)


def same(c, x):
    return c.layer("identity", [x], c.types[x]["shape"])


def shape_of(c, x):
    return c.layer("shape", [x], [len(c.types[x]["shape"])], "int64")


def length_of(c, x):
    attrs = {"mode": "default", "axis": 0, "elementwise_dims": 0}
    size = c.layer("gather", [shape_of(c, x), c.constant(0, "int32")], [], **attrs)
    return c.layer("cast", [size], [], "int32")


def doubled(c, x, times):
    """A while loop that doubles x, where `times` is an int32 scalar."""
    zero, one = c.constant(0, "int32"), c.constant(1, "int32")

    def body(_, i, x, times):
        i = binary(c, "sum", i, one)
        return binary(c, "less", i, times), i, binary(c, "sum", x, x)

    return c.loop([binary(c, "less", zero, times), zero, x], [times], body)


@case(("then", True), ("else", False))
def conditional(c, _, flag):
    x, y, fixed = c.random(3, 3, 4)
    c.conditional(
        c.given(np.array(flag)),
        [c.given(x, [0]), c.given(y)],
        lambda x, y: (unary(c, "abs", x), same(c, y)),
        lambda x, y: (unary(c, "neg", x), c.layer("identity", [c.constant(fixed)], [3, 4])),
    )
    return (abs(x), y) if flag else (-x, fixed)


@case()
def conditional_of_constants(c):
    sides = [lambda n=n: [same(c, c.constant([n, n], "int64"))] for n in (1, 2)]
    c.conditional(c.given(np.array(False)), [], *sides)
    return np.int64([2, 2])


@case()
def conditional_skips_a_side(c):
    x = c.random(4)
    attrs = {"mode": "default", "axis": 0, "elementwise_dims": 0}
    c.conditional(
        c.given(np.array(False)),
        [c.given(x), c.given(np.int32([9, 9, 9, 9]))],
        lambda x, i: [c.layer("gather", [x, i], [4], **attrs)],
        lambda x, i: [unary(c, "neg", x)],
    )
    return -x


@case("conditional", "scan", "while")
def captured_shape(c, kind):
    x = c.random(3, 4)
    given = c.given(x, [0])
    shape, flat = shape_of(c, given), c.layer("shuffle", [given], [-1], reshape=[-1])
    ramp = [c.constant(0, "float32"), c.constant([1, 0], "float32")]

    def inner(flat, shape):
        window = {"mode": "strict_bounds", "start": [0, 0], "stride": [1, 1]}
        y = c.layer("shuffle", [flat, shape], [-1, 4])
        y = c.layer("slice", [y, None, shape], [-1, 4], **window)
        return binary(
            c, "sum", y, c.layer("fill", [shape, *ramp], [-1, 4], "float32", operation="linspace")
        )

    y = x + np.arange(3, dtype=np.float32)[:, None]
    if kind == "conditional":
        sides = (lambda *a: [inner(*a)]), (lambda *a: [unary(c, "neg", inner(*a))])
        c.conditional(c.given(np.array(True)), [flat, shape], *sides)
        return y
    if kind == "scan":
        c.scan(
            length_of(c, given),
            [given],
            [given],
            [flat, shape],
            lambda s, _, *a: [binary(c, "sum", s, inner(*a))],
        )
        return x + 3 * y
    c.loop(
        [c.given(np.array(True)), given],
        [flat, shape],
        lambda go, s, *a: [unary(c, "not", go), binary(c, "sum", s, inner(*a))],
    )
    return np.array(False), x + y


@case(("forward", 5, ()), ("reverse", 5, ()), ("reverse", "unknown", 5, (0,)), ("empty", 0, (0, 1)))
def scan(c, name, *row):
    """A recurrent network."""
    steps, unknown = row[-2:]
    x, h, w = c.random(steps, 2, 8), c.random(2, 8), c.random(8, 8) / 3
    given = c.given(x, unknown)
    count = length_of(c, given) if unknown else c.constant(steps, "int32")

    def body(h, row):
        h = c.layer(
            "matrix_multiply", [h, c.constant(w)], c.types[h]["shape"], op0="none", op1="none"
        )
        h = binary(c, "sum", h, row)
        h = c.layer("activation", [h], c.types[h]["shape"], type="tanh", alpha=0, beta=0)
        return h, same(c, h)

    c.scan(count, [c.given(h, [0] if 1 in unknown else [])], [given], [], body, name == "reverse")
    rows = np.empty_like(x)
    for i in range(steps)[:: -1 if name == "reverse" else 1]:
        h = rows[i] = np.tanh(h @ w + x[i])
    return h, rows


@case()
def scan_without_state(c):
    x = c.random(4, 3)
    c.scan(c.constant(4, "int32"), [], [c.given(x)], [], lambda row: [unary(c, "abs", row)])
    return abs(x)


@case("captured", "constant")
def scan_of_fixed_rows(c, source):
    """Neither the next state nor the stacked row depends on the step."""
    x, y = c.random(4, 3), c.random(3)
    c.scan(
        c.constant(4, "int32"),
        [c.given(x[0])],
        [c.given(x)],
        [c.given(y) if source == "captured" else c.constant(y)],
        lambda s, row, y: [unary(c, "neg", y), unary(c, "abs", y)],
    )
    return -y, np.tile(abs(y), (4, 1))


@case("bool", "int32", "int64", "float16", "bfloat16")
def scan_of_identities(c, dtype):
    x = np.arange(3).astype(numpy_dtype(dtype))
    first = x[1, ...]
    c.scan(
        c.constant(3, "int32"),
        [c.given(first), c.given(first)],
        [c.given(x)],
        [],
        lambda a, b, row: [same(c, a), same(c, row), same(c, b)],
    )
    return first, x[2, ...], x[[1, 0, 1]]


@case()
def scan_with_unused_outputs(c):
    x = c.random(4, 3)
    _, total, _ = c.scan(
        c.constant(4, "int32"),
        [c.given(x[0]), c.given(x[1])],
        [c.given(x), c.given(x)],
        [],
        lambda a, b, row, _: [unary(c, "neg", a), binary(c, "sum", b, row), unary(c, "abs", row)],
    )
    same(c, total)
    return x[1] + x.sum(0)


@case(("never", 0), ("thrice", 3))
def while_loop(c, _, times):
    x = c.random(3, 2)
    doubled(c, c.given(x, [0]), c.given(np.array(times, np.int32)))
    return np.array(False), np.array(times, np.int32), x * 2**times


@case("state", "captured")
def while_in_conditional(c, source):
    x = c.random(3)

    def side(x, n):
        if source == "state":
            return doubled(c, x, n)[2:]
        body = lambda go, s, x: [unary(c, "not", go), binary(c, "sum", s, x)]  # noqa: E731
        go = c.layer("cast", [c.constant(1, "int32")], [], "bool")
        return c.loop([go, c.constant([0, 0, 0], "float32")], [x], body)[1:]

    operands = [c.given(x), c.given(np.array(2, np.int32))]
    c.conditional(c.given(np.array(True)), operands, side, lambda x, n: [unary(c, "neg", x)])
    return x * 4 if source == "state" else x


@case()
def scan_in_conditional(c):
    x = c.random(4, 3)

    def side(x):
        body = lambda s, row: [s := binary(c, "sum", s, row), same(c, s)]  # noqa: E731
        return c.scan(length_of(c, x), [c.constant([0, 0, 0], "float32")], [x], [], body)[1:]

    c.conditional(c.given(np.array(True)), [c.given(x, [0])], side, lambda x: [same(c, x)])
    return x.cumsum(0)


@case("row", "captured")
def conditional_in_scan(c, source):
    x, flags = c.random(4, 3), np.array([True, False, False, True])

    def body(s, row, flag, fixed):
        sides = [lambda s, row, o=o: [binary(c, o, s, row)] for o in ("sum", "sub")]
        return c.conditional(flag if source == "row" else fixed, [s, row], *sides)

    c.scan(
        c.constant(4, "int32"),
        [c.given(x[0])],
        [c.given(x), c.given(flags)],
        [c.given(np.array(True))],
        body,
    )
    return x[0] + np.where(flags[:, None] | (source != "row"), x, -x).sum(0)


@case()
def conditional_in_conditional(c):
    x = c.random(3)

    def side(flag, x):
        return c.conditional(
            flag, [x], lambda x: [unary(c, "abs", x)], lambda x: [unary(c, "neg", x)]
        )

    operands = [c.given(np.array(False)), c.given(x)]
    c.conditional(c.given(np.array(True)), operands, side, lambda _, x: [same(c, x)])
    return -x


@case()
def while_in_scan(c):
    x, times = c.random(3, 2), np.int32([2, 0, 1])
    c.scan(
        c.constant(3, "int32"),
        [],
        [c.given(x), c.given(times)],
        [],
        lambda row, n: doubled(c, row, n)[2:],
    )
    return x * np.float32(2 ** times[:, None])


@case("row", "captured")
def scan_in_scan(c, source):
    """With `captured`, only the inner loop's body depends on the outer step."""
    x, y = c.random(3, 2), c.random(4, 2)

    def outer(row, y):
        def inner(s, other, row):
            return [binary(c, "sum", s, binary(c, "prod", other, row))]

        start = row if source == "row" else c.constant([0, 0], "float32")
        return c.scan(c.constant(4, "int32"), [start], [y], [row], inner)

    c.scan(c.constant(3, "int32"), [], [c.given(x)], [c.given(y)], outer)
    return x * (y.sum(0) + (source == "row"))
