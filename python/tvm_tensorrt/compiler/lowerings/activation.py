"""Activations and softmax."""

from ...ir.tensor import Tensor, constant
from ...operators.primitives import maximum, where
from ..layers.arithmetic import activation, softmax
from ..layers.movement import broadcast_to, with_rank
from ..layers.tensor import add_layer, require_float
from .registry import register_lowering, register_lowerings

register_lowerings({
    "sigmoid": lambda x: activation("sigmoid", x),
    "tanh": lambda x: activation("tanh", x),
    "gelu": lambda x: activation("gelu_erf", x),
    "gelu_tanh": lambda x: activation("gelu_tanh", x),
    "relu": lambda x: activation("relu", x) if x.is_float and x.data is None else maximum(x, 0),
    "leaky_relu": lambda x, alpha: activation("leaky_relu", x, alpha),
    "selu": lambda x: activation("selu", x, 1.6732632423543772, 1.0507009873554805),
    "silu": lambda x: x * activation("sigmoid", x),
    "softmax": lambda x, axis: softmax(x, axis),
})  # fmt: skip


@register_lowering("prelu")
def prelu(x: Tensor, slope: Tensor, axis: int) -> Tensor:
    require_float(x)
    slope = with_rank(slope.along(axis, x.rank), x.rank)
    return add_layer("parametric_relu", [x, slope], x.dtype, x.shape)


@register_lowering("softplus", precise=True)
def softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    wide = x.widened()
    smooth = activation("softplus", wide, 1 / beta, beta)
    return where(wide * beta > threshold, wide, smooth).cast(x.dtype)


@register_lowering("log_softmax", precise=True)
def log_softmax(x: Tensor, axis: int) -> Tensor:
    """Subtracts the largest value first, so it does not overflow."""
    require_float(x)
    shifted = x.widened() - x.widened().max([axis])
    total = shifted.exp().sum([axis])
    return (shifted - total.log()).cast(x.dtype)


@register_lowering("dropout")
def dropout(x: Tensor) -> list[Tensor]:
    """Removed: its mask is all ones."""
    return [x, broadcast_to(constant(1, x.dtype), x.shape)]
