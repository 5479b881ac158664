"""Signatures, shapes, functions, control flow and refusals."""

import json
import sys

import numpy as np
import onnx
import pytest

from tests.importers.onnx.models import assert_matches, parse, randoms
from tvm_tensorrt.errors import ModelError
from tvm_tensorrt.hosts import api
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.importers.onnx import convert, signature

TWO_INPUTS = "(float[N, 3] b, float[N, ?] a) => (y) { y = Concat<axis=1>(b, a) }"


def parameters(module):
    """Each parameter's name and shape, with names for the unknown sizes."""
    main = module["main"]
    if generation() == "relax":
        return {
            p.name: [getattr(n, "name", None) or int(n) for n in p.ty.shape.values]
            for p in main.params
        }
    shapes = {p.name_hint: p.checked_type.shape for p in main.params}
    given = main.attrs.get("tensorrt.dim_names") if main.attrs else None
    names = json.loads(given) if given else [[""] * len(shape) for shape in shapes.values()]
    return {
        key: [name or int(size) for name, size in zip(row, shape, strict=True)]
        for (key, shape), row in zip(shapes.items(), names, strict=True)
    }


def test_inputs_keep_the_files_order_and_names_and_weights_are_bound():
    model = parse(
        '(float[2] "z/in:0", float[2] w, float[1] unused, float[2] "1 a") => (y)'
        '{ t = Sub("1 a", "z/in:0") y = Mul(t, w) }',
        w=randoms(2),
    )
    names = ["z/in:0", "unused", "1 a"]
    assert [spec.name for spec in signature(model)[0]] == names
    assert list(parameters(convert(model))) == names
    assert_matches(model, {"z/in:0": randoms(2, seed=1), "unused": randoms(1), "1 a": randoms(2)})


def test_converting_changes_neither_the_model_nor_onnx():
    model = parse(TWO_INPUTS)
    before, had_mapping = model.SerializeToString(), "onnx.mapping" in sys.modules
    convert(model, {"b": (2, 3)})
    assert model.SerializeToString() == before
    assert ("onnx.mapping" in sys.modules) == had_mapping


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        (None, {"b": ["N", 3], "a": ["N", "a_1"]}),
        ({"b": (2, 3)}, {"b": [2, 3], "a": [2, "a_1"]}),
        ({"a": (None, np.int64(5))}, {"b": ["N", 3], "a": ["N", 5]}),
        ({"a": ("batch", -1)}, {"b": ["batch", 3], "a": ["batch", "a_1"]}),
    ],
)
def test_shapes_fix_or_rename_dimensions(shapes, expected):
    assert parameters(convert(parse(TWO_INPUTS), shapes)) == expected


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"c": (1,)}, "no input 'c'; its inputs are: 'b', 'a'"),
        ({"b": (3,)}, "'b'.*its rank is 2"),
        ({"b": (1, 4)}, "'b'.*dimension 1 is fixed at 3"),
        ({"b": (1.5, 3)}, "'b'.*1.5 is not a size"),
        ({"b": (-2, 3)}, "'b'.*-2 is not a size"),
        ({"b": "1x3"}, "'b' must be a sequence"),
        ({"b": (1, 3), "a": (2, 2)}, "Concat.*1 and 2 do not match"),
    ],
)
def test_wrong_shapes_are_refused(shapes, message):
    with pytest.raises(ModelError, match=message):
        convert(parse(TWO_INPUTS), shapes)


def test_an_unknown_rank_is_asked_for_by_name():
    model = parse("(float[] image) => (y) { y = Neg(image) }")
    with pytest.raises(ModelError, match="'image' has an unknown rank"):
        convert(model)
    assert parameters(convert(model, {"image": (2, None)})) == {"image": [2, "image_1"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2, 2] x) => (y) { t = Det(x) y = local.Mine(t) }", "operators: Det, local.Mine"),
        ("(float[2] x) => (y) { y = Relu<slope=2>(x) }", "Relu 'y'.*attribute slope"),
        ("(float[2] x, int64[1] a) => (y) { y = Unsqueeze(x, a) }", "Unsqueeze.*axes.*run time"),
        ("(float[2] x) => (y) { y = Softmax<axis=3>(x) }", "Softmax.*axis 3"),
        ("(float[2] x) => (y) { y = Add(x) }", "Add.*malformed"),
        ("(float[2] x) => (y) { y = Add(x, lost) }", "defines the tensor 'lost'"),
        ("(float[2] x) => (y) { y = Add(x, t) t = Neg(y) }", "cycle"),
        ("(string[2] x) => (y) { y = Identity(x) }", "'x'.*Identity.*string"),
        ("(float[2] x) => (y) { y = SequenceConstruct(x) }", "'y'.*sequence"),
        ("(float[2] x) => (y) { y = Cast<to=17>(x) }", "Cast.*float8_e4m3fn"),
        ("(float[N, 1] x) => (y) { y = Squeeze(x) }", "Squeeze.*rank depends"),
        (
            "(float[2] x) => (y) { y = local.F(x) }"
            '<domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }',
            "local.F.*nest more than",
        ),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(text, message, capfd):
    with pytest.raises(ModelError, match=message):
        convert(parse(text))
    assert capfd.readouterr() == ("", "")


