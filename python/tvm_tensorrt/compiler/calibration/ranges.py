"""What is kept of a tensor's values, in constant memory, and the range that each method picks."""

import numpy as np

_SHIFT = 16  # A bin is a magnitude's leading bits: 128 bins for each power of two.
_EDGES = (np.arange(0x7F80 + 1, dtype="uint32") << _SHIFT).view("float32").astype("float64")
_STEPS = 127
_PERCENTILE = 0.99999
_NEAR_THE_LEAST = 1.5
_FEW_VALUES = 100_000
_ENTROPY_BINS = 2048


class Statistics:
    """The result does not depend on the order of the samples, or on how they are batched."""

    def __init__(self, axis: int | None = None) -> None:
        """With `axis`, each channel also has its `peaks` and its mean square, `power`."""
        self.axis = axis
        self.largest = 0.0
        self.peaks = self._squares = np.zeros(1)
        self._counts = np.zeros(len(_EDGES) - 1, "int64")

    @property
    def count(self) -> int:
        return int(self._counts.sum())

    @property
    def power(self) -> np.ndarray:
        return self._squares * len(self._squares) / self.count

    @property
    def headroom(self) -> float:
        """The largest of a few values is soon passed by new ones."""
        return 1.2 if self.count < _FEW_VALUES else 1.0

    def add(self, values: np.ndarray) -> None:
        """They must be finite."""
        sizes = np.abs(values, dtype="float32")
        self.largest = max(self.largest, float(sizes.max(initial=0)))
        bins = sizes.ravel("K").view("uint32") >> _SHIFT
        self._counts += np.bincount(bins, minlength=len(self._counts))
        if self.axis is not None and sizes.size:
            rows = np.moveaxis(sizes, self.axis, -1).reshape(-1, sizes.shape[self.axis])
            self.peaks = np.maximum(self.peaks, rows.max(0))
            self._squares = self._squares + np.square(rows, dtype="float64").sum(0)

    def range(self, method: str) -> float:
        """The magnitude past which values are clipped."""
        if method == "max" or not self._counts[1:].any():
            return self.largest
        if method == "mse":
            return float(self._mse())
        choose = {"percentile": self._percentile, "entropy": self._entropy}
        return min(float(choose[method]()), self.largest)

    def noise(self, limit: float) -> float:
        """The mean squared error of int8 with this range."""
        used = np.flatnonzero(self._counts)
        sizes = np.minimum((_EDGES[used] + _EDGES[used + 1]) / 2, self.largest)
        inside = np.minimum(sizes**2, (limit / _STEPS) ** 2 / 12)
        errors = np.where(sizes > limit, (sizes - limit) ** 2, inside)
        return float(errors @ self._counts[used] / self.count)

    def _mse(self) -> float:
        """Clipping makes rare but large errors, so it has to gain clearly on a wider range."""
        limits = self.largest * self.headroom * np.exp2(np.linspace(0, -6, 97))
        errors = np.array([self.noise(limit) for limit in limits])
        return limits[np.argmax(errors <= _NEAR_THE_LEAST * errors.min())]

    def _percentile(self) -> float:
        below = np.cumsum(self._counts[1:])  # Zeros are exact at any range.
        return _EDGES[np.searchsorted(below, _PERCENTILE * below[-1]) + 2]

    def _entropy(self) -> float:
        """The range at which the quantized distribution diverges least from the clipped one."""
        edges = np.linspace(0, self.largest, _ENTROPY_BINS + 1)
        own = np.minimum(_EDGES[1:], np.nextafter(self.largest, np.inf))
        below = np.interp(edges, own, np.concatenate([[0], np.cumsum(self._counts[1:])]))
        below[-1] = self._counts[1:].sum()
        counts = np.diff(below)
        counts[0] = counts[1]  # A spike at zero says nothing about the range.

        def divergence(end: int) -> float:
            clipped = np.append(counts[: end - 1], counts[end - 1 :].sum())
            levels, used = np.arange(end) * (_STEPS + 1) // end, clipped > 0
            spread = np.bincount(levels, counts[:end]) / np.maximum(np.bincount(levels, used), 1)
            p, q = clipped[used], np.maximum(spread[levels][used], 1e-6)
            return float(p @ np.log(p / p.sum() / (q / q.sum())) / p.sum())

        return edges[min(range(_ENTROPY_BINS, _STEPS, -8), key=divergence)]
