"""`torch.compile(model, backend="tvm_tensorrt")`, which finds `backend` through an entry point.

torch.compile gives us a graph whose weights are among its arguments. TensorRT needs them as
constants, so the graph is compiled in its first call, and again if it is called with other weights.
"""

import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..compiler.options import parse
from ..errors import Error, ModelError, OptionError
from ..messages import gist
from .graph import Graph
from .variant import Variant
from .weights import Weights

_MOST_VARIANTS = 8  # of one graph with one set of weights
_compiling = threading.RLock()  # torch.export is not safe for threads


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """`options` are the partitioner's, and `target`."""
    options = dict(options or {})
    parse(**{name: value for name, value in options.items() if name != "target"})
    if mode not in (None, "default"):
        raise OptionError(f"the backend tvm_tensorrt has no mode {mode!r}; give it options")
    graph = Graph(module)
    return _Runner(graph, options).run if graph.computed or graph.written else module.forward


class _Runner:
    """Runs a graph in its libraries, or in PyTorch from the first time that it cannot."""

    def __init__(self, graph: Graph, options: dict[str, Any]) -> None:
        self._graph, self._options = graph, options
        self._compiled: dict[tuple[int, ...], tuple[Weights, list[Variant]]] = {}
        self._gave_up = False

    def run(self, *arguments: Any) -> Any:
        if self._gave_up:
            return self._graph.module(*arguments)
        try:
            return self._graph.results(arguments, self._variant(arguments).run(arguments))
        except Exception as error:
            if self._options.get("require_full_offload"):
                raise
            cause = error if isinstance(error, Error) else gist(error)
        # If PyTorch refuses them too, we were not at fault.
        results = self._graph.module(*arguments)
        self._gave_up = True
        self._compiled.clear()
        warnings.warn(
            f"tvm-tensorrt leaves a graph to PyTorch: {cause}", RuntimeWarning, stacklevel=2
        )
        return results

    def _variant(self, arguments: Sequence[Any]) -> Variant:
        self._graph.check(arguments)
        with _compiling:
            variants = self._variants(arguments)
            if found := next((one for one in variants if one.takes(arguments)), None):
                return found
            if len(variants) == _MOST_VARIANTS:
                raise ModelError(f"its arguments have needed {_MOST_VARIANTS} libraries already")
            variants.append(Variant(self._graph, arguments, self._options))
            return variants[-1]

    def _variants(self, arguments: Sequence[Any]) -> list[Variant]:
        """Those that have these weights. torch.compile gives like modules the same graph."""
        tensors = {index: arguments[index] for index in self._graph.weights}
        key = tuple(map(id, tensors.values()))
        if key in self._compiled:
            weights, variants = self._compiled[key]
            if not (changed := weights.changed(tensors)):
                return variants
            # A buffer that changes is state, and is an input from now on.
            if state := {n for n in changed if not isinstance(tensors[n], torch.nn.Parameter)}:
                self._graph.weights = [index for index in tensors if index not in state]
                self._compiled.clear()
                return self._variants(arguments)
            message = "tvm-tensorrt compiles a graph again, since its weights have changed"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        for tensor in tensors.values():
            weakref.finalize(tensor, self._compiled.pop, key, None)
        self._compiled[key] = Weights(tensors), []
        return self._compiled[key][1]
