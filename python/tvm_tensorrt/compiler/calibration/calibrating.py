"""Calibrates a whole model: observes the data, plans each region, and meets an error budget."""

import bisect
import functools
import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...errors import ModelError
from ...ir.graph import Graph
from ...ir.option_schema import QUANTIZED
from ...runtime.simulation import Simulation
from ..options import Options
from .agreement import Agreement
from .biases import SAMPLES, Run, correct_biases
from .data import Batch, DataSet, batches
from .observing import Observer, with_options
from .placing import Recipes, quantized
from .planning import DEFAULT_METHODS, Plan, plan_for
from .report import CalibratedLayer, CalibrationReport, wider
from .sites import Site

Case = tuple[Batch, list[np.ndarray]]  # with the float model's outputs

_MOST_HELD_OUT = 64
_PROBES = 8  # calibration samples that are kept, to rank the layers by
_MARGIN = 0.8  # of the budget: the samples that chose the layers flatter the result
_ALARMING = 0.5


def plan_weights(
    graphs: Mapping[str, Graph],
) -> tuple[dict[str, Recipes], CalibrationReport]:
    """int4 with no data."""
    plans = {name: plan_for(Observer(graph), "int4", None) for name, graph in graphs.items()}
    report = CalibrationReport("int4", None, 0, 0, {}, None, [], _layers(graphs, plans))
    return {name: plan.keyed() for name, plan in plans.items()}, report


def calibrate(
    graphs: Mapping[str, Graph], run: Run, data: DataSet, outputs: Sequence[str], options: Options
) -> tuple[dict[str, Recipes], CalibrationReport]:
    precision = options.precision or ("bf16" if options.use_bf16 else "fp16")
    budget, quantizes = options.max_error, precision in QUANTIZED
    holds_out = budget is not None and quantizes  # 16 bits fit no range to the samples
    observers = {name: Observer(graph, ranges=quantizes) for name, graph in graphs.items()}
    simulations = {name: observer.simulation() for name, observer in observers.items()}
    held_out: list[Batch] = []
    samples = _holding_out(data.samples(), held_out) if holds_out else data.samples()
    probes: list[Case] = []
    firsts, count = [], 0
    for batch in data.announced("Calibrating", batches(samples)):
        results = run(simulations, batch.arrays)
        if count < (_PROBES if holds_out or budget is None else _MOST_HELD_OUT):
            probes.append((batch, results))
        if count < SAMPLES:
            firsts.append(batch.arrays)
        count += batch.count
    if holds_out and not held_out:
        raise ModelError("max_error needs at least 2 samples, to hold some out of calibration")
    with data.progress("Choosing ranges"):
        method = options.calibration_method or DEFAULT_METHODS.get(precision)
        plans = {name: plan_for(one, precision, method) for name, one in observers.items()}
        del simulations
        correct_biases(graphs, plans, run, firsts)
        trials = _Trials(graphs, plans, run)
    cases = probes
    if held_out:
        with data.progress(f"Running {len(held_out)} held-out samples"):
            simulations = trials.simulations([], mixed=False)
            cases = [(batch, run(simulations, batch.arrays)) for batch in batches(held_out)]
            del simulations

    @functools.cache
    def errors(kept: frozenset[Site]) -> list[float]:
        with data.progress(
            f"Measuring the error with {len(kept)} more layers in {wider(precision)}"
            if kept
            else "Measuring the error"
        ):
            chosen = [site for site in trials.candidates if site not in kept]
            return [one.error for one in trials.measure(chosen, cases)]

    kept: list[Site] = []
    if budget is not None and max(errors(frozenset())) > budget:
        floor = errors(frozenset(trials.candidates))
        if max(floor) > budget:
            raise ModelError(
                f"max_error={budget:g} cannot be met: with every convolution and product in "
                f"{wider(precision)}, the error of {outputs[int(np.argmax(floor))]} is "
                f"{max(floor):.2g}\nAllow that much, or compile in fp32."
            )
        order = trials.by_sensitivity(probes[:_PROBES], data, mixed=not quantizes)
        aim = budget * _MARGIN if max(floor) <= budget * _MARGIN else budget
        number = bisect.bisect_left(
            range(len(order)), True, 1, key=lambda n: max(errors(frozenset(order[:n]))) <= aim
        )
        kept = order[:number]
    final = errors(frozenset(kept))
    if budget is None and max(final) > _ALARMING:
        warnings.warn(
            f"{precision} changes {outputs[int(np.argmax(final))]} by {max(final):.2g} of its "
            f"scale; max_error would keep the layers at fault in {wider(precision)}",
            stacklevel=4,
        )
    for site in kept:
        plans[trials.candidates[site]].reasons[site] = f"max_error keeps it in {wider(precision)}"
    by_output = {n: e if e < math.inf else None for n, e in zip(outputs, final, strict=True)}
    names = [graphs[trials.candidates[site]].nodes[site.name] for site in kept]
    overflows: dict[str, float] = {}
    for node, peak in (pair for plan in plans.values() for pair in plan.overflows.values()):
        overflows[node] = max(peak, overflows.get(node, 0))
    report = CalibrationReport(
        precision, method, count, len(held_out), by_output, budget, names, _layers(graphs, plans),
        overflows,
    )  # fmt: skip
    return {name: plan.keyed(kept) for name, plan in plans.items()}, report


