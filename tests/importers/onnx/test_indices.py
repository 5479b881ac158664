"""An index that is out of range is an error that names its input, unless it is never used."""

import numpy as np
import onnxruntime
import pytest

from tests.harness import assert_close, offloaded
from tests.importers.onnx.models import parse, randoms
from tvm_tensorrt.hosts import api
from tvm_tensorrt.importers.onnx import convert

pytestmark = pytest.mark.usefixtures("simulate")

WEIGHTS = {
    "one": np.int64(1), "yes": True, "zero": np.float32(0), "first": [0], "last": [-1],
    "boxes": np.float32([[0, 0, 1, 1], [0, 0, 2, 1]]), "images": [5, 1, 1, 3],
}  # fmt: skip
STEP = "l (int64 i, bool c, float[2,3] a) => (bool d, float[2,3] b)"
# Each reads `x`, of 5 by 3, at `at`, which has two elements.
USES = {
    "gather": "y = Gather(x, at)",
    "computed": "less = Sub(at, one) more = Add(less, one) y = Gather(x, more)",
    "elements": "column = Unsqueeze(at, last) y = GatherElements(x, column)",
    "nd": """column = Unsqueeze(at, last) zeros = Sub(column, column)
        pairs = Concat<axis=1>(zeros, column) t = Transpose(x) y = GatherND(t, pairs)""",
    "scatter": """column = Unsqueeze(at, last) u = Cast<to=1>(column)
        y = ScatterElements(x, column, u)""",
    "scatter-add": """column = Unsqueeze(at, last) u = Cast<to=1>(at)
        sums = ReduceSum<keepdims=0>(x, last) y = ScatterND<reduction="add">(sums, column, u)""",
    "rois": """maps = Reshape(x, images)
        y = RoiAlign<sampling_ratio=1>(maps, boxes, at)""",
    "scan": """y = Scan<num_scan_inputs=1, body=l (int64 i) => (float[3] r) {
        r = Gather(x, i) }>(at)""",
}
X = randoms(5, 3)


def model_of(body, inputs="float[5,3] x, int64[2] at"):
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    return parse(f"({inputs}) => (y) {{ {body} }}", **used)


def assert_right(model, built, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feeds = {x.name: np.asarray(value) for x, value in zip(model.graph.input, inputs, strict=True)}
    assert_close(api.run(built, list(feeds.values())), session.run(None, feeds))


def messages(module):
    (graph,) = api.region_graphs(module).values()
    return graph.document.get("checks", {}).get("messages", [])


@pytest.mark.parametrize("name", USES)
def test_an_engine_names_the_input_the_index_and_the_size(name):
    model = model_of(USES[name])
    module = offloaded(convert(model))
    built = api.build(module)
    for index in (5, -6, 2**32 + 1):
        with pytest.raises(ValueError, match=rf"input 'at' .* it is {index}, .* has 5 elements"):
            api.run(built, [X, np.array([0, index])])
    assert_right(model, built, X, [4, 0])


def test_tvm_names_the_input_and_the_size():
    built = api.build(convert(model_of(USES["computed"])))
    with pytest.raises(Exception, match="input 'at' is out of range for a size of 5"):
        api.run(built, [X, np.array([0, 5])])


def test_sizes_may_be_unknown_and_indices_empty():
    model = model_of(USES["gather"], "float[N,3] x, int64[K] at")
    built = api.build(offloaded(convert(model)))
    for at in ([-5, 4, 0], np.zeros(0, "int64")):
        assert_right(model, built, X, at)
    with pytest.raises(ValueError, match="it is 4, and the axis has 4"):
        api.run(built, [X[:4], np.array([4])])


def test_a_position_past_a_full_cache():
    text = """(float[1,4,2] cache, float[1,2,2] new, int64[1] at) => (y) {
        y = TensorScatter(cache, new, at) }"""
    built = api.build(offloaded(convert(parse(text, 24))))
    cache, new = np.zeros((1, 4, 2), "float32"), np.ones((1, 2, 2), "float32")
    assert api.run(built, [cache, new, np.array([2])])[0][0, :, 0].tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"input 'at' .* it is 4, and the axis has 4"):
        api.run(built, [cache, new, np.array([3])])


