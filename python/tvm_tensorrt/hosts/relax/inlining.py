"""Puts the bodies of local and private functions in place of their calls."""

from collections.abc import Collection
from typing import Any

from tvm import relax

from .blocks import as_dataflow, values_of, without_dataflow


@relax.expr_functor.mutator
class _NameLocalFunctions(relax.PyExprMutator):
    """TVM inlines only what is called by a global name."""

    def __init__(self, marks: Collection[str]) -> None:
        super().__init__()
        self.marks = marks
        self.named: dict[Any, Any] = {}

    def visit_call_(self, old: Any) -> Any:
        call = self.visit_expr_post_order(old)
        callee = self.lookup_binding(call.op) if isinstance(call.op, relax.Var) else None
        if not isinstance(callee, relax.Function) or any(x in callee.attrs for x in self.marks):
            return call
        calls_itself = {old.op, call.op} & set(relax.analysis.free_vars(callee))
        if calls_itself or relax.analysis.free_symbolic_vars(callee):
            return call
        name = relax.GlobalVar(f"tensorrt.local.{len(self.named)}")
        relax.expr._update_type(name, callee.ty)
        self.named[name] = callee
        return relax.Call(name, call.args)


def inlined(function: Any, callees: dict[Any, Any], marks: Collection[str] = ()) -> Any:
    """With these functions inlined, and the local ones with none of the attributes ``marks``."""
    called = set(relax.analysis.all_global_vars(function))
    values = values_of(function.body)
    if not called & set(callees) and not any(isinstance(x, relax.Function) for x in values):
        return function
    naming = _NameLocalFunctions(marks)
    function = naming.visit_expr(without_dataflow(function))
    callees = {name: without_dataflow(f) for name, f in callees.items() if name in called}
    function = function.inline_functions(callees | naming.named)
    return as_dataflow(relax.analysis.remove_all_unused(function))


def inline_private(mod: Any, names: Collection[str], marks: Collection[str]) -> None:
    """Changes these functions of ``mod``, and drops the private ones that are no longer called."""

    def calls(functions: Any) -> set[Any]:
        ours = (f for f in functions if isinstance(f, relax.Function))
        return {name for f in ours for name in relax.analysis.all_global_vars(f)}

    pending = {mod.get_global_var(name) for name in names}
    private = {name for name in pending if "global_symbol" not in (mod[name].attrs or {})}
    private &= calls(mod.functions.values())
    callees: dict[Any, Any] = {}
    while pending:
        ready = {name for name in pending if not calls([mod[name]]) & private & pending}
        for name in ready or pending:  # the rest are recursive, or call what is
            mod[name] = inlined(mod[name], callees, marks)
        callees |= {name: mod[name] for name in ready & private}
        pending -= ready or pending
    for name in private - calls(mod.functions.values()):
        del mod[name]
