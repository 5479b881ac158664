"""Arithmetic on dimensions that is the same whether or not they are known.

A size is an ``int`` or a ``Dim``: a polynomial over symbols, quotients, minima and maxima. A
symbol stands for a dimension of a tensor that arrives at run time, so it is from 0 to ``LARGEST``.
Every simplification here holds for all such values. What holds only for some is a condition.

A factor may also be the rounding of a ``Real``, as in ``round(h * 0.7)``: see float_sizes.py.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ..errors import FIX_SHAPES, Unsupported

LARGEST = 2**31 - 1  # TensorRT's limit on a dimension
_TRIALS = 12  # values of each symbol, at which a claim is tried before a proof is sought
_SPLITS = 8  # how many cases deep a proof may go
_ON_NUMBERS: dict[str, Callable[[int, int], int]] = {
    "min": min, "max": max, "div": lambda a, b: a // (b or 1),
}  # fmt: skip
ROUNDINGS = ("floor", "ceil", "round")  # from a float to a size; halves go to the even number
# What IEEE 754 rounds exactly, so that every machine gets the same. `float32` converts a size.
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    name: getattr(np, name.replace("round", "rint"))
    for name in ("float32", "add", "subtract", "multiply", "divide", "minimum", "maximum", "sqrt",
                 "where", *ROUNDINGS)
}  # fmt: skip


@dataclass(frozen=True)
class Atom:
    """A factor that does not expand: a ``symbol``, a floored ``div``, ``min``, ``max``, or one of
    the ``ROUNDINGS``."""

    kind: str
    operands: tuple[Any, ...]

    @functools.cached_property
    def text(self) -> str:
        if self.kind == "symbol":
            return self.operands[0]
        return f"{self.kind}({', '.join(map(str, self.operands))})"

    @functools.cached_property
    def trials(self) -> list[Any]:
        if self.kind == "symbol":
            draws = random.Random(self.text).choices([0, 1, 2, 3, 7, 50, 5001], k=_TRIALS - 3)
            return [0, 1, 100_003, *draws]
        rows = zip(*map(_trials, self.operands), strict=True)
        if self.kind in _ON_FLOATS:
            return [in_float32(self.kind, *row) for row in rows]
        return [functools.reduce(_ON_NUMBERS[self.kind], row) for row in rows]


class Real(Atom):
    """A float32 that is computed from sizes. Its operands are floats and such, in the model's own
    order, since each step rounds. So it has none of a size's arithmetic."""

    def __repr__(self) -> str:
        return self.text


Terms: TypeAlias = dict[tuple[Atom, ...], int]


