"""Loops whose body is converted once, and reaches TensorRT as a loop."""

from collections.abc import Callable, Sequence

from ...errors import Unsupported
from ...ir import shapes
from ...ir.conditions import at_most
from ...ir.context import setting
from ...ir.sizes import symbols
from ...ir.tensor import Tensor, constant, current
from ..blocks import SCAN, WHILE, Block, Type
from .elementwise import minimum
from .indexing import late_zero
from .layout import assume, reshape

Body = Callable[..., Sequence[Tensor]]


class Uneven(Unsupported):
    """The steps differ in their shapes. Only unrolling keeps such a loop in an engine."""


def _maybe_skipped(body: Body) -> Body:
    """A constant index that is out of range is an error only if a step runs."""

    def step(*values: Tensor) -> Sequence[Tensor]:
        def zero() -> Tensor:
            x = min(values, key=lambda x: x.rank)
            return minimum(x.cast("bool").max(range(x.rank), keep=False).cast("int32"), 0)

        with setting(late_zero, zero):
            return body(*values)

    return step


def _converted(
    body: Body, carried: Sequence[Tensor], rows: Sequence[Type], even: bool
) -> tuple[Block, list[Type]]:
    """The body, and the carried types. A size that a step changes is unknown in those."""
    types: list[Type] = [(x.dtype, x.shape) for x in carried]
    while True:
        block = current().block([*types, *rows], body)
        if even and block.own_sizes:
            raise Uneven("a size inside it depends on the step")
        settled: list[Type] = []
        for (dtype, known), result in zip(types, block.results, strict=False):
            if (result.dtype, result.rank) != (dtype, len(known)):
                raise Uneven(f"a value that it carries becomes {result}")
            pairs = zip(known, result.shape, strict=True)
            settled.append((dtype, tuple(m if m == n else None for m, n in pairs)))
        if settled == types:
            return block, types
        if even:
            raise Uneven("a value that it carries changes its shape")
        types = settled


def scan(
    body: Body,
    carried: Sequence[Tensor],
    scanned: Sequence[Tensor],
    reverse: bool = False,
    even: bool = False,
) -> list[Tensor]:
    """One step for each row of the scanned tensors, from the last if `reverse`.

    `body` takes the carried values and a row of each scanned tensor. It gives the next carried
    values, and then rows to stack in the order of the scanned ones. With `even`, it raises `Uneven`
    in place of a loop that only TVM could run.
    """
    steps = shapes.common(*(x.shape[0] for x in scanned))
    scanned = [assume(x, (steps, *x.shape[1:])) for x in scanned]
    body = body if at_most(1, steps) else _maybe_skipped(body)
    block, types = _converted(body, carried, [(x.dtype, x.shape[1:]) for x in scanned], even)
    rows = block.results[len(carried) :]
    if any(symbols(row.shape) & block.own_sizes for row in rows):
        raise Uneven("the shape of what it stacks depends on the step")
    stacks = [(row.dtype, (steps, *row.shape)) for row in rows]
    zeros = [reshape(constant(0, dtype), (1,) * len(shape)) for dtype, shape in stacks]
    blanks = [
        current().call("expand", [zero], shape, dtype, shape=shape)
        for zero, (dtype, shape) in zip(zeros, stacks, strict=True)
    ]
    if steps == 0:
        return [*carried, *blanks]
    return current().call_block(
        SCAN, [*carried, *scanned, *blanks], block, [*types, *stacks],
        carried=len(carried), scanned=len(scanned), stacked=len(rows), reverse=reverse,
        grows=any(None in known for _, known in types),
    )  # fmt: skip


def while_loop(body: Body, carried: Sequence[Tensor], even: bool = False) -> list[Tensor]:
    """Steps for as long as the first carried value, a bool scalar, holds."""
    block, types = _converted(_maybe_skipped(body), carried, [], even)
    grows = any(None in known for _, known in types)
    return current().call_block(WHILE, carried, block, types, carried=len(carried), grows=grows)
