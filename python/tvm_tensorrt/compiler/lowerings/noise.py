"""Random numbers."""

import operator
from collections.abc import Callable
from typing import Any

from ...ir.tensor import Tensor, constant
from ...operators.primitives import concat
from ..layers.movement import gather
from ..layers.tensor import add_layer
from .elementwise import mod
from .registry import register_lowering

KEY = Tensor("int32", (4,))  # becomes a hidden input of each region that reads it
WORD = 2**31
_PRIME = WORD - 1
_ROUNDS = 6  # each doubles the degree of the result as a polynomial in the low word

Arithmetic = Callable[[Any, Any], Any]


@register_lowering("tensorrt.random_key")
def random_key(anchor: Tensor) -> Tensor:
    """What ONNX's random operators compute their numbers from. It is new at each call."""
    return add_layer("identity", [KEY], KEY.dtype, KEY.shape)


def scrambled(x: Any, divide: Arithmetic, remainder: Arithmetic) -> Any:
    """A hash below 2^62 of an int64 from 0 to 1.4 * 2^62, for layers and for TVM's kernel alike.

    TensorRT has no bitwise operators. So this is a Feistel network on two 31-bit words, whose round
    is a square modulo a prime, as in the cipher MiMC. Nothing overflows or is negative.
    """
    low, high = remainder(x, WORD), divide(x, WORD)
    for _ in range(_ROUNDS):
        low, high = high, remainder(high * high + low, _PRIME)
    return high * _PRIME + high + low  # TIR takes no Python number as large as WORD


@register_lowering("tensorrt.scramble")
def scramble(x: Tensor) -> Tensor:
    """The hash from which those numbers come."""
    rows = scrambled(x, operator.truediv, mod).reshape((1, *x.shape))
    # Before a reduction in a loop, TensorRT-RTX follows every path back through elementwise layers,
    # and the rounds have too many for its build ever to end. It stops at this gather.
    return gather(concat([rows, rows + 1], 0), constant(0, "int32"), 0)
