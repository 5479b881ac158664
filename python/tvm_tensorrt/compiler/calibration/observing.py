"""Runs a region in the simulator, and gathers statistics of what its sites read."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ...errors import ModelError
from ...ir.graph import Graph
from ...runtime.simulation import Simulation
from .ranges import Statistics
from .sites import Site, find_sites


def with_options(graph: Graph, **options: bool) -> Graph:
    document = {**graph.document, "options": {**graph.document.get("options", {}), **options}}
    return dataclasses.replace(graph, document=document)


class Observer:
    """Computes a region as the model has it, without mixed precision."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.sites = find_sites(graph)
        self.inputs: dict[Site, Statistics] = {}
        self.residuals: dict[Site, Statistics] = {}
        self.peaks = dict.fromkeys(self.sites, 0.0)  # of operands and results alike
        self._by_name = {site.name: site for site in self.sites}
        self._watched: dict[str, list[tuple[int, Statistics]]] = {}
        shared: dict[str, Statistics] = {}

        def watch(layer: dict, slot: int, axis: int | None = None) -> Statistics:
            name = layer["inputs"][slot]
            if name not in shared or axis not in (None, shared[name].axis):
                shared[name] = Statistics(axis)
                self._watched.setdefault(layer["name"], []).append((slot, shared[name]))
            return shared[name]

        for site in (site for site in self.sites if site.weights is not None):
            axis = site.channels if site.is_matrix else None
            self.inputs[site] = watch(site.layer, site.slot, axis)
        for site in (site for site in self.inputs if site.residual):
            self.residuals[site] = watch(*site.residual or ())

    def simulation(self) -> Simulation:
        return Simulation(with_options(self.graph, fp16=False), self._watch)

    def _watch(self, layer: str, operands: Sequence[np.ndarray], result: np.ndarray) -> None:
        for slot, statistics in self._watched.get(layer, ()):
            if not np.isfinite(operands[slot]).all():
                raise ModelError(f"the model computes NaN or infinity before the layer {layer}")
            statistics.add(operands[slot])
        if site := self._by_name.get(layer):
            arrays = operands if site.weights is None else [operands[site.slot]]
            for x in (*arrays, result):
                self.peaks[site] = max(self.peaks[site], x.max(initial=0), -x.min(initial=0))
