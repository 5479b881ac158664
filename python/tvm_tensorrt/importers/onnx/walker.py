"""Converts a graph node by node, with its subgraphs and the functions that it calls."""

import functools
import graphlib
import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...errors import ModelError
from ...hosts.builder import current
from ...hosts.tensor import Refusal, Tensor, constant
from ..limits import MAX_DEPTH, Expansion, check_filled, check_nodes
from . import operators  # noqa: F401  (importing the operators registers them)
from .functions import bind_attributes, body_of, domain_of, opsets_of, schema_of
from .node import CONVERTERS, Node, Value
from .operators.control import MAX_STEPS
from .reading import subgraphs
from .unrolling import NODES_PER_RECURRENT_STEP, certain_steps

Scope = ChainMap[str, Any]


class Walker:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.functions = {(domain_of(f), f.name, f.overload): f for f in model.functions}
        self.opsets = opsets_of(model)
        self.producer = model.producer_name
        self.depth = 0
        self.expansion = Expansion(model)
        self.converted = 0
        self.repeats = 1  # how often the loops around it will convert the current node
        self.filled = 0  # the elements of the sparse tensors so far

    def graph(self, graph: onnx.GraphProto, given: Mapping[str, Value], outer: Scope) -> list[Any]:
        """The values of a graph's outputs."""
        scope = outer.new_child({tensor.name: tensor for tensor in graph.initializer})
        self._admit(graph.sparse_initializer)
        scope.update({tensor.values.name: tensor for tensor in graph.sparse_initializer})
        scope.update(given)
        return self._nodes(graph.node, [value.name for value in graph.output], scope)

    def _nodes(
        self, nodes: Iterable[onnx.NodeProto], outputs: list[str], scope: Scope
    ) -> list[Any]:
        nodes = _needed(nodes, outputs)
        unknown = sorted({_title(node) for node in nodes if not self._is_known(node)})
        if unknown:
            raise ModelError(f"unsupported ONNX operators: {', '.join(unknown)}")
        uses = Counter([*outputs, *(name for node in nodes for name in _reads(node))])
        for node in nodes:
            wanted = [bool(name and uses[name]) for name in node.output]
            scope.update(zip(node.output, self._named(node, wanted, scope), strict=False))
            # TVM has its own copy of a weight by now, so ours can go.
            for name in _reads(node):
                uses[name] -= 1
                if not uses[name]:
                    scope.maps[0].pop(name, None)
        return [_lookup(scope, name) for name in outputs]

    def _is_known(self, node: onnx.NodeProto) -> bool:
        key = (domain_of(node), node.op_type)
        if (*key, node.overload) in self.functions or key in CONVERTERS:
            return True
        schema = schema_of(node, self.opsets)
        return bool(schema and (schema.has_function or schema.has_context_dependent_function))

    def _named(self, node: onnx.NodeProto, wanted: list[bool], scope: Scope) -> Sequence[Value]:
        """Converts a node; any failure becomes an error that names it."""
        name = node.name or next(filter(None, node.output))
        if not self.depth:
            current().label = name
        self.depth += 1
        repeats = self.repeats
        try:
            if self.depth > MAX_DEPTH:
                raise Refusal(f"functions and subgraphs nest more than {MAX_DEPTH} deep")
            results = self._convert(node, wanted, scope)
            if any(wanted[len(results) :]):
                raise Refusal(f"its output {wanted.index(True, len(results))} is not supported")
            return results
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, ModelError) and self.depth > 1:
                raise
            reason = str(error).strip()
            if not isinstance(error, Refusal | ModelError):
                reason = f"it is malformed, or TVM rejects it: {reason.rpartition(chr(10))[2]}"
            raise ModelError(f"cannot import {_title(node)} {name!r}: {reason}") from error
        finally:
            self.depth -= 1
            self.repeats = repeats

    def _admit(self, sparse: Iterable[onnx.SparseTensorProto]) -> None:
        for tensor in sparse:
            self.filled += abs(math.prod(tensor.dims))
            check_filled(self.filled, tensor.values.name)

    def _count(self, node: onnx.NodeProto, inputs: Sequence[Value], scope: Scope) -> None:
        """Holds the model to its limits, as early as its loops allow."""
        self._admit(a.sparse_tensor for a in node.attribute if a.HasField("sparse_tensor"))
        steps = certain_steps(node, inputs, functools.partial(_lookup, scope))
        body = next(subgraphs(node), None)
        self.converted += 1
        if steps > MAX_STEPS and node.op_type == "Loop":
            raise Refusal(f"it is unrolled, and takes more than {MAX_STEPS} steps")
        if 1 < steps <= MAX_STEPS:  # Scan and the recurrent layers refuse more themselves.
            self.repeats *= steps
            each = NODES_PER_RECURRENT_STEP if body is None else self.expansion.count(body.node)
            check_nodes(self.repeats * each, " once its loops are unrolled")
            self.converted += steps * each if body is None else 0
        check_nodes(self.converted, " once its functions are expanded and its loops unrolled")

    def _convert(self, proto: onnx.NodeProto, wanted: list[bool], scope: Scope) -> Sequence[Value]:
        inputs = [_lookup(scope, name) if name else None for name in proto.input]
        self._count(proto, inputs, scope)
        key = (domain_of(proto), proto.op_type)
        schema = schema_of(proto, self.opsets)
        defaults = [a.default_value for a in (schema.attributes.values() if schema else ())]
        defaults = [attribute for attribute in defaults if attribute.name]
        function = self.functions.get((*key, proto.overload))
        if function is None and key in CONVERTERS:
            usual = {attribute.name: _attribute(attribute) for attribute in defaults}
            given = {attribute.name: _attribute(attribute) for attribute in proto.attribute}

            def run_graph(graph: onnx.GraphProto, values: Sequence[Value]) -> list[Any]:
                names = [value.name for value in graph.input]
                return self.graph(graph, dict(zip(names, values, strict=False)), scope)

            version = self.opsets.get(key[0], 1)
            node = Node(
                proto.op_type, version, inputs, wanted, usual | given, run_graph, self.producer
            )
            while inputs and inputs[-1] is None:
                inputs = inputs[:-1]
            result = CONVERTERS[key](node, *inputs)
            for name in given.keys() - node.read - {"consumed_inputs"}:
                if not name.startswith("_") and (name not in usual or given[name] != usual[name]):
                    raise Refusal(f"its attribute {name} is not supported")
            return result if isinstance(result, tuple) else (result,)
        if function is None:
            function = body_of(proto, schema, inputs, self.opsets)
        attributes = [*defaults, *function.attribute_proto, *proto.attribute]
        return self._call(function, inputs, wanted, {a.name: a for a in attributes})

    def _call(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Value],
        wanted: list[bool],
        attributes: Mapping[str, onnx.AttributeProto],
    ) -> list[Value]:
        scope: Scope = ChainMap(dict.fromkeys(function.input))
        scope.update(zip(function.input, inputs, strict=False))
        names = [name for name, used in zip(function.output, wanted, strict=False) if used]
        nodes = [bind_attributes(node, attributes) for node in function.node]
        outer, self.opsets = self.opsets, self.opsets | opsets_of(function)
        try:
            results = dict(zip(names, self._nodes(nodes, names, scope), strict=True))
        finally:
            self.opsets = outer
        return [results.get(name) for name in function.output]


