"""What has to be true of sizes, where compiling cannot prove it.

The importer and the lowerings say what they rely on with ``require``. Whoever runs them collects
those conditions, and turns each into a guard that is checked on every call.
"""

import contextlib
import contextvars
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..errors import Misfit
from . import sizes
from .context import setting
from .sizes import Dim, Size

UNBOUNDED = 2**62  # stands for no limit where there has to be a number


@dataclass(frozen=True)
class Condition:
    """``low <= size <= high``, where None is no limit. ``message`` says what it means."""

    size: Dim
    low: int | None
    high: int | None
    message: str = field(compare=False)

    @property
    def limits(self) -> tuple[int, int]:
        return (
            -UNBOUNDED if self.low is None else self.low,
            UNBOUNDED if self.high is None else self.high,
        )

    def holds(self, values: Mapping[str, int]) -> bool:
        low, high = self.limits
        return low <= sizes.at([self.size], values)[0] <= high


@dataclass
class Conditions:
    """The conditions so far. Each is a fact for what comes after it, since it will be checked."""

    found: list[Condition] = field(default_factory=list)
    least: dict[Size, int] = field(default_factory=dict)  # of sizes with no plain number in them

    def add(self, condition: Condition) -> None:
        self.found.append(condition)
        for sign, limit in ((1, condition.low), (-1, condition.high)):
            if limit is not None:
                gap = (condition.size - limit) * sign
                self.least[gap - sizes.offset(gap)] = -sizes.offset(gap)


_current: contextvars.ContextVar[Conditions] = contextvars.ContextVar("conditions")


def collecting() -> contextlib.AbstractContextManager[Conditions]:
    """Collects what is required inside the block. The facts of an outer block hold there too."""
    return setting(_current, Conditions(least=dict(_current.get(Conditions()).least)))


def required() -> list[Condition]:
    """What has been required so far in the innermost block that collects."""
    return list(_current.get().found)


def at_most(a: Size, b: Size) -> bool:
    """True where ``a <= b`` is certain, or has been required."""
    if sizes.at_most(a, b):
        return True
    offset = sizes.offset(b - a)
    least = _current.get(Conditions()).least.get(b - a - offset)
    return least is not None and least + offset >= 0


def less(a: Size, b: Size) -> Size:
    return 0 if at_most(b, a) else 1 if at_most(a + 1, b) else sizes.less(a, b)


def minimum(a: Size, b: Size) -> Size:
    return a if at_most(a, b) else b if at_most(b, a) else sizes.minimum(a, b)


def maximum(a: Size, b: Size) -> Size:
    return b if at_most(a, b) else a if at_most(b, a) else sizes.maximum(a, b)


def require(size: Size, low: int | None, high: int | None, message: str) -> None:
    """Go on as if ``low <= size <= high``. A number outside those limits is refused at once."""
    low = None if low is None or at_most(low, size) else low
    high = None if high is None or at_most(size, high) else high
    if low is None and high is None:
        return
    if not isinstance(size, Dim):
        raise Misfit(message)
    _current.get(Conditions()).add(Condition(size, low, high, message))


def require_equal(a: Size, b: Size) -> None:
    if a != b:
        require(a - b, 0, 0, f"the sizes {a} and {b} do not match")


def require_same_shape(shape: Iterable[Size], wanted: Iterable[Size]) -> None:
    for a, b in zip(shape, wanted, strict=True):
        require_equal(a, b)
