"""How many nodes a loop becomes, foreseen so that a huge one is refused before it is unrolled."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx
from onnx import helper

from ...hosts.tensor import Tensor
from .functions import domain_of
from .node import known

NODES_PER_RECURRENT_STEP = 8


def certain_steps(node: onnx.NodeProto, inputs: Sequence[Any], outer: Callable[[str], Any]) -> int:
    """The steps that a node is sure to take: 1 if it is no loop, or if they cannot be foreseen.

    `outer` gives the value of a name around the node.
    """
    if node.op_type not in ("Loop", "Scan", "RNN", "GRU", "LSTM") or domain_of(node) or not inputs:
        return 1
    given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    steps = None
    if node.op_type == "Loop":
        count, going = (*inputs, None)[:2]
        endless = going is None or (going.is_all(True) and _keeps_condition(given["body"], outer))
        if endless and isinstance(count, Tensor) and count.is_constant:
            steps = known(count, "M").item()
    elif node.op_type == "Scan":
        steps = inputs[-given["num_scan_inputs"]].shape[(given.get("scan_input_axes") or [0])[0]]
    else:
        steps = inputs[0].shape[given.get("layout", 0)]
    return max(steps, 1) if isinstance(steps, int) else 1


def _keeps_condition(body: onnx.GraphProto, outer: Callable[[str], Any]) -> bool:
    """Whether the body hands on the condition it was given, or the constant true."""
    name = body.output[0].name
    for node in reversed(body.node):
        if name in node.output and node.op_type == "Identity":
            name = node.input[0]
        elif name in node.output and node.op_type == "Constant":
            return bool(onnx.numpy_helper.to_array(node.attribute[0].t).all())
        elif name in node.output:
            return False
    if name in (value.name for value in (*body.input, *body.initializer)):
        return bool(name == body.input[1].name)
    return isinstance(value := outer(name), Tensor) and value.is_all(True)
