"""ONNX's own Attention."""

import functools
import math
import operator

from ....errors import Unsupported
from ....ir import conditions
from ....ir.sizes import Size
from ....ir.tensor import Tensor, constant, limits
from ....operators import attention
from ....operators.primitives import maximum, where
from ..node import Node, converts


def _padded(bias: Tensor, columns: Size) -> Tensor:
    """ONNX lets a mask stop short of the keys, and hides the rest."""
    if not bias.rank or bias.shape[-1] == columns:
        return bias
    missing = columns - bias.shape[-1]
    conditions.require(missing, 0, None, f"its mask {bias} is longer than its {columns} keys")
    widths = [(0, 0)] * (bias.rank - 1) + [(0, missing)]
    return bias.pad(widths, value=-math.inf)


@converts("Attention")
def _attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    is_flat = query.rank == 3
    if is_flat:
        query = attention.split_heads(query, node["q_num_heads"])
        key, value = (attention.split_heads(x, node["kv_num_heads"]) for x in (key, value))
    node.ignore("q_num_heads", "kv_num_heads")
    if (past_key is None) != (past_value is None):
        raise Unsupported("it has only one of past_key and past_value")
    if lengths is not None and past_key is not None:
        raise Unsupported("it has both a past and nonpad_kv_seqlen")
    key, value = attention.with_past(past_key, key), attention.with_past(past_value, value)

    rows, columns = attention.positions(query.shape[2], 2), attention.positions(key.shape[2], 3)
    rules = []
    if lengths is not None:
        lengths = attention.fitted(attention.per_sequence(lengths), (query.shape[0], 1, 1, 1))
        rows = rows + (lengths - query.shape[2])
        rules.append(columns < lengths)
    elif past_key is not None:
        rows = rows + past_key.shape[2]
    left, right = (node.get(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if node.get("is_causal") else right
    rules += [columns >= rows - left] if left >= 0 else []
    rules += [columns <= rows + right] if right >= 0 else []

    visible = functools.reduce(operator.and_, rules, constant(True))
    biases = [attention.as_bias(visible, query.dtype)] if rules else []
    if mask is not None:
        bias = attention.as_bias(mask, query.dtype) if mask.dtype == "bool" else mask
        biases.append(_padded(bias.cast(query.dtype), key.shape[2]))
    result = attention.attend(
        query, key, value, *biases,
        scale=node.get("scale"),
        softcap=node.get("softcap", 0),
        may_mask_rows=mask is not None or lengths is not None or left >= 0,
        softmax_dtype=node.dtype("softmax_precision"),
    )  # fmt: skip
    if (mode := node.get("qk_matmul_output_mode", 0)) not in range(4):
        raise Unsupported(f"its qk_matmul_output_mode {mode} is not supported")
    output = attention.merge_heads(result.output) if is_flat else result.output
    scores = result[1 + mode].cast(query.dtype)
    # A hidden score is -inf in ONNX's tests, but not in onnxruntime.
    if mode == 2 and node.wants(3):
        lowest = limits(scores.dtype)[0]
        scores = where(visible, scores, lowest)
        if mask is not None and mask.dtype == "bool":
            scores = maximum(scores, lowest)
    return output, key, value, scores