class Dim:
    """A size known only at run time. ``==`` compares forms; ``at_most`` compares values."""

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: [a.text for a in term[0]]))
        self._hash = hash(tuple(self.terms.items()))

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is a bare one."""
        (factors, count), *rest = self.terms.items()
        return factors[0] if not rest and count == 1 and len(factors) == 1 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self._hash == other._hash and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return " + ".join(
            "*".join([str(count)] * (count != 1 or not factors) + [a.text for a in factors])
            for factors, count in reversed(self.terms.items())
        ).replace("+ -", "- ")

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, Dim | Integral):
            return NotImplemented
        terms = dict(self.terms)
        for factors, count in _terms(other).items():
            terms[factors] = terms.get(factors, 0) + count
        return _size(terms)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, Dim | Integral):
            return NotImplemented
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                factors = tuple(sorted(left + right, key=lambda atom: atom.text))
                terms[factors] = terms.get(factors, 0) + a * b
        return _size(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        if not isinstance(other, Dim | Integral):
            return NotImplemented
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self


Size: TypeAlias = int | Dim
Shape: TypeAlias = tuple[Size, ...]


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Dim) else {(): int(size)}


def _size(terms: Terms) -> Size:
    terms = {factors: count for factors, count in terms.items() if count}
    return Dim(terms) if any(terms) else terms.get((), 0)


def _bare(kind: str, *operands: Any) -> Dim:
    return Dim({(Atom(kind, operands),): 1})


def _atom(size: Size, kind: str) -> Atom | None:
    atom = size.atom if isinstance(size, Dim) else None
    return atom if atom and atom.kind == kind else None


def symbol(name: str) -> Dim:
    return _bare("symbol", name)


def symbol_name(size: Size) -> str | None:
    """The name of a bare symbol, and None for any other size."""
    atom = _atom(size, "symbol")
    return atom.operands[0] if atom else None


def as_real(x: Any) -> Real | float:
    """A size or a number as float32."""
    if isinstance(x, Dim):
        return Real("float32", (x,))
    return x if isinstance(x, Real) else float(np.float32(x))


def in_float32(operation: str, *operands: Any) -> Any:
    """One step on sizes, numbers or Reals. A rounding gives a size: 0 for what is not finite."""
    reals: tuple[Any, ...] = tuple(map(as_real, operands))
    if operation == "float32":
        return reals[0]
    if any(isinstance(x, Real) for x in reals):
        return _bare(operation, *reals) if operation in ROUNDINGS else Real(operation, reals)
    with np.errstate(all="ignore"):
        value = float(_ON_FLOATS[operation](*map(np.float32, reals)))
    return value if operation not in ROUNDINGS else int(value) if math.isfinite(value) else 0


def _exact_quotient(a: Size, b: Size) -> Size | None:
    """Long division of polynomials; None where it leaves a remainder."""

    def leading(size: Size) -> tuple[tuple[Atom, ...], int]:
        return max(_terms(size).items(), key=lambda t: (len(t[0]), [x.text for x in t[0][::-1]]))

    divisor, scale = leading(b)
    quotient: Size = 0
    while a != 0:
        factors, count = leading(a)
        rest = list(factors)
        for atom in divisor:
            if atom not in rest:
                return None
            rest.remove(atom)
        if count % scale:
            return None
        step = _size({tuple(rest): count // scale})
        quotient, a = quotient + step, a - step * b
    return quotient


def _divide(a: Size, b: Size) -> Size:
    if b == 0:
        raise ZeroDivisionError("a size is divided by zero")
    if (exact := _exact_quotient(a, b)) is not None:
        return exact
    if isinstance(b, Dim):
        # TVM works out sizes before any check of them, so a divisor of 0 must not stop it.
        return _bare("div", a, maximum(b, 1) if at_most(0, b) else b)
    if b < 0:
        return -a // -b
    whole = _size({f: n // b for f, n in _terms(a).items() if not f or n % b == 0})
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *(n for f, n in rest.terms.items() if f))
    rest, b = _size({f: n // common for f, n in rest.terms.items()}), b // common
    if (inner := _atom(rest - offset(rest), "div")) and isinstance(inner.operands[1], int):
        top, bottom = inner.operands
        return whole + (top + offset(rest) * bottom) // (bottom * b)
    return whole + _bare("div", rest, b)


def _float_bounds(kind: str, spans: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Each step rises or falls with each operand, so it is least and greatest at their ends."""
    if kind == "sqrt":
        spans = [(max(spans[0][0], 0), spans[0][1])]
    corners = [in_float32(kind, *corner) for corner in itertools.product(*spans)]
    has_pole = kind == "divide" and spans[1][0] <= 0 <= spans[1][1]
    if has_pole or not all(map(math.isfinite, itertools.chain(corners, *spans))):
        return (-(2**63), 2**63) if kind in ROUNDINGS else (-math.inf, math.inf)
    return min(corners), max(corners)


