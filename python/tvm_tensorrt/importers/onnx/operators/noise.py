"""Random operators. TensorRT takes no seed, so that attribute is ignored."""

import itertools
from collections.abc import Sequence

from ....hosts.builder import current
from ....hosts.tensor import Refusal, Tensor
from ....ir.conditions import require
from ....ir.sizes import Size, is_static
from .. import primitives
from ..node import Node, converts

_ENGINE_TYPES = ("float32", "float16", "int32", "int64", "bool")
_streams = itertools.count()


def _draw(node: Node, shape: Sequence[Size], normal: bool = False) -> Tensor:
    """Standard normal numbers, or uniform ones in [0, 1). hosts/noise.py explains the operands."""
    node.ignore("seed")
    builder = current()
    if not builder.params:
        raise Refusal("random numbers need a model with at least one input")
    anchor = max(builder.params, key=lambda x: (x.dtype in _ENGINE_TYPES, is_static(x.shape)))
    sizes = tuple(shape) or (1,)
    attrs = {"shape": sizes, "normal": normal, "stream": next(_streams)}
    return primitives.reshape(builder.call("random", [anchor], sizes, "float32", **attrs), shape)


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(node: Node, like: Tensor | None = None) -> Tensor:
    shape, dtype = (node["shape"], "float32") if like is None else (like.shape, like.dtype)
    if "Normal" in node.op:
        numbers = _draw(node, shape, normal=True) * node["scale"] + node["mean"]
    else:
        numbers = _draw(node, shape) * (node["high"] - node["low"]) + node["low"]
    return primitives.cast(numbers, node.dtype("dtype", dtype))


@converts("Bernoulli")
def _bernoulli(node: Node, chance: Tensor) -> Tensor:
    hits = _draw(node, chance.shape) < primitives.cast(chance, "float32")
    return primitives.cast(hits, node.dtype("dtype", chance.dtype))


@converts("Multinomial")
def _multinomial(node: Node, logits: Tensor) -> Tensor:
    """The largest of the logits, once each has Gumbel noise added, is a fair sample."""
    batch, classes = logits.shape
    require(classes, 1, None, "there is no class to draw")
    uniform = primitives.maximum(_draw(node, (batch, node["sample_size"], classes)), 2.0**-25)
    below_one = primitives.minimum(uniform, 1 - 2.0**-24)
    noise = primitives.unary("log", 0 - primitives.unary("log", below_one))
    scores = primitives.unsqueeze(primitives.cast(logits, "float32"), 1) - noise
    return primitives.cast(primitives.arg_reduce("argmax", scores, 2, False), node.dtype("dtype"))
