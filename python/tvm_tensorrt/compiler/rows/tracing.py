"""Follows the rows of a batch through layers.

Each tensor is compared with what it would be for one row alone. It is the same for every batch, or
it holds those rows' tensors side by side along one axis, or else nothing is known of it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ...ir import sizes
from ...ir.sizes import Size
from ...ir.tensor import Tensor
from ..layers.intervals import INDICES, Intervals, is_arange, moves_first_input
from ..layers.tensor import Block, Layer, walk
from ..lowerings.noise import KEY
from .axes import Axes, kept_axes

_MORE = "rows after the first"  # a symbol, since a symbol may be 0 and a batch may not
_COUNT = sizes.symbol(_MORE) + 1

JOINS = "joins the rows"
COUNTS = "uses the number of rows"
PLACES = "uses a row's place in the batch"
RANDOM = "draws random numbers"


@dataclass(frozen=True)
class Rows:
    """Place ``i`` along ``axis`` belongs to row ``i // run % count``.

    With no ``run``, all places along the axis hold the same. With a ``step``, each row's values
    are that much above those of the row before, as are the indices by which rows pick from a
    tensor of all of them.
    """

    axis: int
    run: Size | None = 1
    step: Size = 0


@dataclass(frozen=True)
class Unknown:
    """``origin`` is that of the layer at which the proof ended."""

    why: str
    origin: str = ""


State: TypeAlias = Rows | Unknown | None  # None: the same for every batch


class _NoProof(Exception):
    pass


class RowTracer:
    """``counts`` are the symbols that stand for the number of rows, which is at least 1."""

    def __init__(self, counts: Collection[str]) -> None:
        self._counts = counts
        self._states: dict[Tensor, State] = {KEY: Unknown(RANDOM)}
        self._forms: dict[Size, Size] = {}
        self._intervals = Intervals(self._size)

    def assume(self, x: Tensor, state: State) -> None:
        """For a tensor that no layer makes."""
        self._states[x] = state

    def of(self, x: Tensor) -> State:
        self._trace([x], again=False)
        return self._state(x)

    def has_count(self, items: Iterable[Any]) -> bool:
        """Whether any of these sizes depends on the number of rows."""
        return _MORE in sizes.symbols(self._size(n) for n in items if isinstance(n, sizes.Dim))

    def is_count(self, size: Size) -> bool:
        return self._size(size) == _COUNT

    def _size(self, size: Size) -> Size:
        if isinstance(size, sizes.Dim) and size not in self._forms:
            self._forms[size] = sizes.evaluate(
                size, lambda name: _COUNT if name in self._counts else sizes.symbol(name)
            )
        return self._forms.get(size, size)

    def _shape(self, x: Tensor) -> list[Size]:
        return [*map(self._size, x.shape)]

    def _state(self, x: Tensor) -> State:
        if x.data is None:
            return self._states[x]
        return Unknown(COUNTS) if x.is_symbolic and self.has_count(x.data.flat) else None

    def _trace(self, outputs: Sequence[Tensor], again: bool) -> None:
        for layer in walk(outputs, lambda one: not again and one.outputs[0] in self._states):
            self._intervals.of(layer.outputs[0])  # in this order, no chain is too deep to follow
            try:
                states = self._results(layer)
            except _NoProof as failure:
                states = [failure.args[0]] * len(layer.outputs)
            for x, state in zip(layer.outputs, states, strict=True):
                if not isinstance(state, Unknown) and not self._fits(x, state):
                    state = Unknown(JOINS if state else COUNTS)
                if isinstance(state, Unknown) and not state.origin:
                    state = replace(state, origin=layer.origin)
                self._states[x] = state

    def _fits(self, x: Tensor, state: Rows | None) -> bool:
        """Whether the shape has the number of rows as a factor on that axis, and nowhere else."""
        shape = self._shape(x)
        if state:
            run = 1 if state.run is None else state.run
            shape[state.axis] = _quotient(shape[state.axis], _COUNT * run)
            shape += [run, state.step]
        return None not in shape and not self.has_count(shape)

    def _known(self, x: Tensor) -> Rows | None:
        state = self._state(x)
        if isinstance(state, Unknown):
            raise _NoProof(state)
        return state

    def _results(self, layer: Layer) -> list[State]:
        if layer.blocks:
            return self._conditional(layer) if layer.kind == "conditional" else self._loop(layer)
        if same := self._intervals.same_as(layer):
            return [self._state(same)]
        rule = {"fill": self._fill, "shuffle": self._shuffle, "slice": self._slice}.get(layer.kind)
        return [(rule or self._along_kept_axes)(layer)] * len(layer.outputs)

    def _along_kept_axes(self, layer: Layer) -> Rows | None:
        operands = {slot: x for slot, x in enumerate(layer.inputs) if x is not None}
        if layer.kind == "resize" and 1 in operands and operands[1].data is not None:
            del operands[1]  # the result's shape, which is checked as every result's is
        states = {slot: self._known(x) for slot, x in operands.items()}
        if not any(states.values()):
            return None
        if layer.kind == "gather" and self._picks_from_own_row(layer):
            del operands[0]
            step: Size = 0
        else:
            step = self._step(layer, states)
        result = self._aligned(
            layer.outputs[0], [(x, states[i], kept_axes(layer, i)) for i, x in operands.items()]
        )
        return replace(result, step=step)

    def _aligned(
        self, result: Tensor, operands: Sequence[tuple[Tensor, Rows | None, Axes]]
    ) -> Rows:
        """The operands' rows must meet on one axis, along which the other operands broadcast."""
        targets = {axes[state.axis] for _, state, axes in operands if state}
        runs = {state.run for _, state, _ in operands if state} - {None}
        target = targets.pop()
        if target is None or targets or len(runs) > 1:
            raise _NoProof(Unknown(JOINS))
        for x, state, axes in operands:
            wanted = self._size(result.shape[target]) if state else 1
            if target in axes and self._size(x.shape[axes.index(target)]) != wanted:
                raise _NoProof(Unknown(PLACES))
        return Rows(target, next(iter(runs), None))

    def _step(self, layer: Layer, states: dict[int, Rows | None]) -> Size:
        steps = [state.step if state else 0 for state in states.values()]
        if all(step == 0 for step in steps) or moves_first_input(layer):
            return steps[0]
        operation = layer.kind == "elementwise" and layer.attrs["operation"]
        if operation in ("sum", "sub"):
            return steps[0] + steps[1] * (1 if operation == "sum" else -1)
        for slot in (0, 1) if operation == "prod" else ():
            factor, most = self._intervals.of(layer.inputs[1 - slot])
            if factor is not None and factor == most and steps[1 - slot] == 0:
                return steps[slot] * factor
        raise _NoProof(Unknown(PLACES))

    def _picks_from_own_row(self, layer: Layer) -> bool:
        """Whether a gather along the rows gives each row only places in that same row."""
        x, indices = layer.inputs
        data, places = self._known(x), self._known(indices)
        within: Any = self._intervals.of(indices)
        if (
            not (data and places)
            or None in within
            or (data.axis, data.step) != (layer.attrs["axis"], 0)
        ):
            return False
        length = _quotient(self._size(x.shape[data.axis]), _COUNT)
        if layer.attrs["mode"] != "default" or places.step != length:
            return False
        low, high = (
            sizes.evaluate(end, lambda name: 0 if name == _MORE else sizes.symbol(name))
            for end in within
        )
        return (
            data.run in (None, length) and sizes.at_most(0, low) and sizes.at_most(high + 1, length)
        )

    def _fill(self, layer: Layer) -> Rows | None:
        result = layer.outputs[0]
        if layer.attrs["operation"] != "linspace":
            raise _NoProof(Unknown(RANDOM))
        if is_arange(layer) and result.dtype in INDICES:
            run = _quotient(self._size(result.shape[0]), _COUNT)
            if run not in (None, 0):
                return Rows(0, run, run)
        return self._along_kept_axes(layer)

    def _shuffle(self, layer: Layer) -> Rows | None:
        x, result = layer.inputs[0], layer.outputs[0]
        self._require_stated(layer.inputs[1:])
        if not (state := self._known(x)):
            return None
        first = list(layer.attrs.get("first_transpose") or range(x.rank))
        second = list(layer.attrs.get("second_transpose") or range(result.rank))
        old = [self._size(x.shape[axis]) for axis in first]
        new = [self._size(result.shape[second.index(axis)]) for axis in range(result.rank)]
        source = first.index(state.axis)
        if old == new:
            return replace(state, axis=second.index(source))
        run = _quotient(old[source], _COUNT) if state.run is None else state.run
        for target in (axis for axis, size in enumerate(new) if self.has_count([size])):
            behind, new_behind = sizes.product(old[source + 1 :]), sizes.product(new[target + 1 :])
            if state.run is None and (old[source], behind) == (new[target], new_behind):
                return replace(state, axis=second.index(target))
            # In memory, each row's elements come in stretches of this length, which must stay.
            if run is not None and (new_run := _quotient(run * behind, new_behind)) is not None:
                return Rows(second.index(target), new_run, state.step)
        raise _NoProof(Unknown(JOINS))

    def _require_stated(self, vectors: Iterable[Tensor | None]) -> None:
        """Sizes that a layer is given must be known, or else the same for every batch."""
        if any(x is not None and x.data is None and self._known(x) for x in vectors):
            raise _NoProof(Unknown(JOINS))

    def _slice(self, layer: Layer) -> Rows | None:
        x = layer.inputs[0]
        *vectors, fill = [*layer.inputs[1:], None, None, None, None][:4]
        state = self._known(x)
        if any(v is not None and v.data is None for v in vectors) or (fill and self._known(fill)):
            return self._along_kept_axes(layer)
        start, stride = (
            [*map(self._size, layer.attrs[name] if v is None else v.data.tolist())]
            for name, v in (("start", vectors[0]), ("stride", vectors[2]))
        )
        old, new = self._shape(x), self._shape(layer.outputs[0])
        if state:
            axis = state.axis
            # A size that may be 1 is broadcast with a stride that is 0 where it is.
            is_whole = old[axis] == new[axis] and stride[axis] in (1, sizes.less(1, old[axis]))
            if start[axis] != 0 or not is_whole:
                raise _NoProof(Unknown(JOINS))
            if state.step != 0 and not moves_first_input(layer):
                raise _NoProof(Unknown(PLACES))
            stride[axis] = 1
        elif repeated := [axis for axis, size in enumerate(new) if self.has_count([size])]:
            if stride[repeated[0]] != 0:
                raise _NoProof(Unknown(PLACES))
            state = Rows(repeated[0], None)
        if self.has_count([*start, *stride]):
            raise _NoProof(Unknown(COUNTS))
        return state

    def _block(self, block: Block, states: Sequence[State]) -> list[State]:
        self._states.update(zip(block.inputs, states, strict=True))
        self._trace(block.outputs, again=True)
        return [*map(self._state, block.outputs)]

    def _conditional(self, layer: Layer) -> list[State]:
        test, *captured = layer.inputs
        self._known(test)  # A scalar holds no rows, so it is the same for every batch.
        sides = (self._block(block, [*map(self._state, captured)]) for block in layer.blocks)
        return [*map(_either, *sides)]

    def _loop(self, layer: Layer) -> list[State]:
        states = [*map(self._state, layer.inputs)]
        count, scanned = layer.attrs["carried"], layer.attrs.get("scanned", 0)
        if layer.kind == "scan":
            del states[0]
            for slot in range(count, count + scanned):
                states[slot] = _shifted(states[slot], -1)
            if self.has_count(layer.inputs[1 + count].shape[:1]):
                raise _NoProof(Unknown("steps along the rows"))
            self._known(layer.inputs[0])
        while True:
            results = self._block(layer.blocks[0], states)
            carried = [*map(_either, states[:count], results)]
            if carried == states[:count]:
                break
            states[:count] = carried
        if layer.kind == "while" and carried[0]:  # It decides how many steps every row takes.
            return [carried[0]] * count
        return [*carried, *(_shifted(state, 1) for state in results[count:])]


def _quotient(a: Any, b: Size) -> Any:
    """None unless ``b`` divides ``a`` whatever the sizes are."""
    return a // b if b != 0 and a // b * b == a else None


def _shifted(state: State, by: int) -> State:
    return replace(state, axis=state.axis + by) if isinstance(state, Rows) else state


def _either(a: State, b: State) -> State:
    """What holds of a tensor that may be either of two."""
    if isinstance(a, Unknown) or a == b:
        return a
    if isinstance(b, Unknown):
        return b
    if a and b and (a.axis, a.step) == (b.axis, b.step) and None in (a.run, b.run):
        return b if a.run is None else a
    return Unknown(JOINS)
