"""Reductions, norms and attention."""

import math
from typing import Any

import torch

from ....errors import ModelError
from .table import is_static, rewrites


@rewrites("min.dim")
def _min(operator: Any, x: Any, dim: int, keepdim: bool = False) -> Any:
    return x.amin(dim, keepdim), x.argmin(dim, keepdim)


@rewrites("var.correction")
def _variance(
    operator: Any, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    count = math.prod(x.shape[axis] for axis in dim or range(x.ndim))
    if is_static([count]) or correction not in (None, 1):
        return NotImplemented
    wide = operator(x.float(), dim, correction=0, keepdim=keepdim)
    return (wide * count / (count - 1)).to(x.dtype)


@rewrites("adaptive_max_pool2d.default")
def _global_max_pool(operator: Any, x: Any, size: list[Any]) -> Any:
    if not is_static(size) or list(size) != [1, 1]:
        return NotImplemented
    return x.amax((-2, -1), True), x.flatten(-2).argmax(-1)[..., None, None]


@rewrites("native_group_norm.default")
def _group_norm(operator: Any, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    if weight is not None and bias is not None:
        return NotImplemented
    weight = x.new_ones(x.shape[1]) if weight is None else weight
    return operator(x, weight, x.new_zeros(x.shape[1]) if bias is None else bias, *rest)


@rewrites("_native_batch_norm_legit.no_stats")
def _instance_norm(
    operator: Any, x: Any, weight: Any, bias: Any, training: bool, momentum: float, epsilon: float
) -> Any:
    """What torch makes of instance norm: a batch norm by the statistics of its own input."""
    wide, axes = x.float(), [0, *range(2, x.ndim)]
    mean = wide.mean(axes, keepdim=True)
    centred = wide - mean
    scale = ((centred * centred).mean(axes, keepdim=True) + epsilon).rsqrt()
    result = centred * scale
    result = result if weight is None else result * weight.reshape(-1, *[1] * (x.ndim - 2))
    result = result if bias is None else result + bias.reshape(-1, *[1] * (x.ndim - 2))
    return result.to(x.dtype), mean.flatten(), scale.flatten()


@rewrites("scaled_dot_product_attention.default")
def _attention(
    operator: Any,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """In the form that TensorRT fuses. torch's own form searches the scores for masked rows."""
    if dropout_p:
        raise ModelError("its attention has dropout\nCall model.eval() before exporting.")
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.transpose(-1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    zero, hidden = (torch.full((), fill, dtype=query.dtype) for fill in (0, -math.inf))
    if is_causal:
        rows, columns = (torch.arange(x.shape[-2]) for x in (query, key))
        scores = scores + torch.where(columns <= rows[:, None], zero, hidden)
    if attn_mask is None:
        return scores.softmax(-1) @ value
    if attn_mask.dtype == torch.bool:
        visible, bias = attn_mask, torch.where(attn_mask, zero, hidden)
    else:
        visible, bias = attn_mask > -math.inf, attn_mask.to(query.dtype)
    # A row that may see nothing gives zeros, not NaN.
    sees = visible.any(-1, keepdim=True)
    return (scores + torch.where(sees, bias, zero)).softmax(-1) @ value * sees
