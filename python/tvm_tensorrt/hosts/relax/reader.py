"""Splits a Relax function into runs of bindings, and reads each as a program."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ...compiler.lowerings.registry import kind_of
from ...ir.program import SHAPE, Names, Operator, Program, Tree, Value, leaves
from ...operators.blocks import OPERATORS
from ..blocks import apply_note, label_of, settings
from ..expressions import calls, is_precise, origin_of
from ..tensors import read_constant
from .attributes import read_attributes
from .blocks import bindings_of
from .symbols import Symbols


@dataclass
class Source:
    """An operator's binding, the variables that it uses, and what it stands for."""

    binding: Any
    uses: dict[Any, Tree]
    result: Tree


def is_tensor_constant(expr: Any) -> bool:
    return isinstance(expr, tvm.ir.Constant) and isinstance(expr.ty, relax.TensorType)


def is_region(function: Any) -> bool:
    return (
        isinstance(function, relax.Function) and (function.attrs or {}).get("Codegen") == "tensorrt"
    )


def describe(name: str, type_: Any, symbols: Symbols) -> Value:
    if isinstance(type_, relax.ShapeType):
        return Value(name, SHAPE, (type_.ndim,) if type_.ndim >= 0 else None)
    if not isinstance(type_, relax.TensorType) or type_.dtype is None:
        return Value(name, None, None)
    shape = None
    if isinstance(type_.shape, relax.ShapeExpr):
        shape = tuple(symbols.size(size) for size in type_.shape.values)
    elif type_.ndim >= 0:
        shape = (None,) * type_.ndim
    return Value(name, str(type_.dtype), shape)


class Reader:
    """``outside`` maps the variables that the bindings use but do not define to their values."""

    def __init__(self, mod: Any, symbols: Symbols, params: Iterable[Any]) -> None:
        self.symbols = symbols
        self.outside: dict[Any, Tree] = {}
        self.mentioned: set[Any] = set()  # outside shape variables, which are read as literals
        self._mod = mod
        self._names = Names()
        self._trees: dict[Any, Tree] = {}
        self._kept: dict[Any, Tree] = {}  # what each dropout passes on
        self._operators: list[Operator] = []
        for var in params:
            self.tree(var)

    def read(self, bindings: Sequence[Any], results: Sequence[Any]) -> Program:
        """The program that computes ``results``."""
        for binding in bindings:
            self._trees[binding.var] = self._binding(binding)
        outputs = list(leaves(tuple(map(self.tree, results))))
        return Program(list(leaves(tuple(self.outside.values()))), self._operators, outputs)

    def read_function(self, function: Any) -> Program:
        return self.read(bindings_of(function.body), [function.body.body])

    def values_of(self, var: Any) -> list[Value]:
        """A variable's tensors, or none if the bindings neither define nor use it."""
        return list(leaves(self._trees.get(var, ())))

    def _declare(self, hint: str, type_: Any) -> Tree:
        if isinstance(type_, relax.TupleType):
            return tuple(self._declare(f"{hint}.{i}", one) for i, one in enumerate(type_.fields))
        return describe(self._names.fresh(hint), type_, self.symbols)

    def _shape_literal(self, type_: Any) -> Value | None:
        if not isinstance(type_, relax.ShapeType) or type_.values is None:
            return None
        known = [self.symbols.size(size) for size in type_.values]
        if None in known:
            return None
        data = np.array(known, dtype=object)
        return Value("shape", SHAPE, data.shape, data, relax.ShapeExpr(type_.values))

    def tree(self, expr: Any) -> Tree:
        """What a leaf expression stands for."""
        if isinstance(expr, relax.Tuple):
            return tuple(self.tree(field) for field in expr.fields)
        if isinstance(expr, relax.Var) and expr in self._trees:
            return self._trees[expr]
        if is_tensor_constant(expr):
            return read_constant(expr)
        if literal := self._shape_literal(expr.ty):
            if isinstance(expr, relax.Var):
                self.mentioned.add(expr)
            return literal
        if isinstance(expr, relax.Var):
            self.outside[expr] = self._trees[expr] = self._declare(str(expr.name), expr.ty)
            return self._trees[expr]
        return Value("literal", None, None, np.empty(0), expr)

    def _binding(self, binding: Any) -> Tree:
        value = binding.value
        if isinstance(binding, relax.MatchCast):
            if self._mod is None:  # in a region, it only tells TVM the shape of a result
                return self.tree(value)
            if isinstance(value, relax.ShapeExpr | relax.Var) and binding.ty.is_base_of(value.ty):
                return self.tree(value)
            return self._operator(binding, "match_cast", "it checks or names sizes at run time")
        if isinstance(value, relax.TupleGetItem):
            if value.index == 0 and value.tuple_value in self._kept:
                return self._kept[value.tuple_value]
            whole = self.tree(value.tuple_value)
            if isinstance(whole, tuple):
                return whole[value.index]
        is_alias = isinstance(value, relax.Var | relax.Tuple | relax.ShapeExpr)
        if (is_alias and not self.symbols.is_size(value)) or is_tensor_constant(value):
            return self.tree(value)
        if not isinstance(value, relax.Call):
            label = type(value).__name__.lower()
            return self._operator(binding, label, "it is control flow, or no operator")
        if isinstance(value.op, tvm.ir.Op):
            if value.op.name == "relax.shape_of" and (literal := self._shape_literal(value.ty)):
                return literal
            if value.op.name == "relax.nn.dropout":
                self._kept[binding.var] = self.tree(value.args[0])
            return self._operator(binding, str(value.op.name))
        label = f"@{value.op.name_hint}" if isinstance(value.op, relax.GlobalVar) else "call"
        return self._operator(binding, label, "it calls another function")

    def _operator(self, binding: Any, label: str, refusal: str = "") -> Tree:
        value = binding.value
        is_call = isinstance(binding, relax.VarBinding) and isinstance(value, relax.Call)
        arguments = list(value.args) if is_call else []
        used = _variables([value.op, *arguments]) if is_call else relax.analysis.free_vars(value)
        uses = {var: self.tree(var) for var in used if not self.symbols.is_size(var)}
        result = self._declare(str(binding.var.name), binding.var.ty)
        outputs = list(leaves(result))
        name = outputs[0].name if isinstance(result, Value) else self._names.fresh(binding.var.name)
        defines_sizes = isinstance(binding, relax.MatchCast) or self.symbols.is_size(binding.var)
        operator = Operator(
            name, label, kind_of(label), [], outputs, source=Source(binding, uses, result),
            refusal=refusal, defines_sizes=defines_sizes, origin=origin_of(value),
            precise=is_precise(value),
        )  # fmt: skip
        if is_call and isinstance(value.op, relax.GlobalVar) and self._mod is not None:
            operator.region = str(value.op.name_hint) if is_region(self._mod[value.op]) else None
            apply_note(operator, self._mod[value.op].attrs)
        if calls(value, *OPERATORS):
            arguments = self._read_blocks(operator, value)
        elif label.startswith("relax.call_tir"):
            operator.label = f"{label}({getattr(value.args[0], 'name_hint', '')})"
            operator.refusal = "it calls a TIR function that is no ordinary operator"
        elif not refusal:
            arguments = read_attributes(operator, value, self.symbols)
            for shape in (x for x in arguments if isinstance(x, relax.ShapeExpr)):
                if not self._shape_literal(shape.ty):
                    operator.refusal = f"TensorRT cannot compute its shape {shape}"
        parts = tuple(uses.values()) if operator.refusal else tuple(map(self.tree, arguments))
        operator.inputs = list(leaves(parts))
        self._operators.append(operator)
        return result

    def _read_blocks(self, operator: Operator, call: Any) -> list[Any]:
        """The blocks speak of sizes in the symbols of the function around them."""
        operator.label = label_of(call.op.name, call.attrs)
        operator.kind = kind_of(operator.label)
        sizes = [self.symbols.size(size) for size in call.args[0].ty.values]
        operator.attrs = {**settings(call.attrs), "sizes": sizes}
        for function in call.attrs["blocks"]:
            shape, *params = function.params
            symbols = self.symbols.inside(dict(zip(shape.ty.values, sizes, strict=True)))
            reader = Reader(tvm.IRModule(), symbols, ())
            reader._names = self._names
            inputs = list(leaves(tuple(map(reader.tree, params))))
            program = reader.read_function(function)
            operator.blocks.append(Program(inputs, program.operators, program.outputs))
        return list(call.args[1:])


