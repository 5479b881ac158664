"""Activations. Those missing here come from ONNX's own function bodies."""

import math

from ....ir.sizes import product
from ....ir.tensor import Tensor, current
from ....operators import primitives
from ..node import Node, converts, converts_to


def leaky_relu(x: Tensor, alpha: float) -> Tensor:
    return primitives.same_type("leaky_relu", x, alpha=alpha)


def elu(x: Tensor, alpha: float) -> Tensor:
    return primitives.where(x > 0, x, (x.exp() - 1) * alpha)


def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return (x * alpha + beta).clip(0, 1)


def softplus(x: Tensor) -> Tensor:
    """In a form whose exponential cannot overflow."""
    small = primitives.unary("negative", x.abs()).exp()
    return primitives.unary("relu", x) + (small + 1).log()


def gelu(x: Tensor, approximate: bool) -> Tensor:
    name = "gelu_tanh" if approximate else "gelu"
    if name in current().emitters:
        return primitives.same_type(name, x)
    if approximate:
        gate = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).tanh()
    else:
        gate = primitives.unary("erf", x / math.sqrt(2))
    return x * (gate + 1) * 0.5


converts_to("LeakyRelu", leaky_relu, "alpha")
converts_to("Elu", elu, "alpha")
converts_to("Selu", lambda x, alpha, gamma: elu(x, alpha) * gamma, "alpha", "gamma")
converts_to("HardSigmoid", hard_sigmoid, "alpha", "beta")
converts_to("Softplus", softplus)
converts_to("Gelu", lambda x, approximate: gelu(x, approximate == "tanh"), "approximate")


@converts("PRelu")
def _prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    if node.version < 7 and slope.rank == 1 and x.rank > 1:
        slope = slope.along(1, x.rank)
    slope = primitives.conform(slope, primitives.broadcast_shapes(x.shape, slope.shape))
    axes = [axis for axis, size in enumerate(slope.shape, x.rank - slope.rank) if size != 1]
    if len(axes) == 1 and x.is_float and slope.is_constant:
        return primitives.same_type("prelu", x, slope.reshape([x.shape[axes[0]]]), axis=axes[0])
    return primitives.where(x < 0, x * slope, x)


@converts("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: Node, x: Tensor) -> Tensor:
    shape, axis = x.shape, x.axis(node["axis"])
    if node.version < 13:
        # These operator sets treat everything from the axis on as one dimension.
        x = x.reshape((*shape[:axis], product(shape[axis:])))
    if node.op == "Hardmax":
        best = primitives.arg_reduce("argmax", x, axis, True)
        places = primitives.arange(x.shape[axis]).along(axis, x.rank)
        return primitives.equal(best, places).cast(x.dtype).reshape(shape)
    name = "softmax" if node.op == "Softmax" else "log_softmax"
    return primitives.same_type(name, x, axis=axis).reshape(shape)
