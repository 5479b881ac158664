"""Converts a graph node by node, with its subgraphs and the functions that it calls."""

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from ...errors import ModelError, Unsupported
from ...ir.conditions import require
from ...ir.program import Names, Origin
from ...ir.tensor import Tensor, current
from ...operators.builder import BranchesDiffer
from .. import limits
from ..limits import MAX_DEPTH, check_nodes
from . import lineage, operators  # noqa: F401  (importing the operators registers them)
from .expansion import Expansion, title
from .functions import body_of, schema_of
from .graphs import NOTED_NAME, NOTED_OPERATOR, NOTED_PLACE, reads
from .node import CONVERTERS, TAKE_PACKED, Node, Subgraph, Value, unpacked
from .reading import contents

_SIDES = ("then", "else")


@dataclass(frozen=True)
class Scope:
    """What a node sees: the values so far, and its function's operator sets and attributes."""

    values: ChainMap[ir.Value, Any]
    opsets: Mapping[str, int]
    attributes: Mapping[str, tuple[ir.Attr, "Scope"]]  # each with the scope it was written in

    def __getitem__(self, value: ir.Value) -> Any:
        if value not in self.values:
            if value.const_value is None:
                raise ModelError(f"nothing in the model defines the tensor {value.name!r}")
            self.values.maps[-1][value] = _tensor(value.const_value, value.name)
        return self.values[value]

    def attributes_of(self, node: ir.Node) -> dict[str, tuple[ir.Attr, "Scope"]]:
        return {
            name: self.attributes[a.ref_attr_name] if a.is_ref() else (a, self)
            for name, a in node.attributes.items()
            if not a.is_ref() or a.ref_attr_name in self.attributes
        }


