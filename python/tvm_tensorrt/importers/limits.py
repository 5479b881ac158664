"""The limits on a model's size, which docs/models.md lists, and their check for ONNX."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..errors import ModelError

MAX_NODES = 100_000  # with functions expanded and loops unrolled
MAX_DEPTH = 64
MAX_ENDS = 16_384  # inputs, and outputs
MAX_ELEMENTS = 2**40  # of an input
MAX_FILLED = 2**28  # elements that a file declares without storing them


def check_nodes(count: int, how: str = "") -> None:
    if count > MAX_NODES:
        raise ModelError(f"the model has more than {MAX_NODES:,} nodes{how}, which is the limit")


def check_ends(inputs: Sequence[Any], outputs: int) -> None:
    """`inputs` have a name and a shape."""
    for count, what in ((len(inputs), "inputs"), (outputs, "outputs")):
        if count > MAX_ENDS:
            raise ModelError(f"the model has {count:,} {what}, and the limit is {MAX_ENDS:,}")
    for spec in inputs:
        if math.prod(n for n in spec.shape or () if isinstance(n, int) and n) > MAX_ELEMENTS:
            raise ModelError(f"the input {spec} is past the limit of 2^40 elements")


def check_filled(count: int, name: str) -> None:
    if count > MAX_FILLED:
        raise ModelError(
            f"filling in {name!r} takes the model to {count:,} elements that its file does not "
            f"store, and the limit is {MAX_FILLED:,}"
        )


class _Size(NamedTuple):
    nodes: int = 0
    depth: int = 0
    passed: int = 0  # the uses of graphs that a function is given as attributes


class Expansion:
    """Counts an ONNX model's nodes as if its functions were inlined, without inlining them."""

    def __init__(self, model: Any) -> None:
        self._functions = {_key(f, f.name): f for f in model.functions}
        self._sizes: dict[tuple[str, str, str], _Size] = {}

    def count(self, nodes: Iterable[Any]) -> int:
        """Refuses nodes that are too many, or nest too deep."""
        return self._size(nodes, 0).nodes

    def _size(self, nodes: Iterable[Any], level: int) -> _Size:
        count = depth = passed = 0
        for node in nodes:
            inner = self._inside(node, level + 1) if level < MAX_DEPTH else _Size()
            if level + 1 + inner.depth > MAX_DEPTH:
                title = f"{node.domain}.{node.op_type}".lstrip(".")
                raise ModelError(
                    f"cannot import {title} {node.name!r}: "
                    f"functions and subgraphs nest more than {MAX_DEPTH} deep"
                )
            count, passed = count + 1 + inner.nodes, passed + inner.passed
            depth = max(depth, 1 + inner.depth)
            check_nodes(count, " once its functions are expanded" if self._functions else "")
        return _Size(count, depth, passed)

    def _inside(self, node: Any, level: int) -> _Size:
        graphs = [self._size(a.g.node, level) for a in node.attribute if a.HasField("g")]
        graphs += [_Size(passed=1) for a in node.attribute if a.ref_attr_name and a.type == a.GRAPH]
        key, body = _key(node, node.op_type), _Size(passed=1)
        if function := self._functions.get(key):
            if key not in self._sizes:
                self._sizes[key] = self._size(function.node, level)
            body = self._sizes[key]
        return _Size(
            body.nodes + body.passed * sum(graph.nodes for graph in graphs),
            body.depth + max((graph.depth for graph in graphs), default=0),
            body.passed * sum(graph.passed for graph in graphs),
        )


def _key(item: Any, name: str) -> tuple[str, str, str]:
    return "" if item.domain == "ai.onnx" else item.domain, name, item.overload
