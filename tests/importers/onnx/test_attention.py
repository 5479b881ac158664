"""ONNX's and onnxruntime's fused operators, offloaded and against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto

from benchmarks import plans
from tests.harness import assert_close, offloaded, run
from tests.importers.onnx.models import Graph, parse, randoms, reference
from tvm_tensorrt import ModelError, build_engines
from tvm_tensorrt.hosts import api
from tvm_tensorrt.importers.model import module_types
from tvm_tensorrt.importers.onnx import convert
from tvm_tensorrt.importers.onnx.signature import signature

pytestmark = pytest.mark.usefixtures("simulate")
MICROSOFT = "com.microsoft"


class Nodes(Graph):
    """onnxruntime's operators. A tuple is the shape of an input, and None leaves one out."""

    def add(self, op, *operands, domain=MICROSOFT, **attributes):
        named = [self.operand(x) for x in operands]
        return super().add(op, *named, domain=domain, **attributes)

    def operand(self, x):
        if isinstance(x, tuple):
            return self.input(randoms(*x, seed=len(self.inputs)))
        return "" if x is None else x

    def ints(self, values, dtype="int32"):
        return self.input(np.array(values, dtype))

    def check(self):
        model = self.model()
        for value in model.graph.output:
            if value.name.startswith("MultiHeadAttention"):  # onnxruntime cannot infer `qk`'s type
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        compare(model, self.feeds)


def compare(model, *feeds, **options):
    built = api.build(offloaded(convert(model), **options))
    for feed in feeds:
        results = zip(api.run(built, list(feed.values())), reference(model, feed), strict=True)
        for value, (ours, theirs) in zip(model.graph.output, results, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 2e-5, err_msg=value.name, strict=True)


def weight(*shape):
    return randoms(*shape) / 3


PADDED = [[1, 1, 1, 0], [0, 1, 1, 1]]
CUBE = (randoms(2, 4, 4) > -0.5).astype("int32")


def test_attention():
    g = Nodes()
    x, w, b = g.operand((2, 4, 8)), weight(8, 24), weight(24)
    for mask in (None, PADDED, [[0] * 4, [1] * 4], CUBE, [3, 4], [3, 4, 0, 2], [[1], [0]]):
        g.add("Attention", x, w, b, (mask is not None and g.ints(mask)) or None, num_heads=2)
    g.add("Attention", x, w, b, g.ints(PADDED), num_heads=2, mask_filter_value=-2.0, scale=0.3)
    g.add("Attention", x, w, b, g.ints(PADDED), num_heads=2, unidirectional=1)
    g.add("Attention", x, weight(8, 20), weight(20), num_heads=2, qkv_hidden_sizes=[4, 4, 12])
    g.add("Attention", x, w, b, None, None, (1, 2, 4, 4), num_heads=2)
    for causal in (0, 1):
        mask, past = g.ints([[0, 1, *row] for row in PADDED]), (2, 2, 2, 2, 4)
        g.add("Attention", x, w, b, mask, past, num_heads=2, unidirectional=causal, outputs=2)
    g.check()


@pytest.mark.once
def test_multi_head_attention():
    g, op = Nodes(), "MultiHeadAttention"
    q, k, v = (g.operand((2, 4, 8)) for _ in range(3))
    for mask in (PADDED, [[0] * 4, [1] * 4], CUBE, [3, 4]):
        g.add(op, q, k, v, weight(24), g.ints(mask), num_heads=2)
    g.add(op, q, (2, 5, 8), (2, 5, 12), weight(28), None, (2, 1, 4, 5), num_heads=2, scale=0.2)
    g.add(op, q, (2, 2, 5, 4), (2, 2, 5, 4), weight(24), num_heads=2)
    g.add(op, q, k, v, None, g.ints(PADDED), num_heads=2, unidirectional=1, mask_filter_value=-3.0)
    g.add(op, q, (2, 6, 8), (2, 6, 8), num_heads=2, unidirectional=1)
    past = (2, 2, 3, 4)
    for causal in (0, 1):
        mask = g.ints([[0, 1, 1, *row] for row in PADDED])
        operands = (q, k, v, weight(24), mask, (1, 2, 4, 7), past, past)
        g.add(op, *operands, num_heads=2, unidirectional=causal, outputs=4)
    one = (2, 1, 8)
    g.add(op, one, one, one, None, None, None, past, past, num_heads=2, unidirectional=1, outputs=3)
    g.add(op, one, (2, 6, 8), (2, 6, 8), num_heads=2, unidirectional=1)
    g.check()