class Walker:
    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.own_graphs = set(model.graphs())  # a function's nodes count as its call
        self.origins: dict[ir.Node, Origin] = {}
        self.names = Names()
        self.depth = 0
        self.expansion = Expansion(model)
        self.converted = 0
        self.repeats = 1  # how often the loops around it will convert the current node

    def run(self, inputs: Sequence[Value]) -> list[Any]:
        """The values of the model's outputs."""
        graph = self.model.graph
        given = ChainMap(dict(zip(graph.inputs, inputs, strict=True)))
        return self._nodes(graph, graph.outputs, Scope(given, self.model.opset_imports, {}))

    def _nodes(self, graph: ir.Graph, outputs: Sequence[ir.Value], scope: Scope) -> list[Any]:
        uses, nodes = Counter(outputs), []
        for node in reversed(graph):
            if any(uses[value] for value in node.outputs):
                nodes.append(node)
                uses.update(reads(node))
        unknown = sorted({title(node) for node in nodes if not self._is_known(node, scope)})
        if unknown:
            raise ModelError(f"unsupported ONNX operators: {', '.join(unknown)}")
        self._steps(nodes[::-1], uses, scope)
        return [unpacked(scope[value]) for value in outputs]

    def _steps(self, nodes: list[ir.Node], uses: Counter[ir.Value], scope: Scope) -> None:
        """Converts nodes into the scope. `uses` counts the readers that each value has left."""
        done = 0
        for index, node in enumerate(nodes):
            if index == done:
                wanted = [bool(uses[value]) for value in node.outputs]
                try:
                    results = zip(node.outputs, self._named(node, wanted, scope), strict=False)
                    scope.values.update(results)
                    done += 1
                except ModelError as error:
                    if not isinstance(error.__cause__, BranchesDiffer) or node.op_type != "If":
                        raise
                    done += self._into_branches(nodes[index:], uses, scope, error)
            # The module holds what it needs of a weight by now.
            for value in reads(node):
                uses[value] -= 1
                if not uses[value]:
                    scope.values.maps[0].pop(value, None)

    def _into_branches(
        self, nodes: list[ir.Node], uses: Counter[ir.Value], scope: Scope, error: ModelError
    ) -> int:
        """Moves the nodes after an If into both of its sides, until their ranks agree again.

        Returns how many nodes that took, the If included.
        """
        choice, test = nodes[0], scope[nodes[0].inputs[0]].reshape(())
        sides = [self._attribute(*scope.attributes_of(choice)[f"{s}_branch"]) for s in _SIDES]
        for power in range(1, len(nodes).bit_length() + 1):
            part = nodes[: 2**power]
            inside = Counter(value for node in part for value in reads(node))
            live = [value for node in part for value in node.outputs if uses[value] > inside[value]]
            entered: list[int] = []

            def side(index: int, part: Any = part, live: Any = live, entered: Any = entered) -> Any:
                entered.append(index)
                inner = replace(scope, values=scope.values.new_child())
                inner.values.update(zip(choice.outputs, sides[index].run([]), strict=True))
                self._steps(part[1:], uses.copy(), inner)
                return [unpacked(inner[value]) for value in live]

            try:
                current().origin = self.origins.get(choice, current().origin)
                results = current().branch(test, lambda: side(0), lambda: side(1))
            except BranchesDiffer:
                continue
            except ModelError:
                if not test.is_symbolic:
                    raise
                # The model is valid only where its sizes choose the other side, as after a squeeze.
                truth = entered[-1]
                message = f"the sizes must lead to the {_SIDES[1 - truth]} branch"
                require(test.data.item(), truth, truth, message)
                results = side(1 - truth)
            scope.values.update(zip(live, results, strict=True))
            return len(part)
        raise error

    def _is_known(self, node: ir.Node, scope: Scope) -> bool:
        key = (node.domain, node.op_type)
        if node.op_identifier() in self.model.functions or key in CONVERTERS:
            return True
        schema = schema_of(*key, scope.opsets.get(node.domain, 1))[0]
        return bool(schema and (schema.has_function or schema.has_context_dependent_function))

    def _named(self, node: ir.Node, wanted: list[bool], scope: Scope) -> Sequence[Value]:
        """Converts a node; any failure becomes an error that names it."""
        name = node.name or next(value.name for value in node.outputs if value.name)
        outer, notes = current().origin, node.metadata_props
        noted = Origin(notes[NOTED_OPERATOR], notes[NOTED_NAME]) if NOTED_NAME in notes else None
        if node.graph in self.own_graphs:
            if node not in self.origins:
                self.origins[node] = noted or Origin(node.op_type, self.names.fresh(name))
            current().origin = self.origins[node]
        self.depth += 1
        repeats = self.repeats
        try:
            if self.depth > MAX_DEPTH:
                raise Unsupported(f"functions and subgraphs nest more than {MAX_DEPTH} deep")
            with lineage.converting(node):
                results = self._convert(node, wanted, scope)
            if any(wanted[len(results) :]):
                raise Unsupported(f"its output {wanted.index(True, len(results))} is not supported")
            return results
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, ModelError) and self.depth > 1:
                raise
            reason = str(error).strip()
            if not isinstance(error, Unsupported | ModelError):
                reason = f"it is malformed, or TVM rejects it: {reason.rpartition(chr(10))[2]}"
            operator, name = noted or (title(node), name)
            place = notes.get(NOTED_PLACE, "")
            raise ModelError(f"cannot import {operator} {name!r}{place}: {reason}") from error
        finally:
            self.depth -= 1
            self.repeats = repeats
            current().origin = outer if self.depth else current().origin

    def _convert(self, source: ir.Node, wanted: list[bool], scope: Scope) -> Sequence[Value]:
        key, version = (source.domain, source.op_type), scope.opsets.get(source.domain, 1)
        inputs = [None if value is None else scope[value] for value in source.inputs]
        written = scope.attributes_of(source)
        plain = {name: attribute for name, (attribute, _) in written.items()}
        self.converted += 1
        check_nodes(self.converted, " once its functions are expanded and its loops unrolled")
        schema, defaults = schema_of(*key, version)
        function = self.model.functions.get(source.op_identifier())
        if function is None and key in CONVERTERS:
            if key not in TAKE_PACKED:
                inputs = [unpacked(x) for x in inputs]
            usual = {name: self._attribute(a, scope) for name, a in defaults.items()}
            given = {name: self._attribute(*pair) for name, pair in written.items()}
            in_main = source.graph is self.model.graph
            node = Node(source.op_type, version, inputs, wanted, usual | given, in_main, source)
            while inputs and inputs[-1] is None:
                inputs = inputs[:-1]
            result = CONVERTERS[key](node, *inputs)
            for name in given.keys() - node.read - {"consumed_inputs"}:
                if not name.startswith("_") and (name not in usual or given[name] != usual[name]):
                    raise Unsupported(f"its attribute {name} is not supported")
            if key == ("", "Constant"):
                result.name = source.outputs[0].name
            return result if isinstance(result, tuple) else (result,)

        if function is None:
            function = body_of(source, plain, schema, inputs, version)
        own = {name: a for name, a in function.attributes.items() if a.value is not None}
        arguments = dict.fromkeys(function.inputs) | dict(
            zip(function.inputs, inputs, strict=False)
        )
        inner = Scope(
            scope.values.new_child(arguments),
            {**scope.opsets, **function.opset_imports},
            {name: (a, scope) for name, a in (defaults | own).items()} | written,
        )
        outputs = [value for value, used in zip(function.outputs, wanted, strict=False) if used]
        results = dict(zip(outputs, self._nodes(function.graph, outputs, inner), strict=True))
        return [results.get(value) for value in function.outputs]

    def _attribute(self, attribute: ir.Attr, scope: Scope) -> Any:
        value = attribute.value
        if attribute.type == ir.AttributeType.GRAPH:
            return self._subgraph(value, scope)
        if attribute.type == ir.AttributeType.TENSOR:
            return unpacked(_tensor(value, ""))
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return list(value) if isinstance(value, tuple) else value

    def _subgraph(self, graph: ir.Graph, scope: Scope) -> Subgraph:
        def run(inputs: Sequence[Value]) -> list[Any]:
            given = dict(zip(graph.inputs, inputs, strict=False))
            inner = replace(scope, values=scope.values.new_child(given))
            return self._nodes(graph, graph.outputs, inner)

        def may_unroll(steps: int) -> bool:
            fits = self.repeats * steps * self.expansion.count(graph) <= limits.MAX_NODES
            self.repeats *= steps if fits else 1
            return fits

        return Subgraph(run, may_unroll)


def _tensor(weight: Any, name: str) -> Tensor:
    data = contents(weight)
    return Tensor(str(data.dtype), data.shape, data, name=name)
