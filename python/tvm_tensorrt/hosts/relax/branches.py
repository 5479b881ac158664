"""Gives each branch of an ``If`` a function of its own.

TVM plans a function's memory as if it had no branches. It reuses storage that one branch allocated
in the other, or after both, and the VM crashes whenever that first branch was not taken.
"""

from collections.abc import Iterable
from typing import Any

from tvm import relax

from ...ir.program import Names
from .blocks import Rewriting, values_of

BRANCH = "tensorrt.branch"  # marks such a function, which counts as part of its If


def _may_allocate(builder: Any, value: Any) -> bool:
    if isinstance(value, relax.Call) and isinstance(value.op, relax.GlobalVar):
        return BRANCH not in (builder.get()[value.op].attrs or {})
    return isinstance(value, relax.Call)


def _lifted(builder: Any, branch: Any, names: Names) -> Any:
    if not any(_may_allocate(builder, value) for value in values_of(branch)):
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
    name = names.fresh("branch")  # public, because RunCodegen rewrites no other function
    function = function.with_attrs({"global_symbol": name, BRANCH: True})
    return relax.SeqExpr([], relax.Call(builder.add_func(function, name), arguments))


def with_lifted_branches(mod: Any, functions: Iterable[str]) -> Any:
    """The module with the branches of these functions lifted, however deeply they are nested."""
    names = Names(str(name.name_hint) for name in mod.get_global_vars())

    def lift(builder: Any, new: Any, _: Any) -> Any:
        if not isinstance(new, relax.If):
            return new
        sides = (_lifted(builder, side, names) for side in (new.true_branch, new.false_branch))
        return relax.If(new.cond, *sides)

    rewriting = Rewriting(lift, mod)
    for name in functions:
        if any(isinstance(value, relax.If) for value in values_of(mod[name].body)):
            function = rewriting.visit_expr(mod[name])
            rewriting.builder_.update_func(mod.get_global_var(name), function)
    return rewriting.builder_.get()
