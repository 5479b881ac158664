"""What TVM computes for ``tensorrt.random``, in either generation.

The operator gives float32 numbers, standard normal or uniform in [0, 1), and new ones at each call.
TVM takes its operators for pure functions, so two things keep a draw from being folded, copied or
merged with another: its first operand is an input of the model, which it never reads, and its
attribute ``stream`` is its own.
"""

import math
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import te

RANDOM = "tensorrt.random"


def _word(number: int) -> Any:
    return te.const(number, "uint32")


def _mixed(x: Any) -> Any:
    """A bijection of 32-bit words, in which each bit of the result depends on all of ``x``."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = (x ^ (x >> _word(shift))) * _word(factor)
    return x ^ (x >> _word(16))


def _keys(tir: Any, stream: int) -> Any:
    """Two words that differ from call to call: from the C library, or from a GPU's clock."""
    target = tvm.target.Target.current(allow_none=True)
    if target is not None and "gpu" in target.keys:
        ticks = te.compute((2,), lambda _: tir.call_extern("int64", "clock64"), name="ticks")
        return te.compute(
            (2,), lambda i: _mixed((ticks[i] * 2 + i).astype("uint32") ^ _word(stream)), name="keys"
        )

    def body(_: Any, outputs: Sequence[Any]) -> Any:
        word = tir.call_extern("int32", "rand").astype("uint32")
        return tir.SeqStmt([tir.BufferStore(outputs[0], word, [i]) for i in range(2)])

    return te.extern((2,), [], body, dtype="uint32", name="keys")


def draw(tir: Any, shape: Sequence[Any], normal: bool, stream: int) -> Any:
    """Each element is a hash of its position and a key. ``tir`` is the generation's TIR module."""
    keys = _keys(tir, stream)

    def element(*at: Any) -> Any:
        position = te.const(0, "int64")
        for index, size in zip(at, shape, strict=True):
            position = position * size + index
        first, second = (
            (_mixed(position.astype("uint32") ^ keys[i]) >> _word(8)).astype("float32") * 2.0**-24
            for i in range(2)
        )
        if not normal:
            return first
        return te.sqrt(-2.0 * te.log(1.0 - first)) * te.cos(2 * math.pi * second)  # Box-Muller

    return te.compute(shape, element, name="random")
