"""Compares a library's results with plain TVM's and with those of the model's own framework."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...compiler.calibration.agreement import Agreement
from ...ir.program import Program
from ...library import Library
from ...library.compiling import Progress
from ...messages import gist
from ..bench.agreement import why_blank
from .references import TVM, Arrays, References
from .tolerance import DEFAULTS, Tolerance, rounding

_IMPLIED = {"use_tf32": "tf32", "use_bf16": "bfloat16"}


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
    unproven: dict[str, str] = field(default_factory=dict)  # why an output's passing says nothing
    samples: int | None = None  # of a data set

    @property
    def failures(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if not comparison.passed]


def uses_fp16(options: Mapping[str, Any]) -> bool:
    is_set = os.environ.get("TVM_TENSORRT_USE_FP16", "0") not in ("", "0")
    return bool(options.get("use_fp16") or is_set) and not options.get("use_bf16")


def default_tolerance(program: Program, options: Mapping[str, Any]) -> Tolerance:
    types = {str(value.dtype) for operator in program.operators for value in operator.outputs}
    if uses_fp16(options):
        types.add("float16")
    types |= {type_ for key, type_ in _IMPLIED.items() if options.get(key)}
    types |= {"float32", options.get("precision", "")}
    usual = [DEFAULTS[name] for name in DEFAULTS if name in types][-1]
    if "max_error" not in options:
        return usual
    on_own_scale = max(usual.on_own_scale, 2 * options["max_error"])
    return replace(usual.replaced(options["max_error"], None), on_own_scale=on_own_scale)


def compare(
    runs: References,
    library: Library,
    cases: Sequence[Arrays],
    tolerance: Tolerance,
    progress: Progress,
    strict: bool = False,
    made_up: bool = False,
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
        against(TVM, runs.plain)
    for framework in runs.model.frameworks:
        with progress(f"Running with {framework.name}"):
            if against(framework.name, framework.run):
                break
    if not references:
        raise runs.none_ran(outcome.skipped)
    amplified: dict[str, None] = {}
    evidence = Evidence(tolerance, made_up)
    for reference, expected in references.items():
        for number, (case, ours, theirs) in enumerate(zip(cases, results, expected, strict=True)):
            for index, ((name, array), wanted) in enumerate(zip(ours.items(), theirs, strict=True)):
                gap, passed = tolerance.difference(array, wanted), tolerance.accepts(array, wanted)
                evidence.add(name, wanted, gap)
                if not (passed or strict) and len(references) == 2:
                    both = (each[number][index] for each in references.values())
                    if passed := gap <= rounding(array, *both):
                        amplified[name] = None
                agreement = Agreement()
                agreement.add(array, wanted)
                figures = agreement.cosine, agreement.top1
                outcome.comparisons.append(
                    Comparison(reference, name, array.shape, gap, passed, case, *figures)
                )
    if not outcome.failures:
        evidence.conclude(outcome, runs)
        outcome.warnings += (
            f"{name!r} is outside the tolerance, but the two references differ about as much, so "
            "the model amplifies rounding on these inputs; give real data with --inputs or "
            "--value-range"
            for name in amplified
        )
    return outcome


class Evidence:
    """Notes whether each output ever had values that a wrong library would have got wrong."""

    def __init__(self, tolerance: Tolerance, made_up: bool = False) -> None:
        self._tolerance, self._made_up = tolerance, made_up
        self._blank: dict[str, str] = {}
        self._whole: set[str] = set()  # of integers, for which 0 may be a class like any other

    def add(self, name: str, wanted: np.ndarray, gap: float) -> None:
        why = why_blank(wanted, self._made_up)
        if not why and gap > self._tolerance.relative and self._tolerance.drowns(wanted):
            why = "passes only because it is near the absolute tolerance of 0, which --atol sets"
        if self._blank.get(name) != "":
            self._blank[name] = why
        if wanted.size and wanted.dtype.kind in "biu":
            self._whole.add(name)

    def conclude(self, outcome: Outcome, references: References) -> None:
        names = list(self._blank)
        verdicts = {names[index]: self._blank[names[index]] for index in references.varying}
        for name, why in verdicts.items():
            if why and name in self._whole and not all(verdicts.values()):
                outcome.warnings.append(f"{name!r} {why} on these inputs, which proves little")
            elif why:
                outcome.unproven[name] = why
