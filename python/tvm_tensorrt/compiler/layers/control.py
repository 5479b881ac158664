"""Layers that hold blocks of layers: a conditional, a scan and a while loop.

A block is given as a function from tensors to tensors. Known values are passed to it as they are,
so that they fold inside it. Bytes cross its edges as int32.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ...errors import FIX_SHAPES, Unsupported
from ...ir import conditions, shapes
from ...ir.sizes import Shape, symbols
from ...ir.tensor import Tensor, constant
from .casting import cast, narrowed, widened
from .tensor import Block, add_layer, check_type, walk_nested

Body = Callable[..., list[Tensor]]


def _block(
    body: Body, own: Sequence[Tensor], captured: Sequence[Tensor]
) -> tuple[Block, list[str]]:
    """The block that takes tensors like ``own`` and then the captured ones, and its dtypes."""
    inputs: list[Tensor] = []

    def enter(x: Tensor) -> Tensor:
        inputs.append(Tensor(widened(Tensor(x.dtype, x.shape)).dtype, x.shape))
        return narrowed(inputs[-1], x.dtype)

    results = body(*map(enter, own), *(enter(x) if x.data is None else x for x in captured))
    return Block(inputs, [widened(x) for x in results]), [x.dtype for x in results]


def _require_sizes_from_data(inputs: Sequence[Tensor], blocks: Sequence[Block]) -> None:
    """TensorRT-RTX crashes while building a block that is the first to use an unknown size."""
    layers = [layer for block in blocks for layer in walk_nested(block.outputs)]
    read = {x for layer in layers for x in layer.inputs}
    entering = [*inputs, *(x for block in blocks for x in block.inputs if x in read)]
    inside = symbols(n for layer in layers for x in layer.outputs for n in x.shape)
    if missing := inside - symbols(n for x in entering for n in x.shape):
        raise Unsupported(
            f"it makes a tensor of the unknown size {min(missing)}, and reads none of that size",
            FIX_SHAPES,
        )


def _layer(
    kind: str,
    inputs: Sequence[Tensor],
    captured: Sequence[Tensor],
    blocks: list[Block],
    types: Sequence[tuple[str, Shape]],
    **attrs: Any,
) -> list[Tensor]:
    _require_sizes_from_data(inputs, blocks)
    given = [widened(x) for x in (*inputs, *(x for x in captured if x.data is None))]
    layer = add_layer(kind, given, "bool", (), **attrs).layer
    layer.blocks = blocks
    layer.outputs = [
        Tensor(like.dtype, shape, layer=layer)
        for like, (_, shape) in zip(blocks[0].outputs, types, strict=True)
    ]
    for x in layer.outputs:
        check_type(x.dtype, x.shape)
    return [narrowed(x, dtype) for x, (dtype, _) in zip(layer.outputs, types, strict=True)]


def conditional(test: Tensor, sides: Sequence[Body], captured: Sequence[Tensor]) -> list[Tensor]:
    """The results of the first side if ``test`` holds, else of the second."""
    if test.is_constant:
        return sides[0 if test.data.item() else 1](*captured)
    blocks, required = [], []
    for side in sides:
        with conditions.collecting() as own:
            block, dtypes = _block(side, [], captured)
        blocks.append(block)
        required.append(own.found)
    # TensorRT works out the shapes of both sides on every call, whichever it then runs.
    for one in sorted({*required[0]} ^ {*required[1]}, key=str):
        raise Unsupported(f"only one of its sides needs that {one.message}", FIX_SHAPES)
    for one in required[0]:
        conditions.require(one.size, one.low, one.high, one.message)
    for a, b in zip(*(block.outputs for block in blocks), strict=True):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            raise Unsupported(f"its sides give {a} and {b}, and TensorRT needs one type")
    types = [(dtype, x.shape) for dtype, x in zip(dtypes, blocks[0].outputs, strict=True)]
    return _layer("conditional", [cast(test.reshape([]), "bool")], captured, blocks, types)


def _keep_shapes(block: Block, carried: Sequence[Tensor]) -> list[tuple[str, Shape]]:
    for index, (before, after) in enumerate(zip(carried, block.outputs, strict=False)):
        conditions.require_same_shape(before.shape, after.shape)
        block.outputs[index] = after.reshape(before.shape)
    return [(x.dtype, x.shape) for x in carried]


def scan(
    body: Body,
    carried: Sequence[Tensor],
    scanned: Sequence[Tensor],
    captured: Sequence[Tensor],
    reverse: bool = False,
) -> list[Tensor]:
    """One step for each row of the scanned tensors.

    ``body`` takes the carried values, a row of each scanned tensor and the captured tensors. It
    gives the next carried values, and then rows that are stacked in the order of the scanned ones.
    """
    steps = scanned[0].shape[0]
    shapes.common(*(x.shape[0] for x in scanned))
    if steps == 1:  # needs no loop, and TensorRT-RTX may fail to build a loop that follows one
        given = [x.reshape(x.shape[1:]) for x in scanned]
        once = Block([], list(body(*carried, *given, *captured)))
        kept = len(_keep_shapes(once, carried))
        return once.outputs[:kept] + [x.reshape((1, *x.shape)) for x in once.outputs[kept:]]
    rows = [Tensor(x.dtype, x.shape[1:]) for x in scanned]
    block, dtypes = _block(body, [*carried, *rows], captured)
    stacks = [(dtype, (steps, *x.shape)) for dtype, x in zip(dtypes, block.outputs, strict=True)]
    types = _keep_shapes(block, carried) + stacks[len(carried) :]
    attrs = {"carried": len(carried), "scanned": len(scanned), "reverse": bool(reverse)}
    return _layer(
        "scan", [constant(steps, "int32"), *carried, *scanned], captured, [block], types, **attrs
    )


def while_loop(body: Body, carried: Sequence[Tensor], captured: Sequence[Tensor]) -> list[Tensor]:
    """Steps for as long as the first carried value, a bool scalar, holds."""
    block, _ = _block(body, carried, captured)
    types = _keep_shapes(block, carried)
    return _layer("while", carried, captured, [block], types, carried=len(carried))
