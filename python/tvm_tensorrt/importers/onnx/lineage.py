"""Where the node that is being converted stands in its model, and which inputs lie behind it."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator

import onnx_ir as ir

from ...ir.context import setting
from ...operators.primitives.indexing import index_sources
from .graphs import reads

# The operands that hold indices, where that is not the second alone.
_INDEX_OPERANDS = {
    "EmbedLayerNormalization": (0, 1, 8),
    "GroupQueryAttention": (5, 9),
    "RoiAlign": (2,),
    "TensorScatter": (2,),
}

# The node, after those whose subgraphs or functions it lies in.
_nodes: contextvars.ContextVar[tuple[ir.Node, ...]] = contextvars.ContextVar("nodes", default=())


@contextlib.contextmanager
def converting(node: ir.Node) -> Iterator[None]:
    with setting(_nodes, (*_nodes.get(), node)), setting(index_sources, _inputs_behind_indices):
        yield


def address() -> list[list[str | None]]:
    """Tells the node from all others, and is the same whenever it is converted again."""
    return [[value.name for value in node.outputs] for node in _nodes.get()]


def _inputs_behind_indices() -> list[str]:
    """The model's inputs whose values lead to the node's indices, or else those whose shapes do."""
    nodes = _nodes.get()
    holders = {inner.graph: outer for outer, inner in itertools.pairwise(nodes)}
    slots, operands = _INDEX_OPERANDS.get(nodes[-1].op_type, (1,)), nodes[-1].inputs
    for through_shapes in (False, True):
        pending, seen = [operands[slot] for slot in slots if slot < len(operands)], set()
        while pending:
            if (value := pending.pop()) is None or value in seen:
                continue
            seen.add(value)
            if producer := value.producer():
                if through_shapes or producer.op_type not in ("Shape", "Size"):
                    pending += reads(producer)
            elif value.is_graph_input() and value.graph in holders:
                slot = list(value.graph.inputs).index(value)
                pending += holders[value.graph].inputs[slot : slot + 1]
        if names := [str(x.name) for x in nodes[0].graph.inputs if x in seen]:  # type: ignore[union-attr]
            return names
    return []
