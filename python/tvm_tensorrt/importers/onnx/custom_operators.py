"""Puts users' definitions in the place of an ONNX model's custom operators."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper
from onnx_ir.passes.common import InlinePass

from ...errors import Error, ModelError
from ...messages import gist, quoted
from ..custom import BUILT_IN, DEFINITIONS
from ..model import CustomCall, TensorSpec, shape_text
from .custom_builder import Builder, Value, known_shape
from .editing import SMALL, infer_types, outline
from .graphs import nested
from .node import CONVERTERS

# The operators of these domains are no user's own, so the walker refuses those that it lacks.
_KNOWN_DOMAINS = ("ai.onnx.", "com.microsoft", "org.pytorch")


def expand_custom_operators(model: ir.Model, inputs: list[TensorSpec]) -> list[CustomCall]:
    """Expands in place, and refuses by name the operators that have no definition."""
    if any(_definition(node) for function in model.functions.values() for node in function):
        for function in model.functions.values():
            function.opset_imports.update(model.opset_imports)  # ONNX requires that they agree.
        try:
            InlinePass()(model)
        except (ValueError, RuntimeError) as error:
            raise ModelError(f"its functions cannot be inlined: {gist(error)}") from error
    nodes = [node for graph in nested(model.graph) for node in graph]
    _refuse_undefined(model, nodes)
    pending = [(index, node) for index, node in enumerate(nodes) if _definition(node)]
    if any(node.graph is not model.graph for _, node in pending):
        raise ModelError("a custom operator inside a branch or a loop is not supported")

    calls: list[CustomCall] = []
    if not pending:
        return calls
    model.opset_imports.setdefault("", 17)
    light = outline(model, {spec.name: spec.shape for spec in inputs})
    groups = [[node] for node in light.graph.node]
    types: dict[str, Any] = {}
    for number, (index, node) in enumerate(pending):
        if not all(n in types and known_shape(types[n]) is not None for n in _sources(node)):
            del light.graph.node[:]
            light.graph.node.extend(itertools.chain(*groups))
            types = infer_types(light)
        call, groups[index] = _expand(model, node, types, f"{_operator(node)}_{number}")
        if _definition(node) not in BUILT_IN.values():
            calls.append(call)
    return calls


def _sources(node: ir.Node) -> dict[str, ir.Value]:
    return {value.name: value for value in node.inputs if value is not None}


def _operator(node: Any) -> str:
    """tf2onnx puts a prefix before the name that a TFLite file gives."""
    return node.op_type.removeprefix("TFL_")


def _definition(node: Any) -> Callable[..., Any] | None:
    names = (f"{node.domain}.{node.op_type}", node.op_type, _operator(node))
    own = next((DEFINITIONS[name] for name in names if name in DEFINITIONS), None)
    return own or BUILT_IN.get(node.op_type)


def _refuse_undefined(model: ir.Model, nodes: list[ir.Node]) -> None:
    unknown = {
        _operator(node): node
        for node in nodes
        if (node.domain or not onnx.defs.has(node.op_type))
        and not node.domain.startswith(_KNOWN_DOMAINS)
        and node.op_identifier() not in model.functions
        and (node.domain, node.op_type) not in CONVERTERS
        and not _definition(node)
    }
    if not unknown:
        return
    name, node = next(iter(unknown.items()))
    parameters = ["x"] if len(node.inputs) == 1 else [f"x{i}" for i in range(len(node.inputs))]
    keywords = [key for key in node.attributes if key.isidentifier()]
    signature = ", ".join(["op", *parameters, *(["*", *keywords] if keywords else [])])
    raise ModelError(
        f"no definition for the operator{'s' * (len(unknown) > 1)} {quoted(unknown)}\n"
        "Define it in ONNX's operators, in Python or in a file given with --plugin:\n"
        f"    @tvm_tensorrt.register_operator({name!r})\n"
        f"    def define({signature}):"
    )


def _expand(
    model: ir.Model, node: ir.Node, types: dict[str, Any], prefix: str
) -> tuple[CustomCall, list]:
    """Replaces the node. Returns its call, and the messages of the nodes in its place."""
    operator, opset, sources = _operator(node), model.opset_imports[""], _sources(node)
    if untyped := [name for name in sources if name not in types]:
        raise ModelError(f"the type of {untyped[0]!r}, an input of {operator}, is not known")
    builder = Builder(prefix, opset)
    # A call that is timed alone keeps the small constants.
    stored = {name: ir.convenience.get_const_tensor(value) for name, value in sources.items()}
    small = {n: ir.to_proto(t) for n, t in stored.items() if t is not None and t.size <= SMALL}
    builder.data.update(small)

    definition = _definition(node)
    assert definition is not None
    arguments = [x and Value(builder, x.name, types[x.name]) for x in node.inputs]
    try:
        returned = definition(builder, *arguments, **_keywords(definition, node))
    except Exception as error:
        cause = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise ModelError(f"the definition of {operator} failed: {cause}") from error
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) != len(node.outputs) or not all(isinstance(r, Value) for r in results):
        raise ModelError(
            f"the definition of {operator} must return {len(node.outputs)} tensor(s), "
            f"and returned {returned!r}"
        )
    outputs = []
    for name, result in zip((x.name for x in node.outputs), results, strict=True):
        if name:
            _compare_types(operator, result, types.get(name))
            builder.nodes.append(helper.make_node("Identity", [result.name], [name]))
            outputs.append(helper.make_value_info(name, result.type))

    declared = {name: helper.make_value_info(name, types[name]) for name in sources}
    body = ir.from_proto(helper.make_graph(builder.nodes, operator, declared.values(), outputs))
    nodes, made = list(body), list(body.outputs)
    ir.convenience.replace_all_uses_with(body.inputs, list(sources.values()))
    body.outputs.clear()
    body.remove(nodes)
    for value in (value for inner in nodes for value in inner.outputs):
        value.type = value.shape = None  # They hold for the given input shapes only.
    old = [value for value in node.outputs if value.name]
    ir.convenience.replace_nodes_and_values(model.graph, node, [node], nodes, old, made)

    alone = helper.make_graph(
        [helper.make_node("Constant", [], [n], value=t) for n, t in small.items()] + builder.nodes,
        operator,
        [declared[name] for name in sources if name not in small],
        outputs,
    )
    opsets = [helper.make_opsetid("", opset)]
    whole = helper.make_model(alone, opset_imports=opsets, ir_version=model.ir_version)
    return CustomCall(operator, node.name or prefix, whole.SerializeToString()), builder.nodes


def _keywords(definition: Callable[..., Any], node: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value

    parameters = inspect.signature(definition).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return {
        attribute.name: plain(helper.get_attribute_value(attribute))
        for attribute in map(ir.to_proto, node.attributes.values())
        if takes_all or attribute.name in parameters
    }


def _compare_types(operator: str, result: Value, declared: Any) -> None:
    if declared is None:
        return
    wanted = Value(result.builder, "", declared)
    ours, theirs = result.shape, known_shape(declared)
    pairs = zip(ours or (), theirs or (), strict=False)
    fits = ours is None or theirs is None or len(ours) == len(theirs)
    fits = fits and all(a == b or None in (a, b) for a, b in pairs)
    if not fits or result.dtype != wanted.dtype:
        raise ModelError(
            f"the definition of {operator} returns {result.dtype}{shape_text(ours)}, "
            f"but the model expects {wanted.dtype}{shape_text(theirs)}"
        )
