"""Random numbers as a pure function of the call's key, the node, the step and the position.

So engines and TVM compute the same numbers from the same key, and a loop that is run twice
draws the same both times.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar

import onnx_ir as ir

from ....compiler.lowerings.noise import WORD
from ....errors import Unsupported
from ....hosts.noise import KEY_TYPE
from ....ir.conditions import require
from ....ir.context import setting
from ....ir.program import Origin
from ....ir.sizes import Size, is_static
from ....ir.tensor import Tensor, constant, current
from ....operators.primitives import arange, arg_reduce, binary, maximum, unary
from .. import lineage
from ..graphs import every_graph
from ..node import Node, converts

_DISTRIBUTIONS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
OPERATORS = (*_DISTRIBUTIONS, "Bernoulli", "Multinomial")
_ENGINE_TYPES = ("float32", "float16", "int32", "int64", "bool")
_LEVELS = 2**24  # the uniform numbers that float32 holds exactly


_words: ContextVar[list[Tensor]] = ContextVar("words")  # of the key, if the model draws
_steps: ContextVar[tuple[Tensor, ...]] = ContextVar("steps", default=())  # of the loops around


def keyed(model: ir.Model) -> AbstractContextManager:
    """For converting a model. Its one key is made first, outside every loop and branch."""
    nodes = (node for graph in every_graph(model) for node in graph)
    first = next((node for node in nodes if node.op_type in OPERATORS), None)
    builder, words = current(), []
    if first and builder.params:
        builder.origin = Origin(first.op_type, first.name or str(first.outputs[0].name))
        anchor = max(builder.params, key=lambda x: (x.dtype in _ENGINE_TYPES, is_static(x.shape)))
        key = builder.call("random_key", [anchor], *KEY_TYPE).cast("int64")
        words = [key.take(i, 0) for i in range(4)]
    return setting(_words, words)


def has_key() -> bool:
    return bool(_words.get())


def in_step(index: Tensor) -> AbstractContextManager:
    """For converting a loop's body, whose draws then depend on this int64 scalar."""
    return setting(_steps, (*_steps.get(), index))


def _scrambled(x: Tensor) -> Tensor:
    return current().call("scramble", [x], x.shape, x.dtype)


def _state(seed: float | None) -> Tensor:
    """An int64 scalar that stands for this call, this node or seed, and these steps."""
    if not has_key():
        raise Unsupported("random numbers need a model with at least one input")
    first, second, calls, replays = _words.get()
    name = repr(lineage.address() if seed is None else float(seed))
    stream = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7], "little")
    counter = second * WORD + first + replays if seed is None else replays * WORD + calls
    state = _scrambled(counter + stream)
    for index in _steps.get():
        state = _scrambled(state + index)
    return state


def draw(shape: Sequence[Size], seed: float | None, normal: bool = False) -> Tensor:
    """Standard normal float32 numbers, or uniform ones in [0, 1)."""
    position = constant(0, "int64")
    for axis, size in enumerate(shape):
        position = position * size + arange(size).along(axis, len(shape))
    bits = _scrambled(_state(seed) + position)

    def fraction(word: Tensor) -> Tensor:
        return (word / (WORD // _LEVELS)).cast("float32") * (1 / _LEVELS)

    uniform = fraction(bits / WORD)
    if not normal:
        return uniform
    turn = fraction(binary("mod", bits, WORD))
    radius = ((1 - uniform).log() * -2.0).sqrt()
    return radius * unary("cos", turn * (2 * math.pi))  # Box-Muller


@converts(*_DISTRIBUTIONS)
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
