"""Whether two ways of running a model give the same outputs."""

import math
from collections.abc import Sequence

import numpy as np

# Of an output's largest magnitude. Each side rounds in its own way, through every layer.
TOLERANCES = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 5e-2}


def difference(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> float:
    """The worst output's difference; infinite where shapes, infinities or NaNs differ.

    For floats it is the largest gap over the largest magnitude, else the share of unequal values.
    """
    if len(ours) != len(theirs):
        return math.inf
    return max((_difference(a, b) for a, b in zip(ours, theirs, strict=True)), default=0.0)


def _difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.shape != theirs.shape:
        return math.inf
    if ours.size == 0:
        return 0.0
    if theirs.dtype.kind in "biu":
        return float(np.mean(ours != theirs))
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return math.inf
    gap = np.abs(a[finite] - b[finite]).max(initial=0)
    return float(gap / max(np.abs(b[finite]).max(initial=0), 1e-6))
