"""Finds the first ONNX node that TVM computes otherwise than onnxruntime, with no offload."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ...compiler.calibration.agreement import difference
from ...hosts import api
from ...importers import Model
from ...importers.onnx.editing import cut, make_input
from ...importers.onnx.graphs import reads, set_ends
from ...importers.onnx.importing import import_onnx
from .locate import Culprit, Part
from .tolerance import Tolerance


def locate_in_onnx(
    model: Model, inputs: dict[str, np.ndarray], tolerance: Tolerance
) -> Culprit | None:
    opened = model.onnx.clone()
    varying, nodes = set(inputs), []
    for node in opened.graph:
        sources = {value.name for value in reads(node)} & varying
        if sources:
            used = [value for value in node.outputs if value.uses() or value.is_graph_output()]
            varying.update(value.name for value in used)
            nodes.append((node, sorted(sources), used))
    set_ends(opened.graph.outputs, [value for _, _, used in nodes for value in used])
    names = [value.name for value in opened.graph.outputs]
    everything = import_onnx(
        model.path, opened, {spec.name: spec.shape or () for spec in model.inputs}
    )
    arrays = list(inputs.values())
    ours = dict(zip(names, api.run(api.build(everything.module), arrays), strict=True))
    theirs = inputs | dict(zip(names, everything.frameworks[0].run(arrays), strict=True))

    for node, starts, used in nodes:
        outputs = [value.name for value in used]
        gap = difference([ours[name] for name in outputs], [theirs[name] for name in outputs])
        if not all(tolerance.accepts(ours[name], theirs[name]) for name in outputs):
            given = {name: theirs[name] for name in starts}
            part = Part(_alone(model.onnx, given, outputs), given, {}, 1)
            return Culprit(node.op_type, node.name or outputs[0], gap, part)
    return None


def _alone(whole: ir.Model, inputs: dict[str, np.ndarray], outputs: list[str]) -> Any:
    piece = whole.clone()
    values = ir.convenience.create_value_mapping(piece.graph, include_subgraphs=False)
    for name, array in inputs.items():
        value = values[name]
        value.type = ir.TensorType(ir.DataType.from_numpy(array.dtype))
        value.shape = ir.Shape(array.shape)
        if value.producer() is not None:
            make_input(piece.graph, value)
    cut(piece, list(inputs), outputs)
    return ir.to_proto(piece)
