"""Removes the random numbers of a dropout that is switched off.

TensorFlow spells dropout out: the mask is ``floor(keep + uniform)`` or ``uniform >= rate``. With
a `keep` of 1 or a `rate` of 0 the mask is all ones, whatever is drawn.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .edit import constant_tensors, prune, reads, replace_nodes

_STEPS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Floor": np.floor}
_COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
_MONOTONIC = _STEPS | _COMPARISONS


def remove_idle_dropout(graph: Any) -> None:
    """Replaces each uniform draw that cannot change the result with a constant of its shape."""
    if not any(node.op_type.startswith("RandomUniform") for node in graph.node):
        return
    constants = constant_tensors(graph)
    users = defaultdict(list)
    for node in graph.node:
        for name in reads(node):
            users[name].append(node)
    results = {output.name for output in graph.output}

    def idle(name: str, ends: list[np.ndarray]) -> bool:
        """Follows both ends of the draw's range until they meet."""
        if np.array_equal(ends[0], ends[1]):
            return True
        if name in results:
            return False
        for node in users[name]:
            others = [source for source in node.input if source != name]
            if node.op_type not in _MONOTONIC or len(others) != len(node.input) - 1:
                return False
            if not all(source in constants for source in others):
                return False
            values = {source: numpy_helper.to_array(constants[source]) for source in others}
            step = _MONOTONIC[node.op_type]
            after = [step(*(values.get(source, end) for source in node.input)) for end in ends]
            if not idle(node.output[0], after):
                return False
        return True

    nodes = []
    for node in graph.node:
        options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type == "RandomUniform":
            options.setdefault("dtype", TensorProto.FLOAT)
        if node.op_type.startswith("RandomUniform") and "dtype" in options:
            low, high = options.get("low", 0.0), options.get("high", 1.0)
            # The range is open at the top.
            if idle(node.output[0], [np.array([low]), np.array([high - (high - low) * 2.0**-24])]):
                nodes += _filled(node, options, low)
                continue
        nodes.append(node)
    replace_nodes(graph, nodes)
    prune(graph)


def _filled(node: Any, options: dict[str, Any], value: float) -> list[Any]:
    shape = f"{node.output[0]}/shape"
    if node.input:
        measure = helper.make_node("Shape", [node.input[0]], [shape])
    else:
        sizes = numpy_helper.from_array(np.array(options["shape"], np.int64))
        measure = helper.make_node("Constant", [], [shape], value=sizes)
    fill = helper.make_tensor("value", options["dtype"], [1], [value])
    return [measure, helper.make_node("ConstantOfShape", [shape], [node.output[0]], value=fill)]
