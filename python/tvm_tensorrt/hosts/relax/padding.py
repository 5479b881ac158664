"""Lets compiler/padding write a Relax function anew."""

from collections.abc import Mapping
from typing import Any

from tvm import relax

from ...compiler import padding
from ...compiler.options import Options
from ...ir import sizes
from ...ir.program import SHAPE, Operator, Program, Value, pack
from ...ir.sizes import Shape, Size
from ...ir.tensor import Tensor
from ..expressions import calls
from .blocks import as_dataflow, values_of, without_dataflow
from .builder import RelaxBuilder
from .reader import Reader
from .symbols import Symbols
from .writer import Scope


def with_padding(mod: Any, function: Any, options: Options) -> Any:
    selections = (*padding.SELECTIONS, "relax.vision.roi_align")
    if not any(calls(value, *selections) for value in values_of(function.body)):
        return function
    plain = without_dataflow(function)
    reader = Reader(mod, Symbols(), plain.params)
    program = reader.read_function(plain)
    if not padding.has_selections(program, options):
        return function
    return padding.pad(program, _Rewriter(plain, reader, program), options) or function


def _has_known_sizes(value: Value) -> bool:
    return value.dtype != SHAPE and None not in (value.shape or ())


class _Rewriter(RelaxBuilder, padding.Rewriter):
    def __init__(self, function: Any, reader: Reader, program: Program) -> None:
        super().__init__()
        self._old, self._own = function, reader.symbols
        self._result = reader.tree(function.body.body)
        self._scope = Scope(self.blocks, None, self._own)
        self._scope.adopt(reader.outside)
        self._defined: set[str] = set()  # the symbols of dropped match_casts that TVM knows again
        self._read_patterns(program)
        self.symbols.update({str(new.name): old for old, new in self._own.renamed().items()})
        self._names.reserve(self.symbols)
        for var, value in reader.outside.items():
            if isinstance(value, Value) and _has_known_sizes(value):
                self._inputs.append(value.name)
                self.params.append(Tensor(str(value.dtype), value.shape or (), expr=var))  # type: ignore[arg-type]
        self.blocks.begin_scope(list(function.params))
        self.open()

    def _read_patterns(self, program: Program) -> None:
        """Tells each match_cast the sizes that it asks for, and which symbols it introduces."""

        def names_in(var: Any) -> set[str]:
            found = [var] if self._own.is_size(var) else relax.analysis.tir_vars_in_type(var.ty)
            return sizes.symbols(map(self._own.size, found))

        seen = set().union(*map(names_in, self._old.params))
        for operator in (op for op in program.operators if op.defines_sizes):
            binding = operator.source.binding
            wanted = getattr(getattr(binding.var.ty, "shape", binding.var.ty), "values", None)
            pattern = [None] if wanted is None else [self._own.size(size) for size in wanted]
            if operator.kind == "match_cast" and len(operator.inputs) == 1 and None not in pattern:
                operator.attrs = {"pattern": pattern, "defines": names_in(binding.var) - seen}
            seen |= names_in(binding.var)

    def take(self, value: Value, shape: Shape) -> Any:
        for name in filter(None, map(sizes.symbol_name, shape)):
            if name not in self.symbols:
                self.symbols[name] = self._own.define(name)
        return self.bind(self._scope.expr(value), shape)

    def give(self, value: Value, tensor: Tensor) -> None:
        is_shape = value.dtype == SHAPE
        self._scope.define(
            value, self.shape(tensor.data.tolist()) if is_shape else self.expr(tensor)
        )

    def copy(self, operator: Operator, named: Mapping[str, Size]) -> None:
        if new := [name for name in named if name not in self._defined]:
            self._defined.update(new)
            pattern = relax.ShapeType([self.symbols[name] for name in new])
            self.blocks.match_cast(self.shape([named[name] for name in new]), pattern)
        for value in operator.inputs:
            shape = value.shape or ()
            if _has_known_sizes(value) and sizes.symbols(shape) & named.keys():
                declared = relax.TensorType(self.shape(shape), value.dtype)  # type: ignore[arg-type]
                self._scope.define(value, self.blocks.match_cast(self._scope.expr(value), declared))
        self.origin, old = padding.origin_of(operator), operator.source.binding
        if isinstance(old.value, relax.Call) and not operator.defines_sizes:
            operator.source.binding = relax.VarBinding(old.var, self._marked(old.value))
        self._scope.run(operator)

    def function(self) -> Any:
        old = self._old
        body = self._close(pack(self._result, self._scope.expr, relax.Tuple))
        self.blocks.end_scope()
        new = relax.Function(old.params, body, old.ret_ty, old.is_pure, old.attrs)
        return as_dataflow(relax.analysis.remove_all_unused(new))