@functools.lru_cache(maxsize=4096)
def _atom_bounds(atom: Atom, most: int) -> tuple[int, int]:
    if atom.kind == "symbol":
        return 0, most
    if atom.kind in _ON_FLOATS:
        return _float_bounds(atom.kind, [bounds(x, most) for x in atom.operands])
    lows, highs = zip(*(bounds(size, most) for size in atom.operands), strict=True)
    if atom.kind != "div":
        pick = min if atom.kind == "min" else max
        return pick(lows), pick(highs)
    tops = (lows[0], highs[0])
    if lows[1] >= 0:
        corners = [top // max(bottom, 1) for top in tops for bottom in (lows[1], highs[1])]
    else:
        corners = [*tops, -tops[0], -tops[1]]
    return min(corners), max(corners)


def bounds(size: Size | Real | float, most: int = LARGEST) -> tuple[Any, Any]:
    """An interval that holds every value of ``size``, if no symbol is over ``most``."""
    if not isinstance(size, Dim):
        return _atom_bounds(size, most) if isinstance(size, Real) else (size, size)
    low = high = 0
    for factors, count in _terms(size).items():
        ends = [count]
        for atom in factors:
            ends = [a * b for a in ends for b in _atom_bounds(atom, most)]
            ends = [min(ends), max(ends)]
        low, high = low + ends[0], high + ends[-1]
    return low, high


def _trials(size: Size | Real | float) -> list[Any]:
    if not isinstance(size, Dim):
        return size.trials if isinstance(size, Real) else [size] * _TRIALS
    rows = [[[count] * _TRIALS, *(a.trials for a in term)] for term, count in _terms(size).items()]
    products = [map(math.prod, zip(*row, strict=True)) for row in rows]
    return [sum(column) for column in zip(*products, strict=True)]


@functools.lru_cache(maxsize=16384)
def _is_not_negative(size: Size, splits: int) -> bool:
    """Proves it by intervals, after putting each operand of a minimum or maximum in its place."""
    if bounds(size)[0] >= 0:
        return True
    if not splits or min(_trials(size)) < 0:
        return False
    terms = [(f[0], n) for f, n in _terms(size).items() if len(f) == 1 and f[0].kind in _ON_NUMBERS]
    if not terms:
        return False

    def needs_all(term: tuple[Atom, int]) -> bool:
        return term[0].kind == ("min" if term[1] > 0 else "max")

    atom, count = max(terms, key=lambda term: (needs_all(term), len(term[0].text)))
    rest = size - Dim({(atom,): count})
    if atom.kind != "div":
        cases = (_is_not_negative(rest + count * x, splits - 1) for x in atom.operands)
        return all(cases) if needs_all((atom, count)) else any(cases)
    top, bottom = atom.operands
    if isinstance(bottom, Dim):
        return False
    worst = top - bottom + 1 if count > 0 else top
    return _is_not_negative(rest * bottom + count * worst + bottom - 1, splits - 1)


def at_most(a: Size, b: Size) -> bool:
    """True where ``a <= b`` is certain."""
    gap = b - a
    return _is_not_negative(gap, _SPLITS) if isinstance(gap, Dim) else gap >= 0


def _extreme(kind: str, beats: Callable[[Size, Size], bool], sizes: Iterable[Size]) -> Size:
    kept: list[Size] = []
    for size in sizes:
        atom = _atom(size, kind)
        for one in atom.operands if atom else [size]:
            if not any(beats(other, one) for other in kept):
                kept = [other for other in kept if not beats(one, other)] + [one]
    return kept[0] if len(kept) == 1 else _bare(kind, *sorted(kept, key=str))


def minimum(*sizes: Size) -> Size:
    return _extreme("min", at_most, sizes)


def maximum(*sizes: Size) -> Size:
    return _extreme("max", lambda a, b: at_most(b, a), sizes)


def without_flag(size: Size) -> tuple[Size, Size]:
    """``n`` and ``min(..., 1)`` from their product, if neither is negative; else the size and 1."""
    for factors in _terms(size):
        for atom in factors:
            flag = Dim({(atom,): 1})
            if atom.kind == "min" and bounds(flag) == (0, 1):
                rest = _exact_quotient(size, flag)
                if isinstance(rest, Dim) and at_most(0, rest):
                    return rest, flag
    return size, 1


def less(a: Size, b: Size) -> Size:
    """1 where ``a < b``, else 0. Truth values are such sizes throughout."""
    if at_most(b, a):
        return 0
    return minimum(maximum(b - a, 0), 1)


def equal(a: Size, b: Size) -> Size:
    return 1 - less(a, b) - less(b, a)


def choose(truth: Size, then: Size, otherwise: Size) -> Size:
    return otherwise + truth * (then - otherwise)


def truncating_divide(a: Size, b: Size) -> Size:
    """The quotient rounded toward zero, for a positive ``b`` or a number."""
    if isinstance(b, int) and b < 0:
        return truncating_divide(-a, -b)
    if (exact := _exact_quotient(a, b)) is not None:
        return exact
    above, below = maximum(a, 0), maximum(-a, 0)
    return above // b if at_most(below + 1, b) else above // b - below // b


def offset(size: Size) -> int:
    """The term of a size that is a plain number."""
    return _terms(size).get((), 0)


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)  # type: ignore[type-var]


