"""How close an output is to its reference, over any number of samples."""

import math
from collections.abc import Sequence

import numpy as np

FLOOR = 0.05  # Beside larger values, a smaller one may be all rounding.
_GAP = 200  # the ratio at which magnitudes fall into separate groups
_EVIDENCE = 5  # values lie below such a gap by chance once in 10 to this power
_OVER_MEDIAN, _OVER_SLICE = 16, 4
_SPARSE = 10


class Agreement:
    def __init__(self, floor: float = FLOOR) -> None:
        self.gap = 0.0  # the largest difference; infinite where shapes, infinities or NaNs differ
        self.is_exact = False  # the output is of integers or bools
        self._floor, self._magnitude = floor, 0.0
        self._values = self._unequal = self._telling = self._rows = self._agreeing = 0
        self._sums = np.zeros(5)  # of a * b, a * a, b * b; and on their scales, (a - b)^2 and b^2
        self._batches: list[tuple[float, float]] = []  # the error and the usual scale of each

    def add(self, ours: np.ndarray, theirs: np.ndarray) -> "Agreement":
        self.is_exact = theirs.dtype.kind in "biu"
        if ours.shape != theirs.shape:
            self.gap = math.inf
        if ours.shape != theirs.shape or not theirs.size:
            return self
        a, b = ours.astype("float64"), theirs.astype("float64")
        if self.is_exact:
            # A background of one value must not hide the few others.
            unequal = ours != theirs
            others = max(int((unequal | (b != np.median(b))).sum()), 1)
            self._values += b.size
            self._unequal += int(unequal.sum())
            self._telling += min(b.size, others * _SPARSE)
            return self
        if b.ndim and b.shape[-1] > 1:
            same = a.argmax(-1) == b.argmax(-1)
            self._rows += same.size
            self._agreeing += int(np.count_nonzero(same))
        finite, own = np.isfinite(a) & np.isfinite(b), scales(b, self._floor)
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            self.gap = math.inf
        a, b, usual, own = a[finite], b[finite], float(np.median(own)), own[finite]
        errors, values = np.abs(a - b) / own, b / own
        self.gap = max(self.gap, float(np.abs(a - b).max(initial=0)))
        self._magnitude = max(self._magnitude, float(np.abs(b).max(initial=0)))
        self._sums += a @ b, a @ a, b @ b, errors @ errors, values @ values
        self._batches.append((errors.max(initial=0), usual))
        return self

    @property
    def error(self) -> float:
        """The largest error over its value's scale, or the share of unequal integers."""
        if self.is_exact or self.gap == math.inf:
            return self.gap or self._unequal / max(self._telling, 1)
        errors, usual = np.reshape(self._batches, (-1, 2)).T
        # Batches that are alike share their scale.
        return float((errors * (usual / scales(usual, 0))).max(initial=0))

    @property
    def overall(self) -> float:
        """The same over the output's largest magnitude, or among all of its integers."""
        if self.is_exact:
            return self.gap or self._unequal / max(self._values, 1)
        return self.gap / max(self._magnitude, 1e-6)

    @property
    def noise(self) -> float:
        """The squared errors over the squared values, which is steadier than `error`."""
        if self.is_exact or self.gap == math.inf:
            return self.error
        return float(self._sums[3] / max(self._sums[4], 1e-12))

    @property
    def cosine(self) -> float | None:
        """Of all the values as one vector. None for integers, and where the reference is zero."""
        mixed, ours, theirs = self._sums[:3]
        if self.is_exact or not theirs:
            return None
        return float(mixed / math.sqrt(ours) / math.sqrt(theirs)) if ours else 0.0

    @property
    def top1(self) -> float | None:
        """The share of rows, along the last axis, whose largest value is in the same place."""
        if self.is_exact:
            return 1 - min(self.overall, 1)
        return self._agreeing / self._rows if self._rows else None


def difference(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], floor: float = FLOOR
) -> float:
    """The worst output's error; infinite where shapes, infinities or NaNs differ."""
    if len(ours) != len(theirs):
        return math.inf
    pairs = zip(ours, theirs, strict=True)
    return max((Agreement(floor).add(*pair).error for pair in pairs), default=0.0)


def scales(reference: np.ndarray, floor: float = FLOOR) -> np.ndarray:
    """For each value, the magnitude against which its error is judged.

    Rounding errs in proportion to what was summed, even where the sum is near 0. So where values
    are alike, the scale is the largest of them. It is less for those that are clearly of another
    kind than the largest: logits beside a mask of -1e9, or scores beside coordinates.
    """
    values = np.nan_to_num(reference.astype(np.float64), posinf=0, neginf=0)
    own = np.abs(values)
    distinct = np.unique(own[own > 0])
    if not distinct.size:
        return np.full(own.shape, 1e-6)
    gaps = np.diff(np.log10(distinct))
    is_end = (gaps >= math.log10(_GAP)) & (gaps * np.arange(1, distinct.size) >= _EVIDENCE)
    groups = np.split(distinct, np.flatnonzero(is_end) + 1)
    tops, medians = np.array([(group[-1], group[group.size // 2]) for group in groups]).T
    group = np.searchsorted(tops, own)
    result = np.minimum(tops[group], _OVER_MEDIAN * np.maximum(own, medians[group]))
    for axis in range(own.ndim):
        result = np.minimum(result, _OVER_SLICE * _slice_tops(values, axis))
    return np.maximum(result, min(floor, distinct[-1]))


def _slice_tops(values: np.ndarray, axis: int) -> np.ndarray | float:
    """The largest magnitude at each place along an axis, where enough values vouch for it."""
    others = tuple(i for i in range(values.ndim) if i != axis)
    places = values.shape[axis]
    least = max(4, math.log2(places))
    if places == 1 or values.size < least * places:
        return math.inf
    low, high = values.min(others, keepdims=True), values.max(others, keepdims=True)
    tops = np.maximum(high, -low)
    # Where rows nearly repeat one another, a small value is small in all of them by one chance.
    if np.mean(high - low >= tops / 4) < 0.5:
        return math.inf
    counts = np.count_nonzero(values, others, keepdims=True)
    return np.where(counts >= max(least, values.size / places / 2), tops, math.inf)
