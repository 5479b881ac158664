"""onnxruntime's rotary position embedding. ONNX defines its own by a function body."""

from ....errors import Unsupported
from ....ir.conditions import require
from ....ir.sizes import product
from ....ir.tensor import Tensor
from ....operators.attention import fitted, merge_heads, split_heads
from ....operators.primitives import arange, concat, look_up, stack
from ..node import Node, converts


def angles(table: Tensor, places: Tensor) -> Tensor:
    """The rows of a table of cosines or sines for (batch, length) positions, for every head."""
    if table.rank != 2 or places.rank != 2:
        raise Unsupported(f"its table {table} and its positions {places} must be matrices")
    return look_up(table, places, 0).unsqueeze(1)


def rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Turns pairs of each head's first elements, one pair for each angle, and keeps the rest."""
    pairs, size = cos.shape[3], x.shape[3]
    if not isinstance(pairs, int) or not isinstance(size, int) or 2 * pairs > size:
        raise Unsupported(f"its {pairs} angles do not fit the heads of {x}")
    cos, sin = (fitted(t.cast(x.dtype), (*x.shape[:3], pairs)) for t in (cos, sin))
    starts, step = ((0, 1), 2) if interleaved else ((0, pairs), 1)
    a, b = (x.narrow(3, start, pairs, step) for start in starts)
    turned = [a * cos - b * sin, b * cos + a * sin]
    if interleaved:
        turned = [stack(turned, 4).reshape((*x.shape[:3], 2 * pairs))]
    return concat([*turned, x.narrow(3, 2 * pairs, size - 2 * pairs)], 3)


@converts("RotaryEmbedding", domain="com.microsoft")
def _rotary_embedding(node: Node, x: Tensor, places: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    node.ignore("scale")  # as onnxruntime does
    if node.get("is_packed_batching"):
        raise Unsupported("packed batches are not supported")
    turned, heads, is_flat = node.get("rotary_embedding_dim", 0), node.get("num_heads"), x.rank == 3
    width, size = cos.shape[-1], x.shape[-1]
    if not isinstance(width, int) or not isinstance(size, int):
        raise Unsupported(f"the last sizes of {x} and of its table {cos} must be known")
    if is_flat:
        if turned and not heads:
            raise Unsupported("it has rotary_embedding_dim without num_heads")
        x = split_heads(x, heads or size // (2 * width))
    if x.rank != 4:
        raise Unsupported(f"its input {x} must have 3 or 4 dimensions")
    if places.rank < 2 and product(places.shape) == 1:  # the first position alone
        places = places.reshape((1, 1)) + arange(x.shape[2])
    pairs = (turned or x.shape[3]) // 2
    require(width - pairs, 0, None, f"its table {cos} is narrower than {pairs}")
    cos, sin = (angles(table.narrow(1, 0, pairs), places) for table in (cos, sin))
    result = rotated(x, cos, sin, node.get("interleaved", 0))
    return merge_heads(result) if is_flat else result
