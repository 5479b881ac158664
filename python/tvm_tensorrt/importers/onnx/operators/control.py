"""If, Loop and Scan.

A loop is converted once and stays a loop. It is unrolled only where its steps differ in their
shapes, or work on sequences or on sizes, and their number is known.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ....errors import Misfit, ModelError, Unsupported
from ....ir.conditions import require
from ....ir.sizes import LARGEST
from ....ir.tensor import Tensor, constant, current
from ....operators import primitives
from ..node import Node, converts, known
from . import noise

MAX_STEPS = 1024  # of a loop that is unrolled, or that goes on past its exit to fill a stack


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    if not all(isinstance(value, Tensor) for value in values):
        raise Unsupported("it chooses between sequences or optionals, or carries them, at run time")
    return list(values)


@converts("If")
def _if(node: Node, condition: Tensor) -> tuple[Any, ...]:
    then, otherwise = node["then_branch"], node["else_branch"]
    if condition.is_constant:
        return tuple((then if known(condition, "cond").item() else otherwise).run([]))
    test, entered = condition.reshape(()), []

    def side(truth: int) -> list[Tensor]:
        entered.append(truth)
        return _tensors((then if truth else otherwise).run([]))

    try:
        return tuple(current().branch(test, lambda: side(1), lambda: side(0)))
    except ModelError as error:
        if not isinstance(error.__cause__, Misfit):
            raise
        # With these input shapes the model is valid only if it takes the other side.
        truth = 1 - entered[-1]
        message = f"the {('then', 'else')[truth]} branch does not fit the input shapes ({error})"
    require(primitives.sizes_of(test)[0], truth, truth, message)
    return tuple(side(truth))


def _rolled_or_not(
    rolled: Callable[[bool], Sequence[Tensor]],
    unrolled: Callable[[], Sequence[Any]] | None,
    state: Sequence[Any],
) -> tuple[Any, ...]:
    """`rolled` is told whether it may give up in favour of unrolling."""
    if unrolled is None:
        return tuple(rolled(False))
    on_sizes = state and all(getattr(x, "data", None) is not None and not x.is_float for x in state)
    if not on_sizes:
        with contextlib.suppress(Unsupported, ModelError):  # unrolling meets any real fault again
            return tuple(rolled(True))
    return tuple(unrolled())


class _Loop:
    def __init__(
        self, node: Node, count: Tensor | None, going: Tensor | None, state: Sequence[Any]
    ) -> None:
        self.node, self.state, self.stoppable = node, list(state), going is not None
        self.count = None if count is None else count.reshape(())
        self.going = constant(True) if going is None else going
        self.stacks = any(node.wanted[len(state) :])
        self.exits = not self.going.is_all(True)  # until the body is seen to say otherwise too

    def step(self, index: Tensor, *state: Any) -> list[Any]:
        """The condition as a scalar, the next state, and the rows that are wanted."""
        going = primitives.full(self.going.shape, True, "bool")
        with noise.in_step(index):
            going, *results = self.node["body"].run([index, going, *state])
        going = going.reshape(()) if self.stoppable else constant(True)
        self.exits = self.exits or not going.is_all(True)
        return [going, *results[: None if self.stacks else len(state)]]

    def unrolled(self) -> list[Any]:
        limit = None if self.count is None else known(self.count, "M (the trip count)").item()
        going, state, rows = self.going, self.state, []
        if limit is not None and limit <= MAX_STEPS and not self.node["body"].may_unroll(limit):
            return self.rolled(even=False)
        for index in itertools.count():
            if (limit is not None and index >= limit) or going.is_all(False):
                break
            if not going.is_constant or index == MAX_STEPS:
                return self.rolled(even=False)
            going, *results = self.step(constant(index, "int64"), *state)
            state = results[: len(state)]
            rows.append(results[len(state) :])
        return [*state, *(primitives.stack(parts, 0) for parts in zip(*rows, strict=True))]

    def rolled(self, even: bool) -> list[Tensor]:
        state, size = _tensors(self.state), None
        if self.count is not None and self.count.data is not None:
            (size,) = primitives.sizes_of(primitives.maximum(self.count, 0))
            size = None if isinstance(size, int) and size >= LARGEST else size
        if size is not None and not self.exits:
            results = self._counted(size, even)
            if not self.exits:
                return results
        if self.stacks and even:
            raise primitives.Uneven("the length of its stacks may be known from its steps")
        if self.stacks and isinstance(size, int) and size <= MAX_STEPS:
            return self._padded(size, even)
        steps, *state = self._while(even)
        # Nothing bounds the stacks, so the loop runs twice: first to learn their length.
        return self._counted(primitives.sizes_of(steps)[0], even) if self.stacks else state

    def _counted(self, size: Any, even: bool) -> list[Tensor]:
        def body(*values: Tensor) -> list[Tensor]:
            return _tensors(self.step(values[-1], *values[:-1])[1:])

        return primitives.scan(body, self.state, [primitives.arange(size)], even=even)

    def _while(self, even: bool) -> list[Tensor]:
        """The number of steps, and the last state."""

        def within(going: Tensor, index: Tensor) -> Tensor:
            return going if self.count is None else going & (index < self.count)

        def body(_: Tensor, index: Tensor, *state: Tensor) -> list[Tensor]:
            going, *results = _tensors(self.step(index, *state))
            return [within(going, index + 1), index + 1, *results[: len(state)]]

        zero = constant(0, "int64")
        first = within(self.going.reshape(()), zero)
        return primitives.while_loop(body, [first, zero, *self.state], even)[1:]

    def _padded(self, size: int, even: bool) -> list[Tensor]:
        """Takes every step, does nothing in those after the exit, and trims the stacks."""
        count = 2 + len(self.state)

        def body(going: Tensor, done: Tensor, *values: Tensor) -> list[Tensor]:
            rows: list[Tensor] = []

            def work() -> list[Tensor]:
                again, *results = _tensors(self.step(values[-1], *values[:-1]))
                rows[:] = results[count - 2 :]
                return [again, done + 1, *results]

            def idle() -> list[Tensor]:
                zeros = [primitives.full(x.shape, 0, x.dtype) for x in rows]
                return [going, done, *values[:-1], *zeros]

            return current().branch(going, work, idle)

        start = [self.going.reshape(()), constant(0, "int64"), *self.state]
        results = primitives.scan(body, start, [primitives.arange(size)], even=even)
        (steps,) = primitives.sizes_of(results[1])
        return [*results[2:count], *(x.narrow(0, 0, steps) for x in results[count:])]


@converts("Loop")
def _loop(
    node: Node, count: Tensor | None = None, going: Tensor | None = None, *state: Any
) -> tuple[Any, ...]:
    if count is None and going is None:
        raise Unsupported("it has neither a trip count nor a condition, so it never ends")
    loop = _Loop(node, count, going, state)
    foreseeable = loop.going.is_constant and (count is None or count.is_constant)
    return _rolled_or_not(loop.rolled, loop.unrolled if foreseeable else None, state)


@converts("Scan")
def _scan(node: Node, *inputs: Tensor) -> tuple[Tensor, ...]:
    if node.version < 9:
        raise Unsupported("its form before operator set 9 is not supported")
    split = len(inputs) - node["num_scan_inputs"]

    def layouts(side: str) -> Any:
        """The axis of each scanned or stacked tensor, and whether it runs backward."""
        names = f"scan_{side}_axes", f"scan_{side}_directions"
        lists = (node.get(name) or itertools.repeat(0) for name in names)
        return zip(*lists, strict=False)

    def flipped(x: Tensor, backward: int) -> Tensor:
        return x.flip(0) if backward else x

    scanned = [
        flipped(x.move_axis(axis, 0), backward)
        for x, (axis, backward) in zip(inputs[split:], layouts("input"), strict=False)
    ]
    steps = scanned[0].shape[0]

    if noise.has_key():
        scanned.append(primitives.arange(steps))

    def body(*values: Tensor) -> list[Tensor]:
        with noise.in_step(values[-1]):  # which is the step's number wherever that is needed
            return _tensors(node["body"].run(values[: len(inputs)]))

    def unrolled() -> list[Tensor]:
        state, rows = list(inputs[:split]), []
        if not node["body"].may_unroll(steps):
            return primitives.scan(body, state, scanned)
        for step in range(steps):  # type: ignore[arg-type]
            results = body(*state, *(x.take(step, 0) for x in scanned))
            state = results[:split]
            rows.append(results[split:])
        return [*state, *(primitives.stack(parts, 0) for parts in zip(*rows, strict=True))]

    results = _rolled_or_not(
        lambda even: primitives.scan(body, inputs[:split], scanned, even=even),
        unrolled if isinstance(steps, int) and 0 < steps <= MAX_STEPS else None,
        (),
    )
    stacks = zip(results[split:], layouts("output"), strict=False)
    restored = [flipped(x, backward).move_axis(0, axis) for x, (axis, backward) in stacks]
    return *results[:split], *restored