@pytest.mark.once
@pytest.mark.parametrize("count", [3, 2])
def test_packed_multi_head_attention(count):
    """onnxruntime runs these forms only on a GPU, so it gets the same values apart."""
    apart, packed = Nodes(), Nodes()
    apart.add("MultiHeadAttention", *[(2, 4, 8)] * 3, num_heads=2)
    arrays = list(apart.feeds.values())
    joined = np.stack([x.reshape(2, 4, 2, 4) for x in arrays[-count:]], 3)
    packed.add("MultiHeadAttention", *map(packed.input, [*arrays[:-count], joined]), num_heads=2)
    results = run(offloaded(convert(packed.model())), list(packed.feeds.values()))
    assert_close(results, reference(apart.model(), apart.feeds))


def grouped(g, count, past, lengths, *more, packed=False, **attributes):
    batch = len(lengths)
    operands = [(batch, count, width) for width in (64, 32, 32)]
    operands = [(batch, count, 128), None, None] if packed else operands
    cache = None if past is None else (batch, 2, past, 16)
    ends = g.ints(np.array(lengths) - 1), np.int32(max(*lengths, count))
    return g.add(
        "GroupQueryAttention", *operands, cache, cache, *ends, *more,
        num_heads=4, kv_num_heads=2, outputs=3, **attributes,
    )  # fmt: skip


def tables(pairs=8):
    turns = randoms(12, pairs)
    return np.cos(turns), np.sin(turns)


def test_group_query_attention():
    g = Nodes()
    grouped(g, 4, None, [4, 4])
    grouped(g, 4, None, [4, 2], *tables(), do_rotary=1)
    grouped(g, 1, 5, [6, 3], *tables(), do_rotary=1, rotary_interleaved=1, packed=True)
    grouped(g, 3, 4, [7], *tables(), do_rotary=1, scale=0.1)
    grouped(g, 1, 5, [6, 4], *tables(), g.ints([[9], [2]], "int64"), do_rotary=1)
    grouped(g, 3, None, [3], *tables(), g.ints([[4, 5, 9]], "int64"), do_rotary=1)
    grouped(g, 3, 4, [7], local_window_size=2)
    grouped(g, 1, 5, [6, 2], local_window_size=3, softcap=1.5)
    grouped(g, 3, 4, [7], None, None, None, (1, 4, 3, 7), softcap=1.5)
    grouped(g, 3, 4, [7], smooth_softmax=1)
    grouped(g, 3, 4, [7], None, None, None, None, weight(4))
    grouped(g, 3, 4, [7], causal=0)
    g.check()


GROUPED = "y, a, b = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>"


def test_a_fixed_cache_keeps_its_shape_and_the_rows_past_the_length():
    cache = "float[2,2,8,16]"
    model = parse(
        f"(float[2,S,128] x, {cache} k, {cache} v, int32[2] n, int32 t)"
        f"=> (y, {cache} a, {cache} b) {{ {GROUPED}(x,,, k, v, n, t) }}"
    )
    built = api.build(offloaded(convert(model)))
    for count, lengths in ((3, [3, 2]), (1, [4, 8])):
        feed = {
            "x": randoms(2, count, 128),
            "k": randoms(2, 2, 8, 16),
            "v": randoms(2, 2, 8, 16) + 1,
        }
        feed |= {"n": np.int32(lengths) - 1, "t": np.array(max(lengths), "int32")}
        y, *caches = reference(model, feed)
        # Given separate buffers, onnxruntime leaves zeros where it wrote nothing.
        caches = [
            np.where(new == 0, feed[name], new) for new, name in zip(caches, "kv", strict=True)
        ]
        assert_close(api.run(built, list(feed.values())), [y, *caches])
    with pytest.raises(ValueError, match="must be at most 8"):  # onnxruntime would return 9 rows
        api.run(built, list((feed | {"t": np.array(9, "int32")}).values()))


@pytest.mark.parametrize("present", ["T", "?"])
def test_a_cache_never_has_another_length_than_in_onnxruntime(present):
    start = "(float[1,1,128] x, float[1,2,P,16] k, int32[1] n, int32 t)"
    cache, body = f"float[1,2,{present},16]", f"{{ {GROUPED}(x,,, k, k, n, t) }}"
    model = parse(f"{start} => (y, {cache} a, {cache} b) {body}")
    grows, spare = (
        {"x": randoms(1, 1, 128), "k": randoms(1, 2, past, 16)}
        | {"n": np.int32([3]), "t": np.array(4, "int32")}
        for past in (3, 8)
    )
    compare(model, grows)
    with pytest.raises(Exception, match=r"total_sequence_length must be|out of range"):
        run(offloaded(convert(model)), list(spare.values()))
    compare(parse(f"{start} => (y) {body}"), grows, spare)


