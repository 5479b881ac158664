"""The discrete Fourier transform."""

import numpy as np

from ..errors import Unsupported
from ..ir.sizes import product, static
from ..ir.tensor import Tensor, constant
from .primitives import arange

_LONGEST_TRANSFORM = 4096


def fourier(x: Tensor, length: int, one_sided: bool, inverse: bool) -> Tensor:
    """The transform of (..., samples, 1 or 2) along the samples, as one matrix product.

    A real signal's spectrum is symmetric, so a one-sided one holds only its first half.
    """
    samples, parts = (static(size, "transform's length") for size in x.shape[-2:])
    if length > _LONGEST_TRANSFORM:
        raise Unsupported(
            f"its transform has {length} points, and the limit is {_LONGEST_TRANSFORM}"
        )
    is_real = one_sided and inverse
    bins = length // 2 + 1 if one_sided and not inverse else length
    turns = np.outer(np.arange(samples), np.arange(bins)) % length / length
    waves = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    if is_real:
        waves[1 : (length + 1) // 2] *= 2  # for their mirror images
    waves = np.stack([waves, 1j * waves][:parts], 1)
    matrix = np.stack([waves.real] if is_real else [waves.real, waves.imag], -1)
    flat = x.reshape((product(x.shape[:-2]), samples * parts))
    result = flat @ constant(matrix.reshape(samples * parts, -1), x.dtype)
    return result.reshape((*x.shape[:-2], *matrix.shape[2:]))


def short_time(x: Tensor, length: int, step: int, window: Tensor | None, one_sided: bool) -> Tensor:
    """The transform of each frame of (batch, samples, 1 or 2), as (batch, frames, bins, 2)."""
    starts = arange((x.shape[1] - length) // step + 1) * step
    frames = x.take(starts.unsqueeze(1) + arange(length), 1)
    if window is not None:
        frames = frames * window.unsqueeze(1)
    bins = fourier(frames, length, one_sided, False)
    # Models take the phase as atan(imaginary / real), and count on rounding noise to keep that from
    # being 0 / 0. A product can cancel exactly, so each real part gets a trace of the frame's sum.
    total = bins.narrow(bins.rank - 2, 0, 1).narrow(bins.rank - 1, 0, 1)
    return bins + total * constant(np.array([2.0**-60, 0]), bins.dtype)
