"""Finds the first ONNX node that TVM computes otherwise than onnxruntime, with no offload."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...hosts import api
from ...importers import Model
from ...importers.edit import cut, reads
from ...importers.from_onnx import import_onnx
from ..bench.agreement import difference
from .tolerance import Tolerance


@dataclass(frozen=True)
class OnnxCulprit:
    operator: str
    name: str
    difference: float
    model: Any  # the node alone
    inputs: dict[str, np.ndarray]


def locate_in_onnx(
    model: Model, inputs: dict[str, np.ndarray], tolerance: Tolerance
) -> OnnxCulprit | None:
    graph = model.onnx.graph
    used = {name for node in graph.node for name in reads(node)} | {o.name for o in graph.output}
    varying, nodes = set(inputs), []
    for node in graph.node:
        if varying & reads(node):
            varying.update(node.output)
            nodes.append(node)
    names = [name for node in nodes for name in node.output if name in used]

    opened = copy.deepcopy(model.onnx)
    del opened.graph.output[:]
    for name in names:
        opened.graph.output.add(name=name)
    everything = import_onnx(
        model.path, opened, {spec.name: spec.shape or () for spec in model.inputs}
    )
    arrays = list(inputs.values())
    ours = dict(zip(names, api.run(api.build(everything.module), arrays), strict=True))
    theirs = inputs | dict(zip(names, everything.frameworks[0].run(arrays), strict=True))

    for node in nodes:
        outputs = [name for name in node.output if name in used]
        gap = difference([ours[name] for name in outputs], [theirs[name] for name in outputs])
        if not all(tolerance.accepts(ours[name], theirs[name]) for name in outputs):
            given = {name: theirs[name] for name in sorted(reads(node) & varying)}
            return OnnxCulprit(
                node.op_type,
                node.name or outputs[0],
                gap,
                _alone(model.onnx, given, outputs),
                given,
            )
    return None


def _alone(whole: Any, inputs: dict[str, np.ndarray], outputs: list[str]) -> Any:
    from onnx import helper

    piece = copy.deepcopy(whole)
    graph = piece.graph
    del graph.input[:], graph.output[:], graph.value_info[:]
    for name, array in inputs.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    for node in graph.node:
        node.output[:] = [f"{name}/unused" if name in inputs else name for name in node.output]
    cut(piece, [], outputs)
    return piece
