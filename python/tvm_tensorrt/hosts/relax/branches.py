"""Gives each branch of an ``If`` a function of its own.

TVM plans a function's memory as if it had no branches. It reuses storage that one branch allocated
in the other, or after both, and the VM crashes whenever that first branch was not taken.
"""

from collections.abc import Iterable
from typing import Any

from tvm import relax

from ...ir.program import Names
from .blocks import values_of

BRANCH = "tensorrt.branch"  # marks such a function, which counts as part of its If


@relax.expr_functor.mutator
class _LiftBranches(relax.PyExprMutator):
    def __init__(self, mod: Any) -> None:
        super().__init__(mod)
        self.names = Names(str(name.name_hint) for name in mod.get_global_vars())

    def visit_if_(self, old: Any) -> Any:
        new = self.visit_expr_post_order(old)
        return relax.If(new.cond, self._lifted(new.true_branch), self._lifted(new.false_branch))

    def _may_allocate(self, value: Any) -> bool:
        if isinstance(value, relax.Call) and isinstance(value.op, relax.GlobalVar):
            return BRANCH not in (self.builder_.get()[value.op].attrs or {})
        return isinstance(value, relax.Call)

    def _lifted(self, branch: Any) -> Any:
        if not any(map(self._may_allocate, values_of(branch))):
            return branch
        is_pure = not relax.analysis.contains_impure_call(branch)
        sizes = relax.analysis.free_symbolic_vars(branch)
        params = [var for var in relax.analysis.free_vars(branch) if var not in set(sizes)]
        types = relax.TupleType([var.ty for var in params])
        sizes = list(dict.fromkeys([*sizes, *relax.analysis.tir_vars_in_type(types)]))
        arguments = list(params)
        if sizes:
            params.insert(0, relax.Var("sizes", relax.ShapeType(sizes)))
            arguments.insert(0, relax.ShapeExpr(sizes))
        function = relax.utils.copy_with_new_vars(relax.Function(params, branch, is_pure=is_pure))
        # Public, because RunCodegen rewrites no other function.
        name = self.names.fresh("branch")
        function = function.with_attrs({"global_symbol": name, BRANCH: True})
        return relax.SeqExpr([], relax.Call(self.builder_.add_func(function, name), arguments))


def with_lifted_branches(mod: Any, functions: Iterable[str]) -> Any:
    """The module with the branches of these functions lifted, however deeply they are nested."""
    lift = _LiftBranches(mod)
    for name in functions:
        if any(isinstance(value, relax.If) for value in values_of(mod[name].body)):
            lift.builder_.update_func(mod.get_global_var(name), lift.visit_expr(mod[name]))
    return lift.builder_.get()
