"""Loops in the form that TensorRT-RTX builds.

Its builder places a loop by following the inputs of its condition and of its results, and fails an
assertion if that misses something which the body reads. It does so where the loop lies in a block
or holds one. There, a dependency that changes no value is added.
"""

import functools
import operator
from collections.abc import Iterable

from ...ir.tensor import Tensor
from ...operators.primitives import unary, where
from .tensor import Layer, add_layer, attribute, walk, walk_nested

_LOOPS = ("scan", "while")


def order_loops(outputs: list[Tensor]) -> None:
    loops = [layer for layer in walk_nested(outputs) if layer.kind in _LOOPS]
    for loop in loops:
        _carry_masks_as_integers(loop)
    _order(outputs, nested=False)
    for loop in loops:
        _read_copies(loop)


def _order(outputs: list[Tensor], nested: bool) -> None:
    layers = list(walk(outputs))
    used = {*outputs, *(x for layer in layers for x in layer.inputs)}
    for layer in layers:
        for block in layer.blocks:
            _order(block.outputs, nested=True)
        if layer.kind not in _LOOPS:
            continue
        holds = any(inner.blocks for inner in walk(layer.blocks[0].outputs))
        if nested or holds:
            _hoist(layer)
            carried = layer.attrs["carried"]
            if layer.kind == "while":
                _start_after_operands(layer, [0])
                continue
            if holds:  # the builder also fails on a choice between two constant numbers
                computed = [i for i in range(1, 1 + carried) if layer.inputs[i].data is None]
                _start_after_operands(layer, computed)
            if used.isdisjoint(layer.outputs[carried:]):
                _end_after_steps(layer)


def _hoist(loop: Layer) -> None:
    """Move the layers that are the same in every step out of the body, where TensorRT runs them."""
    (block,) = loop.blocks
    own = loop.attrs["carried"] + loop.attrs.get("scanned", 0)
    outer = dict(zip(block.inputs[own:], loop.inputs[own + (loop.kind == "scan") :], strict=True))
    varying = set(block.inputs[:own])
    entered: dict[Tensor, Tensor] = {}

    def inside(x: Tensor) -> Tensor:
        if x is None or x.layer is None or x in varying:
            return x
        if x not in entered:
            entered[x] = Tensor(x.dtype, x.shape)
            loop.inputs.append(x)
            block.inputs.append(entered[x])
        return entered[x]

    for layer in list(walk(block.outputs)):
        if varying.isdisjoint(layer.inputs):
            layer.inputs = [outer.get(x, x) for x in layer.inputs]
        else:
            varying.update(layer.outputs)
            layer.inputs = [inside(x) for x in layer.inputs]
    block.outputs = [inside(x) for x in block.outputs]


def _read_copies(loop: Layer) -> None:
    """The builder finds "no nesting relationship" if a body reads a loop's or branch's result."""
    first = loop.attrs["carried"] + loop.attrs.get("scanned", 0) + (loop.kind == "scan")
    for slot, x in enumerate(loop.inputs[first:], first):
        if x.layer and x.layer.blocks:
            loop.inputs[slot] = add_layer("identity", [x], x.dtype, x.shape)
            attribute([loop.inputs[slot]], loop.origin)


def _carry_masks_as_integers(loop: Layer) -> None:
    """In a network with a matrix product, the builder may fail to write a kernel for such bools."""
    (block,) = loop.blocks
    for index in range(loop.attrs["carried"]):
        mask, slot = block.inputs[index], index + (loop.kind == "scan")
        if mask.dtype != "bool" or mask.rank < 2:
            continue
        loop.inputs[slot] = loop.inputs[slot].cast("int32")
        block.outputs[index] = block.outputs[index].cast("int32")
        attribute([loop.inputs[slot], block.outputs[index]], loop.origin)
        for ends in (block.inputs, loop.outputs):
            bools = ends[index]
            ends[index] = Tensor("int32", bools.shape, layer=bools.layer)
            bools.layer = Layer("cast", [ends[index]], {}, outputs=[bools], origin=loop.origin)


def _total(tensors: Iterable[Tensor]) -> Tensor:
    totals = (x.cast("float32").sum(range(x.rank), keep=False) for x in dict.fromkeys(tensors))
    return functools.reduce(operator.add, totals)


def _after(x: Tensor, others: Iterable[Tensor], origin: str, delay: int = 0) -> Tensor:
    """A choice between ``x`` and ``x``, which the others make through ``delay`` further layers."""
    total = _total(others)
    for _ in range(delay):
        total = unary("sin", total)
    result = where(total > 0, x, x)
    attribute([result], origin)
    return result


def _start_after_operands(loop: Layer, slots: Iterable[int]) -> None:
    """The builder still misses an operand that the body reads at the end of a longer path."""
    depths: dict[Layer | None, int] = {None: 0}
    for layer in walk(loop.blocks[0].outputs):
        depths[layer] = 1 + max((depths[x.layer] for x in layer.inputs if x), default=0)
    delay = 2 * max(depths.values()) - 24  # a layer may be several operations to the builder
    if operands := [x for x in loop.inputs if x.data is None]:
        for slot in slots:
            loop.inputs[slot] = _after(loop.inputs[slot], operands, loop.origin, delay)


def _end_after_steps(loop: Layer) -> None:
    """The last values come to depend on a stack, which has one number for each step."""
    (block,), carried = loop.blocks, loop.attrs["carried"]
    block.outputs[carried:] = [_total(block.outputs[:carried])]
    attribute(block.outputs, loop.origin)
    stack = Tensor("float32", (loop.inputs[0].data.item(),), layer=loop)
    results = loop.outputs[:carried]
    loop.outputs = [*(Tensor(x.dtype, x.shape, layer=loop) for x in results), stack]
    for result, last in zip(results, loop.outputs, strict=False):
        result.layer = _after(last, [stack], loop.origin).layer
        result.layer.outputs = [result]
