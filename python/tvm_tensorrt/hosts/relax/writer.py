"""Writes a plan back as Relax."""

from collections.abc import Mapping
from typing import Any

import tvm
from tvm import relax

from ...compiler.partitioning import Partition, Region
from ...compiler.region_spec import ATTRIBUTE, RegionNamer, RegionSpec
from ...ir import sizes
from ...ir.program import SHAPE, Operator, Program, Tree, Value, pack, unpack
from ..expressions import source_name
from ..tensors import named_constant, to_constant
from .reader import Run, is_tensor_constant
from .symbols import Symbols


def _has_shape(type_: Any) -> bool:
    return isinstance(type_.shape, relax.ShapeExpr)


def _is_subtype(type_: Any, base: Any) -> bool:
    return relax.analysis.type_base_check(base, type_) == relax.analysis.BaseCheckResult.PASS


class Scope:
    """The expression for each value, inside the block that a builder has open."""

    def __init__(self, builder: Any, plan: Any, symbols: Symbols) -> None:
        """Without a plan, it can only copy operators."""
        self.builder, self.plan, self.symbols = builder, plan, symbols
        self._exprs: dict[Value, Any] = {}
        self._bound: set[Any] = set()  # the old variables that the new block has too

    def define(self, tree: Tree, expr: Any) -> None:
        self._exprs.update(unpack(tree, expr, relax.TupleGetItem))

    def adopt(self, outside: dict[Any, Tree]) -> None:
        self._bound.update(outside)
        for var, tree in outside.items():
            self.define(tree, var)

    def expr(self, value: Value) -> Any:
        if value not in self._exprs:
            self._exprs[value] = self._literal(value)
        if isinstance(self._exprs[value], relax.TupleGetItem):
            self._exprs[value] = self.builder.emit(self._exprs[value], value.name)
        return self._exprs[value]

    def _literal(self, value: Value) -> Any:
        if is_tensor_constant(value.source):
            # A node of its own, so that TVM's name for it is never shared with another backend.
            return named_constant(value.source.value, source_name(value.source))
        if value.source is not None:
            return value.source
        data = self.plan.constant(value)
        return relax.ShapeExpr(data.tolist()) if value.dtype == SHAPE else to_constant(data)

    def type(self, value: Value, vdevice: Any) -> Any:
        x = self.plan.tensor(value)
        return relax.TensorType(self.symbols.shape(x.shape), x.dtype, vdevice)

    def keep(self, var: Any, tree: Tree) -> None:
        """Bind an old variable again, for code that is not rewritten."""
        if var in self._bound:
            return
        self._bound.add(var)
        value = self.builder.normalize(pack(tree, self.expr, relax.Tuple))
        if _is_subtype(value.ty, var.ty):
            self.builder.emit_normalized(relax.VarBinding(var, value))
        else:
            self.builder.emit_normalized(relax.MatchCast(var, value, var.ty))

    def _rewritten(self, expr: Any, uses: dict[Any, Tree]) -> Any:
        if isinstance(expr, relax.Tuple):
            return relax.Tuple([self._rewritten(field, uses) for field in expr.fields])
        if isinstance(expr, relax.Var) and expr in uses:
            return pack(uses[expr], self.expr, relax.Tuple)
        return expr

    def run(self, operator: Operator) -> None:
        source = operator.source
        var, old = source.binding.var, source.binding.value
        if not isinstance(old, relax.Call) or operator.defines_sizes:
            return self.copy(operator)
        callee, *args = (self._rewritten(one, source.uses) for one in (old.op, *old.args))
        call = relax.Call(callee, args, old.attrs, old.ty_args, old.span)
        self.define(source.result, self.builder.emit(call, str(var.name)))

    def copy(self, operator: Operator) -> None:
        """Emits its very binding. Its operands keep their types, and so define their sizes."""
        source = operator.source
        for used, tree in source.uses.items():
            self.keep(used, tree)
        self.builder.emit_normalized(source.binding)
        self._bound.add(source.binding.var)
        self.define(source.result, source.binding.var)

    def arguments(self, values: list[Value]) -> list[Any]:
        """A region's arguments, with a variable for each size that TVM's types leave unnamed."""
        for value in values:
            names = map(sizes.symbol_name, self.plan.tensor(value).shape)
            for name in filter(None, names):
                if not self.symbols.knows(name):
                    self.symbols.define(name)
        anchors = set(self.plan.analysis.anchors.values())
        for value in sorted(values, key=lambda v: v not in anchors):
            expr = self.expr(value)
            if None in (value.shape or [None]) or not _has_shape(expr.ty):
                wanted = self.type(value, expr.ty.vdevice)
                if not _is_subtype(expr.ty, wanted):
                    self._exprs[value] = self.builder.match_cast(expr, wanted, value.name)
        return [self._without_calls(value) for value in values]

    def _without_calls(self, value: Value) -> Any:
        """RunCodegen fails on an argument whose shape calls a function, such as ``floor``."""
        expr, shape = self.expr(value), self.plan.tensor(value).shape
        if not any(map(sizes.uses_floats, shape)):
            return expr
        named = [
            tvm.ir.Var("size", "int64") if sizes.uses_floats(size) else self.symbols.expr(size)
            for size in shape
        ]
        type_ = relax.TensorType(named, expr.ty.dtype, expr.ty.vdevice)
        return self.builder.match_cast(expr, type_, value.name)


