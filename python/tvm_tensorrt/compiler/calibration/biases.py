"""Rounding shifts the mean of each of a convolution's channels. Its bias can take that back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from ...ir.graph import Graph
from ...runtime.simulation import Simulation
from .observing import with_options
from .placing import quantized
from .planning import Plan

# Runs the model on arrays, with each region computed by the simulation of its name.
Run = Callable[[Mapping[str, Simulation], Sequence[np.ndarray]], list[np.ndarray]]

SAMPLES = 32  # are enough for a mean
_FEWEST_VALUES = 64  # of a channel; a mean of fewer would add more noise than it takes away


def correct_biases(
    graphs: Mapping[str, Graph],
    plans: Mapping[str, Plan],
    run: Run,
    calls: Iterable[Sequence[np.ndarray]],
) -> None:
    """Adds a shift to each quantized convolution's recipe."""
    recipes = {
        (region, site.name): recipe
        for region, plan in plans.items()
        for site, recipe in plan.recipes.items()
        if "range" in recipe and not (site.is_matrix or site.is_nested)
    }
    if not recipes:
        return
    means: dict[tuple[str, str], np.ndarray] = {}
    totals, counts = dict.fromkeys(recipes, np.zeros(1)), dict.fromkeys(recipes, 0)

    def watch(corrects: bool, region: str, layer: str, _: object, result: np.ndarray) -> None:
        if (key := (region, layer)) not in recipes or not result.size:
            return
        mean = result.mean((0, *range(2, result.ndim)), "float64", keepdims=True)[0]
        if not corrects:
            means[key] = mean
        elif key in means:
            shift, count = means.pop(key) - mean, result.size // mean.size
            result += shift.astype(result.dtype)  # so that later layers see only their own shift
            totals[key] = totals[key] + shift.ravel() * count
            counts[key] += count

    exact, rounded = {}, {}
    for region, plan in plans.items():
        graph = with_options(graphs[region], fp16=False)
        exact[region] = Simulation(graph, partial(watch, False, region))
        rounded[region] = Simulation(quantized(graph, plan.keyed()), partial(watch, True, region))
    for arrays in calls:
        means.clear()
        run(exact, arrays)
        run(rounded, arrays)
    for key, recipe in recipes.items():
        if counts[key] >= _FEWEST_VALUES and np.isfinite(totals[key]).all():
            recipe["shift"] = [float(f"{x:.4g}") for x in totals[key] / counts[key]]
