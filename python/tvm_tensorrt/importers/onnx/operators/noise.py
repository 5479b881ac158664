"""Random operators."""

from ....ir.conditions import require
from ....ir.tensor import Tensor
from ....operators.primitives import arg_reduce, maximum
from ..draws import draw
from ..node import Node, converts


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(node: Node, like: Tensor | None = None) -> Tensor:
    shape, dtype = (node["shape"], "float32") if like is None else (like.shape, like.dtype)
    if "Normal" in node.op:
        numbers = draw(shape, node.get("seed"), normal=True) * node["scale"] + node["mean"]
    else:
        numbers = draw(shape, node.get("seed")) * (node["high"] - node["low"]) + node["low"]
    return numbers.cast(node.dtype("dtype", dtype))


@converts("Bernoulli")
def _bernoulli(node: Node, chance: Tensor) -> Tensor:
    hits = draw(chance.shape, node.get("seed")) < chance.cast("float32")
    return hits.cast(node.dtype("dtype", chance.dtype))


@converts("Multinomial")
def _multinomial(node: Node, logits: Tensor) -> Tensor:
    """The largest of the logits, once each has Gumbel noise added, is a fair sample."""
    batch, classes = logits.shape
    require(classes, 1, None, "there is no class to draw")
    uniform = draw((batch, node["sample_size"], classes), node.get("seed"))
    above_zero = maximum(uniform, 2.0**-25)
    noise = (0 - above_zero.log()).log()
    scores = logits.cast("float32").unsqueeze(1) - noise
    return arg_reduce("argmax", scores, 2, False).cast(node.dtype("dtype"))
