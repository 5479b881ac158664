"""One library for a graph of torch.compile, and the calls that it can serve."""

import re
import types
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..errors import ModelError
from ..hosts import api
from ..hosts.region_module import deferring_builds
from ..importers import Model, read_model
from ..importers.torch.tracing import UPDATED
from ..ir.profiles import as_list
from ..ir.program import Names
from ..library import compile_model, load_library
from ..runtime import exchange
from ..scratch import scratch_folder
from .graph import Graph

_LONGEST = 2**16  # of the tensors whose length stands for a number
_RESULT = "result_"


class _Bound(torch.nn.Module):
    """A graph with its weights, from a library's inputs to its outputs."""

    def __init__(self, graph: Graph, arguments: Sequence[Any], sources: Mapping[int, Any]) -> None:
        super().__init__()
        self.call, self.computed, self.sources = graph.module.forward, graph.computed, sources
        self.count = len(arguments)
        for index in graph.weights:
            self.register_buffer(f"weight_{index}", arguments[index].detach())

    def forward(self, **inputs: Any) -> dict[str, Any]:
        arguments = [
            self.sources[n](inputs) if n in self.sources else getattr(self, f"weight_{n}")
            for n in range(self.count)
        ]
        results = self.call(*arguments)
        return {f"{_RESULT}{index}": results[index] for index in self.computed}


class Variant:
    def __init__(self, graph: Graph, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._inputs: dict[str, int] = {}  # the argument that each input is, or has as its length
        self._fixed: dict[int, Any] = {}  # the numbers that it is compiled for
        self._verdicts: dict[tuple[Any, ...], bool] = {}
        shapes, sources = self._choose_inputs(graph, arguments)
        with torch.inference_mode(False):
            bound = _Bound(graph, arguments, sources)
            model = read_model(bound, shapes, example_inputs=self._feed(arguments))
        self._specs, self._conditions = model.inputs, model.conditions
        written = {name + UPDATED for name, index in self._inputs.items() if index in graph.written}
        for spec in model.outputs:
            result = re.fullmatch(rf"{_RESULT}(\d+)", spec.name)
            is_as_traced = (
                f"torch.{spec.dtype}" == str(graph.returned[int(result[1])].dtype)
                if result
                else spec.name in written
            )
            if not is_as_traced:
                raise ModelError(f"torch.export and torch.compile disagree about {spec}")
        # A plan that a call builds is for this GPU and these shapes, and is kept in the cache.
        with scratch_folder() as folder, deferring_builds():
            report = compile_model(model, folder / "graph.so", **_fitted(options, model))
            self._library = load_library(folder / "graph.so")
        if report.left_in_tvm and not options.get("require_full_offload"):
            message = f"tvm-tensorrt runs part of a graph in TVM:\n{report}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _choose_inputs(
        self, graph: Graph, arguments: Sequence[Any]
    ) -> tuple[dict[str, Any], dict[int, Any]]:
        """The inputs' shapes, and for each argument but the weights a function of the inputs."""
        shapes: dict[str, Any] = {}
        sources: dict[int, Any] = {}
        places: dict[str, tuple[str, int]] = {}  # an input and an axis that have each size
        names = Names(["self"])
        for index, (node, fake) in enumerate(zip(graph.nodes, graph.fakes, strict=True)):
            if not torch.is_tensor(fake) or index in graph.weights:
                continue
            if fake.dtype == torch.float64 and all(user.target == "item" for user in node.users):
                # torch.compile passes a float that may change in a tensor.
                number = self._fixed[index] = arguments[index].item()
                sources[index] = lambda _, x=number: types.SimpleNamespace(item=lambda: x)
                continue
            name = names.fresh(re.sub(r"^l_(kwargs_)?|_+$", "", node.name))
            shapes[name] = [n if isinstance(n, int) else None for n in fake.shape]
            self._inputs[name], sources[index] = index, lambda inputs, name=name: inputs[name]
            places |= {str(size): (name, axis) for axis, size in enumerate(fake.shape)}
        for index, (x, fake) in enumerate(zip(arguments, graph.fakes, strict=True)):
            if torch.is_tensor(fake):
                continue
            if isinstance(fake, torch.SymInt) and str(fake) not in places and 0 < x <= _LONGEST:
                # An engine's shapes can depend on an input's length, but not on its value.
                name = names.fresh("number")
                shapes[name], self._inputs[name], places[str(fake)] = [None], index, (name, 0)
            if isinstance(fake, torch.SymInt) and str(fake) in places:
                sources[index] = lambda inputs, at=places[str(fake)]: inputs[at[0]].shape[at[1]]
            else:
                self._fixed[index], sources[index] = x, lambda _, x=x: x
        return shapes, sources

    def _feed(self, arguments: Sequence[Any]) -> dict[str, Any]:
        given = {name: arguments[index] for name, index in self._inputs.items()}
        device = next((x.device for x in given.values() if torch.is_tensor(x)), None)
        return {
            name: x if torch.is_tensor(x) else torch.zeros(x, dtype=torch.int32, device=device)
            for name, x in given.items()
        }

    def takes(self, arguments: Sequence[Any]) -> bool:
        """Whether its trace holds, which may have assumed more than torch.compile did."""
        given = [arguments[index] for index in self._inputs.values()]
        if any(arguments[index] != number for index, number in self._fixed.items()) or not all(
            torch.is_tensor(x) or 0 < x <= _LONGEST for x in given
        ):
            return False
        shapes = tuple(x.shape if torch.is_tensor(x) else (x,) for x in given)
        if shapes not in self._verdicts:
            named: dict[Any, int] = {}
            self._verdicts[shapes] = all(
                size == (dim if isinstance(dim, int) else named.setdefault(dim, size))
                for spec, shape in zip(self._specs, shapes, strict=True)
                for dim, size in zip(spec.shape or (), shape, strict=True)
            ) and all(condition.holds(named) for condition in self._conditions)
        return self._verdicts[shapes]

    def run(self, arguments: Sequence[Any]) -> dict[int, Any]:
        """The results that the graph computes, by position. It also updates the arguments."""
        feed = {name: exchange.compact(x) for name, x in self._feed(arguments).items()}
        results = {}
        for name, x in self._library.run(feed).items():
            x = exchange.to_torch(x) if isinstance(x, np.ndarray) else x
            if name.endswith(UPDATED):
                with torch.no_grad():
                    arguments[self._inputs[name.removesuffix(UPDATED)]].copy_(x)
            else:
                results[int(name.removeprefix(_RESULT))] = x
        return results


def _fitted(options: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """The options for one of a model's graphs, which has only some of its operators and sizes."""
    open_inputs = [x for x in model.inputs if not all(isinstance(n, int) for n in x.shape or ())]

    def fitted(shape: Any, end: Sequence[int]) -> list[int]:
        return [dim if isinstance(dim, int) else n for dim, n in zip(shape, end, strict=True)]

    profiles = [
        {
            x.name: [fitted(x.shape, end) for end in one[x.name]]
            for x in open_inputs
            if x.name in one
        }
        for one in as_list(options.get("shape_ranges"))
    ]
    ranges = [profile for profile in profiles if profile] or None
    return {**options, **api.options_for_part(model.module, options), "shape_ranges": ranges}
