"""The simpler fused operators that onnxruntime's optimizer writes."""

from ....errors import Unsupported
from ....ir.conditions import require
from ....ir.tensor import Tensor
from ....operators.norms import layer_norm, rms_norm
from ....operators.primitives import equal, full, look_up, unary
from ..node import Node, converts
from .activations import gelu

_DOMAIN = "com.microsoft"


@converts("Gelu", "BiasGelu", "FastGelu", domain=_DOMAIN)
def _gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(x if bias is None else x + bias, approximate=node.op == "FastGelu")


@converts("QuickGelu", domain=_DOMAIN)
def _quick_gelu(node: Node, x: Tensor) -> Tensor:
    return x * unary("sigmoid", x * node.get("alpha", 1.702))


@converts("FusedMatMul", domain=_DOMAIN)
def _fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    a, b = (
        x.move_axis(-1, -2) if node.get(name) and x.rank > 1 else x
        for x, name in ((a, "transA"), (b, "transB"))
    )
    for name in ("transBatchA", "transBatchB"):
        if not node.attributes.get(name):
            node.ignore(name)
    return (a @ b) * node.get("alpha", 1.0)


@converts("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=_DOMAIN)
def _skip_norm(
    node: Node, x: Tensor, skip: Tensor, scale: Tensor, *rest: Tensor | None
) -> tuple[Tensor | None, ...]:
    simplified, epsilon = "Simplified" in node.op, node.get("epsilon", 1e-12)
    shift, bias = ([None] * simplified + [*rest, None, None])[:2]
    if node.wants(1) or node.wants(2):
        raise Unsupported("its mean and inv_std_var, which only training uses, are not supported")
    total = x + skip if bias is None else x + skip + bias
    if simplified:
        return rms_norm(total, scale, [x.rank - 1], epsilon), None, None, total
    return layer_norm(total, scale, shift, x.rank - 1, epsilon), None, None, total


@converts("EmbedLayerNormalization", domain=_DOMAIN)
def _embed_and_norm(
    node: Node,
    tokens: Tensor,
    segments: Tensor | None,
    token_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    places: Tensor | None = None,
) -> tuple[Tensor, ...]:
    node.ignore("mask_index_type")  # it only says whether the second output is there
    batch, length = tokens.shape
    total = look_up(token_table, tokens, 0)
    if places is None:
        most = position_table.shape[0]
        require(most - length, 0, None, f"the length {length} must be at most {most}")
        total = total + position_table.narrow(0, 0, length)
    else:
        total = total + look_up(position_table, places, 0)
    if (segments is None) != (segment_table is None):
        raise Unsupported("it has only one of segment_ids and segment_embedding")
    if segments is not None and segment_table is not None:
        total = total + look_up(segment_table, segments, 0)
    if mask is None:
        lengths = full([batch], 0, "int32")
    else:
        kept = equal(mask, 1).cast("int32")
        lengths = kept.sum([1], keep=False)
    return layer_norm(total, scale, shift, 2, node.get("epsilon", 1e-12)), lengths, total
