"""How many nodes a loop becomes, foreseen so that a huge one is refused before it is unrolled."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ...hosts.tensor import Tensor
from .node import known

NODES_PER_RECURRENT_STEP = 8


def certain_steps(
    node: ir.Node,
    attributes: Mapping[str, ir.Attr],
    inputs: Sequence[Any],
    outer: Mapping[ir.Value, Any],
) -> int:
    """The steps that a node is sure to take: 1 if it is no loop, or if they cannot be foreseen.

    `outer` has the values around the node.
    """
    if node.op_type not in ("Loop", "Scan", "RNN", "GRU", "LSTM") or node.domain or not inputs:
        return 1
    given = {name: attribute.value for name, attribute in attributes.items()}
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


def _keeps_condition(body: ir.Graph, outer: Mapping[ir.Value, Any]) -> bool:
    """Whether the body hands on the condition it was given, or the constant true."""
    value = body.outputs[0]
    while (node := value.producer()) is not None and node.op_type == "Identity":
        value = node.inputs[0]
    if isinstance(around := outer.get(value), Tensor):
        return around.is_all(True)
    stored = value.const_value
    if node is not None and node.op_type == "Constant":
        stored = node.attributes.get_tensor("value")
    return value is body.inputs[1] if stored is None else bool(stored.numpy().all())
