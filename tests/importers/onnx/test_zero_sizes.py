"""A size or a count of 0 broadcasts against 1, and copies in a reshape."""

import itertools

import numpy as np
import pytest

from tests.compiler.either import IS_RELAY, case, op
from tests.harness import assert_close, run
from tests.importers.onnx.models import Graph, assert_matches, parse, randoms
from tvm_tensorrt.hosts import api
from tvm_tensorrt.importers.model import module_types
from tvm_tensorrt.importers.onnx import convert
from tvm_tensorrt.ir import conditions, shapes, sizes

pytestmark = pytest.mark.usefixtures("simulate")


@pytest.mark.once
def test_unknown_sizes_broadcast_as_in_numpy():
    a, b, c = ((sizes.symbol(name),) for name in "abc")
    with conditions.collecting():
        both = shapes.broadcast(a, b)
        assert shapes.broadcast(both, a) == shapes.broadcast(b, both) == both
        every = shapes.broadcast(both, c)
        assert every == shapes.broadcast(a, b, c)
    for other in (0, 5):
        for values in itertools.product((1, other), repeat=3):
            found = sizes.at(every, dict(zip("abc", values, strict=True)))
            assert tuple(found) == np.broadcast_shapes(*values)


@pytest.mark.parametrize("offload", [False, True])
def test_a_size_of_0_broadcasts_against_1(offload):
    model = parse("""(float[N,2] a, float[M,2] b) => (y, total, wide) {
        sum = Add(a, b)  more = Greater(a, b)  y = Where(more, sum, a)
        total = ReduceSum(y)  shape = Shape(b)  wide = Expand(a, shape) }""")
    pairs = (0, 1), (1, 0), (3, 1), (0, 0)
    assert_matches(
        model, *({"a": randoms(n, 2), "b": randoms(m, 2)} for n, m in pairs), offload=offload
    )


@pytest.mark.parametrize("size", [4, "N"])
def test_a_count_of_0_broadcasts_against_1(size):
    model = parse(
        f"""(float[{size}] x) => (y, total) {{
            above = Greater(x, zero)  below = Less(x, zero)
            a = Compress(x, above)  b = Compress(x, below)
            y = Mul(a, b)  total = ReduceSum(y) }}""",
        zero=np.float32(0),
    )
    values = [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 0], [1, -2, 3, 4], [1, -2, 3, -4]
    assert_matches(model, *({"x": np.float32(x)} for x in values), offload=True)


def test_tvm_reduces_an_empty_axis_to_its_starting_value():
    model = parse("""(float[N,2] x) => (total, product, gram) {
        total = ReduceSum(x)  product = ReduceProd(x)  gram = Gemm<transA=1>(x, x) }""")
    assert_matches(model, {"x": randoms(3, 2)}, {"x": randoms(0, 2)})


def test_the_largest_of_two_joined_tensors_which_may_be_empty():
    model = parse("""(float[N,2] a, float[M,2] b) => (y) {
        both = Concat<axis=0>(a, b)  y = ReduceMax<keepdims=0>(both) }""")
    pairs = (0, 1), (3, 2), (0, 0)
    assert_matches(
        model, *({"a": randoms(n, 2), "b": randoms(m, 2)} for n, m in pairs), offload=True
    )


RESHAPED = "n = Shape<start=1>(x)  target = Concat<axis=0>(n, rest)  r = Reshape(x, target)"


@pytest.mark.parametrize("offload", [False, True])
def test_a_computed_size_of_0_copies_in_a_reshape(offload):
    model = parse(f"(float[3,N] x) => (y) {{ {RESHAPED} y = Tanh(r) }}", rest=[-1])
    assert_matches(model, *({"x": randoms(3, n)} for n in (0, 2, 5)), offload=offload)


def test_a_count_of_0_copies_in_a_reshape():
    model = parse(
        f"(float[3,4] a, bool[4] m) => (r) {{ x = Compress<axis=1>(a, m) {RESHAPED} }}", rest=[-1]
    )
    feeds = ({"a": randoms(3, 4), "m": np.arange(4) < n} for n in (0, 2, 4))
    assert_matches(model, *feeds, offload=True)


def test_a_reshape_before_weights_keeps_its_fixed_size():
    text = f"(float[3,N] x) => (r, y) {{ {RESHAPED} y = MatMul(r, w) }}"
    assert module_types(convert(parse(text, rest=[-1], w=randoms(3, 2))))[1][0].shape[1] == 3


@pytest.mark.parametrize("offload", [False, True])
def test_extremes_and_means_of_nothing_are_those_of_onnxruntime(offload):
    names = ("ReduceMax", "ReduceMin", "ReduceMean")
    nodes = [f"{x}_{op} = {op}({x}, first)" for x in ("x", "kept", "none") for op in names]
    outputs = ", ".join(node.split()[0] for node in nodes)
    model = parse(
        f"""(float[N,2] x, float[3,2] all, bool[3] mask) => ({outputs}) {{
            kept = Compress<axis=0>(all, mask)  none = Slice(all, first, first)
            {" ".join(nodes)} }}""",
        first=[0],
    )
    masked = np.float32([[-np.inf, np.inf]] * 3)
    pairs = (randoms(0, 2), [0, 0, 0]), (randoms(3, 2), [1, 0, 1]), (masked, [0, 1, 1])
    feeds = ({"x": x, "all": x if x.size else masked, "mask": np.bool_(m)} for x, m in pairs)
    assert_matches(model, *feeds, offload=offload)


@pytest.mark.parametrize(("shape", "count"), [((3, 0), 2), ((0, 3), 0), ((2, 3), 0)])
def test_a_scatter_into_an_empty_tensor(shape, count):
    g, arrays = Graph(), (randoms(*shape), np.zeros((count, 1), "int64"), randoms(count, shape[1]))
    g.add("ScatterND", *map(g.input, arrays))
    g.check(offload=True)

    def scatter(x, at, new):
        return op.scatter_nd(x, op.transpose(at) if IS_RELAY else at, new, "update")

    module = api.partition_for_tensorrt(case(scatter, *arrays).module())
    assert_close(run(module, arrays), arrays[:1])
