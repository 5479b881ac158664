"""Rewrites of the layer graph that keep its values. See docs/architecture.md."""

from ...ir.tensor import Tensor
from .. import verify
from ..layers.tensor import walk
from . import activations, branches, convolutions, norms, ordering, products, quantized, shuffles
from .attention import attention
from .layout import choose_layouts
from .ranking import skip_softmax
from .rewriting import rewrite
from .sharing import share
from .tying import tie_tables
from .unread import drop_unread

_PASSES = (
    share,
    # Norms go first, so that a change of layout cannot move their axes away from the end.
    lambda xs: rewrite(xs, *norms.RULES, *activations.RULES, *products.RULES, shuffles.merge),
    choose_layouts,
    lambda xs: rewrite(xs, *shuffles.RULES, *convolutions.RULES, *norms.RULES, *products.RULES),
)
# These go last, since the other rules know only the products and norms in float32.
_OWN_LAYERS = (lambda xs: rewrite(xs, attention, norms.narrow_group_norm),)
_QUANTIZED_PASSES = (
    lambda xs: rewrite(xs, *quantized.INPUT_RULES),
    lambda xs: rewrite(xs, *quantized.PRODUCT_RULES),
    lambda xs: rewrite(xs, *convolutions.RULES),
)


def fuse(outputs: list[Tensor], is_calibrated: bool = False) -> list[Tensor]:
    """Tensors with the values of ``outputs``. Takes over the layers behind them."""
    for block in (block for layer in walk(outputs) for block in layer.blocks):
        block.outputs = fuse(block.outputs, is_calibrated)
    is_quantized = any(layer.kind == "dequantize" for layer in walk(outputs))
    rules = (branches.merging(is_calibrated), *ordering.rules())
    saving = (lambda xs: rewrite(xs, *rules), drop_unread, skip_softmax, tie_tables)
    for rewrite_all in _PASSES + saving + _QUANTIZED_PASSES * is_quantized + _OWN_LAYERS:
        outputs = rewrite_all(outputs)
        verify.layers(None, outputs)
    return outputs