def is_static(sizes: Iterable[Size]) -> bool:
    return not any(isinstance(size, Dim) for size in sizes)


def static(size: Size, what: str) -> int:
    """A size that an operator has to know while compiling."""
    if isinstance(size, Dim):
        raise Unsupported(f"its {what} ({size}) is unknown until run time", FIX_SHAPES)
    return size


def evaluate(
    size: Size | Real | float,
    lookup: Callable[[str], Any],
    functions: Mapping[str, Callable[[Any, Any], Any]] = {},
    number: Callable[[int], Any] = int,
    floats: Callable[..., Any] = in_float32,
) -> Any:
    """Compute a size from its symbols, in any type.

    ``number`` makes that type's constants. ``functions`` gives its ``add``, ``mul``, ``div``,
    ``min`` and ``max``, where Python's operators will not do. ``floats`` takes the name of a step
    in float32 and its operands, as `in_float32` does. A Python float comes only to ``float32``.
    """
    combine = {
        "add": operator.add, "mul": operator.mul, "div": operator.floordiv,
        "min": minimum, "max": maximum, **functions,
    }  # fmt: skip

    def of_atom(atom: Atom) -> Any:
        if atom.kind == "symbol":
            return lookup(atom.text)
        if atom.kind in _ON_FLOATS:
            return floats(atom.kind, *map(of_size, atom.operands))
        return functools.reduce(combine[atom.kind], map(of_size, atom.operands))

    def of_term(factors: tuple[Atom, ...], count: int) -> Any:
        scale = [number(count)] if count != 1 or not factors else []
        return functools.reduce(combine["mul"], [*map(of_atom, factors), *scale])

    def of_size(size: Size | Real | float) -> Any:
        if isinstance(size, Real | float):
            return of_atom(size) if isinstance(size, Real) else floats("float32", size)
        return functools.reduce(combine["add"], itertools.starmap(of_term, _terms(size).items()))

    return of_size(size)


def at(shape: Iterable[Size], values: Mapping[str, int]) -> list[int]:
    """A shape where its symbols have these values."""
    return [evaluate(size, values.__getitem__, _ON_NUMBERS) for size in shape]


def atoms(sizes: Iterable[Any]) -> set[Atom]:
    """Those that these sizes and Reals are made of, at any depth."""
    found: set[Atom] = set()
    for size in sizes:
        if isinstance(size, Dim | Real):
            for atom in itertools.chain(*size.terms) if isinstance(size, Dim) else [size]:
                found |= {atom} if atom.kind == "symbol" else {atom, *atoms(atom.operands)}
    return found


def symbols(sizes: Iterable[Any]) -> set[str]:
    """The names of the symbols among these sizes."""
    return {atom.text for atom in atoms(sizes) if atom.kind == "symbol"}


def uses_floats(size: Size) -> bool:
    return any(isinstance(atom, Real) for atom in atoms([size]))


def to_json(size: Size | Real) -> Any:
    if not isinstance(size, Dim):
        return _atom_to_json(size) if isinstance(size, Real) else size
    return symbol_name(size) or [
        [count, *(a.text if a.kind == "symbol" else _atom_to_json(a) for a in factors)]
        for factors, count in size.terms.items()
    ]


def _atom_to_json(atom: Atom) -> dict[str, Any]:
    return {atom.kind: [to_json(operand) for operand in atom.operands]}


def from_json(data: Any) -> Any:
    if isinstance(data, str):
        return symbol(data)
    if isinstance(data, dict):
        ((kind, operands),) = data.items()
        return (in_float32 if kind in _ON_FLOATS else _bare)(kind, *map(from_json, operands))
    if isinstance(data, list):
        return sum(product(map(from_json, term)) for term in data)
    return data
