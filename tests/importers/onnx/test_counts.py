"""Sizes that depend on data stay inside one engine, and their padding reaches no result."""

import numpy as np
import onnx
import pytest

import tvm_tensorrt
from conformance.random_graphs.selections import poisoned
from tests.documented import undocumented
from tests.harness import assert_close
from tests.importers.onnx.models import parse, randoms, reference
from tvm_tensorrt import runtime
from tvm_tensorrt.errors import ModelError, OptionError
from tvm_tensorrt.hosts import api
from tvm_tensorrt.importers.onnx import convert

pytestmark = pytest.mark.usefixtures("simulate")
FAR = 2**63 - 1
NUMBERS = {
    "zero": np.float32(0), "i0": 0, "i2": 2, "at0": [0], "at1": [1], "flat": [-1], "far": [FAR],
}  # fmt: skip
ROWS = "keep = Greater(s, zero) rows = Compress<axis=0>(x, keep)"


def model_of(text, **weights):
    return parse(text, **{name: x for name, x in NUMBERS.items() if name in text}, **weights)


def masks(size, *shape):
    """Some rows, none, one and all."""
    s = randoms(size, seed=1)
    choices = s, s - 9, (np.arange(size) == size // 2).astype("float32"), s + 9
    return [{"x": randoms(size, *shape), "s": one} for one in choices]


class Compiled:
    def __init__(self, model, folder, **options):
        self.model = model
        onnx.save(model, folder / "m.onnx")
        with poisoned():
            self.report = tvm_tensorrt.compile_model(folder / "m.onnx", folder / "m.so", **options)
        self.library = tvm_tensorrt.load_library(folder / "m.so")

    def matches(self, *feeds):
        """Returns how many engines the calls after the first had to build."""
        builds = []
        for feed in feeds:
            assert_close(list(self.library.run(feed).values()), reference(self.model, feed))
            regions = runtime.region_modules(self.library.module)
            builds.append(sum(runtime.stats(region)["builds"] for region in regions))
        return builds[-1] - builds[0]


@pytest.fixture
def one_engine(tmp_path):
    def compile_(model, left=("Trim",), **options):
        compiled = Compiled(model, tmp_path, **options)
        assert len(compiled.report.regions) == 1, str(compiled.report)
        assert tuple(x.operator for x in compiled.report.left_in_tvm) == left, str(compiled.report)
        return compiled

    return compile_


def test_rows_by_a_mask_and_what_follows_them(one_engine):
    model = model_of(
        f"""(float[7, 4] x, float[7] s) => (y, soft, sums, joined, pairs, wide, edge, back) {{
            {ROWS}
            y = MatMul(rows, w)
            soft = Softmax<axis=0>(rows)
            sums = CumSum<reverse=1>(rows, i0)
            joined = Concat<axis=0>(rows, x, rows)
            turned = Transpose(rows)
            square = MatMul(rows, turned)
            pairs = Reshape(square, flat)
            wide = Tile(turned, twice)
            edge = Pad(rows, widths)
            back = Slice(rows, far, before, at0, flat)
        }}""",
        w=randoms(4, 2), twice=[1, 2], widths=[1, 0, 2, 1], before=[-FAR],
    )  # fmt: skip
    assert one_engine(model).matches(*masks(7, 4)) == 0


@pytest.mark.once
def test_padding_reaches_no_reduction(one_engine):
    model = model_of(
        f"""(float[7, 4] x, float[7] s) => (total, product, peak, least, mean, gram, n, best) {{
            {ROWS}
            total = ReduceSum(rows, at0)
            product = ReduceProd(rows, at0)
            peak = ReduceMax(rows)
            least = ReduceMin(rows, at0)
            mean = ReduceMean(rows, at0)
            gram = Gemm<transA=1>(rows, rows)
            n = Shape(rows)
            more = Concat<axis=0>(rows, low)
            best = ArgMax(more)
        }}""",
        low=np.full((1, 4), -np.inf, "float32"),
    )
    one_engine(model, left=()).matches(*masks(7, 4))


@pytest.mark.parametrize("size", [10, "N"])
def test_assignment_by_a_mask_needs_nothing_of_tvm(one_engine, size):
    model = model_of(f"""(float[{size}, 3] x, float[{size}] s) => (y) {{
        keep = Greater(s, zero)
        found = NonZero(keep)
        places = Transpose(found)
        picked = GatherND(x, places)
        changed = Softmax(picked)
        again = NonZero(keep)
        targets = Transpose(again)
        y = ScatterND(x, targets, changed)
    }}""")
    empty = [{"x": randoms(0, 3), "s": randoms(0)}] * (size == "N")
    one_engine(model, left=()).matches(*masks(10, 3), *empty)


@pytest.mark.once
def test_an_index_past_the_count_is_an_error_and_reads_no_padding(one_engine):
    model = model_of(f"""(float[7, 4] x, float[7] s, int64 k) => (y, z) {{
        {ROWS} y = Gather(rows, k) z = Gather(rows, i0)
    }}""")
    compiled, (_, none, one, every) = one_engine(model, left=("Check",)), masks(7, 4)
    compiled.matches(one | {"k": np.array(-1)}, every | {"k": np.array(5)})
    for feed in (one, none):
        with pytest.raises(Exception, match=r"out of range|outside"):
            compiled.library.run(feed | {"k": np.array(1)})


def test_a_computed_k(one_engine):
    """Ties with the padding's own value go to the true elements."""
    model = model_of(
        """(float[7] x, float[7] s, int64[1] k) => (best, at, worst, order) {
            keep = Greater(s, zero)
            rows = Compress(x, keep)
            n = Shape(rows)
            few = Min(n, three)
            best, at = TopK(rows, few)
            worst, order = TopK<largest=0>(x, k)
        }""",
        three=[3],
    )
    compiled, feeds = one_engine(model), masks(7)
    feeds.append(feeds[0] | {"x": np.full(7, -np.inf, "float32")})
    assert compiled.matches(*(f | {"k": np.array([k])} for k, f in enumerate(feeds))) == 0
    with pytest.raises(ModelError, match="its k must be from 0 to 7, in worst"):
        compiled.library.run(feeds[0] | {"k": np.array([8])})


def test_the_best_few_and_a_stable_sort_of_any_length(one_engine):
    model = model_of(
        """(float[2, N] x) => (few, at, all, order) {
            n = Shape<start=1>(x)
            k = Min(n, five)
            few, at = TopK(x, k)
            all, order = TopK<largest=0>(x, n)
        }""",
        five=[5],
    )
    one_engine(model, left=()).matches(*({"x": randoms(2, n).round()} for n in (37, 1, 3, 64)))


def boxes_and_scores(batch, classes, count, seed=0):
    """Whole numbers, so that many scores tie and many overlaps equal the threshold."""
    random = np.random.default_rng(seed)
    boxes = random.integers(-1, 6, (batch, count, 4)).astype("float32")
    return {"b": boxes, "s": random.integers(-3, 3, (batch, classes, count)).astype("float32")}


@pytest.mark.parametrize(("centred", "sizes"), [(0, (2, 3, 40)), (1, ("B", 3, "N"))])
def test_suppression_with_its_limits_as_inputs(one_engine, centred, sizes):
    batch, classes, count = sizes
    model = parse(f"""(float[{batch}, {count}, 4] b, float[{batch}, {classes}, {count}] s,
                       int64[1] most, float[1] iou, float[1] least) => (kept) {{
        kept = NonMaxSuppression<center_point_box={centred}>(b, s, most, iou, least)
    }}""")
    feeds = [
        boxes_and_scores(2, 3, 40, seed)
        | {"most": np.array([most]), "iou": np.float32([iou]), "least": np.float32([least])}
        for seed, (most, iou, least) in enumerate(
            [(FAR, 0.5, -9), (3, 0.25, 0), (0, 0.5, 0), (-1, 0.5, 0), (9, 0, -1), (FAR, 1, 2)]
        )
    ]
    compiled = one_engine(model)
    assert compiled.matches(*feeds) == 0
    if centred:
        compiled.matches(feeds[0] | boxes_and_scores(1, 3, 0))
    for graph in api.region_graphs(api.partition_for_tensorrt(convert(model))).values():
        assert undocumented(graph) == []


HEAD = """(float[1, 40, 4] b, float[1, 2, 40] s) => (y) {
    kept = NonMaxSuppression(b, s, far, half, zero)
    at = Gather<axis=1>(kept, i2)
    first = Gather(b, i0)
    y = Gather(first, at)
}"""


def test_too_many_detections_are_an_error_that_names_the_option(one_engine, tmp_path):
    compiled = one_engine(model_of(HEAD, half=np.float32(0.5)), max_detections=4)
    feed = boxes_and_scores(1, 2, 40)
    four = np.zeros((1, 2, 40), "float32")
    four[0, 1, :4] = 1
    compiled.matches(feed | {"s": four})
    with pytest.raises(ModelError, match=r"raise max_detections .*more than 4 boxes.* in kept"):
        compiled.library.run(feed)
    with pytest.raises(OptionError, match="max_detections=0 must be"):
        tvm_tensorrt.load_model(tmp_path / "m.onnx", max_detections=0)


@pytest.mark.once
def test_suppression_of_large_boxes_in_mixed_precision(one_engine):
    """Exporters move each class's boxes apart, by more than float16 holds."""
    text = HEAD.replace(
        "kept = NonMaxSuppression(b", "c = Add(b, apart) kept = NonMaxSuppression(c"
    )
    apart = np.arange(40, dtype="float32").reshape(1, 40, 1) % 8 * 7680
    feed = boxes_and_scores(1, 2, 40)
    compiled = one_engine(model_of(text, half=np.float32(0.4), apart=apart), use_fp16=True)
    compiled.matches(feed, feed | {"b": feed["b"] * 128})


def test_a_block_that_needs_a_true_size_has_it_from_outside(tmp_path):
    """The loop and the branch in it then stay whole, in the engine that follows the trim."""
    model = model_of(
        f"""(float[5, 1, 3] x, float[5] s) => (y) {{
            {ROWS}
            line = Transpose<perm=[1, 2, 0]>(rows)
            y = Loop(i2, "", zero) <body = step (int64 i, bool go, float a) => (bool on, float b) {{
                on = Identity(go)
                first = Equal(i, i0)
                b = If(first) <
                    then_branch = yes () => (float p) {{ p = Identity(a) }},
                    else_branch = no () => (float q) {{
                        peaks = MaxPool<kernel_shape=[2], pads=[1, 1]>(line)
                        q = ReduceSum<keepdims=0>(peaks)
                    }}>
            }}>
        }}"""
    )
    compiled = Compiled(model, tmp_path)
    assert [left.operator for left in compiled.report.left_in_tvm] == ["Loop"]
    assert len(compiled.report.regions) == 2
    compiled.matches(*masks(5, 1, 3)[::2])


def test_a_branch_on_a_count_as_torchvision_writes_it(one_engine):
    """The guard that N is above 0 holds outside the branch, which must not come to need it."""
    model = model_of(
        f"""(float[N, 4] x, float[N] s) => (y, top) {{
            top = Gather(x, i0)
            {ROWS}
            n = Size(rows)
            none = Equal(n, i0)
            at = If(none) <
                then_branch = a () => (int64[0] p) {{ p = Identity(nothing) }},
                else_branch = b () => (int64[?] q) {{
                    boxes = Unsqueeze(rows, at0)
                    column = Gather<axis=1>(rows, i0)
                    scores = Unsqueeze(column, both)
                    kept = NonMaxSuppression(boxes, scores, far, overlap)
                    q = Gather<axis=1>(kept, i2)
                }}>
            y = Gather(rows, at)
        }}""",
        nothing=np.zeros(0, "int64"), both=[0, 1], overlap=np.float32(0.05),
    )  # fmt: skip
    assert one_engine(model).matches(*masks(9, 4)) == 0


@pytest.mark.once
def test_regions_of_interest_by_a_mask_with_adaptive_sampling(one_engine):
    model = model_of(
        f"""(float[6, 4] x, float[6] s) => (y) {{
            {ROWS}
            corners = Abs(rows)
            rois = CumSum(corners, last)
            images = Compress(owners, keep)
            y = RoiAlign<output_height=2, output_width=1, spatial_scale=2.0>(map, rois, images)
        }}""",
        map=randoms(2, 3, 8, 8), owners=[0, 1, 1, 0, 1, 0], last=1,
    )  # fmt: skip
    assert one_engine(model).matches(*masks(6, 4)) == 0


def test_an_operator_with_no_rule_gets_the_trimmed_tensor_and_a_range(tmp_path):
    model = model_of(
        f"""(float[40, 2] x, float[40] s) => (y) {{
            {ROWS}
            turned = Transpose(rows)
            signal = Unsqueeze(turned, at0)
            first = Conv<pads=[1, 1]>(signal, w)
            shape = Shape(first)
            ones = ConstantOfShape<value=float[1] {{1}}>(shape)
            raised = Add(first, ones)
            y = Conv<pads=[1, 1]>(raised, w)
        }}""",
        w=randoms(2, 2, 3),
    )
    compiled, (some, _, one, every) = Compiled(model, tmp_path), masks(40, 2)
    assert "needs its true size" in compiled.report.left_in_tvm[0].reason
    assert len(compiled.report.regions) == 2, str(compiled.report)
    assert compiled.matches(one, some, every) == 0


def test_a_length_with_no_bound_splits_the_model_once_and_grows_by_range(tmp_path):
    """As a speech model lays out its frames."""
    model = model_of(
        """(float[1, 2, N] x, int64[N] frames) => (y) {
            total = ReduceSum<keepdims=0>(frames)
            steps = Range(i0, total, i1)
            turned = Transpose<perm=[0, 2, 1]>(x)
            count = Size(frames)
            which = Mod(steps, count)
            picked = Gather<axis=1>(turned, which)
            signal = Transpose<perm=[0, 2, 1]>(picked)
            first = Conv<pads=[1, 1]>(signal, w)
            shape = Shape(first)
            ones = ConstantOfShape<value=float[1] {1}>(shape)
            raised = Add(first, ones)
            y = Conv<pads=[1, 1]>(raised, w)
        }""",
        w=randoms(2, 2, 3), i1=1,
    )  # fmt: skip
    compiled = Compiled(model, tmp_path)
    assert len(compiled.report.regions) == 2, str(compiled.report)
    assert [x.operator for x in compiled.report.left_in_tvm] == ["Range"]
    feeds = [{"x": randoms(1, 2, 2), "frames": np.array([n, 9])} for n in (8, 11, 9, 14, 60, 70, 2)]
    assert compiled.matches(*feeds) <= 2


def test_pads_computed_in_floats_leave_the_rest_to_one_engine(tmp_path):
    """As torchvision pads an image of any size. Even its channels are then unknown."""
    model = model_of(
        """(float[1, 2, N] x, bool c) => (h, y) {
            shape = Shape(x)
            lengths = Cast<to=1>(shape)
            part = Mul(lengths, shares)
            after = Cast<to=7>(part)
            pads = Concat<axis=0>(before, after)
            wide = Pad(x, pads)
            h = Conv(wide, w)
            y = If(c) <
                then_branch = a () => (p) {
                    places = NonZero(h)
                    p = ReduceSum<keepdims=0>(places)
                },
                else_branch = b () => (q) { q = Size(h) }>
        }""",
        shares=np.float32([0, 0, 0.5]), before=[0, 0, 0], w=randoms(3, 2, 1),
    )  # fmt: skip
    compiled = Compiled(model, tmp_path)
    left = {x.operator for x in compiled.report.left_in_tvm}
    assert not {"Conv", "If"} & left, str(compiled.report)
    compiled.matches(*({"x": randoms(1, 2, 5), "c": np.array(c)} for c in (True, False)))


def test_tvm_alone_runs_the_padded_form(tmp_path):
    """Padding must not divide by zero there, or be an index out of range."""
    model = model_of(
        HEAD.replace("(y) {", "(y, z) {").replace("y = ", "n = Add(at, one) z = Div(at, n) y = "),
        half=np.float32(0.5), one=1,
    )  # fmt: skip
    Compiled(model, tmp_path, offload=False).matches(boxes_and_scores(1, 2, 40))