def _variables(exprs: Iterable[Any]) -> list[Any]:
    found = []
    for expr in exprs:
        if isinstance(expr, relax.Tuple):
            found += _variables(expr.fields)
        elif isinstance(expr, relax.Var):
            found.append(expr)
    return found


@dataclass
class Run:
    """Bindings that may be reordered, or else one that has an effect and so has no program."""

    bindings: list[Any]
    reader: Reader
    results: list[Any]
    program: Program
    has_effect: bool


def _has_effect(binding: Any, in_dataflow: bool) -> bool:
    value = binding.value
    if isinstance(value, relax.Call) and "inplace" in getattr(value.op, "name", ""):
        return True
    return not in_dataflow and relax.analysis.contains_impure_call(value)


def read_runs(mod: Any, function: Any) -> list[list[Run]]:
    """Each block's runs. They are read from the last, to know what is used later."""
    symbols = Symbols()
    needed = set(relax.analysis.all_vars(function.body.body))
    blocks: list[list[Run]] = []
    for block in reversed(list(function.body.blocks)):
        in_dataflow = isinstance(block, relax.DataflowBlock)
        groups = itertools.groupby(block.bindings, lambda b: _has_effect(b, in_dataflow))  # noqa: B023
        blocks.insert(0, [])
        for has_effect, bindings in reversed([(key, list(group)) for key, group in groups]):
            reader = Reader(mod, symbols, function.params)
            results = [b.var for b in bindings if has_effect or b.var in needed]
            program = reader.read(bindings, results)
            needed.update(reader.outside, reader.mentioned)
            blocks[0].insert(0, Run(bindings, reader, results, program, has_effect))
    return blocks
