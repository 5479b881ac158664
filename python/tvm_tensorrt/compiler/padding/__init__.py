"""Keeps the sizes that TVM's own operators compute from data inside the engine.

The pass writes a function anew, one operator at a time. A selection becomes its definition in
primitives, and so is padded as operators/padded describes. What follows it is lowered at its true
shapes, and then runs on the padding too or is replayed as primitives. All else is copied.
"""

import abc
import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

from ...errors import BugWarning, Unsupported
from ...ir import conditions, sizes
from ...ir.program import SHAPE, Operator, Origin, Program, Value
from ...ir.sizes import Dim, Shape, Size
from ...ir.tensor import Tensor, size_vector
from ...operators import padded
from ..analysis import Analysis, check_agreement, sizes_in
from ..keeping import is_named
from ..lowerings.registry import LOWERINGS, Lowering
from ..options import Options
from .definitions import ON_PADDED, SELECTIONS, Definition
from .replay import replay, works_by_rows


class Rewriter(padded.PaddingBuilder):
    """A host's builder that can also copy the operators of a function which it has read."""

    @abc.abstractmethod
    def take(self, value: Value, shape: Shape) -> Any:
        """The expression of a copied value. It tells the builder the symbols in its shape."""

    @abc.abstractmethod
    def give(self, value: Value, tensor: Tensor) -> None:
        """Makes a tensor, at its true size, what copied operators read for a value."""

    @abc.abstractmethod
    def copy(self, operator: Operator, named: Mapping[str, Size]) -> None:
        """``named`` has the sizes of those of the function's own symbols that it may use."""

    @abc.abstractmethod
    def function(self) -> Any:
        """The new function."""


def _definition(operator: Operator, options: Options) -> Definition | None:
    """Of an operator whose size, or whose number of steps, depends on data."""
    if operator.refusal or is_named(operator, *options.keep_in_tvm) or not _is_ours(operator):
        return None
    if operator.kind == "vision.roi_align" and operator.attrs["sample_ratio"] <= 0:
        return ON_PADDED[operator.kind]
    return SELECTIONS.get(operator.label)


def _is_ours(operator: Operator) -> bool:
    return operator.kind in LOWERINGS and LOWERINGS[operator.kind].is_ours


def origin_of(operator: Operator) -> Origin:
    """What reports call everything that is written for an operator."""
    return operator.origin or Origin(operator.label, operator.name)


def has_selections(program: Program, options: Options) -> bool:
    return any(_definition(operator, options) for operator in program.operators)


def pad(program: Program, rewriter: Rewriter, options: Options) -> Any:
    """The function with its selections padded, or None where it stays as it is."""
    try:
        with rewriter.active():
            return _Padding(program, rewriter, options).finish()
    except Unsupported:
        return None
    except Exception as error:
        reason = f"padding them failed with {error!r}, which is a bug in tvm-tensorrt"
        warnings.warn(f"sizes that depend on data stay in TVM: {reason}", BugWarning, 2)
        return None


