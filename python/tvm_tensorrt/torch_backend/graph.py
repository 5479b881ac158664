"""A graph of torch.compile: which arguments are weights, and how PyTorch lays out its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..errors import ModelError


class Graph:
    """Arguments and results go by their positions. A fake is a value as torch.compile traced it."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.nodes = module.graph.find_nodes(op="placeholder")
        self.fakes = [node.meta["example_value"] for node in self.nodes]
        self.returned = [
            x.meta["example_value"] if isinstance(x, torch.fx.Node) else x
            for x in module.graph.output_node().args[0]
        ]
        arguments, results = _tensors(self.fakes), _tensors(self.returned)
        self.written = [index for index, x in arguments.items() if x._version]
        self.weights = [n for n in arguments if n not in self.written and _is_weight(self.nodes[n])]
        # A result that is a view must be one here too, since later code may write through it.
        self._views: dict[int, tuple[bool, int]] = {}  # whether of an argument, and of which
        for index, x in results.items():
            bases = [(True, n) for n, base in arguments.items() if torch._C._is_alias_of(x, base)]
            bases += [(False, n) for n, base in results.items() if x._base is base]
            if bases and x.dtype == (arguments if bases[0][0] else results)[bases[0][1]].dtype:
                self._views[index] = bases[0]
        self.computed = [index for index in results if index not in self._views]
        self._needs_gradients = any(x.requires_grad for x in results.values()) or any(
            arguments[index].grad_fn for index in self.written
        )

    def check(self, arguments: Sequence[Any]) -> None:
        if self._needs_gradients:
            raise ModelError("it needs gradients; call the model under torch.no_grad()")
        for index in self.written:
            tensors = _tensors(arguments).values()
            if sum(torch._C._is_alias_of(x, arguments[index]) for x in tensors) > 1:
                raise ModelError("it writes to an argument that shares its memory with another")

    def results(self, arguments: Sequence[Any], computed: Mapping[int, Any]) -> list[Any]:
        """All the results, given the tensors that a library has computed."""
        sizes = {
            fake.node.expr: x
            for fake, x in zip(self.fakes, arguments, strict=True)
            if isinstance(fake, torch.SymInt)
        }

        def value(x: Any) -> Any:
            if not isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool):
                return x
            return x.node.pytype(x.node.expr.xreplace(sizes))

        results = [x if torch.is_tensor(x) else value(x) for x in self.returned]
        for index, x in computed.items():
            fake = self.returned[index]
            results[index] = x = x.to(fake.device)
            if (strides := tuple(map(value, fake.stride()))) != x.stride() and all(strides):
                results[index] = x.new_empty_strided(x.shape, strides).copy_(x)
        for index, (is_argument, source) in self._views.items():
            real, traced = (arguments, self.fakes) if is_argument else (results, self.returned)
            fake, base, fake_base = self.returned[index], real[source], traced[source]
            offset = base.storage_offset() + value(
                fake.storage_offset() - fake_base.storage_offset()
            )
            shape, strides = (tuple(map(value, each)) for each in (fake.shape, fake.stride()))
            results[index] = base if fake is fake_base else base.as_strided(shape, strides, offset)
        return results


def _tensors(values: Sequence[Any]) -> dict[int, Any]:
    return {index: x for index, x in enumerate(values) if torch.is_tensor(x)}


def _is_weight(node: Any) -> bool:
    is_buffer = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    return bool(is_buffer) or isinstance(node.meta["example_value"], torch.nn.Parameter)
