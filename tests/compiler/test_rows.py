"""The proof that rows are independent. Where it holds, onnxruntime must agree."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.importers.onnx.models import parse, randoms, reference
from tvm_tensorrt.compiler.rows import why_rows_depend
from tvm_tensorrt.hosts import installed_host
from tvm_tensorrt.importers import read_model

FILES = Path(__file__).parents[1] / "models" / "files"
WEIGHTS = {
    "mat": randoms(4, 4),
    "table": randoms(64, 4),
    "cell": randoms(1, 4, 4),
    "zero": np.array(0),
    "one": np.array(1),
    "axis0": [0],
    "axis1": [1],
    "axes12": [1, 2],
    "last": [-1],
    "before": [-(2**62)],
    "by4": [-1, 4],
    "by8": [-1, 8],
    "by6x4": [-1, 6, 4],
    "heads": [-1, 2, 3, 4],
    "across": [6, -1, 4],
    "twice": [2, 1, 1],
    "half": np.float32(0.5),
    "true": np.array(True),
}
COUNT = "s = Shape(x) n = Gather(s, zero) places = Range(zero, n, one) "
BEST = "v = ReduceMax<keepdims=0>(x, last) i = ArgMax<axis=1>(v) "
OWN = COUNT + BEST + "p = Unsqueeze(places, axis1) "
PICK = "j = Concat<axis=1>(p, i) y = GatherND(x, j)"
BODY = "<body = b (int64 t, bool c, float[N,6,4] a) => (bool d, float[N,6,4] e) {%s}>"
SIDES = """<then_branch = a () => (float[N,6,4] p) { p = Relu(x) },
    else_branch = b () => (float[N,6,4] q) { q = Softmax<axis=%d>(x) }>"""

INDEPENDENT = {
    "folded": "r = Reshape(x, by4) m = MatMul(r, mat) y = Reshape(m, by6x4)",
    "regrouped": "r = Reshape(x, by8) s = Softmax(r) y = Reshape(s, by6x4)",
    "heads": "h = Reshape(x, heads) t = Transpose<perm=[0,1,3,2]>(h) y = MatMul(h, t)",
    "time first": """t = Transpose<perm=[1,0,2]>(x) r = Reshape(t, by4) m = MatMul(r, mat)
        b = Reshape(m, across) y = Transpose<perm=[1,0,2]>(b)""",
    "einsum": 'y = Einsum<equation="bik,bjk->bij">(x, x)',
    "own maximum": "m = ReduceMax(x, axes12) y = Div(x, m)",
    "expanded": "s = Shape(x) e = Expand(half, s) y = Concat<axis=1>(e, x)",
    "own length": "s = Shape(x) n = Gather(s, one) f = Cast<to=1>(n) y = Div(x, f)",
    "picks in its row": OWN + PICK,
    "top": "y, i = TopK(x, axis1)",
    "recurrent": """t = Transpose<perm=[1,0,2]>(x) all, h = RNN<hidden_size=4>(t, cell, cell)
        y = Transpose<perm=[1,0,2]>(h)""",
    "loop": "k = Add(one, one) y = Loop(k, true, x)" + BODY % "d = Identity(c) e = Softmax(a)",
}
DEPENDENT = {
    "m = ReduceMax(x) y = Div(x, m)": "ReduceMax (m) joins",
    "m = ReduceMin(x, axis0) y = Max(x, m)": "ReduceMin (m) joins",
    "y = CumSum(x, zero)": "CumSum (y) joins",
    "y = LayerNormalization<axis=0>(x, half)": "LayerNormalization (y)",
    "y = Slice(x, last, before, axis0, last)": "Slice (y)",
    "f = Gather(x, zero) y = Sub(x, f)": "Gather (f) joins",
    'y = Einsum<equation="bik,cjk->bij">(x, x)': "Einsum (y) joins",
    "t = Transpose<perm=[1,0,2]>(x) y = Reshape(t, by6x4)": "Reshape (y) joins",
    "t = Transpose<perm=[1,0,2]>(x) r = Reshape(t, by6x4) y = Add(x, r)": "Reshape (r) joins",
    "r = Reshape(x, across) y = Transpose<perm=[1,0,2]>(r)": "Reshape (r) joins",
    "t = Tile(x, twice) y = Relu(t)": "does not have a row for each",
    COUNT + "f = Cast<to=1>(n) y = Div(x, f)": "Div (y) uses the number of rows",
    COUNT + "y = Gather(table, places)": "Gather (y) uses a row's place",
    COUNT + "y = Cast<to=1>(places)": "Cast (y) uses a row's place",
    COUNT + "j = Sub(places, one) y = Gather(x, j)": "Gather (y)",
    COUNT + "e = Unsqueeze(n, axis0) y = Slice(table, axis0, e)": "Slice (y)",
    OWN.replace("p = Unsqueeze(places,", "o = Sub(places, one) p = Unsqueeze(o,") + PICK: "(y)",
    "f = Flatten(x) y = Trilu(f)": "Trilu (y) uses a row's place",
    "r = RandomNormalLike(x) y = Add(x, r)": "(r)",
    "v = ReduceMax<keepdims=0>(x, axes12) k = Greater(v, half) y = Compress<axis=0>(x, k)": "(y)",
    "all, h = RNN<hidden_size=4>(x, cell, cell) y = Squeeze(all, axis1)": "steps along the rows",
    "d = Cast<to=11>(x) s = Softmax<axis=0>(d) y = Cast<to=1>(s)": "not known to keep",
    "m = ReduceMax<keepdims=0>(x) k = Greater(m, half) y = If(k)" + SIDES % 1: "ReduceMax (m)",
    COUNT + "k = Greater(n, one) y = If(k)" + SIDES % 1: "If (y) uses the number of rows",
    COUNT + "y = Loop(n, true, x)" + BODY % "d = Identity(c) e = Sin(a)": "Loop (y)",
    "k = Add(one, one) y = Loop(k, true, x)"
    + BODY % "d = Identity(c) e = Softmax<axis=0>(a)": "Softmax (e) joins",
    "y = Loop(, true, x)"
    + BODY % "e = Mul(a, half) m = ReduceMax<keepdims=0>(e) d = Greater(m, half)": "ReduceMax (m)",
}


def graph(body):
    weights = {name: x for name, x in WEIGHTS.items() if name in body}
    model = parse(f"(float[N,6,4] x) => (float[] y) {{ {body} }}", 18, **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def why(source):
    model = read_model(source)
    names = ([spec.name for spec in specs] for specs in (model.inputs, model.outputs))
    return why_rows_depend(installed_host().read_main(model.module)[1], *names)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_proved(name):
    model, x = graph(INDEPENDENT[name]), randoms(3, 6, 4)
    assert why(model) == ""
    alone = [reference(model, {"x": row[None]})[0] for row in x]
    np.testing.assert_allclose(reference(model, {"x": x})[0], np.concatenate(alone), atol=1e-5)


@pytest.mark.parametrize("body", DEPENDENT, ids=range(len(DEPENDENT)))
def test_the_node_that_stands_against_it_is_named(body):
    assert DEPENDENT[body] in why(graph(body))


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("name", ["minilm", "llama"])
def test_transformers_are_proved(name, exporter):
    assert why(FILES / f"{name}-dynamic.{exporter}.onnx") == ""


@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2"])
def test_convolutional_networks_are_proved(name):
    model = onnx.load(FILES / f"{name}.torchscript.onnx")
    del model.graph.value_info[:]
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    assert why(model) == ""