class _Padding(Analysis):
    """An analysis that writes each operator as it goes. Its ``tensors`` are at true shapes."""

    def __init__(self, program: Program, rewriter: Rewriter, options: Options) -> None:
        self.program, self.builder, self.options = program, rewriter, options
        self.written: dict[Value, Tensor] = {}  # what the builder has computed
        self.taken: dict[Value, Tensor] = {}  # what it has read of the copied values
        self.named: dict[str, Size] = {}  # the symbols of each match_cast that was dropped
        self.cut: set[str] = set()  # the counts to which a tensor has been cut
        self.has_selected = False
        super().__init__(program)

    def finish(self) -> Any:
        if not self.has_selected:
            return None
        self.builder.precise = False
        values = [v for v in self.program.outputs if v in self.tensors and v.dtype != SHAPE]
        outputs = [self._operand(value) for value in values]
        results = self.builder.results(outputs) if outputs else []
        for value, old, new in zip(values, outputs, results, strict=True):
            if value in self.written or new is not old:
                self.builder.give(value, new)
        for value in self.program.outputs:
            if value.dtype == SHAPE and (value.data is not None or value in self.written):
                self.builder.give(value, self._operand(value))
        return self.builder.function()

    def tensor(self, value: Value) -> Tensor:
        if value not in self.tensors and value.dtype == SHAPE and value.data is not None:
            return size_vector(self._true(value.data.tolist()))
        return super().tensor(value)

    def _true(self, item: Any) -> Any:
        """Sizes without the names that a dropped match_cast gave them."""
        if isinstance(item, Dim):
            return sizes.evaluate(item, lambda name: self.named.get(name, sizes.symbol(name)))
        if isinstance(item, dict):
            return {key: self._true(part) for key, part in item.items()}
        return [self._true(part) for part in item] if isinstance(item, list) else item

    def _visit(self, operator: Operator) -> None:
        self.builder.origin, self.builder.precise = origin_of(operator), operator.precise
        given = [self.tensors.get(value) for value in operator.inputs]
        literals = [
            v.data.tolist() for v in operator.inputs if v.dtype == SHAPE and v.data is not None
        ]
        names = sizes.symbols(sizes_in([literals, operator.attrs])) & self.named.keys()
        found = sizes.symbols(sizes_in([given, [self.named[name] for name in names]]))
        counts = found & self.builder.counts.by_name.keys()
        try:
            results = self._rewritten(operator, bool(names or counts), counts)
        except Unsupported:
            results = None
        if results is not None:
            self.written.update(zip(operator.outputs, results, strict=True))
            self.tensors.update(zip(operator.outputs, results, strict=True))
            for name in (*self.builder.counts.by_name, *self.named):
                self.anchors.setdefault(name, operator.outputs[0])
        else:
            self._copy(operator, names, counts)
        # The next lowering sees only types and known values, and so cannot reach back past these.
        for value in operator.outputs:
            if x := self.tensors.get(value):
                self.tensors[value] = Tensor(x.dtype, x.shape, x.data, name=x.name)

    def _copy(self, operator: Operator, names: set[str], counts: set[str]) -> None:
        """What follows an operator that needs true sizes has them too, with TVM's own types."""
        self.builder.origin = Origin("Trim", f"the input of {operator.name}")
        self.builder.precise = operator.precise
        if names or counts:
            self.cut |= counts
            for value in operator.outputs:
                self.tensors.pop(value, None)
                self._arrive(value)
        else:
            super()._visit(operator)
        if operator.refusal and "pattern" not in operator.attrs:  # it may mention any of them
            names = set(self.named)
        elif names or counts or operator in self.refusals:
            declared = [value.shape for value in (*operator.inputs, *operator.outputs)]
            names |= sizes.symbols(sizes_in(declared)) & self.named.keys()
        for value in operator.inputs:
            if value in self.written:
                self.builder.give(value, self.written[value])
        self.builder.copy(operator, {name: self.named[name] for name in sorted(names)})

    def _rewritten(
        self, operator: Operator, is_concerned: bool, counts: set[str]
    ) -> list[Tensor] | None:
        if definition := _definition(operator, self.options):
            results = self._defined(definition, operator)
            self.has_selected = True
            return results
        if counts & self.cut or is_named(operator, *self.options.keep_in_tvm):
            return None
        if "pattern" in operator.attrs and self.written.keys() & operator.inputs:
            return self._matched(operator)
        if not is_concerned or operator.blocks:
            return None
        if operator.kind in ON_PADDED and _is_ours(operator) and not operator.refusal:
            return self._defined(ON_PADDED[operator.kind], operator)
        return self._lowered(operator)

    def _operand(self, value: Value) -> Tensor:
        """A value as primitives take it."""
        if value in self.written:
            return self.written[value]
        if value not in self.taken:
            x = self.tensor(value)
            known = {*self.builder.symbols, *self.builder.counts.by_name}
            known |= {sizes.symbol_name(size) or "" for size in x.shape}
            for name in sorted(sizes.symbols(sizes_in(x)) - known):
                if name not in self.anchors:
                    raise Unsupported(f"the size {name} is no dimension of a tensor")
                self._operand(self.anchors[name])
            expr = self.builder.take(value, x.shape) if x.data is None else None
            self.taken[value] = Tensor(x.dtype, x.shape, x.data, expr, name=x.name)
        return self.taken[value]

    def _defined(self, definition: Definition, operator: Operator) -> list[Tensor]:
        attrs = {"result_dtype": operator.outputs[0].dtype, **self._true(operator.attrs)}
        self.builder.precise |= LOWERINGS[operator.kind].precise
        result = Lowering.of(definition)(*map(self._operand, operator.inputs), **attrs)
        results = [result] if isinstance(result, Tensor) else list(result)
        for value, x in zip(operator.outputs, results, strict=True):
            check_agreement(value, x)
        return results

    def _matched(self, operator: Operator) -> list[Tensor]:
        """Relax's match_cast. Its new symbols stand for the sizes that they match."""
        (value,), pattern = operator.inputs, operator.attrs["pattern"]
        x = self.written[value]
        actual = x.data.tolist() if value.dtype == SHAPE else x.shape
        if len(pattern) != len(actual):
            raise Unsupported("its pattern has another rank")
        for wanted, size in zip(pattern, actual, strict=True):
            if (name := sizes.symbol_name(wanted)) and name in operator.attrs["defines"]:
                self.named.setdefault(name, size)
        conditions.require_same_shape(map(self._true, pattern), actual)
        return [x]

    def _lowered(self, operator: Operator) -> list[Tensor]:
        true = dataclasses.replace(operator, attrs=self._true(operator.attrs))
        self._lower(true)
        inputs = [self.tensor(value) for value in operator.inputs]
        outputs = [self.tensors[value] for value in operator.outputs]
        operands = [self._operand(value) for value in operator.inputs]
        for one in self.conditions[true]:
            conditions.require(one.size, one.low, one.high, one.message)
        if (
            any(map(self.builder.counts.is_trimmed, operands))
            or any(value.dtype == SHAPE for value in operator.inputs)
            or true.attrs != operator.attrs
            or not works_by_rows(inputs, outputs)
        ):
            return replay(outputs, dict(zip(inputs, operands, strict=True)))
        for value, x in zip(operator.inputs, operands, strict=True):
            if value in self.written:
                self.builder.give(value, padded.whole(x))
        self.builder.copy(operator, {})
        results = []
        for value, x in zip(operator.outputs, outputs, strict=True):
            room = padded.room_of(x.shape)
            whole = Tensor(x.dtype, room, expr=self.builder.take(value, room))
            results.append(padded.padded(whole, x.shape))
        return results
