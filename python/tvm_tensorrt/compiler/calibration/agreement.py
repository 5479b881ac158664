"""How close an output is to its reference, over any number of samples."""

import math

import numpy as np


class Agreement:
    def __init__(self) -> None:
        self.gap = 0.0  # the largest difference; infinite where shapes, infinities or NaNs differ
        self.magnitude = 0.0  # the reference's largest
        self.is_exact = False  # the output is of integers or bools
        self._values = self._unequal = self._rows = self._agreeing = 0
        self._sums = np.zeros(3)  # of a * b, a * a and b * b

    def add(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        self.is_exact = theirs.dtype.kind in "biu"
        if ours.shape != theirs.shape:
            self.gap = math.inf
            return
        self._values += theirs.size
        self._unequal += int(np.count_nonzero(ours != theirs))
        a, b = ours.astype("float64"), theirs.astype("float64")
        if not self.is_exact and b.ndim and b.size and b.shape[-1] > 1:
            same = a.argmax(-1) == b.argmax(-1)
            self._rows += same.size
            self._agreeing += int(np.count_nonzero(same))
        finite = np.isfinite(a) & np.isfinite(b)
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            self.gap = math.inf
        a, b = a[finite], b[finite]
        self.gap = max(self.gap, float(np.abs(a - b).max(initial=0)))
        self.magnitude = max(self.magnitude, float(np.abs(b).max(initial=0)))
        self._sums += a @ b, a @ a, b @ b

    @property
    def error(self) -> float:
        """The largest difference over the largest magnitude, or the share of unequal integers."""
        if self.is_exact and self.gap < math.inf:
            return self._unequal / max(self._values, 1)
        return self.gap / max(self.magnitude, 1e-6)

    @property
    def noise(self) -> float:
        """The squared differences over the squared values, which is steadier than `error`."""
        if self.is_exact or self.gap == math.inf:
            return self.error
        mixed, ours, theirs = self._sums
        return float(max(ours - 2 * mixed + theirs, 0) / max(theirs, 1e-12))

    @property
    def cosine(self) -> float | None:
        """Of all the values as one vector. None for integers, and where the reference is zero."""
        mixed, ours, theirs = self._sums
        if self.is_exact or not theirs:
            return None
        return float(mixed / math.sqrt(ours) / math.sqrt(theirs)) if ours else 0.0

    @property
    def top1(self) -> float | None:
        """The share of rows, along the last axis, whose largest value is in the same place."""
        if self.is_exact:
            return 1 - min(self.error, 1)
        return self._agreeing / self._rows if self._rows else None
