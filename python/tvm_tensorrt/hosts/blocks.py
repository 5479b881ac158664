"""Operators that hold blocks, in either generation: branches, loops and composite functions.

Each is one call, whose attributes hold its blocks as closed functions. No pass of TVM looks inside
attributes, so the operator reaches the partitioner and the code generator whole. Where it is not
offloaded, it is *spelled out* as ordinary functions, which are partitioned in their turn.

| Operator | Operands | A block takes |
| --- | --- | --- |
| if | condition, captured | captured |
| scan | carried, scanned, blank stacks, captured | carried, rows, captured |
| while | carried, captured | the same |
| composite | operands, captured | the same |
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..compiler.lowerings.registry import kind_of
from ..errors import Unsupported
from ..ir.program import Operator
from ..operators.blocks import COMPOSITE, OPERATORS

# Marks the function that only steers a spelled-out operator, and says why it is not offloaded.
DECLINED = "tensorrt.declined"
# The range of a loop's steps, which bounds how deep its calls go. This many would take years.
ALL_STEPS = (0, 2**48)


def settings(call_attrs: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(str(call_attrs["settings"]))


def label_of(name: str, call_attrs: Mapping[str, Any]) -> str:
    """What reports call an operator of this name."""
    if name == COMPOSITE:
        return settings(call_attrs)["composite"]
    return name.removeprefix("tensorrt.") if name in OPERATORS else name


def note(label: str, reason: Unsupported | None) -> str:
    reason = reason or Unsupported("it was not partitioned")
    return json.dumps([label, reason.reason, reason.remedy])


def apply_note(operator: Operator, function_attrs: Any) -> None:
    """Lets a call of a steering function stand for the operator that was spelled out."""
    if function_attrs and DECLINED in function_attrs:
        noted = json.loads(str(function_attrs[DECLINED]))
        operator.label, operator.refusal, operator.remedy = noted
        operator.kind = kind_of(operator.label)


def split(items: Sequence[Any], given: Mapping[str, Any]) -> list[list[Any]]:
    """A loop's operands as the carried, scanned, stacked and captured ones."""
    rest, groups = list(items), []
    for name in ("carried", "scanned", "stacked"):
        groups.append(rest[: given.get(name, 0)])
        del rest[: given.get(name, 0)]
    return [*groups, rest]


def recursion(
    op: Any,
    given: Mapping[str, Any],
    params: Sequence[Any],
    body: Callable[..., Any],
    itself: Callable[..., Any],
    fields: Callable[[Any], list[Any]],
    count: Callable[[Any], Any],
    number: Callable[[int], Any],
    written: Callable[[Any, Any, Any], Any],
) -> tuple[Any, Any, list[Any]]:
    """A loop as a function that calls itself: whether to step, the result if so, and else.

    ``params`` are the operands, and then the range of steps to take, at first ``ALL_STEPS``. A
    call takes the first step, and leaves half of the others to each of two more calls. Neither VM
    has tail calls, so with one call for all the others every step would keep a frame and its
    tensors. ``op`` has TVM's operators, ``fields`` takes a call's result apart, ``count`` gives a
    tensor's first size, and ``number`` makes an int64. ``written`` takes a stack, a
    place and the row to put there.
    """
    *operands, start, end = params
    carried, scanned, stacks, captured = split(operands, given)
    one = number(1)
    if scanned:
        steps = count(scanned[0])
        end = op.minimum(end, steps)
        going = op.less(start, end)
        at = op.subtract(op.subtract(steps, one), start) if given["reverse"] else start
    else:
        going = op.logical_and(carried[0], op.less(start, end))
    results = fields(body(*carried, *(op.take(x, at, 0, mode="clip") for x in scanned), *captured))
    kept = len(carried)
    rows = zip(stacks, results[kept:], strict=True)
    filled = [written(stack, at, row) for stack, row in rows]
    after = op.add(start, one)
    middle = op.right_shift(op.add(after, end), one)
    state = fields(itself(*results[:kept], *scanned, *filled, *captured, after, middle))
    rest = itself(*state[:kept], *scanned, *state[kept:], *captured, middle, end)
    return going, rest, [*carried, *stacks]
