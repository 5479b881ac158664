"""onnxruntime's Attention and MultiHeadAttention."""

from ....errors import Unsupported
from ....ir.sizes import Size
from ....ir.tensor import Tensor, limits
from ....operators import attention
from ....operators.primitives import agree, equal, maximum, split, stack
from ..node import Node, converts


def refuse_inputs(**inputs: Tensor | None) -> None:
    for name, given in inputs.items():
        if given is not None:
            raise Unsupported(f"its input {name} is not supported")


def _visible(mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """From a mask of ones and zeros, or from each sequence's end and perhaps its start."""
    if mask.rank == 2:
        return (mask > 0).unsqueeze(1, 2)
    if mask.rank == 3:
        return (mask > 0).unsqueeze(1)
    if mask.rank != 1 or mask.shape[0] == 3 * batch + 2:
        raise Unsupported(f"a mask in the form of {mask} is not supported")
    columns = attention.positions(keys, 3)
    if mask.shape[0] == 2 * batch:
        ends, starts = map(attention.per_sequence, split(mask, -1, (batch, batch)))
        return (columns < ends) & (columns >= starts)
    agree(mask.shape[0], batch)
    return columns < attention.per_sequence(mask)


def _attend(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Size,
    mask: Tensor | None,
    bias: Tensor | None,
) -> attention.Attended:
    (batch, _, rows, _), keys = query.shape, key.shape[2]
    hidden, biases = node.get("mask_filter_value", -10000.0), [bias]
    if query.dtype == "float16":
        hidden = max(hidden, -60000.0)  # finite, with room for the score that is added
    if mask is not None and mask.shape[1:] != (1,):  # one column is a dummy
        biases.append(attention.as_bias(_visible(mask, batch, keys), query.dtype, hidden))
    if node.get("unidirectional") and rows != 1:
        earlier = attention.positions(keys, 3) <= attention.positions(rows, 2) + past
        if keys != past + rows:  # onnxruntime hides nothing from the last row
            earlier = earlier | equal(attention.positions(rows, 2), rows - 1)
        biases.append(attention.as_bias(earlier, query.dtype))
    return attention.attend(query, key, value, *biases, scale=node.get("scale") or None)


@converts("Attention", domain="com.microsoft")
def _attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
) -> tuple[Tensor, ...]:
    refuse_inputs(past_sequence_length=past_sequence_length)
    for name in ("do_rotary", "past_present_share_buffer"):
        if node.get(name):
            raise Unsupported(f"its attribute {name} is not supported")
    node.ignore("rotary_embedding_dim")
    projected = x @ weights
    projected = projected if bias is None else projected + bias
    widths = node.get("qkv_hidden_sizes") or [weights.shape[1] // 3] * 3
    query, key, value = (
        attention.split_heads(part, node["num_heads"]) for part in split(projected, -1, widths)
    )
    if past is not None:
        key, value = (
            attention.with_past(past.at(0, index), new) for index, new in enumerate((key, value))
        )
    before = key.shape[2] - query.shape[2]
    output = attention.merge_heads(
        _attend(node, query, key, value, before, mask, attention_bias).output
    )
    return (output, stack([key, value], 0)) if node.wants(1) else (output,)


def _unpacked(x: Tensor, count: int) -> list[Tensor]:
    """(batch, length, heads, count, size) as `count` of (batch, length, heads * size)."""
    batch, length, heads, own, size = x.shape
    agree(own, count)
    shape = (batch, length, heads * size)
    return [x.narrow(3, i, 1).reshape(shape) for i in range(count)]


@converts("MultiHeadAttention", domain="com.microsoft")
def _multi_head_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
) -> tuple[Tensor, ...]:
    refuse_inputs(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if query.rank == 5 and key is None and value is None:
        query, key, value = _unpacked(query, 3)
    elif key is not None and key.rank == 5 and value is None:
        key, value = _unpacked(key, 2)
    if key is None or value is None or (past_key is None) != (past_value is None):
        raise Unsupported("it has only one of a key and a value, or neither")
    heads, is_split = node["num_heads"], key.rank == 4
    if is_split and past_key is not None:
        raise Unsupported("it has a past beside keys that are already split into heads")
    if bias is not None:
        width = query.shape[2]
        for_query, for_key, for_value = split(bias, -1, (width, width, bias.shape[0] - 2 * width))
        query = query + for_query
        if not is_split:  # else they come from an earlier step, which has added it
            key, value = key + for_key, value + for_value
    if not is_split:
        key = attention.with_past(past_key, attention.split_heads(key, heads))
        value = attention.with_past(past_value, attention.split_heads(value, heads))
    before = 0 if past_key is None else past_key.shape[2]
    result = _attend(
        node, attention.split_heads(query, heads), key, value, before, mask, attention_bias
    )
    scores = maximum(result.masked, limits(query.dtype)[0])
    return attention.merge_heads(result.output), key, value, scores
