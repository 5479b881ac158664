"""Takes out the differences between importers before a module is partitioned."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ...compiler.analysis import Analysis
from ...ir import sizes
from ...ir.program import SHAPE
from ..expressions import calls
from ..kernels import TRIM
from . import operators
from .blocks import Rewriting, bindings_of, called_by, is_empty, values_of
from .reader import read_runs
from .tir_calls import as_operators

_SUPPRESSION = "relax.vision.all_class_non_max_suppression"


def _restore_operators(mod: Any, functions: Collection[str]) -> None:
    if not any(isinstance(function, tvm.tirx.PrimFunc) for function in mod.functions.values()):
        return
    replaced = set()

    def restore(builder: Any, call: Any, _: Any) -> Any:
        if calls(call, "relax.call_tir"):
            call = builder.normalize(call)
            restored = as_operators(call, mod)
            if restored is not None and call.ty.is_base_of((new := builder.normalize(restored)).ty):
                replaced.add(call.args[0])
                return new
        return call

    for name in functions:
        mod[name] = Rewriting(restore, mod).visit_expr(mod[name])
    for name in replaced - called_by(mod.functions.values()):
        if "global_symbol" not in (mod[name].attrs or {}):
            del mod[name]


@relax.expr_functor.mutator
class _WriteShapes(relax.PyExprMutator):
    """Puts known shapes in place of their variables, and gives a matched call its own binding."""

    def __init__(self, mod: Any, shapes: Mapping[Any, Any]) -> None:
        super().__init__(mod)
        self.shapes = shapes

    def visit_var_(self, var: Any) -> Any:
        return self.shapes[var] if var in self.shapes else super().visit_var_(var)

    def visit_dataflow_var_(self, var: Any) -> Any:
        return self.shapes[var] if var in self.shapes else super().visit_dataflow_var_(var)

    def visit_match_cast_(self, binding: Any) -> None:
        if isinstance(binding.value, relax.Call):
            value = self.builder_.emit(self.visit_expr(binding.value))
            binding = relax.MatchCast(binding.var, value, binding.ty)
        super().visit_match_cast_(binding)


def _known_shapes(mod: Any, function: Any) -> dict[Any, Any]:
    """The shape variables that TVM takes for unknown, though they follow from known sizes."""
    shapes = {}
    for run in (run for runs in read_runs(mod, function) for run in runs):
        tensors, symbols = Analysis(run.program).tensors, run.reader.symbols
        used = {value for op in run.program.operators for value in op.inputs}
        for operator in run.program.operators:
            value = operator.source.result
            if value in used and value in tensors and value.dtype == SHAPE:
                known = np.asarray(tensors[value].data).tolist()
                if all(map(symbols.knows, sizes.symbols(known))):
                    shapes[operator.source.binding.var] = symbols.shape(known)
    return shapes


def _named_sizes(function: Any) -> dict[Any, Any]:
    """The symbols that a match_cast introduces for sizes which are known already."""
    names_in = relax.analysis.tir_vars_in_type
    seen = {name for var in function.params for name in (var, *names_in(var.ty))}
    named: dict[Any, Any] = {}
    for binding in bindings_of(function.body):
        if isinstance(binding, relax.MatchCast) and isinstance(binding.value, relax.ShapeExpr):
            wanted = getattr(binding.ty, "values", None) or ()
            if named.keys().isdisjoint(names_in(binding.value.ty)):
                for name, size in zip(wanted, binding.value.values, strict=False):
                    if isinstance(name, tvm.ir.Var) and name not in seen:
                        named.setdefault(name, size)
        seen.update([binding.var, *names_in(binding.var.ty)])
    return named


def _settle_shapes(mod: Any, name: str) -> None:
    bindings = bindings_of(mod[name].body)
    rounds = sum(
        isinstance(binding, relax.MatchCast) or isinstance(binding.var.ty, relax.ShapeType)
        for binding in bindings
    )
    if rounds:
        mod[name] = _WriteShapes(mod, {}).visit_expr(mod[name])
    # A shape that is written out lets TVM type what follows, which may make the next one known.
    for _ in range(rounds):
        if named := _named_sizes(mod[name]):
            mod[name] = mod[name].bind_symbolic_vars(named)
        if not (shapes := _known_shapes(mod, mod[name])) and not named:
            break
        mod[name] = _WriteShapes(mod, shapes).visit_expr(mod[name])
        mod[name] = relax.transform.CanonicalizeBindings()(mod.clone())[name]


def _repaired(builder: Any, call: Any, _: Any) -> Any:
    if _is_idle_scatter(call):
        return call.args[0]
    if not _has_false_type(call):
        return call
    pair, count, emit = builder.emit(call), tvm.ir.Var("kept", "int64"), builder.emit
    rows, total = (emit(relax.TupleGetItem(pair, index)) for index in (0, 1))
    builder.match_cast(emit(relax.op.tensor_to_shape(total)), relax.ShapeType([count]))
    reason = "it cuts the boxes to as many as are kept"
    kept = operators.call(TRIM, rows, relax.ShapeExpr([count, 3]), reason=reason)
    return relax.Tuple([emit(kept), total])


def _has_false_type(expr: Any) -> bool:
    """TVM types these rows as if every box were kept, and legalizes them to as many as are."""
    return calls(expr, _SUPPRESSION) and expr.attrs.output_format == "onnx"


def _is_idle_scatter(expr: Any) -> bool:
    """TVM divides by zero while it compiles a scatter of no updates."""
    return calls(expr, "relax.scatter_nd", "relax.scatter_elements") and is_empty(expr.args[2])


def _nested_values(body: Any) -> Iterator[Any]:
    for value in values_of(body):
        yield value
        if isinstance(value, relax.If):
            yield from (*_nested_values(value.true_branch), *_nested_values(value.false_branch))


def clean_up(mod: Any, functions: Collection[str]) -> Any:
    """Changes ``mod``, which must be the caller's own."""
    _restore_operators(mod, functions)
    for name in functions:
        if any(_has_false_type(x) or _is_idle_scatter(x) for x in _nested_values(mod[name].body)):
            mod[name] = Rewriting(_repaired, mod).visit_expr(mod[name])
        _settle_shapes(mod, name)
    return mod
