"""Compares a library's results with plain TVM's and with those of the model's own framework."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...compiler.calibration.agreement import Agreement
from ...compiler.calibration.data import DataSet, batches
from ...errors import Error
from ...library.compiling import Progress
from ...messages import gist
from .runners import TVM, Arrays, Runners
from .tolerance import rounding, why_blank


@dataclass(frozen=True)
class Comparison:
    output: str
    shape: tuple[int, ...]
    reference: str
    difference: float
    cosine_similarity: float | None
    top1_agreement: float | None
    passed: bool
    inputs: Arrays = field(repr=False)


class Outcome:
    """The comparisons, and whether a wrong library would have failed them."""

    def __init__(self, runners: Runners, made_up: bool = False, samples: int | None = None) -> None:
        self._runners, self._made_up, self.samples = runners, made_up, samples
        self.comparisons: list[Comparison] = []
        self.skipped: dict[str, str] = {}  # why a reference did not run
        self.warnings: list[str] = []
        self.unproven: dict[str, str] = {}  # why an output's passing says nothing
        self._blank: dict[str, str] = {}
        self._whole: set[str] = set()  # of integers, for which 0 may be a class like any other

    @property
    def failures(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if not comparison.passed]

    def weigh(self, name: str, ours: np.ndarray, wanted: np.ndarray) -> float:
        """Their difference. Notes whether the output has values that are worth comparing."""
        tolerance, why = self._runners.tolerance, why_blank(wanted, self._made_up)
        gap = tolerance.difference(ours, wanted)
        if not why and gap > tolerance.relative and tolerance.drowns(wanted):
            why = "passes only because it is near the absolute tolerance of 0, which --atol sets"
        if self._blank.get(name) != "":
            self._blank[name] = why
        if wanted.size and wanted.dtype.kind in "biu":
            self._whole.add(name)
        return gap

    def concluded(self) -> "Outcome":
        names = list(self._blank)
        verdicts = {names[index]: self._blank[names[index]] for index in self._runners.varying}
        for name, why in () if self.failures else verdicts.items():
            if why and name in self._whole and not all(verdicts.values()):
                self.warnings.append(f"{name!r} {why} on these inputs, which proves little")
            elif why:
                self.unproven[name] = why
        return self


def compare(
    runners: Runners, cases: Sequence[Arrays], progress: Progress, strict: bool, made_up: bool
) -> Outcome:
    """With `strict`, the tolerance holds even where the model amplifies rounding."""
    outcome, tolerance = Outcome(runners, made_up), runners.tolerance
    with progress("Running the offloaded model"):
        results = [runners.library.run(case) for case in cases]
    references: dict[str, list[list[np.ndarray]]] = {}
    for name, run in (TVM, runners.plain), *((x.name, x.run) for x in runners.model.frameworks):
        with progress(f"{'Compiling and running' if name == TVM else 'Running'} with {name}"):
            try:
                references[name] = [[*map(np.asarray, run([*case.values()]))] for case in cases]
            except Exception as error:
                outcome.skipped[name] = gist(error)
        if references.keys() - {TVM}:  # One framework is enough.
            break
    if not references:
        raise runners.none_ran(outcome.skipped)
    amplified: dict[str, None] = {}
    for reference, expected in references.items():
        for number, (case, ours, theirs) in enumerate(zip(cases, results, expected, strict=True)):
            for index, ((name, array), wanted) in enumerate(zip(ours.items(), theirs, strict=True)):
                gap, passed = outcome.weigh(name, array, wanted), tolerance.accepts(array, wanted)
                if not (passed or strict) and len(references) == 2:
                    both = (each[number][index] for each in references.values())
                    if passed := gap <= rounding(array, *both):
                        amplified[name] = None
                one = Agreement().add(array, wanted)
                figures = array.shape, reference, gap, one.cosine, one.top1
                outcome.comparisons.append(Comparison(name, *figures, passed, case))
    if not outcome.concluded().failures:
        outcome.warnings += (
            f"{name!r} is outside the tolerance, but the two references differ about as much, so "
            "the model amplifies rounding on these inputs; give real data with --inputs or "
            "--value-range"
            for name in amplified
        )
    return outcome


def compare_all(runners: Runners, data: DataSet) -> Outcome:
    """Over a data set: for each output one comparison, with the batch on which it differs most."""
    library, tolerance = runners.library, runners.tolerance
    names = [spec.name for spec in library.inputs]
    runners.choose(dict(zip(names, next(batches(data.samples())).arrays, strict=True)))
    outcome = Outcome(runners, samples=data.count)
    outcome.skipped = runners.skipped
    agreements = {spec.name: Agreement(tolerance.floor) for spec in library.outputs}
    worst: dict[str, tuple[float, Arrays, tuple[int, ...]]] = {}
    for batch in data.announced("Comparing", batches(data.samples())):
        case = dict(zip(names, batch.arrays, strict=True))
        results = list(library.run(case).values())
        try:
            expected = runners.run(case)
        except Exception as error:
            raise Error(f"{runners.name} fails on the data: {gist(error)}") from error
        pairs = zip(batch.trimmed(results), batch.trimmed(expected), strict=True)
        for name, whole, (ours, theirs) in zip(agreements, results, pairs, strict=True):
            agreements[name].add(ours, theirs)
            gap = outcome.weigh(name, ours, theirs)
            if name not in worst or gap > worst[name][0]:
                worst[name] = gap, case, whole.shape
    for name, one in agreements.items():
        _, case, shape = worst[name]
        figures = shape, runners.name, one.error, one.cosine, one.top1
        outcome.comparisons.append(Comparison(name, *figures, tolerance.allows(one), case))
    return outcome.concluded()