def test_a_cut_weight_is_named():
    model = parse("(float[4] x) => (y) { y = Add(x, w) }", w=randoms(4))
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(ModelError, match="weight 'w' is cut"):
        convert(model)


def test_nodes_may_be_out_of_order_and_unused_ones_unsupported():
    model = parse("(float[2] x) => (y) { y = Neg(t) loss = local.Mine(y) t = Abs(x) }")
    (result,) = api.run(api.build(convert(model)), [np.float32([1, -2])])
    assert result.tolist() == [-1, -2]


def test_local_functions_are_inlined_with_their_attributes():
    model = parse("""(float[3] x) => (y, z) { y = local.Outer<gain=3.0>(x) z = local.Scale(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Outer <gain> (a) => (b) { t = local.Scale<by: float = @gain>(a) b = Tanh(t) }
        <domain: "local", opset_import: ["": 21]>
        Scale <by: float = 0.5> (a) => (b) {
            c = Constant<value_float: float = @by>()
            b = Mul(a, c)
        }
    """)
    assert_matches(model, {"x": randoms(3)})


def test_sparse_weights():
    model = parse("(float[2, 2] x) => (y) { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = onnx.numpy_helper.from_array(np.int64([[0, 1], [1, 1]]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 2]))
    assert_matches(model, {"x": randoms(2, 2)})


@pytest.mark.parametrize("offload", [False, True])
def test_branches_chosen_at_run_time_may_differ_in_shape(simulate, offload):
    model = parse("""(bool c, float[2, 3] x) => (y) {
        e = Exp(x)
        t = If(c) <then_branch = a () => (float[?, 3] p) { p = Concat<axis=0>(e, x) },
                   else_branch = b () => (float[?, 3] q) { q = Neg(e) }>
        y = Relu(t)
    }""")
    feeds = [{"c": np.array(choice), "x": randoms(2, 3)} for choice in (True, False)]
    assert_matches(model, *feeds, offload=offload)


def test_a_loop_is_unrolled_until_its_condition_fails():
    text = """(float[2] x) => (y, all) {
        y, all = Loop(many, yes, x) <body = b (int64 i, bool c, v) => (bool d, w, s) {
            d = Less(i, two)
            w = Mul(v, x)
            s = Neg(w)
        }>
    }"""
    assert_matches(parse(text, many=2**62, yes=True, two=2), {"x": randoms(2)})


@pytest.mark.parametrize("offload", [False, True])
def test_shape_arithmetic_follows_unknown_sizes(simulate, offload):
    text = """(float[B, S, 6] x, float[?, ?] mask) => (y, n, r) {
        shape = Shape(x)
        front = Shape<end=2>(x)
        s = Gather(shape, one)
        split = Concat<axis=0>(front, tail)
        heads = Reshape(x, split)
        rows = Slice(table, zero, s)
        placed = Add(x, rows)
        column = Unsqueeze(mask, two)
        masked = Mul(placed, column)
        flat = Flatten<axis=2>(masked)
        back = Reshape(flat, split)
        y = Add(back, heads)
        n = Size(x)
        steps = Range(n, start, down)
        r = Cast<to=1>(steps)
    }"""
    weights = {"one": [1], "zero": [0], "two": [2], "tail": [-1, 2], "start": 0, "down": -5}
    feeds = [{"x": randoms(b, s, 6), "mask": randoms(b, s)} for b, s in ((2, 3), (1, 8))]
    assert_matches(parse(text, table=randoms(8, 6), **weights), *feeds, offload=offload)


@pytest.mark.parametrize("offload", [False, True])
def test_sizes_may_depend_on_data(simulate, offload):
    text = """(float[N, 3] x) => (y) {
        first = Gather<axis=1>(x, zero)
        positive = Greater(first, limit)
        places = NonZero(positive)
        rows = Transpose(places)
        kept = GatherND(x, rows)
        y = MatMul(kept, w)
    }"""
    model = parse(text, zero=0, limit=np.float32(0), w=randoms(3, 2))
    assert_matches(model, {"x": randoms(9, 3)}, {"x": randoms(20, 3)}, offload=offload)


def test_a_function_may_take_a_graph_that_reads_the_callers_values():
    model = parse("""(bool c, float[2] x) => (y) {
        y = local.Either<g = s () => (float[2] r) { r = Neg(x) }>(c, x) }
        <domain: "local", opset_import: ["": 18]>
        Either <g> (c, a) => (b) {
            b = If(c) <then_branch: graph = @g, else_branch = e () => (float[2] a) {}> }
    """)
    built, x = api.build(convert(model)), randoms(2)
    for choice, expected in ((True, -x), (False, x)):
        np.testing.assert_array_equal(api.run(built, [np.array(choice), x])[0], expected)


def test_an_input_may_be_an_output_too():
    model = parse("(float[2] x) => (x, y) { y = Neg(x) }")
    assert parameters(convert(model)) == {"x": [2]}
