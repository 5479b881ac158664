"""onnxruntime's GroupQueryAttention, with a key-value cache that grows or has a fixed size."""

from ....errors import Unsupported
from ....ir import conditions
from ....ir.sizes import Size
from ....ir.tensor import Tensor, constant, current
from ....operators import attention, primitives
from ....operators.norms import rms_norm
from ..node import Node, converts
from .multi_head import refuse_inputs
from .rotary import angles, rotated


def _capacity(node: Node, past: Size, new: Size, total: Tensor) -> Size:
    """The length of the present cache: the larger of the past's and `total`."""
    if total.data is None:
        # A size cannot wait for data, so a call whose total needs another length is an error.
        is_returned = node.wants(1) or node.wants(2)
        return past if is_returned and node.keeps_size(output=1, input=3, axis=2) else past + new
    return conditions.maximum(past, *primitives.sizes_of(total))


def _capacity_checked(total: Tensor, past: Size, capacity: Size) -> Tensor:
    """0, and an error unless a total that is data leads to this length in onnxruntime too."""
    cache, key = current().cache, ("capacity", total, past, capacity)
    if key not in cache:
        length = primitives.maximum(total.reshape([1]).cast("int64"), past)
        wanted = f"{capacity}, the past's length plus the new tokens'"
        remedy = "for a cache of fixed size, declare one length"
        if capacity == past:
            wanted = f"at most {past}, or a position is out of range"
            remedy = "for a cache that grows, declare two lengths"
        message = (
            f"total_sequence_length must be {wanted}, in {current().label}: {remedy} for the past "
            "and the present"
        )
        gap = (length - capacity).abs()
        cache[key] = constant([0], "int64").take(primitives.checked(gap, 1, message), 0)
    return cache[key]


def _written(past: Tensor, new: Tensor, start: Tensor, capacity: Size) -> Tensor:
    """The cache with each sequence's new rows from its own `start` on."""
    count = new.shape[2]
    conditions.require_same_shape(past.shape, new.shape_with(2, past.shape[2]))
    past = primitives.with_shape(past, new.shape_with(2, past.shape[2]))
    if capacity == past.shape[2]:
        places = primitives.checked(attention.positions(count, 2) + start, capacity)
        places = places.broadcast_to(new.shape)
        return past.scatter_elements(places, new, 2, "update")
    rows, both = attention.positions(capacity, 2), primitives.concat([past, new], 2)
    sources = primitives.where(rows < start, rows, rows - start + past.shape[2])
    sources = primitives.minimum(sources, both.shape[2] - 1)
    sources = sources.broadcast_to(new.shape_with(2, capacity))
    return primitives.where(rows < start + count, both.gather_elements(sources, 2), 0)


def _given_places(position_ids: Tensor, count: Size, total: Tensor) -> Tensor:
    """A first prompt, whose tokens are all that there are, counts on from the first of the ids."""
    first = primitives.slices(position_ids, {0: (0, 1, 1), 1: (0, 1, 1)})
    is_first = primitives.equal(total.reshape(()).cast("int64"), count)
    return primitives.where(is_first, first + primitives.arange(count), position_ids)


def _refuse_rare_forms(node: Node) -> None:
    for name in ("k_quant_type", "v_quant_type"):
        if node.get(name, "NONE") != "NONE":
            raise Unsupported("a quantized key-value cache is not supported")
    if node.get("sliding_window_cache"):
        raise Unsupported("a cache that holds only the sliding window is not supported")
    node.ignore("kv_cache_bit_width", "qk_output")  # the walker refuses the output itself


@converts("GroupQueryAttention", domain="com.microsoft")
def _group_query_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    bias: Tensor | None = None,
    sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    query_gain: Tensor | None = None,
    key_gain: Tensor | None = None,
    query_seqlens: Tensor | None = None,
) -> tuple[Tensor, ...]:
    _refuse_rare_forms(node)
    refuse_inputs(k_scale=k_scale, v_scale=v_scale, query_seqlens=query_seqlens)
    heads, groups = node["num_heads"], node["kv_num_heads"]
    if key is None and value is None:
        size = query.shape[-1] // (heads + 2 * groups)
        query, key, value = primitives.split(
            query, -1, [size * count for count in (heads, groups, groups)]
        )
    if key is None or value is None or (past_key is None) != (past_value is None):
        raise Unsupported("it has only one of a key and a value")
    query = attention.split_heads(query, heads)
    batch, _, count, _ = query.shape
    for x in (key, value):
        primitives.agree(batch, x.shape[0])
        conditions.require(x.shape[1] - count, 0, 0, "it needs one new key for each query")
    key, value = (
        attention.split_heads(primitives.with_shape(x, (batch, count, x.shape[2])), groups)
        for x in (key, value)
    )

    shared = node.get("qk_norm_epsilon", 1e-6)
    epsilons = [node.get(f"{side}_norm_epsilon", shared) for side in "qk"]
    query = query if query_gain is None else rms_norm(query, query_gain, [3], epsilons[0])
    key = key if key_gain is None else rms_norm(key, key_gain, [3], epsilons[1])

    last = attention.per_sequence(seqlens_k)  # the position of each sequence's last token
    primitives.agree(batch, last.shape[0])
    last = primitives.with_shape(last, (batch, 1, 1, 1))
    start = primitives.maximum(last + 1 - count, 0)  # a first prompt may be padded on the right
    rows = attention.positions(count, 2) + start
    interleaved = node.get("rotary_interleaved", 0)
    if node.get("do_rotary"):
        if cos is None or sin is None:
            raise Unsupported("it has do_rotary without cos_cache and sin_cache")
        places = rows.reshape((batch, count))
        if position_ids is not None:
            places = _given_places(position_ids, count, total)
        turn = angles(cos, places), angles(sin, places)
        query, key = (rotated(x, *turn, interleaved) for x in (query, key))

    if past_key is not None and past_value is not None:
        length = past_key.shape[2]
        primitives.agree(length, past_value.shape[2])
        past_value = primitives.with_shape(past_value, past_value.shape_with(2, length))
        capacity = _capacity(node, length, count, total)
        if total.data is None and (node.wants(1) or node.wants(2)):
            start = start + _capacity_checked(total, length, capacity)
        key, value = (
            _written(past, new, start, capacity)
            for past, new in ((past_key, key), (past_value, value))
        )

    # Padding looks from the last token's place, so that it sees some key and gives no NaN.
    rows, columns = primitives.minimum(rows, last), attention.positions(key.shape[2], 3)
    visible = columns <= (rows if node.get("causal", 1) else last)
    if (window := node.get("local_window_size", -1)) >= 0:
        if not window or not node.get("causal", 1):
            raise Unsupported(
                f"its local_window_size {window} must be positive, and it must be causal"
            )
        visible = visible & (columns > rows - window)
    if bias is not None and bias.shape[-1] != key.shape[2]:  # it ends at the total length
        bias = bias.take(primitives.arange(key.shape[2]), -1)
    if node.get("smooth_softmax") == 1 and sink is None:
        sink = constant(0, query.dtype)
    result = attention.attend(
        query, key, value, attention.as_bias(visible, query.dtype), bias,
        scale=node.get("scale") or None, softcap=node.get("softcap", 0), sink=sink,
    )  # fmt: skip
    return attention.merge_heads(result.output), key, value
