"""Rewrites of the layer graph that keep its values. See docs/architecture.md."""

from ...ir.tensor import Tensor
from ..layers.tensor import walk, walk_nested
from . import activations, branches, convolutions, norms, ordering, products, quantized, shuffles
from .attention import attention
from .layout import choose_layouts
from .ranking import skip_softmax
from .rewriting import rewrite
from .sharing import share
from .spelled_attention import spell_out_attention
from .tying import tie_tables
from .unread import drop_unread

_PASSES = (
    share,
    # Norms go first, so that a change of layout cannot move their axes away from the end.
    lambda xs: rewrite(xs, *norms.RULES, *activations.RULES, *products.RULES, shuffles.merge),
    choose_layouts,
    lambda xs: rewrite(xs, *shuffles.RULES, *convolutions.RULES, *norms.RULES, *products.RULES),
)
_QUANTIZED_PASSES = (
    lambda xs: rewrite(xs, *quantized.INPUT_RULES),
    lambda xs: rewrite(xs, *quantized.PRODUCT_RULES),
    lambda xs: rewrite(xs, *convolutions.RULES),
)
_LAST = (lambda xs: rewrite(xs, norms.narrow_group_norm),)


def fuse(outputs: list[Tensor], is_calibrated: bool = False) -> list[Tensor]:
    """Tensors with the values of ``outputs``. Takes over the layers behind them."""
    outputs = _fused(outputs, is_calibrated)
    # Last, since the other rules know only products. TensorRT-RTX cannot build the layer in a
    # block, and crashes on a network that has two of them and a while loop.
    if all(layer.kind != "while" for layer in walk_nested(outputs)):
        outputs = spell_out_attention(rewrite(outputs, attention))
    return outputs


def _fused(outputs: list[Tensor], is_calibrated: bool) -> list[Tensor]:
    for block in (block for layer in walk(outputs) for block in layer.blocks):
        block.outputs = _fused(block.outputs, is_calibrated)
    is_quantized = any(layer.kind == "dequantize" for layer in walk(outputs))
    rules = (branches.merging(is_calibrated), *ordering.enlargement_rules(), *ordering.RULES)
    saving = (lambda xs: rewrite(xs, *rules), drop_unread, skip_softmax, tie_tables)
    for rewrite_all in _PASSES + saving + _QUANTIZED_PASSES * is_quantized + _LAST:
        outputs = rewrite_all(outputs)
    return outputs
