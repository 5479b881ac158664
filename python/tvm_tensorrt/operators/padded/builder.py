"""A builder that applies the rules, and trims a tensor for whatever has none."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...ir import sizes
from ...ir.conditions import Condition
from ...ir.folding import has_fractions
from ...ir.program import Origin
from ...ir.sizes import Shape, Size
from ...ir.tensor import Tensor
from ..blocks import Block, Branch, Type
from ..builder import Builder
from ..primitives import full, sizes_of, stack
from .branches import padded_branch
from .counts import Counts, Padded
from .layout import padded, room_of, whole
from .masks import Masks
from .rules import RULES, Call

LARGEST_GROWTH = 2**27  # the elements up to which padding may make a result outgrow its operands
_RESULT = "it cuts a result to its size, which depends on data"


class _Symbols(dict[str, Any]):
    """TVM learns a count only when it needs it as a size."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self.read = read

    def __missing__(self, name: str) -> Any:
        self[name] = self.read(name)
        return self[name]


class PaddingBuilder(Builder):
    """The base of each generation's builder."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counts(self._names)
        self.masks = Masks()
        self.symbols = _Symbols(self._read)
        self._labels: dict[Condition, str] = {}
        self._outer_faults: dict[Condition, str] = {}
        self._in_true_sizes = False
        self._measured: set[str] = set()
        self._owed: dict[int, list[Callable[[], Any]]] = {}  # work for outer blocks, by their depth

    def call(
        self, name: str, operands: Sequence[Tensor], shape: Shape, dtype: str, /, **attrs: Any
    ) -> Tensor:
        concerned = [*shape, *(size for x in operands for size in x.shape)]
        if name == "index":
            concerned += sizes_of(operands[1])
        if 0 in shape or not self.counts.among(concerned):
            result = super().call(name, operands, shape, dtype, **attrs)
        else:
            result = self._on_counts(Call(name, shape, dtype, attrs), operands)
        self.masks.note(name, operands, result)
        if name == "index":
            self.counts.in_range.add(result)
        elif name in ("minimum", "cast", "reshape") and shape in ((), (1,)):
            self._note_ceiling(result, operands)
        return result

    def read_sizes(self, vector: Tensor) -> list[Size]:
        return self.masks.sizes_of(vector) or self.name_sizes(vector)

    def _on_counts(self, call: Call, operands: Sequence[Tensor]) -> Tensor:
        why = f"{call.name} in {self.label} needs its true size, which depends on data"
        if call.name in RULES and not any(map(self.counts.is_trimmed, operands)):
            if self._outgrows(call.shape, operands):
                why = f"{self.label} would be {list(room_of(call.shape))} with its padding"
            elif (result := RULES[call.name](call, *map(self._held, operands))) is not None:
                return padded(result, call.shape)
        with self._trimming(operands, why) as trimmed:
            return super().call(call.name, trimmed, call.shape, call.dtype, **call.attrs)

    def _held(self, x: Tensor) -> Tensor:
        """An empty tensor has no expression, whatever its other sizes are."""
        if 0 in x.shape and self.counts.among(x.shape) and not isinstance(x, Padded):
            return padded(full(room_of(x.shape), 0, x.dtype), x.shape)
        return x

    def _outgrows(self, shape: Shape, operands: Sequence[Tensor]) -> bool:
        room = sizes.product(room_of(shape))
        given = [sizes.product(whole(x).shape) for x in operands]
        if isinstance(room, int):
            return room > max([LARGEST_GROWTH, *(n for n in given if isinstance(n, int))])
        # Pairs of selections from tensors of unknown size would take the square of that size.
        axes = sum(self.counts.among([size]) for size in shape)
        pairs = axes > max([1, *(len(self.counts.axes(x)) for x in operands)])
        most = [sizes.bounds(size)[1] for size in (room, *given)]
        return pairs and most[0] > 2**20 * max(most[1:], default=1)

    def _note_ceiling(self, result: Tensor, operands: Sequence[Tensor]) -> None:
        """Follows `min(n, 100)` to where it becomes a count."""
        if result.dtype == "int64" or operands[0].dtype == result.dtype == "int32":
            limits = [
                int(x.data.max()) if x.is_constant else self.counts.ceilings.get(x)
                for x in operands
                if x.dtype in ("int32", "int64")
            ]
            if known := [limit for limit in limits if limit is not None]:
                self.counts.ceilings[result] = min(known)

    def call_for_tuple(
        self, name: str, operands: Sequence[Tensor], types: Any, /, **attrs: Any
    ) -> list[Tensor]:
        with self._trimming(operands, f"{name} in {self.label} needs its true size") as trimmed:
            return super().call_for_tuple(name, trimmed, types, **attrs)

    def call_block(self, name: str, operands: Sequence[Tensor], *rest: Any, **attrs: Any) -> Any:
        with self._trimming(operands, f"{self.label} needs its true size") as trimmed:
            return super().call_block(name, trimmed, *rest, **attrs)

    def assume(self, tensor: Tensor, shape: Shape) -> Tensor:
        if self.counts.among([*tensor.shape, *shape]) and not self.counts.is_trimmed(tensor):
            return padded(whole(self._held(tensor)), shape)
        return self.retyped(tensor, shape)

    def expr(self, tensor: Tensor) -> Any:
        if isinstance(tensor, Padded):
            return self._trimmed(tensor, f"{self.label} needs its true size").expr
        is_whole = tensor.is_symbolic and not has_fractions(tensor.data)
        if is_whole and self.counts.among(tensor.data.flat):
            values = stack([self.counts.value(n) for n in tensor.data.flat], 0)
            tensor = values.reshape(tensor.shape).cast(tensor.dtype)
        return super().expr(tensor)

    # Trimming

    @contextlib.contextmanager
    def _trimming(self, operands: Sequence[Tensor], why: str) -> Iterator[list[Tensor]]:
        """The operands for an operator that runs on true sizes, and so must wait for checks."""
        trimmed = [self._trimmed(x, why) for x in operands]
        before = self._in_true_sizes
        self._in_true_sizes = any(map(self.counts.is_trimmed, trimmed))
        try:
            yield trimmed
        finally:
            self._in_true_sizes = before

    def _trimmed(self, x: Tensor, why: str, verified: bool = False) -> Tensor:
        if not isinstance(x, Padded):
            return x
        if x.trimmed is None:
            if x.depth < self.counts.depth:
                self._owed.setdefault(x.depth, []).append(lambda: self._trimmed(x, why))
                return self._trimmed(self._with(x, x.whole), why, verified=True)
            source = x.whole
            if not verified:
                source = self._verified(source, self._outer_faults | self.faults())
            attrs = {"shape": x.shape, "reason": why}
            x.trimmed = super().call("trim", [source], x.shape, x.dtype, **attrs)
            if not verified:
                self._measure_counts(x.trimmed)
        return x.trimmed

    def _measure_counts(self, trimmed: Tensor) -> None:
        for axis, name in enumerate(map(sizes.symbol_name, trimmed.shape)):
            count = self.counts.by_name.get(name or "")
            is_own = count and count.depth == self.counts.depth
            if name and is_own and trimmed.expr is not None and name not in self._measured:
                self._measured.add(name)
                self.measure(name, trimmed, axis)

    def _read(self, name: str) -> Any:
        count = self.counts.by_name[name]
        if count.depth < self.counts.depth:
            self._owed.setdefault(count.depth, []).append(lambda: self.symbols[name])
        size = self.read_count(count.value.reshape([1]))
        return self.symbols[str(sizes.symbol_name(size))]

    # Conditions on counts. The engine works out whether they hold, and TVM raises the error.

    def _checked(self, x: Tensor, required: Sequence[Condition]) -> Tensor:
        for condition in required:
            on_counts = self.counts.among([condition.size])
            if on_counts and (not self._in_true_sizes or self.counts.always(condition)):
                self._bits.setdefault(condition, 0)
                self._labels.setdefault(condition, self.label)
            else:
                x = super()._checked(x, [condition])
        return x

    def faults(self) -> dict[Condition, str]:
        """The conditions on counts that this block has yet to check, and their messages."""
        return {
            one: self._message(one, self._labels.get(one, self.label))
            for one in self._conditions.found
            if self.counts.among([one.size])
            and not (self._bits.get(one) or one in self.cache or self.counts.always(one))
        }

    def broken(self, condition: Condition) -> Tensor:
        """1 unless a condition holds. The caller takes over its check."""
        self.cache[condition] = True
        return self._flag(condition)

    def _flag(self, condition: Condition) -> Tensor:
        size, (low, high) = self.counts.value(condition.size), condition.limits
        return ((size < low) | (size > high)).cast("int64")

    def _verified(self, x: Tensor, faults: Mapping[Condition, str]) -> Tensor:
        if not faults:
            return x
        flags = stack([self._flag(one) for one in faults], 0)
        return super().call("verify", [x, flags], x.shape, x.dtype, messages=[*faults.values()])

    def results(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Everything is computed before the first count is read, so that it is one region."""
        if not self.counts.by_name:
            return super().results(outputs)
        wholes = [self._computed(whole(x)) for x in outputs]
        wholes = super().results(wholes)
        faults = self.faults()
        if not self.counts.depth:  # what follows is no work of the model's last node
            trims = any(isinstance(x, Padded) for x in outputs)
            self.origin = Origin("Trim" if trims else "Check", "results")
        if faults:
            ranks = [(0 not in x.shape, isinstance(x, Padded)) for x in outputs]
            first = ranks.index(max(ranks))
            wholes[first] = self._verified(wholes[first], faults)
        for index, (x, y) in enumerate(zip(outputs, wholes, strict=True)):
            if isinstance(x, Padded):
                wholes[index] = self._trimmed(
                    x if y is x.whole else self._with(x, y), _RESULT, True
                )
        return wholes

    def _with(self, x: Padded, other: Tensor) -> Padded:
        return replace(x, whole=other, depth=self.counts.depth, trimmed=None)

    def _computed(self, x: Tensor) -> Tensor:
        if x.is_symbolic and self.counts.among(x.data.flat):
            return Tensor(x.dtype, x.shape, None, self.expr(x))
        return x

    # Blocks

    def branch(self, condition: Tensor, then: Branch, otherwise: Branch) -> list[Tensor]:
        """The results of one of two branches, chosen at run time."""
        return padded_branch(self, condition, then, otherwise)

    def block(self, types: Sequence[Type], convert: Callable[..., Sequence[Tensor]]) -> Block:
        """A count is read, and a tensor trimmed, in the block that made it.

        A body that needs either from out here goes on with a stand-in, and is then converted anew.
        """
        for name in sorted(sizes.symbols(size for _, shape in types for size in shape)):
            self.symbols[name]
        outer, depth = (self._outer_faults, self._in_true_sizes), self.counts.depth
        while True:
            self._outer_faults, self._in_true_sizes = outer[0] | self.faults(), False
            self.counts.depth, known = depth + 1, set(self.symbols)
            try:
                block = super().block(types, convert)
                if depth not in self._owed:
                    return block
            except Exception:
                if depth not in self._owed:  # else a stand-in may be the cause
                    raise
            finally:
                (self._outer_faults, self._in_true_sizes), self.counts.depth = outer, depth
            for name in self.symbols.keys() - known:
                del self.symbols[name]
            for work in self._owed.pop(depth):
                work()
