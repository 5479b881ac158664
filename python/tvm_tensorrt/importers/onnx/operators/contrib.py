"""The simpler fused operators that onnxruntime's optimizer writes."""

from ....hosts.tensor import Tensor
from .. import primitives
from ..node import Node, converts
from .activations import gelu
from .normalization import layer_norm, rms_norm

_DOMAIN = "com.microsoft"


@converts("Gelu", "BiasGelu", "FastGelu", domain=_DOMAIN)
def _gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(x if bias is None else x + bias, approximate=node.op == "FastGelu")


@converts("QuickGelu", domain=_DOMAIN)
def _quick_gelu(node: Node, x: Tensor) -> Tensor:
    return x * primitives.unary("sigmoid", x * node.get("alpha", 1.702))


@converts("FusedMatMul", domain=_DOMAIN)
def _fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    a, b = (
        primitives.move_axis(x, -1, -2) if node.get(name) and x.rank > 1 else x
        for x, name in ((a, "transA"), (b, "transB"))
    )
    for name in ("transBatchA", "transBatchB"):
        if not node.attributes.get(name):
            node.ignore(name)
    return primitives.matmul(a, b) * node.get("alpha", 1.0)


@converts("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=_DOMAIN)
def _skip_norm(
    node: Node, x: Tensor, skip: Tensor, scale: Tensor, *rest: Tensor | None
) -> tuple[Tensor | None, ...]:
    simplified, epsilon = "Simplified" in node.op, node.get("epsilon", 1e-12)
    shift, bias = ([None] * simplified + [*rest, None, None])[:2]
    total = x + skip if bias is None else x + skip + bias
    if simplified:
        return rms_norm(total, scale, x.rank - 1, epsilon), None, None, total
    return layer_norm(total, scale, shift, x.rank - 1, epsilon), None, None, total
