"""Removes the random numbers of a dropout that is switched off.

TensorFlow spells dropout out: the mask is ``floor(keep + uniform)`` or ``uniform >= rate``. With
a `keep` of 1 or a `rate` of 0 the mask is all ones, whatever is drawn.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from .editing import prune

_MONOTONIC = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Floor": np.floor, "Less": np.less,
    "LessOrEqual": np.less_equal, "Greater": np.greater, "GreaterOrEqual": np.greater_equal,
}  # fmt: skip


def remove_idle_dropout(model: ir.Model) -> None:
    """Replaces each uniform draw that cannot change the result with a constant of its shape."""
    draws = [node for node in model.graph if node.op_type.startswith("RandomUniform")]
    for node in draws:
        options = {name: attribute.value for name, attribute in node.attributes.items()}
        if node.op_type == "RandomUniform":
            options.setdefault("dtype", ir.DataType.FLOAT)
        low, high = options.get("low", 0.0), options.get("high", 1.0)
        ends = [np.array([low]), np.array([high - (high - low) * 2.0**-24])]  # open at the top
        if "dtype" in options and _is_idle(node.outputs[0], ends):
            nodes = _filled(node, options, low)
            ir.convenience.replace_nodes_and_values(
                model.graph, node, [node], nodes, node.outputs, nodes[-1].outputs
            )
    if draws:
        prune(model)


def _is_idle(value: ir.Value, ends: list[np.ndarray]) -> bool:
    """Follows both ends of the draw's range until they meet."""
    if np.array_equal(ends[0], ends[1]):
        return True
    if value.is_graph_output():
        return False
    for node in value.consumers():
        if node.op_type not in _MONOTONIC or node.inputs.count(value) > 1:
            return False
        others = {x: ir.convenience.get_const_tensor(x) for x in node.inputs if x is not value}
        if any(tensor is None for tensor in others.values()):
            return False
        step = _MONOTONIC[node.op_type]
        after = [
            step(*(end if x is value else others[x].numpy() for x in node.inputs)) for end in ends
        ]
        if not _is_idle(node.outputs[0], after):
            return False
    return True


def _filled(node: ir.Node, options: dict[str, Any], value: float) -> list[ir.Node]:
    if node.inputs:
        measure = ir.node("Shape", node.inputs)
    else:
        measure = ir.node("Constant", [], {"value": ir.tensor(np.int64(options["shape"]))})
    measure.outputs[0].name = f"{node.outputs[0].name}/shape"
    fill = ir.tensor([value], ir.DataType(options["dtype"]))
    return [measure, ir.node("ConstantOfShape", measure.outputs, {"value": fill})]
