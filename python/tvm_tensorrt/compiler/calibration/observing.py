"""Runs a region in the simulator, and gathers statistics of what its sites read."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ... import runtime
from ...errors import ModelError
from ...ir.graph import Graph, all_layers
from ...runtime.simulation import Simulation
from .ranges import Statistics
from .sites import Site, find_sites


def with_options(graph: Graph, fp16: bool) -> Graph:
    options = {**graph.document.get("options", {}), "fp16": fp16, "bf16": False}
    return dataclasses.replace(graph, document={**graph.document, "options": options})


class Observer:
    """Computes a region as the model has it, without mixed precision. Quantizing needs `ranges`."""

    def __init__(self, graph: Graph, ranges: bool = True) -> None:
        self.graph = graph
        self.sites = find_sites(graph)
        self.inputs: dict[Site, Statistics] = {}
        self.residuals: dict[Site, Statistics] = {}
        self.halves = runtime.layers_in_half(graph)
        # Of finite operands and results, where mixed precision would narrow them. A softmax's
        # operand is clipped first.
        self.peaks = {
            layer["name"]: 0.0
            for layer in all_layers(graph.document)
            if layer["name"] in self.halves
            and layer["outputs"][0]["dtype"] == "float32"
            and layer["kind"] != "softmax"
        }
        self._watched: dict[str, list[tuple[int, Statistics]]] = {}
        shared: dict[str, Statistics] = {}

        def watch(layer: dict, slot: int, axis: int | None = None) -> Statistics:
            name = layer["inputs"][slot]
            if name not in shared or axis not in (None, shared[name].axis):
                shared[name] = Statistics(axis)
                self._watched.setdefault(layer["name"], []).append((slot, shared[name]))
            return shared[name]

        for site in (site for site in self.sites if ranges and site.weights is not None):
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
        for x in (*operands, result) if layer in self.peaks else ():
            if getattr(x, "dtype", None) == "float32":
                peak = max(x.max(initial=0), -x.min(initial=0))
                if not np.isfinite(peak):
                    peak = np.abs(x).max(initial=0, where=np.isfinite(x))
                self.peaks[layer] = max(self.peaks[layer], float(peak))
