"""Tensors made from sizes: fills, ranges and masks."""

import math
from typing import Any

import numpy as np

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ...operators.movement import eye, triangular
from ..layers.casting import cast
from ..layers.movement import arange, broadcast_to
from .arguments import int_list, size_list
from .registry import register_lowering, register_lowerings


@register_lowering("full")
def full(value: Tensor, shape: Any, result_dtype: str) -> Tensor:
    return broadcast_to(cast(value.reshape([]), result_dtype), size_list(shape, "shape"))


register_lowerings({
    "full_like": lambda like, value, result_dtype: full(value, like.shape, result_dtype),
    "zeros": lambda shape, result_dtype: full(constant(0), shape, result_dtype),
    "ones": lambda shape, result_dtype: full(constant(1), shape, result_dtype),
    "zeros_like": lambda like, result_dtype: full(constant(0), like.shape, result_dtype),
    "ones_like": lambda like, result_dtype: full(constant(1), like.shape, result_dtype),
    "trilu": lambda x, k, upper: triangular(x, k, upper),
    "triu": lambda x, k: triangular(x, k, upper=True),
    "tril": lambda x, k: triangular(x, k, upper=False),
    "eye": lambda rows, columns, k, result_dtype: eye(rows, columns, k, result_dtype),
    "eye_like": lambda like, k, result_dtype: eye(like.shape[0], like.shape[1], k, result_dtype),
})  # fmt: skip


def _scalar(value: Any, what: str) -> Any:
    if isinstance(value, Tensor) and value.is_constant:
        return np.asarray(value.data).item()
    return size_list(value, what)[0]


@register_lowering("arange", precise=True)
def arange_(start: Any, stop: Any, step: Any, result_dtype: str) -> Tensor:
    """The bounds are constants or come from shapes."""
    start, stop, step = _scalar(start, "start"), _scalar(stop, "end"), _scalar(step, "step")
    if sizes.symbols([start, stop, step]) or all(isinstance(v, int) for v in (start, stop, step)):
        start, stop = (
            size_list(constant(v, "float64"), "range")[0] if isinstance(v, float) else v
            for v in (start, stop)
        )
        (step,) = int_list(constant(step, "float64"), "step")
        count = sizes.maximum(-((start - stop) // step), 0)
    else:
        count = max(math.ceil(np.float32(stop - start) / np.float32(step)), 0)
    dtype = "float32" if result_dtype in ("float16", "bfloat16") else result_dtype
    return (arange(count).cast(dtype) * step + start).cast(result_dtype)