def _region_function(
    outer: Scope, region: Region, arguments: list[Any], symbol: str, settings: RegionSpec
) -> Any:
    builder = relax.BlockBuilder()
    scope = Scope(builder, outer.plan, outer.symbols)
    params = [
        relax.Var(value.name, scope.type(value, argument.ty.vdevice))
        for value, argument in zip(region.inputs, arguments, strict=True)
    ]
    scope.adopt(dict(zip(params, region.inputs, strict=True)))
    builder.begin_scope(params)
    builder._begin_dataflow_block()
    for operator in region.operators:
        scope.run(operator)

    def result(value: Value) -> Any:
        """TVM allocates a region's outputs, so it must know their shapes."""
        expr = scope.expr(value)
        if _has_shape(expr.ty):
            return expr
        return builder.match_cast(expr, scope.type(value, expr.ty.vdevice), value.name)

    output = builder.emit_output(pack(region.result, result, relax.Tuple), "result")
    body = builder.normalize(relax.SeqExpr([builder._end_block()], output))
    builder.end_scope()
    attrs = {"Codegen": "tensorrt", "global_symbol": symbol, ATTRIBUTE: settings.to_json()}
    function = relax.Function(params, body, attrs=tvm.ir.DictAttrs(attrs))
    # Functions may not share variables.
    own = set(relax.analysis.defined_symbolic_vars(function))
    renamed = {old: new for old, new in outer.symbols.renamed().items() if old in own}
    return function.bind_symbolic_vars(renamed)


def write(builder: Any, run: Run, plan: Partition, namer: RegionNamer) -> None:
    """Emit a plan into the builder's open block, and its regions into the builder's module."""
    scope = Scope(builder, plan, run.reader.symbols)
    scope.adopt(run.reader.outside)
    for step in plan.steps:
        if isinstance(step, Operator):
            scope.run(step)
            continue
        symbol, settings = namer.describe(plan, step, name_sizes=False)
        arguments = scope.arguments(step.inputs)
        function = _region_function(scope, step, arguments, symbol, settings)
        call = relax.Call(builder.add_func(function, symbol), arguments)
        scope.define(step.result, builder.emit(call, symbol))
    for var in run.results:
        scope.keep(var, run.reader.tree(var))


def write_part(main: Any, params: Mapping[Value, Any], part: Program) -> Any:
    builder = relax.BlockBuilder()
    scope = Scope(builder, None, Symbols())
    scope.adopt({var: value for value, var in params.items()})
    with builder.function("main", list(params.values())):
        with builder.dataflow():
            for operator in part.operators:
                scope.copy(operator)
            result = builder.emit_output(relax.Tuple([*map(scope.expr, part.outputs)]))
        builder.emit_func_output(result)
    return relax.utils.copy_with_new_vars(builder.get()["main"])