def test_a_mask_tells_whether_the_cache_grows():
    """As onnxruntime-genai writes it. One file serves a cache that grows and a longer buffer."""
    past = "float[N,2,past_sequence_length,16]"
    model = parse(
        f"""(float[N,sequence_length,128] x, {past} k, {past} v, int64[N,total_sequence_length] m)
        => (y, a, b) {{
            sums = ReduceSum(m, ones)  ends = Sub(sums, ones)  n = Cast<to=6>(ends)
            shape = Shape(m)  length = Gather(shape, one)  t = Cast<to=6>(length)
            {GROUPED}(x,,, k, v, n, t) }}""",
        ones=[1],
        one=1,
    )

    def feed(count, filled, spare=0):
        k = np.pad(randoms(2, 2, filled, 16), [(0, 0), (0, 0), (0, spare), (0, 0)])
        mask = np.ones((2, filled + count), "int64")
        return {"x": randoms(2, count, 128), "k": k, "v": 2 * k, "m": mask}

    compare(model, feed(3, 0), feed(1, 3), feed(1, 3, spare=4))
    for value in model.graph.input[1:3]:  # Neither a fixed length nor a name refuses a valid call.
        value.type.tensor_type.shape.dim[2].dim_value = 7
    compare(model, feed(1, 3, spare=4), feed(1, 7))
    assert module_types(convert(model, {"m": (2, 7)}))[1][1].shape == (2, 2, 7, 16)


@pytest.mark.once
def test_the_norms_inside_group_query_attention():
    """onnxruntime has them only on a GPU, so it gets queries and keys that are already normal."""
    ours, theirs, gains = Nodes(), Nodes(), (weight(16), weight(16) + 1)
    grouped(ours, 3, 4, [7], *tables(), *[None] * 5, *gains, do_rotary=1, qk_norm_epsilon=0.5)
    grouped(theirs, 3, 4, [7], *tables(), do_rotary=1)
    for name, gain in zip(("x1", "x2"), gains, strict=True):
        x = theirs.feeds[name].reshape(1, 3, -1, 16)
        x = x / np.sqrt((x * x).mean(3, keepdims=True) + 0.5) * gain
        theirs.feeds[name] = x.reshape(1, 3, -1)
    results = run(offloaded(convert(ours.model())), list(ours.feeds.values()))
    assert_close(results, reference(theirs.model(), theirs.feeds))


def test_rotary_embedding():
    g, op = Nodes(), "RotaryEmbedding"
    places, first = g.ints([[0, 5, 2], [11, 1, 1]], "int64"), g.ints([4], "int64")
    for interleaved in (0, 1):
        g.add(op, (2, 3, 32), places, *tables(), interleaved=interleaved)
        g.add(op, (2, 2, 3, 16), first, *tables(), interleaved=interleaved, scale=2.0)
        attributes = {"interleaved": interleaved, "rotary_embedding_dim": 6, "num_heads": 2}
        g.add(op, (2, 3, 32), places, *tables(3), **attributes)
    g.check()


def test_embeddings_and_norms():
    g, gain, shift = Nodes(), weight(8), randoms(8, seed=1)
    ids, kinds, mask = g.ints([[3, 0, 8, 1]] * 2), g.ints(PADDED), g.ints(PADDED)
    words, places, op = weight(9, 8), weight(6, 8), "EmbedLayerNormalization"
    g.add(op, ids, kinds, words, places, weight(2, 8), gain, shift, mask, outputs=3, epsilon=0.1)
    g.add(op, ids, None, words, places, None, gain, shift, None, g.ints([[5, 1, 0, 2]]), outputs=2)
    x = g.operand((2, 4, 8))
    g.add("SkipLayerNormalization", x, (4, 8), gain, shift, weight(8), epsilon=0.1)
    g.add("SkipLayerNormalization", x, (1, 4, 8), gain)
    g.add("SkipSimplifiedLayerNormalization", x, (2, 4, 8), gain, shift, epsilon=0.1)
    g.add("SimplifiedLayerNormalization", x, weight(4, 8), axis=1, stash_type=1, domain="")
    g.add("LayerNormalization", x, gain, shift, domain="")
    for op in ("BiasGelu", "FastGelu"):
        g.add(op, x, shift)
    g.opset = 14
    g.check()


