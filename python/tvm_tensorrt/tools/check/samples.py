"""Makes up inputs that exercise a model. Only a reference is asked what they do to it."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...errors import ModelError
from ...ir.profiles import Profiles, as_list
from ...ir.program import nested
from ...ir.specs import by_input_name
from ...library import Library
from ...library.indices import IndexSupply, index_limits, is_mask
from ...library.inputs import ValueRanges, sample_inputs
from ...library.ranges import usual_shapes
from .runners import Arrays, Runners
from .tolerance import why_blank

# Of the runs that go through the rest of a table: their number, and their multiplications.
_MOST_RUNS, _MOST_WORK = 4096, 2e10

# What is done to the floats, in turn, while an output is empty, not finite or saturated.
_VARIANTS: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda x: np.abs(x) % 1,
    lambda x: x * 4,
    lambda x: x / 16,
    lambda x: 1 + np.abs(x),
    lambda x: x * 16,
    lambda x: np.abs(x) % 1 * 255,
    lambda x: x * 256,
    lambda x: -1 - np.abs(x) * 16,
    lambda x: x / 1024,
    lambda x: x * 4096,
]


def sample_cases(
    runners: Runners, seed: int, values: ValueRanges
) -> tuple[list[Arrays], list[str]]:
    """Seeded inputs, and warnings of what they leave untried."""
    library = runners.library
    values = by_input_name(values, [spec.name for spec in library.inputs])
    masks = {spec.name for spec in library.inputs if is_mask(spec.name, spec.dtype)} - {*values}
    supply, cases = IndexSupply(seed), []
    widest: tuple[Arrays, dict[str, int]] = ({}, {})
    for shapes in _shapes(library, runners.options.get("shape_ranges")):
        plain = sample_inputs(library.inputs, shapes, seed, values)
        plain |= {name: _mask(plain[name]) for name in masks}
        limits = index_limits(runners.program, plain, runners.run, values)
        case = supply.fill(plain, limits)
        if limits and runners.try_run(case) is None:
            case, limits = plain, {}  # The indices depend on one another.
        cases.append(case)
        if _count(case, limits) > _count(*widest):
            widest = case, limits

    usual = max(cases, key=lambda case: (all(x.size for x in case.values()), -_count(case, case)))
    flags = {name: ~x for name, x in usual.items() if _is_flag(x) and name not in values}
    if flags and runners.try_run(usual | flags) is not None:
        cases.append(usual | flags)
    cases += _enlivening(runners, cases, {*values, *widest[1], *masks})

    case, limits = widest
    warnings, accepts = [], runners.tolerance.accepts
    for other in _rest_of_tables(runners, supply, case, limits):
        expected = runners.try_run(other)
        if expected and not all(map(accepts, library.run(other).values(), expected)):
            return [*cases, other], []
    for name, limit in limits.items():
        if left := supply.left(name, limit):
            warnings.append(
                f"{name!r} took {limit - left} of its {limit} values, from all over its range; "
                "another --seed tries others"
            )
    return cases, warnings


def _shapes(library: Library, ranges: Profiles | None) -> list[dict[str, Any]]:
    """The smallest, best and largest where there are ranges."""
    if ranges:
        ends = dict.fromkeys(
            tuple((name, tuple(shapes[end])) for name, shapes in sorted(profile.items()))
            for profile in as_list(ranges)
            for end in range(3)
        )
        return [*map(dict, ends)]
    return [usual_shapes(library.inputs, library.bounds, {}, batch=2)]


def _count(case: Arrays, names: Iterable[str]) -> int:
    return sum(case[name].size for name in names)


def _mask(x: np.ndarray) -> np.ndarray:
    """Of 0 and 1. Where it has room, each row shows its first place, and some place is hidden."""
    mask = np.array(x > 0)
    if mask.size and mask.ndim and mask.shape[-1] > 1:
        mask[..., 0] = True
        mask.flat[-1] &= not mask.all()
    return mask.astype(x.dtype)


def _is_flag(x: np.ndarray) -> bool:
    """Whether it is too short to hold both of its values, and is no mask over a sequence."""
    return x.dtype == bool and x.ndim < 2 and len(np.unique(x)) == 1


def _enlivening(runners: Runners, cases: list[Arrays], fixed: set[str]) -> Iterator[Arrays]:
    """Further cases, each of which gives values to an output that had none worth comparing."""
    blank = set(runners.varying)
    for case in cases:
        blank -= _lively(runners, case) if blank else set()
    last = cases[-1]
    floats = [name for name, x in last.items() if "float" in x.dtype.name and name not in fixed]
    for change in _VARIANTS if floats else ():
        if not blank:
            return
        with np.errstate(over="ignore"):
            case = last | {n: np.asarray(change(last[n]), last[n].dtype) for n in floats}
        if found := blank & _lively(runners, case):
            with contextlib.suppress(ModelError):  # It may keep more boxes than there is room for.
                runners.library.run(case)
                blank -= found
                yield case


def _lively(runners: Runners, case: Arrays) -> set[int]:
    results = runners.try_run(case) or ()
    return {index for index, x in enumerate(results) if not why_blank(x, made_up=True)}


def _rest_of_tables(
    runners: Runners, supply: IndexSupply, case: Arrays, limits: dict[str, int]
) -> Iterator[Arrays]:
    operators = [op for op in nested(runners.program.operators) if op.kind != "take"]
    weights = sum(v.data.size for op in operators for v in op.inputs if v.data is not None)
    work = (weights + 10_000) * max((x.size for x in case.values()), default=0)
    sizes = {name: case[name].size for name in limits if case[name].size}
    runs = (math.ceil(supply.left(name, limits[name]) / size) for name, size in sizes.items())
    for _ in range(min(max(runs, default=0), _MOST_RUNS, int(_MOST_WORK // max(work, 1)))):
        yield supply.fill(case, limits)