ADDS = f"{STEP} {{ d = Identity(c) g = Gather(x, at) b = Add(a, g) }}"
SIDES = """then_branch=t () => (float[2,3] b) { b = Gather(x, at) },
    else_branch=e () => (float[2,3] b) { b = Identity(start) }"""
SKIPS = {
    "loop": f"y = Loop<body={ADDS}>(n, yes, start)",
    "branch": f"taken = Cast<to=9>(n) y = If<{SIDES}>(taken)",
    "branch-in-loop": f"""y = Loop<body={STEP} {{ d = Identity(c) taken = Less(i, n)
        g = If<{SIDES.replace(" b", " r")}>(taken) b = Add(a, g) }}>(two, yes, start)""",
    "loop-in-loop": f"""y = Loop<body=o (int64 j, bool e, float[2,3] s)
        => (bool f, float[2,3] t) {{ f = Identity(e)
        t = Loop<body={ADDS}>(n, yes, s) }}>(two, yes, start)""",
}


@pytest.mark.parametrize("name", SKIPS)
def test_an_index_that_is_never_used_is_no_error(name):
    inputs = "float[5,3] x, int64[2] at, int64 n, float[2,3] start"
    model = model_of(f"two = Add(one, one) {SKIPS[name]}", inputs)
    built = api.build(offloaded(convert(model)))
    assert_right(model, built, X, [7, 0], 0, X[:2])
    assert_right(model, built, X, [4, 0], 2, X[:2])
    with pytest.raises(ValueError, match=r"input 'at' .* it is 7"):
        api.run(built, [X, np.array([7, 0]), np.array(2), X[:2]])


def test_padding_is_no_error():
    body = "kept = Compress(at, mask) rows = Gather(x, kept) y = ReduceSum(rows, first)"
    model = model_of(body, "float[5,3] x, int64[2] at, bool[2] mask")
    built = api.build(offloaded(convert(model)))
    assert_right(model, built, X, [9, 1], [False, True])
    with pytest.raises(ValueError, match=r"inputs 'at', 'mask' is out of range"):
        api.run(built, [X, np.array([9, 1]), np.array([True, True])])


@pytest.mark.parametrize(
    "body",
    [
        "best = ArgMax<axis=0>(x) y = GatherElements(x, best)",
        "low = Max(at, first) high = Min(low, one) y = Gather(x, high)",
        "big = Greater(x, zero) which = Cast<to=7>(big) y = Gather(x, which)",
    ],
)
def test_a_range_that_is_proved_needs_no_check(body):
    assert messages(offloaded(convert(model_of(body)))) == []


def test_layers_that_compute_the_same_positions_share_one_check():
    layers = (f"at{i} = Add(at, one) y{i} = Gather(x, at{i})" for i in range(3))
    module = offloaded(convert(model_of(f"{' '.join(layers)} y = Sum(y0, y1, y2)")))
    assert len(messages(module)) == 1


@pytest.mark.parametrize(("rows", "offload"), [(5, True), ("N", True), (5, False)])
def test_a_constant_index_is_an_error_only_if_a_step_runs(rows, offload):
    body = f"{STEP} {{ d = Identity(c) at = Constant<value_ints=[7, 0]>() g = Gather(x, at)"
    inputs = f"float[{rows},3] x, int64 n, float[2,3] start"
    model = model_of(f"y = Loop<body={body} b = Add(a, g) }}>(n, yes, start)", inputs)
    built = api.build(offloaded(convert(model)) if offload else convert(model))
    assert_right(model, built, X, 0, X[:2])
    with pytest.raises(Exception, match="out of range"):
        api.run(built, [X, np.array(1), X[:2]])
