"""Adds the kinds that have blocks, as TensorRT's conditionals and loops.

TensorRT has no blocks. A layer is inside a conditional or a loop if it depends on one of its
boundary layers. The native driver's control.cc makes the same calls in the same order.
"""

from collections.abc import Callable
from typing import Any

from . import library
from .layers import Request, added

trt = library.load()

# Adds a block's layers on these inputs. Like the functions here, it returns the outputs.
AddBlock = Callable[[dict[str, Any], list[Any]], list[Any]]


def _output(layer: Any) -> Any:
    tensor = added(layer).get_output(0)
    # A type that is first asked for once a recurrence has closed its cycle cannot be inferred.
    _ = tensor.dtype
    return tensor


def _varying(block: dict[str, Any], count: int) -> set[str]:
    """The names in a block that depend on its first `count` inputs."""
    names = {x["name"] for x in block["inputs"][:count]}
    for layer in block["layers"]:
        if not names.isdisjoint(layer["inputs"]):
            names.update(x["name"] for x in layer["outputs"])
    return names


def add_conditional(r: Request, entry: dict[str, Any], add_block: AddBlock) -> list[Any]:
    conditional = r.add("add_if_conditional")
    conditional.name = entry["name"]
    added(conditional.set_condition(r.inputs[0]))
    sides = [
        add_block(block, [_output(conditional.add_input(x)) for x in r.inputs[1:]])
        for block in entry["blocks"]
    ]
    return [_output(conditional.add_output(*pair)) for pair in zip(*sides, strict=True)]


def _row(r: Request, loop: Any, rows: Any, reverse: bool) -> Any:
    if rows.dtype != trt.bool:
        return _output(loop.add_iterator(rows, 0, reverse))
    # TensorRT-RTX cannot branch on an iterator's own output.
    wide = _output(r.add("add_cast", rows, trt.int32))
    return _output(r.add("add_cast", _row(r, loop, wide, reverse), trt.bool))


def add_loop(r: Request, entry: dict[str, Any], add_block: AddBlock) -> list[Any]:
    loop = r.add("add_loop")
    loop.name = entry["name"]
    scans, reverse = r.kind == "scan", r.attrs.get("reverse", False)
    carried, operands = r.attrs["carried"], r.inputs[scans:]
    captured = carried + r.attrs.get("scanned", 0)
    recurrences = [added(loop.add_recurrence(x)) for x in operands[:carried]]
    states = [_output(recurrence) for recurrence in recurrences]
    rows = [_row(r, loop, x, reverse) for x in operands[carried:captured]]
    if scans:
        added(loop.add_trip_limit(r.inputs[0], trt.TripLimit.COUNT))
    else:
        added(loop.add_trip_limit(states[0], trt.TripLimit.WHILE))

    (block,) = entry["blocks"]
    results = add_block(block, states + rows + operands[captured:])
    for recurrence, result in zip(recurrences, results, strict=False):
        recurrence.set_input(1, result)
    outputs = [_output(loop.add_loop_output(x, trt.LoopOutput.LAST_VALUE)) for x in states]
    order = trt.LoopOutput.REVERSE if reverse else trt.LoopOutput.CONCATENATE
    varying = _varying(block, captured)
    for name, result in zip(block["outputs"][carried:], results[carried:], strict=True):
        row = result
        if name not in varying:  # TensorRT stacks only what is inside the loop
            fixed = loop.add_recurrence(result)
            row = _output(fixed)
            fixed.set_input(1, result)
        stack = added(loop.add_loop_output(row, order, 0))
        stack.set_input(1, r.inputs[0])
        outputs.append(_output(stack))
    return outputs
