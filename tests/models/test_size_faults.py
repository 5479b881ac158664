"""Combinations of operators that are wrong if compiling assumes too much about a size or a type."""

import numpy as np
import onnx
import pytest

from tests.harness import assert_close
from tests.importers.onnx.models import reference
from tests.models.small import FAR, Small
from tvm_tensorrt import load_model
from tvm_tensorrt.hosts import api

pytestmark = pytest.mark.usefixtures("simulate")
FP16 = {"options": {"use_fp16": True}, "tolerance": 2e-2}

RIGHT = {
    "a size of 0 is tested, and guards a mean": Small(
        """(float[2] x, float[P] past) => (a, b) <int64 zero={0}, float other={7}, int64 one={1}> {
            n=Shape(past) first=Equal(n,zero) a=Where(first,x,other)
            m=Max(n,one) count=Cast<to=1>(m) total=ReduceSum(past) b=Div(total,count) }""",
        [[(2,), (3,)], [(2,), (0,)]],
    ),
    "a window slides over a cache whose range starts at 0": Small(
        f"""(float[2,P] past, float[2,3] x) => (y) <int64[1] one={{1}}, int64[1] far={{{FAR}}}> {{
            rest=Slice(past,one,far,one) y=Concat<axis=1>(rest,x) }}""",
        [[(2, p), (2, 3)] for p in (4, 1, 0)],
        options={"shape_ranges": {"past": ((2, 0), (2, 4), (2, 8))}},
    ),
    "floats and narrow integers made from sizes are values": Small(
        """(float[N,2] x) => (a, b, c)
            <float[1] half={0.5}, int64 two={2}, float zero={0}, float huge={1e30},
             int32 factor={1103515245}> {
            n=Shape<end=1>(x) f=Cast<to=1>(n) pair=Concat<axis=0>(f,half) a=Mul(x,pair)
            many=Greater(n,two) top=Where(many,zero,huge) b=Min(x,top)
            narrow=Cast<to=6>(n) wrapped=Mul(narrow,factor) c=Cast<to=7>(wrapped) }""",
        [[(2, 2)], [(5, 2)]],
        left=None,
    ),
    "the last n, for any n": Small(
        f"""(float[2,T] x, float[S] s) => (y) <int64[1] far={{{FAR}}}, int64[1] axis={{1}}> {{
            n=Shape(s) start=Neg(n) tail=Slice(x,start,far,axis) y=Relu(tail) }}""",
        [[(2, t), (s,)] for t, s in ((8, 3), (3, 8), (4, 0))],
    ),
    "a computed pad that is negative crops": Small(
        """(float[L] x) => (y) <int64[1] zero={0}, int64[1] five={5}> {
            n=Shape(x) more=Sub(n,five) pads=Concat<axis=0>(more,zero) p=Pad(w,pads) y=Exp(p) }""",
        [[(3,)], [(8,)]],
        {"w": (9,)},
    ),
    "one element is normalized": Small(
        "(float[1,2,1,1] x) => (y) {y=InstanceNormalization(x,g,b)}",
        [[(1, 2, 1, 1)]],
        {"g": (2,), "b": (2,)},
        tolerance=1e-3,
    ),
    "a convolution has a bias for each row": Small(
        "(float[3,2,2] x) => (y) <float two={2}> {c=Conv(x,w) a=Add(c,b) y=Sub(a,two)}",
        [[(3, 2, 2)]],
        {"w": (1, 2, 2), "b": (3, 1, 1)},
    ),
    "an integer product is exact under fp16": Small(
        "(uint8[1,2] x) => (y) <uint8[2,2] w={201,11,201,12}> {y=MatMulInteger(x,w)}",
        [[np.uint8([[200, 201]])]],
        **FP16,
    ),
    "rotary angles keep their digits under fp16": Small(
        """(int64[2,1] at) => (y) <float[1,2] rate={1,0.31622776}> {
            f=Cast<to=1>(at) angle=MatMul(f,rate) y=Cos(angle) }""",
        [[[[4099], [7001]]]],
        **FP16,
    ),
}

# The last call of each is right, or is refused with the name of an input.
RIGHT_OR_REFUSED = {
    "a size of 1 expands": Small(
        """(float[N] x, float[P] p) => (y) <int64[1] one={1}> {
            n=Shape(p) to=Add(n,one) y=Expand(x,to) }""",
        [[(3,), (2,)], [(1,), (2,)]],
    ),
    "a size of 1 broadcasts": Small(
        """(float[N,P] x) => (y) <int64[2] from={1,1}, int64[2] to={99,99}> {
            s=Slice(x,from,to) t=Transpose(s) y=Add(s,t) }""",
        [[(4, 4)], [(2, 4)]],
    ),
    "a computed 0 in a reshape": Small(
        """(float[N,3] x) => (y) <int64[1] five={5}, int64[1] rest={-1}> {
            n=Shape<end=1>(x) rows=Div(n,five) to=Concat<axis=0>(rows,rest) y=Reshape(x,to) }""",
        [[(10, 3)], [(2, 3)]],
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right(tmp_path, name):
    RIGHT[name].check(tmp_path)


@pytest.mark.parametrize("name", RIGHT_OR_REFUSED)
def test_right_or_refused_by_name(tmp_path, name):
    case = RIGHT_OR_REFUSED[name]
    library, (usual, odd) = case.compile(tmp_path), case.feeds()
    assert_close(list(library.run(usual).values()), reference(case.model(), usual))
    try:
        results = list(library.run(odd).values())
    except Exception as error:
        assert "'x'" in str(error)
    else:
        assert_close(results, reference(case.model(), odd))


@pytest.mark.parametrize("offload", [True, False])
def test_an_index_past_the_end_is_an_error(tmp_path, offload):
    text = "(float[4,2] x, int64[1] at) => (y) {y=Gather(x,at)}"
    calls = [[(4, 2), [at]] for at in (-4, 9, -5)]
    case = Small(text, calls, left=None, options={"offload": offload})
    library, (good, *bad) = case.compile(tmp_path), case.feeds()
    assert_close([library.run(good)["y"]], [good["x"][:1]])
    for feed in bad:
        with pytest.raises(Exception, match="out of range"):
            library.run(feed)


def test_a_huge_constant_of_shape_is_not_folded(tmp_path):
    text = """(float[1] x) => (y) <int64[2] huge={40000,40000}> {
        ones=ConstantOfShape<value=float[1]{1}>(huge) total=ReduceMax(ones) y=Add(x,total) }"""
    onnx.save(Small(text, []).model(), tmp_path / "m.onnx")
    graphs = api.region_graphs(api.partition_for_tensorrt(load_model(tmp_path / "m.onnx")))
    assert 0 < sum(x.nbytes for graph in graphs.values() for x in graph.constants) < 1000
