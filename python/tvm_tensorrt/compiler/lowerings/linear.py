"""Matrix products, attention and the Fourier transform."""

from typing import Any

from ...errors import Unsupported
from ...ir import sizes
from ...ir.tensor import Tensor
from ...operators.attention import as_bias, attend
from ...operators.einsum import einsum
from ...operators.fourier import fourier, short_time
from ...operators.movement import triangle
from ...operators.primitives import concat
from ..layers.arithmetic import swap_last_axes
from .convolution import accumulating
from .integer_products import are_integers, integer_product
from .registry import register_lowering, register_lowerings


@register_lowering("matmul", "batch_matmul")
def matmul_(
    a: Tensor,
    b: Tensor,
    out_dtype: str | None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    zeros: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    def multiply(a: Tensor, b: Tensor) -> Tensor:
        a = swap_last_axes(a) if transpose_a else a
        return a @ (swap_last_axes(b) if transpose_b else b)

    if not (zeros or are_integers(a, b, out_dtype)):
        return multiply(*accumulating(out_dtype, a, b))
    if b.rank == 1:
        return matmul_(a, b.unsqueeze(1), out_dtype).squeeze(-1)
    summed = a.rank - 1 - transpose_a, b.rank - 2 + transpose_b
    return integer_product(multiply, (a, b), out_dtype, zeros, summed, b.rank - 1 - transpose_b)


@register_lowering("attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    *,
    scale: float | None,
    causal_mask: str | None,
    window_size: int | None,
) -> Tensor:
    """Without a sliding window."""
    if window_size is not None:
        raise Unsupported("it has a sliding window", "give the window as a bias")
    query, key, value = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    causal = None
    if causal_mask:
        rows, columns = query.shape[2], key.shape[2]
        shift = 0 if causal_mask == "TopLeft" else sizes.maximum(rows - columns, columns - rows)
        causal = as_bias(triangle(rows, columns, shift, upper=False), query.dtype)
    return attend(query, key, value, bias, causal, scale=scale).output.transpose([0, 2, 1, 3])


@register_lowering("dft", precise=True)
def dft(real: Tensor, imaginary: Tensor, inverse: bool) -> list[Tensor]:
    pairs = concat([real.unsqueeze(-1), imaginary.unsqueeze(-1)], real.rank)
    result = fourier(pairs, sizes.static(real.shape[-1], "transform's length"), False, inverse)
    return [result.at(real.rank, 0), result.at(real.rank, 1)]


@register_lowering("stft", precise=True)
def stft(x: Tensor, window: Tensor, n_fft: int, hop_length: int, **attrs: Any) -> Tensor:
    if attrs["win_length"] != n_fft:
        raise Unsupported("its window is shorter than n_fft", "pad the window with zeros")
    bins = short_time(x.unsqueeze(-1), n_fft, hop_length, window, attrs["onesided"]).move_axis(1, 2)
    return bins * n_fft**-0.5 if attrs["normalized"] else bins


register_lowerings({
    "dense": lambda x, weight, out_dtype: matmul_(x, weight, out_dtype, transpose_b=True),
    "bias_add": lambda x, bias, axis: x + bias.along(axis, x.rank),
    "outer": lambda a, b: a.along(0, 2) * b,
    "einsum": einsum,
})  # fmt: skip
