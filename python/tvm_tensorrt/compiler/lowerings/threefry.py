"""Relay's random operators.

Each is a pure function of its key, and Relay's frontends give it a constant one. So the bits are
drawn here, exactly as TVM draws them, and only what depends on other operands becomes layers.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...errors import Unsupported
from ...ir.sizes import Size, product
from ...ir.tensor import Tensor, constant
from ...operators.primitives import arg_reduce, maximum, same_type, where
from .registry import register_lowering

_ROTATIONS = ((14, 16), (52, 57), (23, 40), (5, 37), (25, 33), (46, 12), (58, 22), (32, 32))
_PARITY = np.uint64(0x1BD11BDAA9FC1A22)


def _state(key: Tensor) -> np.ndarray:
    """Four words of the key proper, and two each of its path, its counter and the path's end."""
    if not key.is_constant:
        reason = "its key is no constant, and TensorRT has no uint64 tensors"
        raise Unsupported(reason, "bind the key with params, or give the numbers as an input")
    state = np.array(key.data)
    if state[7] >> 63 or state[8] <= 1:
        raise Unsupported("its key has been split or used too often")
    return state


def _blocks(state: np.ndarray, count: int) -> np.ndarray:
    """Four words for each of `count` steps.

    Unlike the published Threefry, TVM's adds a word twice in each mix, and no key at the end.
    """
    schedule = np.append(state[:4], np.bitwise_xor.reduce(state[:4]) ^ _PARITY)
    words = state[4:8, None] + np.arange(count, dtype="uint64")
    for turn in range(20):
        if turn % 4 == 0:
            words += np.roll(schedule, -(turn // 4))[:4, None]
            words[3] += turn // 4
        for row, bits in zip((1, 3), _ROTATIONS[turn % 8], strict=True):
            words[row - 1] += words[row]
            rotated = words[row] << bits | words[row] >> (64 - bits)
            words[row] = (words[row - 1] + words[row]) ^ rotated
        words = words[[0, 3, 2, 1]]
    return words.T.ravel()


@register_lowering("random.threefry_split")
def threefry_split(key: Tensor) -> list[Tensor]:
    """A constant key."""
    left, right = _state(key), _state(key)
    right[4:6] |= right[8:]
    left[8:] = right[8:] = left[8] >> 1, 0
    return [constant(left), constant(right)]


@register_lowering("random.threefry_generate")
def threefry_generate(key: Tensor, out_shape: Sequence[Size]) -> list[Tensor]:
    """A constant key."""
    if not isinstance(count := product(out_shape), int):
        raise Unsupported("it draws an unknown number of values")
    state = _state(key)
    whole, rest = divmod(count, 4)
    bits = _blocks(state, whole)
    state[7] += 4 * whole
    bits = np.append(bits, _blocks(state, 1)[:rest])
    state[6:8] = 0, state[7] + 4 * bool(rest)
    return [constant(state), constant(bits.reshape(out_shape))]


def _fractions(key: Tensor, shape: Sequence[Size], dtype: str) -> tuple[Tensor, np.ndarray]:
    """The next key, and numbers in [0, 1)."""
    key, bits = threefry_generate(key, shape)
    kind = np.finfo(dtype)
    digits = np.asarray(bits.data).astype(f"uint{kind.bits}") >> (kind.bits - kind.nmant)
    return key, digits.astype(dtype) * kind.eps


@register_lowering("random.uniform", precise=True)
def uniform(
    key: Tensor, low: Tensor, high: Tensor, out_shape: Sequence[Size], out_dtype: str
) -> list[Tensor]:
    """A constant key."""
    key, drawn = _fractions(key, out_shape, out_dtype)
    return [key, constant(drawn) * (high - low) + low]


@register_lowering("random.normal", precise=True)
def normal(
    key: Tensor, mean: Tensor, scale: Tensor, out_shape: Sequence[Size], out_dtype: str
) -> list[Tensor]:
    """A constant key."""
    key, (level, turn) = _fractions(key, (2, *out_shape), out_dtype)
    drawn = np.sqrt(-2 * np.log(1 - level)) * np.sin(2 * math.pi * turn)
    return [key, constant(drawn) * scale + mean]


@register_lowering("random.multinomial", precise=True)
def multinomial(key: Tensor, chances: Tensor, num_samples: int) -> list[Tensor]:
    """A constant key, and a known number of rows."""
    key, drawn = _fractions(key, (*chances.shape[:-1], num_samples), "float32")
    chances, axis = maximum(chances.cast("float32"), 0), chances.rank - 1
    chances = chances / chances.sum([axis])
    totals = same_type("cumsum", chances, axis=axis, exclusive=False)
    gaps = totals.unsqueeze(axis + 1) - constant(drawn[..., None, :])
    first = arg_reduce("argmin", where(gaps > 0, gaps, 1), axis, False)
    return [key, first.cast("int32")]
