"""Sequences and optionals inside a model. They are Python lists, and leave no trace in TVM."""

from ....errors import Unsupported
from ....ir.sizes import static
from ....ir.tensor import Tensor, constant
from ....operators.primitives import concat, sizes_of, split, stack
from ..node import Node, Value, converts, converts_to, known


def _position(given: Tensor, items: list[Tensor], may_append: bool = False) -> int:
    position = int(known(given, "position").item())
    if not -len(items) <= position < len(items) + may_append:
        raise Unsupported(f"position {position} is outside the sequence")
    return position


@converts("SequenceConstruct", "SequenceEmpty")
def _construct(node: Node, *items: Tensor) -> list[Tensor]:
    node.ignore("dtype")
    return list(items)


@converts("SequenceInsert")
def _insert(node: Node, items: list[Tensor], x: Tensor, at: Tensor | None = None) -> list[Tensor]:
    position = len(items) if at is None else _position(at, items, may_append=True)
    return [*items[:position], x, *items[position:]]


@converts("SequenceErase")
def _erase(node: Node, items: list[Tensor], at: Tensor | None = None) -> list[Tensor]:
    items = list(items)
    del items[-1 if at is None else _position(at, items)]
    return items


@converts("ConcatFromSequence")
def _concat(node: Node, items: list[Tensor]) -> Tensor:
    return (stack if node["new_axis"] else concat)(items, node["axis"])


@converts("SplitToSequence")
def _split(node: Node, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis, keep = x.axis(node["axis"]), node["keepdims"]
    if given is not None and given.rank:
        return split(x, axis, sizes_of(given))
    size = static(x.shape[axis], "split axis")
    part = 1 if given is None else known(given, "split").item()
    parts = split(x, axis, [min(part, size - start) for start in range(0, size, part)])
    return parts if keep or given is not None else [item.squeeze(axis) for item in parts]


@converts("Optional", "OptionalGetElement")
def _optional(node: Node, x: Value = None) -> Value:
    node.ignore("type")
    if x is None and node.op == "OptionalGetElement":
        raise Unsupported("the optional is empty")
    return x


converts_to("SequenceAt", lambda items, at: items[_position(at, items)])
converts_to("SequenceLength", lambda items: constant(len(items), "int64"))
converts_to("OptionalHasElement", lambda x=None: constant(x is not None))
