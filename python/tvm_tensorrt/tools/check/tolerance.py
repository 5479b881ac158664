"""How far a result may be from its reference."""

import math
from dataclasses import dataclass

import numpy as np

from ..bench.agreement import difference


@dataclass(frozen=True)
class Tolerance:
    """Errors may reach `absolute`, or `relative` times the output's largest magnitude.

    For integers, `relative` is the share of values that may differ.
    """

    relative: float
    absolute: float

    def accepts(self, ours: np.ndarray, theirs: np.ndarray) -> bool:
        gap = difference([ours], [theirs])
        if gap <= self.relative:
            return True
        if theirs.dtype.kind in "biu" or gap == math.inf:
            return False
        finite = np.isfinite(theirs)
        return magnitude(ours[finite].astype("float64") - theirs[finite]) <= self.absolute

    def replaced(self, relative: float | None, absolute: float | None) -> "Tolerance":
        """With the user's values. A stricter relative one alone tightens the absolute one too."""
        if relative is None:
            relative = self.relative
        return Tolerance(
            relative, min(self.absolute, relative / 10) if absolute is None else absolute
        )


# By the narrowest type that the model computes in, the strictest first.
DEFAULTS = {
    "float32": Tolerance(1e-4, 1e-5),
    "tf32": Tolerance(1e-2, 1e-3),
    "float16": Tolerance(2e-2, 1e-3),
    "bfloat16": Tolerance(1e-1, 1e-2),
    "int8": Tolerance(0.2, 1e-2),
    "fp8": Tolerance(0.2, 1e-2),
    "int4": Tolerance(0.4, 1e-2),
}

_MOST_ROUNDING = 1e-2


def magnitude(array: np.ndarray) -> float:
    """The largest among the finite values."""
    values = array.astype("float64")
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def rounding(ours: np.ndarray, plain: np.ndarray, framework: np.ndarray) -> float:
    """The relative difference that rounding alone explains, judged by the two references.

    Where a model amplifies rounding, all three results scatter. A fault of offloading leaves the
    references together instead, and one of importing leaves our result with plain TVM's.
    """
    spread = difference([plain], [framework])
    if framework.dtype.kind in "biu" or not spread <= _MOST_ROUNDING:
        return 0.0
    return min(4 * spread, _MOST_ROUNDING) if difference([ours], [plain]) >= spread / 4 else 0.0
