"""Puts users' definitions in the place of an ONNX model's custom operators."""

import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from ..errors import Error, ModelError
from .builder import Builder, Value, known_shape
from .custom import BUILT_IN, DEFINITIONS
from .edit import all_nodes, constant_tensors, infer_types, replace_nodes
from .model import CustomCall, TensorSpec, quoted, shape_text

# TVM's importers know some operators of these domains, and refuse the others themselves.
_KNOWN_DOMAINS = ("ai.onnx.", "com.microsoft", "org.pytorch")
# Constants up to this size may be shapes or axes, so a call that is timed alone keeps them.
_SMALL = 64


def expand_custom_operators(model: Any, inputs: list[TensorSpec]) -> list[CustomCall]:
    """Expands in place, and refuses by name the operators that have no definition."""
    if any(_definition(node) for function in model.functions for node in function.node):
        model.CopyFrom(onnx.inliner.inline_local_functions(model))
    _refuse_undefined(model)
    pending = [index for index, node in enumerate(model.graph.node) if _definition(node)]
    if sum(1 for node in all_nodes(model.graph) if _definition(node)) > len(pending):
        raise ModelError("a custom operator inside a branch or a loop is not supported")

    calls: list[CustomCall] = []
    if not pending:
        return calls
    groups = [[node] for node in model.graph.node]
    constants = constant_tensors(model.graph)
    types: dict[str, Any] = {}
    for number, index in enumerate(pending):
        (node,) = groups[index]
        if not all(n in types and known_shape(types[n]) is not None for n in node.input if n):
            replace_nodes(model.graph, list(itertools.chain(*groups)))
            types = infer_types(model, {spec.name: spec.shape for spec in inputs})
        call, groups[index] = _expand(model, node, types, constants, f"{_operator(node)}_{number}")
        if _definition(node) not in BUILT_IN.values():
            calls.append(call)
    replace_nodes(model.graph, list(itertools.chain(*groups)))
    return calls


def _operator(node: Any) -> str:
    """tf2onnx puts a prefix before the name that a TFLite file gives."""
    return node.op_type.removeprefix("TFL_")


def _definition(node: Any) -> Callable[..., Any] | None:
    names = (f"{node.domain}.{node.op_type}", node.op_type, _operator(node))
    own = next((DEFINITIONS[name] for name in names if name in DEFINITIONS), None)
    return own or BUILT_IN.get(node.op_type)


def _is_standard(operator: str) -> bool:
    # Early exporters wrote these, which ONNX has since dropped and TVM still reads.
    return onnx.defs.has(operator) or operator in ("Affine", "ATen", "ImageScaler", "Scale")


def _refuse_undefined(model: Any) -> None:
    functions = {(function.domain, function.name) for function in model.functions}
    unknown = {
        _operator(node): node
        for node in all_nodes(model.graph)
        if not (node.domain in ("", "ai.onnx") and _is_standard(node.op_type))
        and not node.domain.startswith(_KNOWN_DOMAINS)
        and (node.domain, node.op_type) not in functions
        and not _definition(node)
    }
    if not unknown:
        return
    name, node = next(iter(unknown.items()))
    parameters = ["x"] if len(node.input) == 1 else [f"x{i}" for i in range(len(node.input))]
    keywords = [attribute.name for attribute in node.attribute if attribute.name.isidentifier()]
    signature = ", ".join(["op", *parameters, *(["*", *keywords] if keywords else [])])
    raise ModelError(
        f"no definition for the operator{'s' * (len(unknown) > 1)} {quoted(unknown)}\n"
        "Define it in ONNX's operators, in Python or in a file given with --plugin:\n"
        f"    @tvm_tensorrt.register_operator({name!r})\n"
        f"    def define({signature}):"
    )


def _expand(
    model: Any, node: Any, types: dict[str, Any], constants: dict[str, Any], prefix: str
) -> tuple[CustomCall, list]:
    operator = _operator(node)
    opset = next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)
    if opset is None:
        opset = 17
        model.opset_import.append(helper.make_opsetid("", opset))
    sources = list(dict.fromkeys(name for name in node.input if name))
    if untyped := [name for name in sources if name not in types]:
        raise ModelError(f"the type of {untyped[0]!r}, an input of {operator}, is not known")
    builder = Builder(prefix, opset)
    small = {n: constants[n] for n in sources if n in constants}
    small = {n: tensor for n, tensor in small.items() if math.prod(tensor.dims) <= _SMALL}
    builder.data.update(small)

    definition = _definition(node)
    assert definition is not None
    arguments = [Value(builder, name, types[name]) if name else None for name in node.input]
    try:
        returned = definition(builder, *arguments, **_keywords(definition, node))
    except Exception as error:
        cause = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise ModelError(f"the definition of {operator} failed: {cause}") from error
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) != len(node.output) or not all(isinstance(r, Value) for r in results):
        raise ModelError(
            f"the definition of {operator} must return {len(node.output)} tensor(s), "
            f"and returned {returned!r}"
        )
    outputs = []
    for name, result in zip(node.output, results, strict=True):
        if name:
            _compare_types(operator, result, types.get(name))
            builder.nodes.append(helper.make_node("Identity", [result.name], [name]))
            outputs.append(helper.make_value_info(name, result.type))

    alone = helper.make_graph(
        [helper.make_node("Constant", [], [n], value=t) for n, t in small.items()] + builder.nodes,
        operator,
        [helper.make_value_info(name, types[name]) for name in sources if name not in small],
        outputs,
    )
    opsets = [helper.make_opsetid("", opset)]
    stored = helper.make_model(alone, opset_imports=opsets, ir_version=model.ir_version)
    return CustomCall(operator, node.name or prefix, stored.SerializeToString()), builder.nodes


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
        for attribute in node.attribute
        if takes_all or attribute.name in parameters
    }


def _compare_types(operator: str, result: Value, declared: Any) -> None:
    if declared is None:
        return
    wanted = Value(result.builder, "", declared)
    ours, theirs = result.shape, known_shape(declared)
    fits = (
        ours is None
        or theirs is None
        or (
            len(ours) == len(theirs)
            and all(None in pair or pair[0] == pair[1] for pair in zip(ours, theirs, strict=True))
        )
    )
    if not fits or result.dtype != wanted.dtype:
        raise ModelError(
            f"the definition of {operator} returns {result.dtype}{shape_text(ours)}, "
            f"but the model expects {wanted.dtype}{shape_text(theirs)}"
        )