def test_onnx_attention():
    g, op = Nodes(opset=24), "Attention"
    q, k, v = g.operand((2, 4, 3, 8)), g.operand((2, 2, 5, 8)), g.operand((2, 2, 5, 8))
    blind = np.array([[1, 0, 1, 1, 0], [0] * 5, [1] * 5], bool)
    g.add(op, q, k, v, g.input(blind), domain="")
    g.add(op, q, k, v, (2, 1, 3, 5), is_causal=1, softcap=2.0, scale=0.5, domain="")
    g.add(op, q, k, v, None, None, None, g.ints([4, 3], "int64"), is_causal=1, domain="")
    for mask in (blind, np.where(blind, 1, -np.inf).astype("float32")):
        cached = (g.input(mask), (2, 2, 2, 8), (2, 2, 2, 8))
        scores = {"is_causal": 1, "qk_matmul_output_mode": 2, "outputs": 4}
        g.add(op, q, (2, 2, 3, 8), (2, 2, 3, 8), *cached, domain="", **scores)
    flat, past = [(2, 3, width) for width in (32, 16, 16)], (2, 2, 4, 8)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    g.add(op, *flat, None, past, past, is_causal=1, outputs=3, domain="", **heads)
    g.check()


PAST = "float[B,2,P,64] k, float[B,2,P,64] v"
FUSING = {
    "Attention": """(float[B,S,128] x, int32[B,S] m) => (y)
        { y = com.microsoft.Attention<num_heads=2>(x, w, , m) }""",
    "MultiHeadAttention": f"""(float[B,S,128] x, int32[B,T] m, {PAST}) => (y, a, b) {{ y, a, b =
        com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x, , m, , k, v) }}""",
    "GroupQueryAttention": f"""(float[B,S,512] x, int32[B] n, int32 t, {PAST}) => (y, a, b)
        {{ {GROUPED}(x,,, k, v, n, t) }}""",
    "ONNX": f"""(float[B,4,S,64] q, float[B,2,S,64] x, bool[B,1,S,T] m, {PAST}) => (y, a, b)
        {{ y, a, b = Attention<is_causal=1>(q, x, x, m, k, v) }}""",
}


@pytest.mark.parametrize("name", FUSING)
def test_attention_is_one_kernel_over_a_range_that_starts_at_one(name):
    """There TensorRT cannot tell a mask that broadcasts from one that fits, unless it is shown."""
    model = parse(FUSING[name], 23, w=weight(128, 384))
    ends = {"B": (1, 2, 8), "S": (1, 8, 64), "P": (0, 64, 256), "T": (1, 72, 320)}
    ranges = {
        spec.name: list(zip(*(ends.get(n, (n,) * 3) for n in spec.shape), strict=True))
        for spec in signature(model)[0]
        if spec.shape
    }
    (plan,) = build_engines(offloaded(convert(model), use_fp16=True, shape_ranges=ranges)).values()
    assert plans.attention(plans.operations(plan)) == 1


@pytest.mark.once
@pytest.mark.parametrize(
    ("op", "more", "attributes", "words"),
    [
        ("Attention", [], {"do_rotary": 1}, "do_rotary"),
        ("Attention", [], {"past_present_share_buffer": 1}, "past_present_share_buffer"),
        ("Attention", [np.zeros(8, "int32")], {}, "a mask in the form"),
        ("Attention", [np.zeros((2, 1, 9, 9), "int32")], {}, "a mask in the form"),
        ("Attention", [], {"num_heads": 3}, "into 3 heads"),
        ("Attention", [], {"novelty": 1}, "novelty"),
        ("MultiHeadAttention", [None] * 5 + [np.int32(1)], {}, "past_sequence_length"),
        ("GroupQueryAttention", [], {"k_quant_type": "PER_TENSOR"}, "quantized"),
        ("GroupQueryAttention", [], {"sliding_window_cache": 1}, "sliding window"),
        ("GroupQueryAttention", [], {"do_rotary": 1}, "without cos_cache"),
        ("GroupQueryAttention", [], {"qk_output": 1, "outputs": 4}, "output 3"),
        ("GroupQueryAttention", [None] * 9 + [np.int32([1, 1])], {}, "query_seqlens"),
        ("SkipLayerNormalization", [], {"outputs": 2}, "mean"),
    ],
)
def test_what_is_not_supported_is_refused(op, more, attributes, words):
    g, x = Nodes(), (2, 4, 8)
    operands, usual = {
        "Attention": ([x, weight(8, 24), weight(24)], {"num_heads": 2}),
        "MultiHeadAttention": ([x, x, x], {"num_heads": 2}),
        "GroupQueryAttention": (
            [x, x, x, None, None, np.int32([3, 3]), np.int32(4)],
            {"num_heads": 2, "kv_num_heads": 2},
        ),
        "SkipLayerNormalization": ([x, x, weight(8)], {}),
    }[op]
    g.add(op, *operands, *more, **usual | attributes)
    with pytest.raises(ModelError, match=f"cannot import .*{op}.*{words}"):
        convert(g.model())