def _title(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node) else str(node.op_type)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """The names that a node or its subgraphs take from outside."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names = [name for inner in graph.node for name in _reads(inner)]
        yield from (name for name in [*names, *(v.name for v in graph.output)] if name not in own)


def _needed(nodes: Iterable[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """The nodes on which the outputs depend, each after its inputs."""
    nodes = list(nodes)
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs: dict[int, set[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        index = pending.pop()
        if index not in needs:
            needs[index] = {makers[name] for name in _reads(nodes[index]) if name in makers}
            pending.extend(needs[index])
    if all(earlier < index for index in needs for earlier in needs[index]):
        return [nodes[index] for index in sorted(needs)]
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        node = nodes[error.args[1][0]]
        raise ModelError(f"the graph has a cycle through {_title(node)} {node.name!r}") from None


def _lookup(scope: Scope, name: str) -> Any:
    for values in scope.maps:
        if name in values:
            if isinstance(values[name], onnx.TensorProto | onnx.SparseTensorProto):
                values[name] = _tensor(values[name])
            return values[name]
    raise ModelError(f"nothing in the model defines the tensor {name!r}")


def _tensor(proto: onnx.TensorProto | onnx.SparseTensorProto) -> Tensor:
    if isinstance(proto, onnx.SparseTensorProto):
        values, indices = map(numpy_helper.to_array, (proto.values, proto.indices))
        dense = np.zeros(tuple(proto.dims), values.dtype)
        dense.flat[
            np.ravel_multi_index(indices.T, dense.shape) if indices.ndim > 1 else indices
        ] = values
        return constant(dense)
    if proto.data_type == onnx.TensorProto.STRING:
        raise ModelError(f"{proto.name!r} holds strings, which are not supported")
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelError(f"the weight {proto.name!r} is in an external file that was not loaded")
    try:
        return constant(numpy_helper.to_array(proto))
    except (ValueError, TypeError, KeyError) as error:
        raise ModelError(f"the weight {proto.name!r} is cut or damaged: {error}") from error


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return _tensor(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
