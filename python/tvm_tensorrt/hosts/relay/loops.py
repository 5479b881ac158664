"""Turns a function that calls itself last, as ``relay.loops.while_loop`` does, into one operator.

hosts/blocks.py describes the operators. A loop with a constant count is a scan, and any other a
while loop.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relay

from ...errors import Unsupported
from ...operators.blocks import SCAN, WHILE
from ..expressions import calls
from .blocks import call, close, nodes, spelled_out
from .inlining import Inliner, bound

_MOST_STEPS = 2**16  # of a scan, which stores a number for each
_CALLS_OUT = Unsupported("it calls a function that cannot be inlined, or works on lists")


@dataclass
class Loop:
    """While ``test`` holds, ``params`` become ``updates``. Then it gives ``result``."""

    params: list[Any]
    test: Any
    updates: list[Any]
    result: Any


def _number(expr: Any) -> Any:
    is_scalar = isinstance(expr, relay.Constant) and not expr.data.shape
    return expr.data.numpy().item() if is_scalar else None


def as_loop(itself: Any, function: Any) -> Loop | None:
    if not (isinstance(function, relay.Function) and isinstance(body := function.body, relay.If)):
        return None
    for test, again, result in (
        (body.cond, body.true_branch, body.false_branch),
        (relay.logical_not(body.cond), body.false_branch, body.true_branch),
    ):
        calls_itself = isinstance(again, relay.Call) and again.op.same_as(itself)
        if calls_itself and itself not in nodes(relay.Tuple([test, result, *again.args])):
            return Loop(list(function.params), test, list(again.args), result)
    return None


def _keeps(param: Any, update: Any, start: Any) -> bool:
    """Whether a variable has its first value in every step."""
    while calls(update, "copy"):
        update = update.args[0]
    return update.same_as(param) or (
        _number(start) is not None and _number(start) == _number(update)
    )


def _count(loop: Loop, starts: dict[Any, Any], kept: dict[Any, Any]) -> int:
    """The number of steps if a counter runs up to a constant, and else 0."""
    test = loop.test
    has_flag = calls(test, "logical_and") and calls(test.args[0], "equal")  # as ONNX's Loop does
    if has_flag and all(_number(kept.get(x, x)) is True for x in test.args[0].args):
        test = test.args[1]
    if not (calls(test, "less") and (counter := test.args[0]) in starts):
        return 0
    update = loop.updates[loop.params.index(counter)]
    if not (calls(update, "add") and update.args[0].same_as(counter)):
        return 0
    first, end = _number(starts[counter]), _number(kept.get(test.args[1], test.args[1]))
    counts = isinstance(first, int) and end is not None and _number(update.args[1]) == 1
    return end - first if counts and 0 < end - first <= _MOST_STEPS else 0


@dataclass
class _Stack:
    """A variable to which each step joins a piece, along an axis and in front or behind."""

    piece: Any
    axis: int
    in_front: bool
    start: Any  # what it holds at first, or None if nothing of that is left in the end

    def joined(self, pieces: Any, steps: int) -> Any:
        shape, axis = list(self.piece.checked_type.concrete_shape), self.axis
        order = [*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1)]
        shape[axis] *= steps
        pieces = relay.reverse(pieces, 0) if self.in_front else pieces
        pieces = relay.reshape(relay.transpose(pieces, order), shape)
        if self.start is None:
            return pieces
        return relay.concatenate([self.start, pieces][:: -1 if self.in_front else 1], axis)


def _as_stack(param: Any, update: Any, start: Any, steps: int) -> _Stack | None:
    """from_onnx lets a Loop's stack grow from nothing, and shifts a Scan's rows through zeros."""
    joining = update.args[0] if calls(update, "strided_slice") else update
    if not (calls(joining, "concatenate") and len(getattr(joining.args[0], "fields", ())) == 2):
        return None
    old, piece = joining.args[0].fields
    if in_front := piece.same_as(param):
        old, piece = piece, old
    shape = list(start.checked_type.shape)
    axis = int(joining.attrs.axis) % len(shape)
    is_empty = not relay.ty.is_dynamic(start.checked_type) and shape[axis] == 0
    if is_empty and calls(old, "dyn.broadcast_to"):
        old = old.args[0]  # it only gave the empty stack the shape of its rows
    if not old.same_as(param) or relay.ty.is_dynamic(piece.checked_type):
        return None
    if joining.same_as(update):
        return _Stack(piece, axis, in_front, None if is_empty else start)
    cut = [[*map(int, update.attrs[name] or ())] for name in ("axes", "begin", "end", "strides")]
    shifts = cut == [[axis], [1 - in_front], [steps + 1 - in_front], [1]]
    fills = not relay.ty.is_dynamic(start.checked_type) and shape[axis] == steps
    is_row = piece.checked_type.shape[axis] == 1 and update.attrs.slice_mode == "end"
    return _Stack(piece, axis, in_front, None) if shifts and fills and is_row else None


def _stacks(loop: Loop, starts: dict[Any, Any], steps: int) -> dict[Any, _Stack]:
    """Those that no step reads."""
    stacks = {}
    for param, update in zip(loop.params, loop.updates, strict=True):
        if steps and (stack := _as_stack(param, update, starts[param], steps)):
            others = [x for p, x in zip(loop.params, loop.updates, strict=True) if p != param]
            if param not in nodes(relay.Tuple([loop.test, stack.piece, *others])):
                stacks[param] = stack
    return stacks


def _flat(expr: Any, type_: Any) -> list[tuple[Any, Any]]:
    """The items of nested tuples, with their types."""
    if not isinstance(type_, relay.TupleType):
        return [(expr, type_)]
    items = enumerate(type_.fields)
    return [leaf for i, own in items for leaf in _flat(relay.TupleGetItem(expr, i), own)]


def _nested(items: Iterator[Any], type_: Any) -> Any:
    if not isinstance(type_, relay.TupleType):
        return next(items)
    return relay.Tuple([_nested(items, own) for own in type_.fields])


def as_operator(loop: Loop, args: Sequence[Any], add: Callable[[str, Any], Any]) -> Any:
    """The result of a typed loop on these arguments. ``add`` makes a function global."""
    starts = dict(zip(loop.params, args, strict=True))
    updates = dict(zip(loop.params, loop.updates, strict=True))
    kept = {p: starts[p] for p in loop.params if _keeps(p, updates[p], starts[p])}
    steps = _count(loop, starts, kept)
    stacks = _stacks(loop, starts, steps)
    state = [p for p in loop.params if p not in kept and p not in stacks]
    state_type = relay.TupleType([p.checked_type for p in state])

    def flat(values: dict[Any, Any]) -> list[Any]:
        return [x for p in state for x, _ in _flat(values[p], p.checked_type)]

    def given(items: Sequence[Any]) -> dict[Any, Any]:
        """Each variable of the loop, from the items of its state."""
        return kept | dict(zip(state, _nested(iter(items), state_type).fields, strict=True))

    types = [type_ for p in state for _, type_ in _flat(p, p.checked_type)]
    own = [relay.Var("carried", type_) for type_ in types]
    pieces = [stack.piece for stack in stacks.values()]
    results = list(bound(relay.Tuple(flat(updates) + pieces), given(own)).fields)
    settings: dict[str, Any] = {"carried": len(own) + (not steps), "grows": True}
    if steps:
        params, gives = [*own, relay.var("step", shape=(), dtype="int32")], list(types)
        gives += [piece.checked_type for piece in pieces]
        types += [relay.TensorType([steps, *t.shape], t.dtype) for t in gives[len(own) :]]
        blanks = [relay.zeros(t.concrete_shape, t.dtype) for t in types[len(own) :]]
        operands = [*flat(starts), relay.const(np.arange(steps, dtype="int32")), *blanks]
        settings |= {"scanned": 1, "stacked": len(pieces), "reverse": False}
    else:
        gives = types = [relay.TensorType((), "bool"), *types]
        params = [relay.Var("going", types[0]), *own]
        results.insert(0, bound(loop.test, given(results)))
        operands = [bound(loop.test, starts), *flat(starts)]

    # What reads no variable of the loop was not rebuilt above, and is computed once, before it.
    is_old = set(nodes(relay.Tuple([loop.test, *loop.updates, *args]))).__contains__
    body, name = Inliner({}).rewrite(relay.Tuple(results)), SCAN if steps else WHILE
    closed = all(isinstance(t, relay.TensorType) for t in types) and close(params, [body], is_old)
    (step,), outer = closed or close(params, [body], is_old, calls=True)
    if not closed:
        step = relay.Function(step.params, step.body, relay.TupleType(gives))
    whole = call(name, [*operands, *outer], [step], relay.TupleType(types), settings)
    if not closed:
        scanned = [relay.TensorType((steps,), "int32")] * bool(steps)
        captured = [var.type_annotation for var in step.params[len(params) :]]
        count = settings["carried"]
        whole = spelled_out(
            whole, [*types[:count], *scanned, *types[count:], *captured], _CALLS_OUT, add
        )
    items = list(relay.TupleWrapper(whole, len(types)))[not steps :]
    stacked = zip(stacks.items(), items[len(own) :], strict=True)
    return bound(loop.result, given(items) | {p: s.joined(x, steps) for (p, s), x in stacked})
