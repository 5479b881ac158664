"""Interpolation."""

from typing import Any

import torch
from torch._decomp import decompositions as reference

from .table import aten, rewrites


def _scaled(size: Any, factor: float) -> Any:
    """In whole numbers where that is exact, since TVM has no fractions of unknown sizes."""
    top, bottom = float(factor).as_integer_ratio()
    return size * top // bottom if bottom <= 1024 else torch.sym_int(size * factor)


def _whole(factors: list[float]) -> bool:
    return all(float(factor).is_integer() for factor in factors)


@rewrites("upsample_bilinear2d.vec upsample_bicubic2d.vec")
def _interpolate(operator: Any, x: Any, size: Any, corners: bool, factors: Any) -> Any:
    """Where a factor gives no whole size, torch samples by the factor and TVM by the sizes."""
    if factors is None or _whole(factors):
        return NotImplemented
    size = list(map(_scaled, x.shape[2:], factors))
    if corners:
        return operator(x, size, True, None)
    if operator is aten.upsample_bicubic2d.vec:
        return reference.upsample_bicubic2d_default(x, size, False, *factors)
    return reference._upsample_linear(x, size, False, factors)


@rewrites(*(f"upsample_nearest{n}d.vec _upsample_nearest_exact{n}d.vec" for n in (1, 2, 3)))
def _nearest(operator: Any, x: Any, size: Any, factors: Any) -> Any:
    if operator is aten.upsample_nearest2d.vec and (factors is None or _whole(factors)):
        return NotImplemented
    exact = "exact" in operator.__name__
    if factors is None:
        return reference._upsample_nearest(x, size, [None] * len(size), exact)
    for axis, factor in enumerate(factors, 2):
        steps = torch.arange(_scaled(x.shape[axis], factor))
        if _whole([factor]):
            x = x.index_select(axis, steps // int(factor))
        else:
            x = x.index_select(axis, ((steps + 0.5 * exact) * (1 / factor)).long())
    return x
