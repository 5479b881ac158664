"""Compares a library's results with the float model's over a data set, a batch at a time."""

import functools
from collections.abc import Callable

import numpy as np

from ...compiler.calibration.agreement import Agreement
from ...compiler.calibration.data import Batch, DataSet, batches
from ...errors import Error
from ...hosts import api
from ...importers import Model
from ...library import Library
from ...messages import gist
from ..bench.agreement import difference
from .compare import TVM, Arrays, Comparison, Outcome
from .tolerance import Tolerance

Run = Callable[[list[np.ndarray]], list[np.ndarray]]


def compare_all(model: Model, library: Library, data: DataSet, tolerance: Tolerance) -> Outcome:
    """One comparison for each output, which holds the batch on which it differs most."""
    outcome = Outcome(samples=data.count)
    reference, run = _reference(model, next(batches(data.samples())), outcome)
    agreements = {spec.name: Agreement() for spec in library.outputs}
    worst: dict[str, tuple[float, Arrays, tuple[int, ...]]] = {}
    for batch in data.announced("Comparing", batches(data.samples())):
        case = {spec.name: x for spec, x in zip(library.inputs, batch.arrays, strict=True)}
        results = list(library.run(case).values())
        try:
            expected = [*map(np.asarray, run(batch.arrays))]
        except Exception as error:
            raise Error(f"{reference} fails on the data: {gist(error)}") from error
        pairs = zip(batch.trimmed(results), batch.trimmed(expected), strict=True)
        for name, whole, (ours, theirs) in zip(agreements, results, pairs, strict=True):
            agreements[name].add(ours, theirs)
            gap = difference([ours], [theirs])
            if name not in worst or gap > worst[name][0]:
                worst[name] = gap, case, whole.shape
    for name, one in agreements.items():
        is_small = not one.is_exact and one.gap <= tolerance.absolute
        passed = one.error <= tolerance.relative or is_small
        _, case, shape = worst[name]
        outcome.comparisons.append(
            Comparison(reference, name, shape, one.error, passed, case, one.cosine, one.top1)
        )
    return outcome


def _reference(model: Model, first: Batch, outcome: Outcome) -> tuple[str, Run]:
    """The quickest that runs. A stand-in stays loaded, whereas TensorFlow starts for each call."""
    plain = functools.cache(lambda: api.build(model.module))
    runs: dict[str, Run] = {one.name: one.run for one in reversed(model.frameworks)}
    runs[TVM] = lambda arrays: api.run(plain(), arrays)
    for name, run in runs.items():
        try:
            run(first.arrays)
            return name, run
        except Exception as error:
            outcome.skipped[name] = gist(error)
    reasons = "".join(f"\n{name}: {why}" for name, why in outcome.skipped.items())
    raise Error(f"{model.path}: there is nothing to compare with{reasons}")
