"""Shifts, and the other ways in which quantized models scale whole numbers."""

import operator
from collections.abc import Callable

import numpy as np

from ...errors import Unsupported
from ...ir.tensor import Tensor, constant
from ...operators.primitives import maximum, minimum
from ..layers.casting import widened
from ..layers.movement import gather
from .registry import register_lowering


def _shifted(scale: Callable[[Tensor, Tensor], Tensor], x: Tensor, count: Tensor) -> Tensor:
    """TensorRT has no shifts. In two halves where the power of two may not fit the type."""
    if "int" not in x.dtype:
        raise Unsupported(f"it shifts {x.dtype}")
    wide, bits = widened(x), 64 if x.dtype == "int64" else 32
    powers = constant(2 ** np.arange(bits - 1), wide.dtype)
    count = maximum(minimum(count.cast("int32"), bits - 1), 0)
    at_once = count.is_constant and count.data.max() < bits - 1
    for part in [count] if at_once else [count // 2, count - count // 2]:
        wide = scale(wide, gather(powers, part, 0))
    return wide.cast(x.dtype)


register_lowering("left_shift")(lambda x, count: _shifted(operator.mul, x, count))
register_lowering("right_shift")(lambda x, count: _shifted(operator.floordiv, x, count))


def scaled(x: Tensor, factor: np.ndarray, away_from_zero: bool = False) -> Tensor:
    """``x * factor`` as TVM computes it, with 31 bits of the factor. Halves round up, or away."""
    fraction, exponent = np.frexp(np.where(np.abs(factor) < 2.0**-32, 0, factor))  # all would be 0
    if not (np.abs(factor) < 2**30).all():
        raise Unsupported("it scales by 2^30 or more")
    wide, divisor = x.cast("int64"), 2 ** (31 - exponent.astype("int64"))
    total = wide * constant(np.floor(fraction * 2**31 + 0.5), "int64") + constant(divisor // 2)
    if away_from_zero:
        total -= (wide < 0).cast("int64")
    return (total // constant(divisor)).cast(x.dtype)


@register_lowering("fixed_point_multiply")
def fixed_point_multiply(x: Tensor, multiplier: int, shift: int) -> Tensor:
    return scaled(x, np.ldexp(np.float64(multiplier), shift - 31))
