"""ONNX's messages as onnx-ir's graphs, sorted and within the limits, and ways through those."""

import copy
import graphlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from ...errors import ModelError
from ..limits import check_filled, check_nodes
from .expansion import Expansion, subgraphs, title

# It warns of faults that are refused here by name, if they matter.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())

# A node's metadata may say what it was converted from, and reports and errors then name that.
NOTED_OPERATOR, NOTED_NAME, NOTED_PLACE = (f"tvm_tensorrt.{key}" for key in ("op", "name", "place"))


def as_model(model: onnx.ModelProto | ir.Model) -> ir.Model:
    """A message is left as it is, and its weights are not copied."""
    if isinstance(model, ir.Model):
        return model
    how = " once its functions are expanded" if model.functions else ""
    check_nodes(len(model.graph.node), how)
    try:
        if any(map(_is_foreign, _bodies(model))):
            model = _translated(model)
        result = ir.from_proto(model)
        # An input that is an output too has been given the output's type, which may be vaguer.
        for info, value in zip(model.graph.input, result.graph.inputs, strict=True):
            if value.is_graph_output():
                ir.serde.deserialize_value_info_proto(info, value)
    except (RuntimeError, ValueError, TypeError, KeyError, IndexError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ModelError(f"the model is malformed: {cause}") from error
    if "ai.onnx" in result.opset_imports:
        result.opset_imports[""] = result.opset_imports.pop("ai.onnx")
    Expansion(result).count(result.graph)  # Shape inference and inlining would not stop.
    # Before version 4 each weight had to be listed as an input.
    result.ir_version = max(result.ir_version, 4)
    set_ends(result.graph.inputs, [x for x in result.graph.inputs if not x.is_initializer()])
    for graph in every_graph(result):
        _sort(graph)
    return result


def set_ends(ends: Any, values: list[ir.Value]) -> None:
    ends.clear()
    ends.extend(values)


def nested(graph: ir.Graph) -> Iterator[ir.Graph]:
    """A graph and all inside it. Unlike onnx-ir's own walk, it allows for `@body` in functions."""
    yield graph
    for node in graph:
        for inner in subgraphs(node):
            yield from nested(inner)


def every_graph(model: ir.Model) -> Iterator[ir.Graph]:
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        yield from nested(root)


def reads(node: ir.Node) -> list[ir.Value]:
    """The values that a node or its subgraphs take from outside."""
    values = [value for value in node.inputs if value is not None]
    for graph in subgraphs(node):
        values += [value for inner in graph for value in reads(inner) if value.graph is not graph]
    return values


def _sort(graph: ir.Graph) -> None:
    order = {node: index for index, node in enumerate(graph)}
    needs = {node: [x.producer() for x in reads(node) if x.producer() in order] for node in graph}
    if any(order[earlier] >= order[node] for node in graph for earlier in needs[node]):
        try:
            graph.extend(list(graphlib.TopologicalSorter(needs).static_order()))
        except graphlib.CycleError as error:
            node = error.args[1][0]
            raise ModelError(f"the graph has a cycle through {title(node)} {node.name!r}") from None


def _bodies(item: Any) -> Iterator[Any]:
    """The messages that hold nodes, in a model, a function or a graph."""
    if isinstance(item, onnx.ModelProto):
        inner = [item.graph, *item.functions]
    else:
        yield item
        inner = [a.g for node in item.node for a in node.attribute if a.HasField("g")]
    for body in inner:
        yield from _bodies(body)


def _is_foreign(body: Any) -> bool:
    """Whether it has what onnx-ir cannot hold: sparse tensors, maps, or outputs from outside."""
    return bool(_sparse_nodes(body)) or (
        isinstance(body, onnx.GraphProto)
        and bool(body.sparse_initializer or _maps(body) or _handed_on(body))
    )


def _sparse_nodes(body: Any) -> list[Any]:
    return [a for node in body.node for a in node.attribute if a.HasField("sparse_tensor")]


def _maps(graph: onnx.GraphProto) -> list[Any]:
    values = (*graph.output, *graph.value_info)
    return [x for x in values if not x.type.HasField("tensor_type") and "map_type" in str(x.type)]


def _handed_on(graph: onnx.GraphProto) -> list[Any]:
    own = {value.name for value in (*graph.input, *graph.initializer)}
    own.update(name for node in graph.node for name in node.output)
    return [value for value in graph.output if value.name not in own]


def _translated(model: onnx.ModelProto) -> onnx.ModelProto:
    model, filled = copy.deepcopy(model), 0

    def dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
        nonlocal filled
        filled += abs(math.prod(sparse.dims))
        check_filled(filled, sparse.values.name)
        values, indices = map(numpy_helper.to_array, (sparse.values, sparse.indices))
        array = np.zeros(tuple(sparse.dims), values.dtype)
        flat = np.ravel_multi_index(indices.T, array.shape) if indices.ndim > 1 else indices
        array.flat[flat] = values
        return numpy_helper.from_array(array, sparse.values.name)

    for body in list(_bodies(model)):
        for attribute in _sparse_nodes(body):
            attribute.CopyFrom(helper.make_attribute("value", dense(attribute.sparse_tensor)))
        if isinstance(body, onnx.GraphProto):
            body.initializer.extend([dense(sparse) for sparse in body.sparse_initializer])
            for value in _maps(body):
                value.ClearField("type")
            for index, value in enumerate(_handed_on(body)):
                source, value.name = value.name, f"{value.name}/output_{index}"
                body.node.append(helper.make_node("Identity", [source], [value.name]))
    return model
