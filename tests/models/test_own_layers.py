"""What TensorRT does better as one layer reaches it as one, from ONNX in either generation."""

import numpy as np
import pytest

from tests.gpu.own_layer_cases import OWN_LAYERS
from tests.models.small import Small

pytestmark = pytest.mark.usefixtures("simulate")


@pytest.mark.parametrize("name", OWN_LAYERS)
def test_it_is_one_layer(name, tmp_path):
    kind, case = OWN_LAYERS[name]
    case.check(tmp_path)
    kinds = case.layer_kinds(tmp_path)
    assert kind in kinds and not {"matrix_multiply", "scatter"} & {*kinds}
    assert name != "group-norm" or kinds == [kind]


_WRITE = "n=Shape(new) all=Expand(at,n) y=ScatterElements<axis=2>(c,all,new)"


@pytest.mark.once
@pytest.mark.parametrize(
    ("body", "places", "kind"),
    [
        (f"(y, z) {{ {_WRITE} z=Identity(y) }}", [[-2]], "kv_cache_update"),
        (f"(y, z) {{ {_WRITE} z=Neg(c) }}", [[3]], "scatter"),
        (f"(z) {{ {_WRITE} z=Neg(y) }}", [[3]], "scatter"),
        (f"(y) {{ {_WRITE.replace('all,new', 'all,ones')} }}", [[3]], "scatter"),
        (f"(y) {{ {_WRITE} }}", [[3], [0]], "scatter"),
        (f"(y) {{ {_WRITE} }}", [[3, 0, 1, 2]], "scatter"),
    ],
    ids=["one row", "old cache read", "no new cache", "constant row", "rows apart", "slanting row"],
)
def test_a_cache_is_copied_unless_it_only_gets_whole_rows(body, places, kind, tmp_path):
    count, width = np.shape(places)
    case = Small(
        f"(float[1,2,5,4] c, float[1,2,{count},4] new, int64[{count},{width}] at) => {body}",
        [[(1, 2, 5, 4), (1, 2, count, 4), places]],
        {"ones": np.ones((1, 2, 1, 4), "float32")} if "ones" in body else {},
    )
    case.check(tmp_path)
    assert kind in case.layer_kinds(tmp_path)


@pytest.mark.once
def test_causal_attention_keeps_a_branch_whole(tmp_path):
    Small(
        """(float[1,2,5,8] x, bool c) => (y) { y=If(c)<then_branch=a() => (float[1,2,5,8] o) {
            t=Transpose<perm=[0,1,3,2]>(x) s=MatMul(x,t) m=Add(s,mask) p=Softmax(m) o=MatMul(p,x) },
            else_branch=b() => (float[1,2,5,8] n) { n=Neg(x) }> }""",
        [[(1, 2, 5, 8), True]],
        {"mask": np.where(np.tri(5), 0, -np.inf).astype("float32")},
    ).check(tmp_path)


@pytest.mark.once
def test_two_causal_attentions_build_beside_a_while_loop(tmp_path):
    attend = "t{1}=Transpose<perm=[0,1,3,2]>({0}) s{1}=MatMul({0},t{1}) m{1}=Add(s{1},mask) "
    attend += "p{1}=Softmax(m{1}) {1}=MatMul(p{1},{0})"
    Small(
        f"""(float[1,2,5,8] x, float w) => (y, z) <int64 n={{9}}, bool t={{1}}, float end={{5}}> {{
            {attend.format("x", "h")} {attend.format("h", "y")}
            z=Loop(n,t,w)<body=b(int64 i, bool c, float a) => (bool d, float e) {{
                e=Add(a,a) d=Less(e,end) }}> }}""",
        [[(1, 2, 5, 8), np.float32(1)]],
        {"mask": np.where(np.tri(5), 0, -np.inf).astype("float32")},
    ).check(tmp_path)
