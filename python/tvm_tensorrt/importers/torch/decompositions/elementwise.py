"""Type promotion, and arguments of element-wise operators that TVM's importer ignores."""

from typing import Any

import torch

from .table import as_tensor, rewrites


def _is(value: Any, dtype: Any) -> bool:
    """Whether TVM's importer gives this operand the type `dtype`, beside a tensor of it."""
    return (
        value.dtype == dtype
        if isinstance(value, torch.Tensor)
        else type(value) in (bool, int, float)
    )


def _both(*names: str) -> list[str]:
    return [f"{name}.{form}" for name in " ".join(names).split() for form in ("Tensor", "Scalar")]


@rewrites(*_both("add sub rsub mul remainder fmod eq ne lt le gt ge"))
@rewrites("maximum.default minimum.default pow.Tensor_Tensor pow.Tensor_Scalar")
def _binary(operator: Any, a: Any, b: Any, alpha: Any = 1) -> Any:
    dtype, name = torch.result_type(a, b), operator.overloadpacket.__name__
    if name == "rsub":
        return torch.sub(as_tensor(b, dtype), a, alpha=alpha)
    if dtype == torch.bool and name in ("add", "mul"):
        combine = torch.logical_or if name == "add" else torch.logical_and
        return combine(as_tensor(a, dtype), as_tensor(b, dtype))
    if alpha != 1:
        return operator(a, b * alpha)
    if _is(a, dtype) and _is(b, dtype):
        return NotImplemented
    return getattr(torch, name)(as_tensor(a, dtype), b if _is(b, dtype) else as_tensor(b, dtype))


@rewrites(*_both("div"), "div.Tensor_mode div.Scalar_mode")
def _divide(operator: Any, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    dtype = torch.result_type(a, b)
    if rounding_mode is None and not dtype.is_floating_point:
        dtype = torch.get_default_dtype()
    if all(isinstance(x, torch.Tensor) and x.dtype == dtype for x in (a, b)):
        return NotImplemented
    mode = {"rounding_mode": rounding_mode} if rounding_mode else {}
    return torch.div(as_tensor(a, dtype), as_tensor(b, dtype), **mode)


@rewrites("clamp.default")
def _clamp(operator: Any, x: Any, min: Any = None, max: Any = None) -> Any:
    if x.dtype.is_floating_point:
        return NotImplemented
    if any(isinstance(end, float) for end in (min, max)):
        return operator(x.to(torch.get_default_dtype()), min, max)
    x = x if min is None else torch.maximum(x, as_tensor(min, x.dtype))
    return x if max is None else torch.minimum(x, as_tensor(max, x.dtype))


@rewrites("where.self")
def _where(operator: Any, condition: Any, a: Any, b: Any) -> Any:
    dtype = torch.result_type(a, b)
    return NotImplemented if a.dtype == b.dtype else operator(condition, a.to(dtype), b.to(dtype))


@rewrites("cumsum.default")
def _cumsum(operator: Any, x: Any, dim: int, dtype: Any = None) -> Any:
    wanted = dtype or (x.dtype if x.dtype.is_floating_point else torch.int64)
    return NotImplemented if x.dtype == wanted else operator(x.to(wanted), dim)


@rewrites("elu.default")
def _elu(operator: Any, x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    if scale == input_scale == 1:
        return NotImplemented
    return scale * torch.where(x > 0, x, alpha * (torch.exp(x * input_scale) - 1))
