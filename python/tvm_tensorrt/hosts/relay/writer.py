"""Writes a plan back as Relay."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import tvm
from tvm import relay

from ...compiler.partitioning import Partition, Region
from ...compiler.region_spec import ATTRIBUTE, RegionNamer, RegionSpec
from ...ir.program import Operator, Program, Tree, Value, pack, unpack
from ..tensors import to_constant
from .output_shapes import relay_type, seal
from .reader import Reader


class Scope:
    """The expression for each value, inside one function."""

    def __init__(self, trees: Iterable[Tree], params: Iterable[Any], plan: Any = None) -> None:
        """`params` stand for `trees`, and a `plan` has the constants that were folded."""
        self._folded = plan.constant if plan else lambda value: value.data
        self.exprs: dict[Value, Any] = {}
        for tree, var in zip(trees, params, strict=True):
            self.exprs.update(unpack(tree, var, relay.TupleGetItem))

    def expr(self, value: Value) -> Any:
        if value not in self.exprs:
            self.exprs[value] = value.source or to_constant(self._folded(value))
        return self.exprs[value]

    def rewritten(self, operator: Operator) -> Any:
        """The operator's expression on this scope's values."""
        source = operator.source
        old = source.expr
        parts = [pack(tree, self.expr, relay.Tuple) for tree in source.arguments]
        if isinstance(old, relay.Call) and isinstance(old.op, tvm.ir.Op | relay.GlobalVar):
            return relay.Call(old.op, parts, old.attrs, None, old.span)
        substitution = relay.ExprMutator()
        substitution.memo_map.update(zip(source.parts, parts, strict=True))
        return substitution.visit(old)

    def define(self, operator: Operator, expr: Any) -> None:
        self.exprs.update(unpack(operator.source.result, expr, relay.TupleGetItem))

    def run(self, operator: Operator) -> None:
        self.define(operator, self.rewritten(operator))


def changed_body(function: Any, reader: Reader, change: Callable[[Operator, Any], Any]) -> Any:
    """The body, with what `change` makes of each operator and its expression."""
    scope = Scope(reader.parameters, function.params)
    for operator in reader.program.operators:
        scope.define(operator, change(operator, scope.rewritten(operator)))
    return pack(reader.result, scope.expr, relay.Tuple)


def write_part(main: Any, params: Mapping[Value, Any], part: Program) -> Any:
    scope, own = Scope(params, params.values()), list(params.values())
    for operator in part.operators:
        scope.run(operator)
    body = relay.Tuple([*map(scope.expr, part.outputs)])
    return relay.Function(own, body, attrs=main.attrs if own == list(main.params) else None)


def _region_function(
    plan: Partition, region: Region, symbol: str, spec: RegionSpec, as_declared: Collection[Value]
) -> Any:
    """The results in ``as_declared`` keep TVM's type, though we may know more of their sizes."""
    inputs, outputs = ([*map(plan.tensor, side)] for side in (region.inputs, region.outputs))
    params = [
        relay.Var(value.name, relay_type(x.dtype, x.shape))
        for value, x in zip(region.inputs, inputs, strict=True)
    ]
    scope = Scope(region.inputs, params, plan)
    for operator in region.operators:
        scope.run(operator)
    body = pack(region.result, scope.expr, relay.Tuple)
    known = {v: v.shape if v in as_declared else plan.tensor(v).shape for v in region.outputs}
    result_type = pack(
        region.result, lambda v: relay_type(str(v.dtype), known[v] or ()), relay.TupleType
    )
    if relay.ty.is_dynamic(result_type) or any(None in (v.shape or ()) for v in region.outputs):
        required = (one for op in region.operators for one in plan.analysis.conditions[op])
        body = seal(body, params, inputs, outputs, required, result_type)
    attrs = {"Compiler": "tensorrt", "global_symbol": symbol, ATTRIBUTE: spec.to_json()}
    attrs |= {flag: tvm.tir.IntImm("int32", 1) for flag in ("Primitive", "Inline")}
    return relay.Function(params, body, result_type, attrs=tvm.ir.make_node("DictAttrs", **attrs))


def write(
    params: list[Any], reader: Reader, plan: Partition, namer: RegionNamer, keep_type: bool
) -> tuple[Any, dict[Any, Any]]:
    """A function's new body, and the regions that it calls."""
    scope = Scope(reader.parameters, params, plan)
    regions, whole, as_declared = {}, None, reader.program.outputs if keep_type else ()
    for step in plan.steps:
        if isinstance(step, Operator):
            scope.run(step)
            continue
        symbol, settings = namer.describe(plan, step, name_sizes=True)
        name = relay.GlobalVar(symbol)
        regions[name] = _region_function(plan, step, symbol, settings, as_declared)
        call = name(*map(scope.expr, step.inputs))
        scope.exprs.update(unpack(step.result, call, relay.TupleGetItem))
        if step.result == reader.result:
            whole = call  # TVM takes quadratic time to type a tuple's items one by one.
    return pack(reader.result, scope.expr, relay.Tuple) if whole is None else whole, regions
