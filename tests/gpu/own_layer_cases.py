"""ONNX graphs that become TensorRT's attention, cache update, group norm and argmax."""

import numpy as np

from tests.importers.onnx.models import randoms
from tests.models.small import Small

_HALVES = " ".join(f"{x}h=Cast<to=10>({x})" for x in "qkv")
_SHARED = " ".join(
    f"{x}1=Unsqueeze({x}h,two) {x}2=Expand({x}1,twice) {x}3=Reshape({x}2,heads)" for x in "kv"
)
_NUMBERS = {"two": [2], "twice": [1, 1, 2, 1, 1], "heads": [1, 2, -1, 32], "scale": np.float16(0.4)}
_ROWS_OF_A_MASK = np.float32([[-3e38] * 24, [-1e5] * 24, [0, -3e38] * 12])


def _attention(rows, columns, masking, calls, **weights):
    """In fp16, which has fused kernels. Two heads share their keys."""
    return Small(
        f"""(float[1,2,{rows},32] q, float[1,1,{columns},32] k, float[1,1,{columns},32] v) => (y) {{
            {_HALVES} {_SHARED} t=Transpose<perm=[0,1,3,2]>(k3) u=MatMul(qh,t) s=Mul(u,scale)
            {masking} p=Softmax(m) o=MatMul(p,v3) y=Cast<to=1>(o) }}""",
        [[(1, 2, n, 32), (1, 1, m, 32), randoms(1, 1, m, 32, seed=9)] for n, m in calls],
        _NUMBERS | weights, tolerance=5e-3,
    )  # fmt: skip


def _hiding(visible):
    return np.where(visible, 0, -np.inf).astype("float16")


def _grouped_query(count, *calls):
    """Each call lists the position of each sequence's last token. The cache is 0 past the past."""
    batch = len(calls[0])
    new, cache = f"float[{batch},{count},8]", f"float[{batch},1,8,8]"

    def call(last):
        is_past = np.arange(8)[:, None] <= np.reshape(last, (-1, 1, 1, 1)) - count
        pasts = [randoms(batch, 1, 8, 8, seed=seed) * is_past for seed in (3, 4)]
        return [(batch, count, 16), *[(batch, count, 8)] * 2, *pasts, np.int32(last)]

    return Small(
        f"""(float[{batch},{count},16] q, {new} k, {new} v, {cache} pk, {cache} pv,
            int32[{batch}] last) => (y, nk, nv) {{ y,nk,nv=com.microsoft.GroupQueryAttention
            <num_heads=2, kv_num_heads=1>(q,k,v,pk,pv,last,total) }}""",
        [*map(call, calls)], {"total": np.int32(8)},
    )  # fmt: skip


def _tied(*shape):
    return np.random.default_rng(shape).integers(0, 3, shape).astype("float32")


# Each with the kind of layer that it must have.
OWN_LAYERS = {
    "causal": (
        "attention", _attention(24, 24, "m=Add(s,mask)", [(24, 24)], mask=_hiding(np.tri(24))),
    ),
    "causal-after-a-past": (
        "attention", _attention(5, 24, "m=Add(s,mask)", [(5, 24)], mask=_hiding(np.tri(5, 24, 19))),
    ),
    "causal-of-any-length": ("attention", _attention(
        "N", "N", "n=Shape<start=2>(s) ones=Expand(one,n) lower=Trilu<upper=0>(ones) "
        "seen=Cast<to=9>(lower) m=Where(seen,s,low)", [(9, 9), (1, 1), (20, 20)],
        one=np.float32(1), low=np.float16(-65504),
    )),
    "shared-heads": ("attention", _attention(
        "N", 24, "m=Add(s,mask)", [(1, 24), (7, 24)], mask=_hiding(np.arange(24) % 3 != 1),
    )),
    # The runtime shifts each row of this mask into fp16's range.
    "shared-heads-masked-throughout": ("attention", Small(
        f"""(float[1,2,3,32] qh, float[1,1,24,32] kh, float[1,1,24,32] vh, float[3,24] mask) => (y)
            {{ {_SHARED} t=Transpose<perm=[0,1,3,2]>(k3) s=MatMul(qh,t) m=Add(s,mask) p=Softmax(m)
            y=MatMul(p,v3) }}""",
        [[(1, 2, 3, 32), (1, 1, 24, 32), randoms(1, 1, 24, 32, seed=9), _ROWS_OF_A_MASK]],
        {name: _NUMBERS[name] for name in ("two", "twice", "heads")},
        options={"use_fp16": True}, tolerance=2e-2,
    )),
    "cache-of-a-token": ("kv_cache_update", _grouped_query(1, [7, 2], [3, 7])),
    "cache-of-a-prompt": ("kv_cache_update", _grouped_query(3, [7])),
    "cache-by-assignment": ("kv_cache_update", Small(
        """(float[2,3,6,4] c, float[1,2,3,4] new, int64[1,1] at) => (y, z) {
            t=Transpose<perm=[2,0,1,3]>(c) s=ScatterND(t,at,new) y=Transpose<perm=[1,2,0,3]>(s)
            z=Softmax(s) }""",
        [[(2, 3, 6, 4), (1, 2, 3, 4), [[at]]] for at in (4, -1)],
    )),
    "group-norm": ("normalization", Small(
        """(float[N,6,H,3] x) => (y) { a=Reshape(x,grouped) i=InstanceNormalization(a,gains,shifts)
            n=Shape(x) j=Reshape(i,n) k=Mul(j,s) y=Add(k,b) }""",
        [[(2, 6, 4, 3)], [(1, 6, 1, 3)]],
        {"grouped": [0, 2, -1], "gains": (2,), "shifts": (2,), "s": (6, 1, 1), "b": (6, 1, 1)},
    )),
    # These squares would overflow unless TensorRT keeps the statistics in float32.
    "group-norm-in-fp16": ("normalization", Small(
        """(float[2,16,8,8] x) => (y) { h=Cast<to=10>(x) a=Reshape(h,grouped)
            i=InstanceNormalization(a,gains,shifts) n=Shape(x) j=Reshape(i,n) g=Sigmoid(j)
            m=Mul(j,g) y=Cast<to=1>(m) }""",
        [[randoms(2, 16, 8, 8) * 900]],
        {"grouped": [0, 2, -1], "gains": np.float16([1, 2]), "shifts": np.float16([0, 1])},
        tolerance=1e-2,
    )),
    # TensorRT has other kernels for a short axis, a long one and an outer one.
    "argmax-of-ties": ("topk", Small(
        """(float[3,21,10] x) => (a, b, c, d, e) { a=ArgMax<axis=1>(x) b=ArgMin<axis=2>(x)
            h=Cast<to=10>(x) some=Tile(h,few) c=ArgMax<axis=2>(some)
            long=Tile(x,many) d=ArgMax<axis=2>(long) flat=Reshape(long,all) e=ArgMin(flat) }""",
        [[_tied(3, 21, 10)], [np.full((3, 21, 10), -np.inf, "float32")]],
        {"few": [1, 1, 70], "many": [1, 1, 1500], "all": [-1]},
    )),
}  # fmt: skip
