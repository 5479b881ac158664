"""Branches, unknown sizes and empty results, in an engine and in TVM."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.compiler.either import IS_RELAY
from tests.harness import T, assert_close
from tvm_tensorrt import compile_model, load_library

pytestmark = pytest.mark.usefixtures("simulate")


def check(folder, text, feeds, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
    for seed, name in enumerate("vw"):
        model.graph.initializer.append(onnx.numpy_helper.from_array(T(4, 4).array(seed), name))
    onnx.save(model, folder / "m.onnx")
    report = compile_model(folder / "m.onnx", folder / "m.so", **options)
    library = load_library(folder / "m.so")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for arrays in feeds:
        feed = {x.name: np.asarray(a) for x, a in zip(model.graph.input, arrays, strict=True)}
        assert_close(list(library.run(feed).values()), session.run(None, feed), 1e-3)
    return report


def chain(name, x, weight):
    """Long enough for TVM to reuse its memory."""
    return f"{name}0=MatMul({x},{weight}) {name}1=Abs({name}0) {name}=MatMul({name}1,{weight})"


def choice(name, condition, rows, then, otherwise):
    return (
        f"{name}=If({condition})<then_branch=t()=>(float[{rows},4] {name}t){{{then}}},"
        f"else_branch=e()=>(float[{rows},4] {name}e){{{otherwise}}}>"
    )


@pytest.mark.parametrize(("rows", "offload"), [(2, True), ("N", True), (2, False)])
def test_every_path_through_nested_branches(tmp_path, rows, offload):
    inner = choice("ke", "d", rows, chain("ket", "h", "v"), chain("kee", "h", "w"))
    body = f"h=MatMul(x,w) {choice('k', 'c', rows, chain('kt', 'h', 'w'), inner)}"
    body += " " + chain("y", "k", "v")
    report = check(
        tmp_path,
        f"(float[{rows},4] x, bool c, bool d) => (float[{rows},4] y) {{{body}}}",
        [(T(2, 4).array(), c, d) for c in (False, True) for d in (False, True)],
        offload=offload,
    )
    if offload:
        assert len(report.regions) == 1 and not report.left_in_tvm


def test_a_branch_uses_a_size_without_its_tensor(tmp_path):
    body = choice("y", "c", "N", "a=Expand(z,s) yt=Sin(a)", "b=Expand(z,s) ye=Cos(b)")
    check(
        tmp_path,
        f"(float[N,4] x, float[1,4] z, bool c) => (float[N,4] y) {{s=Shape(x) {body}}}",
        [(T(n, 4).array(), T(1, 4).array(), c) for n, c in ((3, False), (5, True))],
    )


def test_a_loop_uses_a_size_without_its_tensor(tmp_path):
    body = """s=Shape(x) n=Constant<value=int64{3}>()
        y=Loop(n,"",z)<body=b(int64 i, bool go, float[1,4] h)=>(bool on, float[1,4] k){
            on=Identity(go) a=Expand(h,s) b=Sin(a) k=ReduceSum(b,rows)}>"""
    report = check(
        tmp_path,
        f"(float[N,4] x, float[1,4] z) => (float[1,4] y) <int64[1] rows={{0}}> {{{body}}}",
        [(T(n, 4).array(), T(1, 4).array()) for n in (3, 5)],
    )
    if IS_RELAY:  # which unrolls a short loop that TensorRT cannot take
        assert len(report.regions) == 1 and not report.left_in_tvm
    else:
        assert any("reads none of that size" in left.reason for left in report.left_in_tvm)


@pytest.mark.parametrize("offload", [True, False])
def test_a_library_with_an_empty_result_loads(tmp_path, offload):
    text = "(float[2,0,3] x) => (float[2,0,3] y) {y=Relu(x)}"
    check(tmp_path, text, [[T(2, 0, 3).array()]], offload=offload)
