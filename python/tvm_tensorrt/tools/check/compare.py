"""Compares a library's results with plain TVM's and with those of the model's own framework."""

import functools
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...compiler.calibration.agreement import Agreement
from ...errors import Error
from ...hosts import api
from ...hosts.slicing import Slicer
from ...importers import Model
from ...ir.profiles import Profiles, as_list
from ...library import Library
from ...library.compiling import Progress
from ...library.inputs import ValueRanges, sample_inputs
from ...messages import gist
from ..bench.agreement import difference
from .tolerance import DEFAULTS, Tolerance, magnitude, rounding

TVM = "plain TVM"

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Comparison:
    reference: str
    output: str
    shape: tuple[int, ...]
    difference: float
    passed: bool
    inputs: Arrays = field(repr=False)
    cosine: float | None = None
    top1: float | None = None


@dataclass
class Outcome:
    comparisons: list[Comparison] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # why a reference did not run
    warnings: list[str] = field(default_factory=list)
    samples: int | None = None  # of a data set

    @property
    def failures(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if not comparison.passed]


def default_tolerance(model: Model, options: Mapping[str, Any]) -> Tolerance:
    operators = Slicer(model.module).program.operators
    types = {str(value.dtype) for operator in operators for value in operator.outputs}
    if options.get("use_fp16") or os.environ.get("TVM_TENSORRT_USE_FP16", "0") not in ("", "0"):
        types.add("float16")
    if options.get("use_tf32"):
        types.add("tf32")
    types |= {"float32", options.get("precision", "")}
    usual = [DEFAULTS[name] for name in DEFAULTS if name in types][-1]
    return usual.replaced(options["max_error"], None) if "max_error" in options else usual


def sample_cases(
    library: Library, ranges: Profiles, seed: int, values: ValueRanges
) -> list[Arrays]:
    """Seeded inputs: at the smallest, best and largest shapes where there are ranges."""
    if ranges:
        ends = dict.fromkeys(
            tuple((name, tuple(shapes[end])) for name, shapes in sorted(profile.items()))
            for profile in as_list(ranges)
            for end in range(3)
        )
        return [sample_inputs(library.inputs, dict(end), seed, values) for end in ends]
    shapes = {}
    for name, array in sample_inputs(library.inputs).items():
        bounds = library.bounds.get(name, [(0, None)] * array.ndim)
        shapes[name] = [
            max(low, min(size, high or size))
            for size, (low, high) in zip(array.shape, bounds, strict=True)
        ]
    return [sample_inputs(library.inputs, shapes, seed, values)]


def compare(
    model: Model,
    library: Library,
    cases: Sequence[Arrays],
    tolerance: Tolerance,
    progress: Progress,
    strict: bool = False,
) -> Outcome:
    """With `strict`, the tolerance holds even where the model amplifies rounding."""
    outcome = Outcome()
    references: dict[str, list[list[np.ndarray]]] = {}
    with progress("Running the offloaded model"):
        results = [library.run(case) for case in cases]

    def against(reference: str, run: Any) -> bool:
        try:
            references[reference] = [[*map(np.asarray, run([*case.values()]))] for case in cases]
        except Exception as error:
            outcome.skipped[reference] = gist(error)
            return False
        return True

    with progress(f"Compiling and running with {TVM}"):
        plain = functools.cache(lambda: api.build(model.module))
        against(TVM, lambda arrays: api.run(plain(), arrays))
    for framework in model.frameworks:
        with progress(f"Running with {framework.name}"):
            if against(framework.name, framework.run):
                break
    if not references:
        reasons = "".join(f"\n{name}: {why}" for name, why in outcome.skipped.items())
        raise Error(f"{model.path}: there is nothing to compare with{reasons}")
    amplified = set()
    for reference, expected in references.items():
        for number, (case, ours, theirs) in enumerate(zip(cases, results, expected, strict=True)):
            for index, ((name, array), wanted) in enumerate(zip(ours.items(), theirs, strict=True)):
                gap, passed = difference([array], [wanted]), tolerance.accepts(array, wanted)
                if not (passed or strict) and len(references) == 2:
                    both = (each[number][index] for each in references.values())
                    if passed := gap <= rounding(array, *both):
                        amplified.add(name)
                agreement = Agreement()
                agreement.add(array, wanted)
                figures = agreement.cosine, agreement.top1
                outcome.comparisons.append(
                    Comparison(reference, name, array.shape, gap, passed, case, *figures)
                )
    if not outcome.failures:
        outcome.warnings += _doubts(results[-1], amplified, tolerance)
    return outcome


def _doubts(outputs: Arrays, amplified: Container[str], tolerance: Tolerance) -> Iterator[str]:
    """Why an output's passing proves less than it seems to."""
    advice = "give real data with --inputs or --value-range"
    for name, array in outputs.items():
        if array.dtype.kind in "biu" or not array.size:
            continue
        if name in amplified:
            yield (
                f"{name!r} is outside the tolerance, but the two references differ about as much, "
                f"so the model amplifies rounding on these inputs; {advice}"
            )
        elif not np.isfinite(array).any():
            yield f"{name!r} has no finite value; {advice}"
        elif magnitude(array) < tolerance.absolute:
            yield f"{name!r} is within the absolute tolerance of 0; lower --atol, or {advice}"
