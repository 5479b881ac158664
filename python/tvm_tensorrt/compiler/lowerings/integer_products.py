"""Convolutions and products of whole numbers, exactly, from TensorRT's int8 kernels.

An operand is read as bytes less a zero point. One that holds more is split into bytes, each with a
product of its own. The kernels give their sums in float32, so a long sum is split too.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ..layers.casting import BYTES, cast, narrowed
from ..layers.movement import shuffled_like
from ..layers.quantized import bounds, converts, fits, in_float32, with_kernel_form
from .quantization import dequantize

_EXACT = 2**24 // 255  # the total of the weights' magnitudes for which float32 holds every sum
_ZERO = constant(0, "int32")


class Bytes(NamedTuple):
    values: Tensor
    zero: Tensor = _ZERO


def _exact_parts(
    depth: int, weights: np.ndarray | None, zero: np.ndarray | None, each: int
) -> list[tuple[int, int]] | None:
    """Ranges of the summed axis, as start and count, over which no sum is rounded.

    ``weights`` are bytes with that axis second, and ``zero`` their zero points, if both are known.
    An index of the axis stands for ``each`` terms. None if even one index is too much.
    """
    if depth * each * 255 <= _EXACT:
        return [(0, depth)]
    if weights is None or zero is None:
        totals = np.arange(depth + 1)[None] * each * 255
    else:
        # The kernel multiplies signed bytes, and the zero points follow as a term of their own.
        shift = 128 * (weights.dtype == np.uint8)
        sizes = np.abs(weights.astype("int16") - shift).reshape(len(weights), depth, -1)
        sizes += np.abs(zero.astype("int16") - shift).max()
        totals = np.pad(sizes.sum(2, "int32").cumsum(1, "int32"), [(0, 0), (1, 0)])
    step = depth
    while True:
        edges = [*range(0, depth, step), depth]
        if np.diff(totals[:, edges]).max() <= _EXACT:
            return [(start, min(step, depth - start)) for start in edges[:-1]]
        if step == 1:
            return None
        step = -(-step // 32) * 16 if step > 32 else step // 2


def _stored(x: Tensor) -> Tensor | None:
    """A constant, also where the model widens it only as it runs."""
    if x.is_constant or not (layer := x.layer):
        return x if x.is_constant and not x.is_float else None
    if converts(layer):
        return _stored(layer.inputs[0])
    if layer.kind == "shuffle":
        return (source := _stored(layer.inputs[0])) and shuffled_like(source, x)
    offset = layer.inputs[1].data if x.made_by("elementwise", operation="sum") else None
    if offset is None or not layer.inputs[1].is_constant or (offset % 1).any():
        return None
    return (source := _stored(layer.inputs[0])) and source.cast("int32") + constant(offset, "int32")


def _weight_as_bytes(weight: Tensor, axis: int | None) -> Bytes | None:
    """With a zero point for each index of ``axis``."""
    if weight.dtype in BYTES:
        return Bytes(weight)
    others = tuple(own for own in range(weight.rank) if own != axis)
    low, high = (f(weight.data, others, keepdims=True).astype("int64") for f in (np.min, np.max))
    if max(-low.min(), high.max(), (high - low).max()) > 255:
        return None
    zero = np.clip(0, -128 - low, 127 - high).astype("int32")
    return Bytes(constant(weight.data + zero, "int8", weight.name), constant(zero.ravel()))


def _as_bytes(x: Tensor) -> Bytes | None:
    """Computed numbers, with one zero point for all."""
    if x.dtype in BYTES:
        return Bytes(x)
    if (layer := x.made_by("shuffle")) and (source := _as_bytes(layer.inputs[0])):
        return Bytes(shuffled_like(source.values, x), source.zero)
    values, zero = x, _ZERO
    if (layer := x.made_by("elementwise", operation="sub")) and layer.inputs[0].shape == x.shape:
        values, zero = layer.inputs
    for dtype in BYTES:
        if sizes.product(zero.shape) == 1 and fits(values, dtype) and fits(zero, dtype):
            return Bytes(narrowed(values, dtype), zero.reshape([]))
    return None


def _digits(x: Tensor, zero: Tensor | None, axis: int | None = None) -> list[Bytes]:
    """In base 256, from the lowest. Most operands have one."""
    if zero is not None:
        return [Bytes(x, zero)]
    if found := _weight_as_bytes(weight, axis) if (weight := _stored(x)) else _as_bytes(x):
        return [found]
    count = min((int(min(max(map(abs, bounds(x))), 2**31)).bit_length() + 8) // 8, 4)
    dtypes = ["uint8"] * (count - 1) + ["int8"]
    return [Bytes((x // 256**place).cast(dtype)) for place, dtype in enumerate(dtypes)]


def _real(operand: Bytes, summed: int, part: tuple[int, int] | None, axis: int) -> Tensor:
    values, zero = operand
    if zero.data is None and zero.dtype == "int32" and fits(zero, values.dtype):
        zero = narrowed(zero, values.dtype)  # so that a convolution may pad with it
    values = values.narrow(summed, *part) if part else values
    return dequantize(values, constant(1, "float32"), zero, axis, "float32")


def are_integers(x: Tensor, w: Tensor, out_dtype: str | None) -> bool:
    return {x.dtype, w.dtype, out_dtype or x.dtype} <= {*BYTES, "int32"}


def integer_product(
    multiply: Callable[[Tensor, Tensor], Tensor],
    operands: tuple[Tensor, Tensor],
    out_dtype: str | None,
    zeros: tuple[Tensor, Tensor] | None,
    summed: tuple[int, int],
    outputs: int,
    each: int = 1,
    splits: bool = True,
) -> Tensor:
    """``multiply`` takes floats. ``summed`` are axes of the operands, and ``outputs`` the second's.

    An index of the summed axis stands for ``each`` terms. ``zeros`` are those of operands in bytes.
    """
    (x, w), (x_zero, w_zero) = operands, zeros or (None, None)
    if zeros and not {x.dtype, w.dtype} <= {*BYTES}:
        raise Unsupported(f"it multiplies {x.dtype} by {w.dtype}", "quantize to 8 bits")
    depth = sizes.static(w.shape[summed[1]], "summed size")

    def of_bytes(a: Bytes, b: Bytes) -> Tensor:
        data = b.values.data if b.values.is_constant else None
        weights = None if data is None else np.moveaxis(data, (outputs, summed[1]), (0, 1))
        parts = _exact_parts(depth, weights, b.zero.data, each)
        if not parts or (len(parts) > 1 and (not splits or sizes.product(a.zero.shape) != 1)):
            raise Unsupported("its sums may be too large for float32 to hold exactly")

        def over(part: tuple[int, int] | None) -> Tensor:
            return multiply(
                _real(a, summed[0], part, summed[0]), _real(b, summed[1], part, outputs)
            )

        whole = in_float32(over(None))
        floats = [in_float32(over(part)) for part in parts] if len(parts) > 1 else [whole]
        return with_kernel_form(
            functools.reduce(operator.add, (y.cast("int32") for y in floats)), whole
        )

    terms = [
        of_bytes(a, b) * 256 ** (i + j)
        for i, a in enumerate(_digits(x, x_zero))
        for j, b in enumerate(_digits(w, w_zero, outputs)[: 4 - i])
    ]
    return cast(functools.reduce(operator.add, terms), out_dtype or x.dtype)


def also_of_integers(convolve: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Lets the lowering of a convolution take whole numbers, and the keyword ``zeros``."""

    @functools.wraps(convolve)
    def lowering(x: Tensor, kernel: Tensor, *args: Any, zeros: Any = None, **attrs: Any) -> Tensor:
        if not (zeros or are_integers(x, kernel, attrs.get("out_dtype"))):
            return convolve(x, kernel, *args, **attrs)
        data, weights = attrs["data_layout"], attrs["kernel_layout"]
        if not (data + weights).isalpha():
            raise Unsupported("it has a blocked layout")
        window = [n for n, letter in zip(kernel.shape, weights, strict=True) if letter not in "OI"]
        return integer_product(
            functools.partial(convolve, **attrs | {"out_dtype": None}), (x, kernel),
            attrs["out_dtype"], zeros, (data.index("C"), weights.index("I")), weights.index("O"),
            math.prod(sizes.static(n, "kernel's shape") for n in window), attrs["groups"] == 1,
        )  # fmt: skip

    return lowering
