"""Function bodies: a model's own, and those by which ONNX defines its composite operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ...hosts.tensor import Refusal, Tensor
from .reading import subgraphs


def domain_of(item: Any) -> str:
    return "" if item.domain == "ai.onnx" else str(item.domain)


def opsets_of(item: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(opset): opset.version for opset in item.opset_import}


def schema_of(node: onnx.NodeProto, opsets: Mapping[str, int]) -> Any:
    domain = domain_of(node)
    try:
        return onnx.defs.get_schema(node.op_type, opsets.get(domain, 1), domain)
    except onnx.defs.SchemaError:
        return None


def _type_of(tensor: Tensor | None) -> onnx.TypeProto:
    if not isinstance(tensor, Tensor):
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else None for size in tensor.shape]
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), shape
    )


def body_of(
    node: onnx.NodeProto, schema: Any, inputs: Sequence[Any], opsets: Mapping[str, int]
) -> onnx.FunctionProto:
    """ONNX's definition of an operator in terms of simpler ones."""
    by_context = schema.has_context_dependent_function
    versions = (
        schema.context_dependent_function_opset_versions
        if by_context
        else schema.function_opset_versions
    )
    opset = opsets.get(schema.domain, 1)
    version = max((v for v in versions if v <= opset), default=min(versions))
    if by_context:
        types = [_type_of(x).SerializeToString() for x in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        data = schema.get_function_with_opset_version(version)
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise Refusal("ONNX has no definition of it for these inputs and attributes")
    return function


def bind_attributes(
    node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]
) -> onnx.NodeProto:
    """A function's node, with the caller's attributes where it refers to them."""
    if not any(a.ref_attr_name or a.HasField("g") for a in node.attribute):
        return node
    bound = onnx.NodeProto()
    bound.CopyFrom(node)
    for graph in subgraphs(bound):
        for inner in graph.node:
            inner.CopyFrom(bind_attributes(inner, given))
    for index, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in given:
            bound.attribute[index].CopyFrom(given[attribute.ref_attr_name])
            bound.attribute[index].name = attribute.name
        elif attribute.ref_attr_name:
            del bound.attribute[index]
    return bound