def _holding_out(samples: Iterable[Batch], held: list[Batch]) -> Iterator[Batch]:
    """Moves every fourth sample to `held`, or fewer, evenly spaced, once that would be too many."""
    stride = 4
    for number, sample in enumerate(samples):
        if number % stride != 1:
            yield sample
            continue
        held.append(sample)
        if len(held) > _MOST_HELD_OUT:
            yield from held[1::2]
            del held[1::2]
            stride *= 2


class _Trials:
    """Runs the model with some of its layers at the narrow precision."""

    def __init__(self, graphs: Mapping[str, Graph], plans: Mapping[str, Plan], run: Run) -> None:
        self._graphs, self._plans, self._run = graphs, plans, run
        self.candidates = {
            site: name
            for name, plan in plans.items()
            for site in plan.sites
            if site not in plan.reasons
        }

    def simulations(self, chosen: Collection[Site], mixed: bool) -> dict[str, Simulation]:
        simulations, kept = {}, self.candidates.keys() - chosen
        for name, graph in self._graphs.items():
            graph = graph if mixed else with_options(graph, fp16=False)
            simulations[name] = Simulation(quantized(graph, self._plans[name].keyed(kept)))
        return simulations

    def measure(
        self, chosen: Sequence[Site], cases: Sequence[Case], mixed: bool = True
    ) -> list[Agreement]:
        simulations = self.simulations(chosen, mixed)
        agreements = [Agreement() for _ in cases[0][1]]
        for batch, expected in cases:
            ours = batch.trimmed(self._run(simulations, batch.arrays))
            for agreement, *pair in zip(agreements, ours, batch.trimmed(expected), strict=True):
                agreement.add(*pair)
        return agreements

    def by_sensitivity(self, probes: Sequence[Case], data: DataSet, mixed: bool) -> list[Site]:
        """By what each layer alone does to the outputs, the worst first."""
        sites, harm = list(self.candidates), {}
        step = max(8, len(sites) // 10)
        for start in range(0, len(sites), step):
            with data.progress(f"Ranking the layers: {start} of {len(sites)} done"):
                for site in sites[start : start + step]:
                    harm[site] = sum(one.noise for one in self.measure([site], probes, mixed))
        return sorted(sites, key=lambda site: -harm[site])


def _layers(graphs: Mapping[str, Graph], plans: Mapping[str, Plan]) -> list[CalibratedLayer]:
    return [
        CalibratedLayer(
            region,
            graphs[region].nodes[site.name],
            site not in plan.reasons,
            site not in plan.reasons and "smoothing" in plan.recipes.get(site, {}),
            plan.reasons.get(site, ""),
        )
        for region, plan in plans.items()
        for site in plan.sites
    ]
