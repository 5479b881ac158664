"""Puts the bodies of local and private functions in place of their calls."""

from collections.abc import Collection
from typing import Any

from tvm import relax

from .blocks import Rewriting, as_dataflow, called_by, values_of, without_dataflow


def inlined(function: Any, callees: dict[Any, Any], marks: Collection[str] = ()) -> Any:
    """With these functions inlined, and the local ones with none of the attributes ``marks``."""
    called, values = called_by([function]), values_of(function.body)
    named: dict[Any, Any] = {}
    if not called & set(callees) and not any(isinstance(x, relax.Function) for x in values):
        return function

    def name_callee(builder: Any, call: Any, old: Any) -> Any:
        """TVM inlines only what is called by a global name."""
        is_local = isinstance(call, relax.Call) and isinstance(call.op, relax.Var)
        callee = builder.lookup_binding(call.op) if is_local else None
        if not isinstance(callee, relax.Function) or any(x in callee.attrs for x in marks):
            return call
        calls_itself = {old.op, call.op} & set(relax.analysis.free_vars(callee))
        if calls_itself or relax.analysis.free_symbolic_vars(callee):
            return call
        name = relax.GlobalVar(f"tensorrt.local.{len(named)}")
        relax.expr._update_type(name, callee.ty)
        named[name] = callee
        return relax.Call(name, call.args)

    function = Rewriting(name_callee).visit_expr(without_dataflow(function))
    callees = {name: without_dataflow(f) for name, f in callees.items() if name in called}
    function = function.inline_functions(callees | named)
    return as_dataflow(relax.analysis.remove_all_unused(function))


def inline_private(mod: Any, names: Collection[str], marks: Collection[str]) -> None:
    """Changes these functions of ``mod``, and drops the private ones that are no longer called."""

    pending = {mod.get_global_var(name) for name in names}
    private = {name for name in pending if "global_symbol" not in (mod[name].attrs or {})}
    private &= called_by(mod.functions.values())
    callees: dict[Any, Any] = {}
    while pending:
        ready = {name for name in pending if not called_by([mod[name]]) & private & pending}
        for name in ready or pending:  # the rest are recursive, or call what is
            mod[name] = inlined(mod[name], callees, marks)
        callees |= {name: mod[name] for name in ready & private}
        pending -= ready or pending
    for name in private - called_by(mod.functions.values()):
        del mod[name]
