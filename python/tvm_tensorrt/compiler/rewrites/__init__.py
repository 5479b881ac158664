"""Rewrites of the layer graph that keep its values. docs/fusion.md lists them."""

from ..layers.tensor import Tensor
from . import activations, convolutions, norms, products, shuffles
from .layout import choose_layouts
from .rewriting import rewrite
from .sharing import share


def fuse(outputs: list[Tensor]) -> list[Tensor]:
    """Tensors with the values of ``outputs``. Takes over the layers behind them."""
    outputs = share(outputs)
    # Norms go first, so that a change of layout cannot move their axes away from the end.
    outputs = rewrite(outputs, *norms.RULES, *activations.RULES, *products.RULES, shuffles.merge)
    outputs = choose_layouts(outputs)
    return rewrite(outputs, *shuffles.RULES, *convolutions.RULES, *norms.RULES, *products.RULES)
