"""Runs the lowerings over a program. An operator is supported exactly when its own succeeds."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import Unsupported
from ..ir import conditions, sizes
from ..ir.program import SHAPE, Names, Operator, Program, Value, nested, type_text
from ..ir.shapes import require_shape
from ..ir.tensor import Tensor, constant
from .layers.tensor import check_type
from .lowerings import registry


class Analysis:
    """A tensor for each value, and a reason for each operator that stays in TVM."""

    def __init__(self, program: Program, refused: Mapping[Operator, Unsupported] = {}) -> None:
        self.tensors: dict[Value, Tensor] = {}
        self.refusals: dict[Operator, Unsupported] = {}
        self.symbols: dict[Operator, set[str]] = {}  # those that each lowered operator mentions
        self.conditions: dict[Operator, list[conditions.Condition]] = {}  # what each requires
        self.anchors: dict[str, Value] = {}  # for each symbol, a tensor with it as a dimension
        declared = (*program.inputs, *(v for op in program.operators for v in op.outputs))
        self._names = Names(sizes.symbols(size for v in declared for size in v.shape or ()))
        for value in program.inputs:
            self._arrive(value)
        self._refused = refused
        self._from_tvm: set[Value] = set()
        for operator in program.operators:
            self._visit(operator)

    def _visit(self, operator: Operator) -> None:
        try:
            self._lower(operator)
        except Unsupported as refusal:
            self.refusals[operator] = refusal.with_traceback(None)
            self._from_tvm.update(operator.outputs)
            for value in operator.outputs:
                self._arrive(value, self._stated_shape(operator))

    def _stated_shape(self, operator: Operator) -> list[sizes.Size] | None:
        """Tensors that are cut to one size share it, though Relay's types do not say so."""
        if operator.kind != "tensorrt.trim" or None not in (operator.outputs[0].shape or ()):
            return None
        vector = self.tensors.get(operator.inputs[1])
        return None if vector is None or vector.data is None else vector.data.tolist()

    def _arrive(self, value: Value, stated: list[sizes.Size] | None = None) -> None:
        """Note a value that TVM supplies."""
        if value.dtype in (None, SHAPE) or value.shape is None:
            return
        shape = tuple(
            sizes.symbol(self._names.fresh(f"{value.name}.{axis}")) if size is None else size
            for axis, size in enumerate(stated or value.shape)
        )
        self.tensors[value] = tensor = Tensor(str(value.dtype), shape)
        try:
            check_type(tensor.dtype, shape)
        except Unsupported:
            return
        for name in filter(None, map(sizes.symbol_name, shape)):
            self.anchors.setdefault(name, value)

    def tensor(self, value: Value) -> Tensor:
        if value not in self.tensors:
            if value.data is None:
                raise Unsupported(
                    f"its input {value.name} is no tensor of known rank",
                    "give that input a type with a shape",
                )
            self.tensors[value] = constant(value.data, _dtype(value), value.name)
        return self.tensors[value]

    def _lower(self, operator: Operator) -> None:
        if operator in self._refused:
            raise self._refused[operator]
        registry.find(operator)
        if operator.kind == "annotation" and self._from_tvm.intersection(operator.inputs):
            raise Unsupported("it marks the result of an operator that stays in TVM")
        blocks = [functools.partial(self._lower_block, block) for block in operator.blocks]
        inputs = [self.tensor(value) for value in operator.inputs]
        with conditions.collecting() as required:
            outputs = registry.apply(operator, inputs, blocks)
            for tensor in outputs:
                require_shape(tensor.shape)
        for value, tensor in zip(operator.outputs, outputs, strict=True):
            check_agreement(value, tensor)
        mentioned: set[str] = set()
        if not all(tensor.is_constant for tensor in outputs):
            for tensor in (*inputs, *outputs):
                if not tensor.is_constant:
                    check_type(tensor.dtype, tensor.shape)
            declared = [value.shape for value in operator.outputs]
            mentioned = sizes.symbols(sizes_in([inputs, outputs, declared, operator.attrs]))
        mentioned |= sizes.symbols(condition.size for condition in required.found)
        mentioned.update(*(self.symbols.get(op, ()) for op in nested([operator])))
        if missing := mentioned - self.anchors.keys():
            raise Unsupported(
                f"the size {min(missing)} is no dimension of a tensor that TensorRT could be given"
            )
        self.symbols[operator], self.conditions[operator] = mentioned, required.found
        self.tensors.update(zip(operator.outputs, outputs, strict=True))

    def _lower_block(self, block: Program, *arguments: Tensor) -> list[Tensor]:
        """What the operators in a block require, the operator that holds the block requires."""
        self.tensors.update(zip(block.inputs, arguments, strict=True))
        for operator in block.operators:
            try:
                self._lower(operator)
            except Unsupported as refusal:
                op, name = operator.origin or (operator.label, operator.name)
                reason = f"{op} ({name}) inside it stays in TVM: {refusal}"
                raise Unsupported(reason, refusal.remedy) from None
            for one in self.conditions.pop(operator):
                conditions.require(one.size, one.low, one.high, one.message)
        return [self.tensor(value) for value in block.outputs]


def _dtype(value: Value) -> str:
    return "int64" if value.dtype == SHAPE else str(value.dtype)


def sizes_in(item: Any) -> Iterator[Any]:
    if isinstance(item, Tensor):
        yield from item.shape
        if item.data is not None and not item.is_constant:
            yield from item.data.flat
    elif isinstance(item, list | tuple | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from sizes_in(part)
    else:
        yield item


def check_agreement(value: Value, tensor: Tensor) -> None:
    """A result of another type than TVM's means that the two read the operator differently."""
    shape = tensor.shape if value.shape is None else value.shape
    agree = len(shape) == tensor.rank and not any(
        theirs is not None and isinstance(gap := ours - theirs, int) and gap
        for ours, theirs in zip(tensor.shape, shape, strict=True)
    )
    if not agree or (value.dtype is not None and tensor.dtype != _dtype(value)):
        ours = type_text(tensor.dtype, tensor.shape)
        raise Unsupported(f"TVM types its result {value.type_text()}, and its lowering {ours}")
