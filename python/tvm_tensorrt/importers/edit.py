"""Edits to an ONNX graph before TVM reads it: cutting it out, and fixing inputs' values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import ModelError
from .limits import check_filled
from .model import by_input_name, find_name, quoted


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def reads(node: Any) -> set[str]:
    """The names that a node uses, also from inside its branches and loops."""
    names = set(node.input)
    for inner in subgraphs(node):
        names.update(output.name for output in inner.output)
        names.update(*map(reads, inner.node))
    return names - {""}


def replace_nodes(graph: Any, nodes: Sequence[Any]) -> None:
    _replace(graph.node, nodes)


def _replace(repeated: Any, items: Sequence[Any]) -> None:
    del repeated[:]
    repeated.extend(items)


def _keep(repeated: Any, names: set[str]) -> None:
    for index in reversed(range(len(repeated))):
        if repeated[index].name not in names:
            del repeated[index]


def input_names(graph: Any) -> list[str]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value.name for value in graph.input if value.name not in weights]


def constant_tensors(graph: Any) -> dict[str, Any]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
    return constants


def infer_types(model: Any, shapes: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The type of each tensor that has a known one, given inputs' shapes. Copies no weights."""
    graph = model.graph
    inputs = [
        helper.make_tensor_value_info(v.name, v.type.tensor_type.elem_type, shapes[v.name])
        if shapes and v.name in shapes
        else v
        for v in graph.input
    ]
    weights = [
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer
    ]
    declared = {value.name for value in graph.input}
    light = helper.make_graph(
        graph.node,
        "types",
        [*inputs, *(weight for weight in weights if weight.name not in declared)],
        graph.output,
        [tensor for tensor in graph.initializer if math.prod(tensor.dims) <= 64],
        value_info=graph.value_info,
    )
    inferred = onnx.shape_inference.infer_shapes(
        helper.make_model(
            light,
            opset_imports=model.opset_import,
            functions=model.functions,
            ir_version=model.ir_version,
        ),
        data_prop=True,
    ).graph
    values = [*inferred.value_info, *inferred.output, *inferred.input]
    return {value.name: value.type for value in values if value.type.tensor_type.elem_type}


def prune(graph: Any) -> set[str]:
    """Drops what the outputs do not need, and returns the names that they do."""
    given = set(input_names(graph))
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.intersection(node.output) - given:
            needed |= reads(node)
        else:
            del graph.node[index]
    _keep(graph.input, given | needed)
    _keep(graph.initializer, needed)
    _keep(graph.value_info, needed)
    return needed


def cut(model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Keeps the part between the named tensors. An empty list stands for the model's own."""
    graph = model.graph
    own = input_names(graph)
    tensors = [*own, *(name for node in graph.node for name in node.output if name)]
    types = infer_types(model)

    def value(given: str, role: str, others: Sequence[str]) -> Any:
        name = find_name(given, tensors)
        if name is None:
            raise ModelError(f"no tensor is named {given!r}; the {role}s are {quoted(others)}")
        if name not in types and role == "input":
            raise ModelError(f"the type of {name!r} is not known, so it cannot be an input")
        return helper.make_value_info(name, types.get(name, onnx.TypeProto()))

    if outputs:
        ends = [output.name for output in graph.output]
        _replace(graph.output, [value(name, "output", ends) for name in outputs])
    if inputs:
        _replace(graph.input, [value(name, "input", own) for name in inputs])
    given = set(input_names(graph))
    needed = prune(graph)
    if missing := [name for name in own if name in needed and name not in given]:
        raise ModelError(f"the outputs also need the input {quoted(missing)}")
    if not inputs:
        _keep(graph.input, needed)
    # A node with several outputs may still make a tensor that is now an input.
    for node in graph.node:
        node.output[:] = [f"{name}/unused" if name in given else name for name in node.output]


def bind_constants(graph: Any, constants: Mapping[str, Any]) -> None:
    """Turns inputs into weights. A scalar fills an input whose shape is known."""
    constants = by_input_name(constants, input_names(graph))
    kinds = {value.name: value.type.tensor_type for value in graph.input}
    for name, given in constants.items():
        kind = kinds[name]
        array = np.asarray(given).astype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
        sizes = [dim.dim_value for dim in kind.shape.dim]
        try:
            if array.dtype.kind in "iub" and not np.array_equal(array, given):
                raise ValueError
            if kind.HasField("shape") and all(size > 0 for size in sizes):
                array = np.broadcast_to(array, sizes)
        except ValueError:
            raise ModelError(f"{given!r} does not fit {name!r}, {array.dtype}{sizes}") from None
        check_filled(array.size - np.size(given), name)
        graph.initializer.append(numpy_helper.from_array(array, name))
    _keep(graph.input, kinds.keys() - constants.keys())


def open_zero_sizes(graph: Any, shapes: Mapping[str, Sequence[Any]]) -> None:
    """Some exporters store an unknown dimension as 0, which shows when it is given another size."""
    opened = [
        dim
        for value in graph.input
        for dim, size in zip(
            value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False
        )
        if _is_zero(dim) and size != 0
    ]
    if opened:
        results = (*graph.value_info, *graph.output)
        opened += filter(_is_zero, (d for v in results for d in v.type.tensor_type.shape.dim))
    for dim in opened:
        dim.ClearField("dim_value")


def _is_zero(dim: Any) -> bool:
    return dim.HasField("dim_value") and dim.dim_value == 0
