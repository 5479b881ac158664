"""Calibrates a whole model: observes the data, plans each region, and meets an error budget."""

import bisect
import functools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...errors import ModelError
from ...ir.graph import Graph
from ...runtime.simulation import Simulation
from ..options import Options
from .agreement import Agreement
from .biases import SAMPLES, Run, correct_biases
from .data import Batch, DataSet, batches
from .observing import Observer, with_options
from .placing import Recipes, quantized
from .planning import DEFAULT_METHODS, Plan, plan_for
from .report import CalibratedLayer, CalibrationReport
from .sites import Site

Case = tuple[Batch, list[np.ndarray]]  # with the float model's outputs

_MOST_HELD_OUT = 64
_PROBES = 8  # calibration samples that are kept, to rank the layers by
_MARGIN = 0.8  # of the budget: the samples that chose the layers flatter the result
_ALARMING = 0.5
_KEPT = "max_error keeps it in fp16"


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
    precision, budget = str(options.precision), options.max_error
    observers = {name: Observer(graph) for name, graph in graphs.items()}
    simulations = {name: observer.simulation() for name, observer in observers.items()}
    held_out: list[Batch] = []
    samples = data.samples() if budget is None else _holding_out(data.samples(), held_out)
    probes: list[Case] = []
    firsts, count = [], 0
    for batch in data.announced("Calibrating", batches(samples)):
        results = run(simulations, batch.arrays)
        if count < _PROBES:
            probes.append((batch, results))
        if count < SAMPLES:
            firsts.append(batch.arrays)
        count += batch.count
    if budget is not None and not held_out:
        raise ModelError("max_error needs at least 2 samples, to hold some out of calibration")
    with data.progress("Choosing ranges"):
        method = options.calibration_method or DEFAULT_METHODS[precision]
        plans = {name: plan_for(one, precision, method) for name, one in observers.items()}
        del simulations
        correct_biases(graphs, plans, run, firsts)
        trials = _Trials(graphs, plans, run)
    cases = probes
    if held_out:
        with data.progress(f"Running {len(held_out)} held-out samples"):
            simulations = trials.simulations([], fp16=False)
            cases = [(batch, run(simulations, batch.arrays)) for batch in batches(held_out)]
            del simulations

    @functools.cache
    def errors(kept: frozenset[Site]) -> list[float]:
        with data.progress(
            f"Measuring the error with {len(kept)} more layers in fp16"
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
                f"max_error={budget:g} cannot be met: with no layer in {precision} and the model "
                f"in fp16, the error of {outputs[int(np.argmax(floor))]} is {max(floor):.2g}\n"
                "Allow that much, or compile in fp32."
            )
        order = trials.by_sensitivity(probes, data)
        aim = budget * _MARGIN if max(floor) <= budget * _MARGIN else budget
        number = bisect.bisect_left(
            range(len(order)), True, 1, key=lambda n: max(errors(frozenset(order[:n]))) <= aim
        )
        kept = order[:number]
    final = errors(frozenset(kept))
    if budget is None and max(final) > _ALARMING:
        warnings.warn(
            f"{precision} changes {outputs[int(np.argmax(final))]} by {max(final):.2g} of its "
            "scale; max_error would keep the layers at fault in fp16",
            stacklevel=4,
        )
    for site in kept:
        plan = plans[trials.candidates[site]]
        del plan.recipes[site]
        plan.reasons[site] = _KEPT
    by_output = {n: e if e < math.inf else None for n, e in zip(outputs, final, strict=True)}
    names = [_node(graphs[trials.candidates[site]], site) for site in kept]
    report = CalibrationReport(
        precision, method, count, len(held_out), by_output, budget, names, _layers(graphs, plans)
    )
    return {name: plan.keyed() for name, plan in plans.items()}, report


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
    """Runs the model with some of its layers quantized."""

    def __init__(self, graphs: Mapping[str, Graph], plans: Mapping[str, Plan], run: Run) -> None:
        self._graphs, self._plans, self._run = graphs, plans, run
        self.candidates = {
            site: name
            for name, plan in plans.items()
            for site in plan.sites
            if site not in plan.reasons
        }

    def simulations(self, chosen: Sequence[Site], fp16: bool) -> dict[str, Simulation]:
        simulations, left_out = {}, self.candidates.keys() - chosen
        for name, plan in self._plans.items():
            recipes = {s.key: recipe for s, recipe in plan.recipes.items() if s not in left_out}
            graph = with_options(self._graphs[name], fp16=fp16)
            simulations[name] = Simulation(quantized(graph, recipes))
        return simulations

    def measure(
        self, chosen: Sequence[Site], cases: Sequence[Case], fp16: bool = True
    ) -> list[Agreement]:
        simulations = self.simulations(chosen, fp16)
        agreements = [Agreement() for _ in cases[0][1]]
        for batch, expected in cases:
            ours = batch.trimmed(self._run(simulations, batch.arrays))
            for agreement, *pair in zip(agreements, ours, batch.trimmed(expected), strict=True):
                agreement.add(*pair)
        return agreements

    def by_sensitivity(self, probes: Sequence[Case], data: DataSet) -> list[Site]:
        """By what each layer alone does to the outputs, the worst first."""
        sites, harm = list(self.candidates), {}
        step = max(8, len(sites) // 10)
        for start in range(0, len(sites), step):
            with data.progress(f"Ranking the layers: {start} of {len(sites)} done"):
                for site in sites[start : start + step]:
                    harm[site] = sum(one.noise for one in self.measure([site], probes, fp16=False))
        return sorted(sites, key=lambda site: -harm[site])


def _node(graph: Graph, site: Site) -> str:
    return next((one.name for one in graph.products if one.layer == site.name), site.name)


def _layers(graphs: Mapping[str, Graph], plans: Mapping[str, Plan]) -> list[CalibratedLayer]:
    return [
        CalibratedLayer(
            region,
            _node(graphs[region], site),
            site not in plan.reasons,
            "smoothing" in plan.recipes.get(site, {}),
            plan.reasons.get(site, ""),
        )
        for region, plan in plans.items()
        for site in plan.sites
    ]
