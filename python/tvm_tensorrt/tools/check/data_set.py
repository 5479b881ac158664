"""Compares a library's results with the float model's over a data set, a batch at a time."""

from ...compiler.calibration.agreement import Agreement
from ...compiler.calibration.data import DataSet, batches
from ...errors import Error
from ...library import Library
from ...messages import gist
from .compare import Comparison, Evidence, Outcome
from .references import Arrays, References
from .tolerance import Tolerance


def compare_all(
    references: References, library: Library, data: DataSet, tolerance: Tolerance
) -> Outcome:
    """One comparison for each output, which holds the batch on which it differs most."""
    names = [spec.name for spec in library.inputs]
    references.choose(dict(zip(names, next(batches(data.samples())).arrays, strict=True)))
    outcome = Outcome(samples=data.count, skipped=references.skipped)
    evidence = Evidence(tolerance)
    agreements = {spec.name: Agreement(tolerance.floor) for spec in library.outputs}
    worst: dict[str, tuple[float, Arrays, tuple[int, ...]]] = {}
    for batch in data.announced("Comparing", batches(data.samples())):
        case = dict(zip(names, batch.arrays, strict=True))
        results = list(library.run(case).values())
        try:
            expected = references.run(case)
        except Exception as error:
            raise Error(f"{references.name} fails on the data: {gist(error)}") from error
        pairs = zip(batch.trimmed(results), batch.trimmed(expected), strict=True)
        for name, whole, (ours, theirs) in zip(agreements, results, pairs, strict=True):
            agreements[name].add(ours, theirs)
            gap = tolerance.difference(ours, theirs)
            evidence.add(name, theirs, gap)
            if name not in worst or gap > worst[name][0]:
                worst[name] = gap, case, whole.shape
    for name, one in agreements.items():
        gap, passed = one.error, tolerance.allows(one)
        _, case, shape = worst[name]
        outcome.comparisons.append(
            Comparison(references.name, name, shape, gap, passed, case, one.cosine, one.top1)
        )
    if not outcome.failures:
        evidence.conclude(outcome, references)
    return outcome
