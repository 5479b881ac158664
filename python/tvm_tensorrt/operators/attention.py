"""Attention in the form that TensorRT fuses.

The form is a product, a mask, a softmax and a product, at rank 4. Three things keep TensorRT from
fusing it, or from reading shared heads in place: a mask whose sizes it cannot see to be those of
the scores, a search of the scores for masked rows, and heads that are repeated by a gather.
"""

import functools
import math
import operator
from typing import NamedTuple

from ..errors import Unsupported
from ..ir.shapes import require_broadcast
from ..ir.sizes import Shape, Size
from ..ir.tensor import Tensor, constant
from .primitives import agree, arange, concat, repeat, same_type, where, with_shape


class Attended(NamedTuple):
    """The result, and the scores after each step on the way to it."""

    output: Tensor
    scaled: Tensor
    capped: Tensor
    masked: Tensor
    shares: Tensor


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, length, heads * size) as (batch, heads, length, size)."""
    if x.rank != 3 or heads < 1 or not isinstance(x.shape[2], int) or x.shape[2] % heads:
        raise Unsupported(f"{x} cannot be split into {heads} heads of a known size")
    split = x.reshape((*x.shape[:2], heads, x.shape[2] // heads))
    return split.transpose((0, 2, 1, 3))


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.transpose((0, 2, 1, 3)).reshape((batch, length, heads * size))


def with_past(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else concat([past, new], 2)


def positions(count: Size, axis: int) -> Tensor:
    """0, 1, ... along one axis of the scores."""
    return arange(count).along(axis, 4)


def per_sequence(values: Tensor) -> Tensor:
    """An integer for each sequence of the batch, ready to compare with `positions`."""
    return values.cast("int64").along(0, 4)


def as_bias(visible: Tensor, dtype: str, hidden: float = -math.inf) -> Tensor:
    return where(visible, constant(0, dtype), constant(hidden, dtype))


def fitted(mask: Tensor, scores: Shape) -> Tensor:
    """A mask whose sizes are each 1 or the very size of the scores."""
    if mask.rank > 4:
        raise Unsupported(f"its mask {mask} has more than 4 dimensions")
    mask = mask.reshape((1,) * (4 - mask.rank) + mask.shape)
    for own, full in zip(mask.shape, scores, strict=True):
        require_broadcast(own, full)
    pairs = zip(mask.shape, scores, strict=True)
    return with_shape(mask, tuple(1 if own == 1 else full for own, full in pairs))


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    groups = x.shape[1]
    if not isinstance(groups, int) or heads % groups:
        raise Unsupported(f"its {heads} query heads cannot share those of {x}")
    return repeat(x, 1, heads // groups)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *biases: Tensor | None,
    scale: float | None = None,
    softcap: float = 0,
    sink: Tensor | None = None,
    may_mask_rows: bool = False,
    softmax_dtype: str = "",
) -> Attended:
    """Each tensor is (batch, heads, length, size), and the biases are added to the scores.

    `sink` is one more score for each head, which takes its share of the softmax and has no value.
    With `may_mask_rows`, a row whose bias is -inf throughout gives zeros in place of NaN.
    """
    if (query.rank, key.rank, value.rank) != (4, 4, 4):
        raise Unsupported(f"{query}, {key} and {value} are not all split into heads")
    batch, heads, rows, size = query.shape
    if not isinstance(heads, int):
        raise Unsupported(f"the number of heads in {query} must be known")
    agree(batch, key.shape[0], value.shape[0])
    columns = key.shape[2]
    agree(columns, value.shape[2])
    key, value = (
        _for_each_head(with_shape(x, (batch, x.shape[1], columns, x.shape[3])), heads)
        for x in (key, value)
    )
    # Scaling the query first keeps a product in 16 bits from overflowing.
    root = constant(size, "float32").sqrt()
    usual = size**-0.5 if isinstance(size, int) else (1 / root).cast(query.dtype)
    query = query * (usual if scale is None else scale)
    masked = capped = scaled = query @ key.move_axis(2, 3)
    if softcap > 0:
        masked = capped = (scaled / softcap).tanh() * softcap

    logits, sees = masked, None
    if parts := [fitted(bias, scaled.shape) for bias in biases if bias is not None]:
        bias = functools.reduce(operator.add, parts)
        masked = logits = capped + bias
        if may_mask_rows:
            sees = bias.max([3]) > -math.inf
            logits = capped + where(sees, bias, 0)
    logits = logits.cast(softmax_dtype) if softmax_dtype else logits.widened()
    if sink is not None:
        column = sink.cast(logits.dtype).along(1, 4)
        column = column.broadcast_to((batch, heads, rows, 1))
        logits = concat([logits, column], 3)
    shares = same_type("softmax", logits, axis=3).narrow(3, 0, columns)
    shares = shares.cast(value.dtype)
    output = shares @ value
    if sees is not None:
        output, shares = (where(sees, x, 0) for x in (output, shares))
    return Attended(output.cast(query.dtype), scaled, capped, masked, shares)
