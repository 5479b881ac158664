"""Operators that hold blocks, in Relax. hosts/blocks.py describes them.

A call's first argument, and a block's first parameter, is the shape of the symbols that it uses.
"""

import functools
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import tvm
from tvm import relax, tirx

from ...errors import Unsupported
from ...ir.program import Names
from ...operators.blocks import COMPOSITE, IF, OPERATORS
from .. import blocks
from ..blocks import DECLINED
from .operators import register

_TAKEN = "tensorrt.taken_names"
TO_DATAFLOW = relax.transform.ConvertToDataflow(min_size=1)


def bindings_of(sequence: Any) -> list[Any]:
    """Those in all blocks of a function's body, or of a branch."""
    return [binding for block in sequence.blocks for binding in block.bindings]


def values_of(sequence: Any) -> list[Any]:
    return [binding.value for binding in bindings_of(sequence)]


def called_by(functions: Iterable[Any]) -> set[Any]:
    """The global names that Relax's functions among these use."""
    own = (f for f in functions if isinstance(f, relax.Function))
    return {name for function in own for name in relax.analysis.all_global_vars(function)}


def is_empty(tensor: Any) -> bool:
    return any(getattr(n, "value", None) == 0 for n in getattr(tensor.ty.shape, "values", ()))


def call(
    name: str,
    operands: Sequence[Any],
    params: Sequence[Any],
    bodies: Sequence[tuple[Any, Any]],
    type_: Any,
    settings: Mapping[str, Any],
    around: Sequence[Any],
    own_sizes: Collection[Any] = (),
) -> Any:
    """Closes each body, given with its type, over what it uses from outside.

    ``around`` are the enclosing function's parameters. One that has a symbol as a dimension is
    captured with the symbol, since a region learns its sizes from tensors.
    """
    whole = relax.Tuple([body for body, _ in bodies])
    used = [var for var in relax.analysis.free_vars(whole) if var not in set(params)]
    captured = [var for var in used if not isinstance(var.ty, tvm.ir.PrimType)]
    types = relax.TupleType([x.ty for x in (*params, *captured)] + [own for _, own in bodies])
    found = [*relax.analysis.free_symbolic_vars(whole), *relax.analysis.tir_vars_in_type(types)]
    sizes = [size for size in dict.fromkeys(found) if size not in set(own_sizes)]
    missing = set(sizes).difference(*(_dimensions(var) for var in (*params, *captured)))
    for var in around:
        if missing & _dimensions(var):
            captured.append(var)
            missing -= _dimensions(var)
            sizes += [n for n in relax.analysis.tir_vars_in_type(var.ty) if n not in set(sizes)]
    all_params = [relax.Var("sizes", relax.ShapeType(sizes)), *params, *captured]
    functions = [
        with_closed_branches(relax.utils.copy_with_new_vars(relax.Function(all_params, body, own)))
        for body, own in bodies
    ]
    attrs = tvm.ir.DictAttrs({"blocks": functions, "settings": json.dumps(settings)})
    args = [relax.ShapeExpr(sizes), *operands, *captured]
    return relax.Call(tvm.ir.Op.get(name), args, attrs, [type_])


def _spanning(new: Any, old: Any) -> Any:
    return relax.Call(new.op, new.args, new.attrs, new.ty_args, old.span)


def _dimensions(var: Any) -> set[Any]:
    shape = getattr(getattr(var.ty, "shape", None), "values", ())
    return {size for size in shape if isinstance(size, tvm.ir.Var)}


def after_pass(pass_: Any, function: Any) -> Any:
    # The caller's pass context could switch a pass off.
    with tvm.transform.PassContext(opt_level=3):
        return pass_(tvm.IRModule({"f": function}))["f"]


def without_dataflow(function: Any) -> Any:
    return after_pass(relax.transform.ToNonDataflow(), function)


def as_dataflow(function: Any) -> Any:
    return after_pass(TO_DATAFLOW, without_dataflow(function))


@relax.expr_functor.mutator
class Rewriting(relax.PyExprMutator):
    """Replaces each call and ``If`` by ``rule(builder, new, old)``. ``new`` has the new parts."""

    def __init__(self, rule: Callable[[Any, Any, Any], Any], mod: Any = None) -> None:
        super().__init__(mod)
        self.rule = rule

    def visit_call_(self, old: Any) -> Any:
        return self.rule(self.builder_, self.visit_expr_post_order(old), old)

    visit_if_ = visit_call_


def with_closed_branches(function: Any) -> Any:
    """Each ``If`` becomes one call, unless it has effects or calls another function."""
    if not any(isinstance(value, relax.If) for value in values_of(function.body)):
        return function
    plain = without_dataflow(function)

    def close(_: Any, new: Any, old: Any) -> Any:
        if not (isinstance(new, relax.If) and isinstance(new.cond.ty, relax.TensorType)):
            return new
        if relax.analysis.all_global_vars(new) or relax.analysis.contains_impure_call(new):
            return new
        sides = [(side, old.ty) for side in (new.true_branch, new.false_branch)]
        return _spanning(call(IF, [new.cond], [], sides, old.ty, {}, plain.params), old)

    return as_dataflow(Rewriting(close).visit_expr(plain))


def _function(params: Sequence[Any], body: Any, type_: Any) -> Any:
    function = relax.BlockBuilder().normalize(relax.Function(params, body, type_))
    return relax.utils.copy_with_new_vars(function)


def _int(value: int) -> Any:
    return relax.const(value, "int64")


def _loop(itself: Any, step: Any, function: Any, given: Mapping[str, Any]) -> Any:
    sizes, *params = function.params
    carried, scanned = given["carried"], given.get("scanned", 0)
    results, steps = list(function.ret_ty.fields), tirx.Var("steps", "int64")

    for index, var in enumerate(params[:carried]):
        if not var.ty.is_base_of(results[index]) or var.ty.shape is None:  # each step may change it
            results[index] = relax.TensorType(ndim=var.ty.ndim, dtype=var.ty.dtype)

    def whole(row: Any) -> Any:
        return relax.Var("rows", relax.TensorType([steps, *row.shape.values], row.dtype))

    if scanned:
        rows = [var.ty for var in params[carried : carried + scanned]] + results[carried:]
        params[carried : carried + scanned] = wholes = [whole(row) for row in rows]
        results[carried:] = [var.ty for var in wholes[scanned:]]
    params += [relax.Var(name, relax.TensorType([], "int64")) for name in ("start", "end")]
    type_ = relax.TupleType(results)
    relax.expr._update_type(itself, relax.FuncType([x.ty for x in (sizes, *params)], type_))

    def again(*args: Any) -> Any:
        # Through a closure, since RunCodegen follows a direct call and would never return.
        closure = relax.op.make_closure(itself, relax.Tuple([]))
        called = relax.op.invoke_pure_closure(closure, relax.Tuple([sizes, *args]), type_)
        # TVM forgets the call's type as it lowers it, and then refuses a TupleGetItem.
        item = functools.partial(relax.call_pure_packed, "vm.builtin.tuple_getitem", called)
        return relax.Tuple([item(index, ty_args=own) for index, own in enumerate(results)])

    def fields(returned: Any) -> list[Any]:
        return [relax.TupleGetItem(returned, index) for index in range(len(results))]

    def count(_: Any) -> Any:
        return relax.op.reshape(relax.op.shape_to_tensor(relax.ShapeExpr([steps])), ())

    def written(stack: Any, at: Any, row: Any) -> Any:
        """TVM compiles no scatter of an empty row, and no `scatter_nd` at a size like N + 1."""
        if is_empty(stack):
            return stack
        shape = [1, *list(stack.ty.shape.values)[1:]]
        places = relax.op.broadcast_to(at, shape)
        return relax.op.scatter_elements(stack, places, relax.op.reshape(row, shape))

    body = functools.partial(step, sizes)
    going, more, done = blocks.recursion(
        relax.op, given, params, body, again, fields, count, _int, written
    )
    return _function([sizes, *params], relax.If(going, more, relax.Tuple(done)), type_)


def _spelled_out(old: Any, reason: Unsupported | None, builder: Any, names: Names) -> Any:
    """A call of ordinary functions that does the same. They are added to the builder's module."""
    name, given, functions = old.op.name, blocks.settings(old.attrs), list(old.attrs["blocks"])
    label = blocks.label_of(name, old.attrs)

    def add(hint: str, make: Callable[[Any], Any]) -> Any:
        added = relax.GlobalVar(names.fresh(hint.replace(".", "_")))
        function = make(added)
        if not isinstance(added.ty, relax.FuncType):
            relax.expr._update_type(added, function.ty)
        builder.update_func(added, function)
        return added

    copy = relax.utils.copy_with_new_vars
    inner = [add(f"{label}_block", lambda _, f=f: copy(f)) for f in functions]  # type: ignore[misc]
    if name == COMPOSITE:
        return inner[0](*old.args)

    def steering(itself: Any) -> Any:
        if name != IF:
            function = _loop(itself, inner[0], functions[0], given)
        else:
            (sizes, *params), test = functions[0].params, relax.Var("test", old.args[1].ty)
            body = relax.If(test, *(side(sizes, *params) for side in inner))
            function = _function([sizes, test, *params], body, functions[0].ret_ty)
        return function.with_attr(DECLINED, blocks.note(label, reason))

    return add(label, steering)(*old.args, *map(_int, () if name == IF else blocks.ALL_STEPS))


def _taken(mod: Any) -> list[str]:
    """The names of a module's functions, and of those that it will be merged with."""
    others = mod.attrs.get(_TAKEN, ()) if mod.attrs else ()
    return [*map(str, others), *(str(name.name_hint) for name in mod.get_global_vars())]


def _typed_as(builder: Any, expr: Any, type_: Any) -> Any:
    expr = builder.normalize(expr)
    return expr if type_.is_base_of(expr.ty) else builder.match_cast(expr, type_)


def spell_out(mod: Any, name: str, reasons: Mapping[Any, Unsupported]) -> Any:
    """The module with these calls of one function spelled out. A composite function is inlined."""
    names, composites = Names(_taken(mod)), []

    def spell(builder: Any, new: Any, old: Any) -> Any:
        if old not in reasons:
            return new
        result = _spanning(_spelled_out(new, reasons[old], builder, names), old)
        if old.op.name == COMPOSITE:
            composites.append(result.op)
        return _typed_as(builder, result, old.ty)

    rewriting = Rewriting(spell, mod)
    function, mod = rewriting.visit_expr(mod[name]), rewriting.builder_.get()
    if composites:
        function = as_dataflow(function.inline_functions({f: mod[f] for f in composites}))
    for composite in composites:
        del mod[composite]
    mod[name] = function
    return mod


def _legalize(builder: Any, old: Any) -> Any:
    """For a module that is built with no partitioning. TVM legalizes no function added here."""
    outer = builder.get()
    kernels = {name: f for name, f in outer.functions.items() if not isinstance(f, relax.Function)}
    taken = _taken(outer)  # with the kernels, so that new ones get other names
    own = relax.BlockBuilder(tvm.IRModule(kernels, attrs={_TAKEN: taken}))
    result = _spelled_out(old, None, own, Names(taken))
    mod = relax.transform.LegalizeOps()(relax.backend.DispatchSortScan()(own.get()))
    for name, function in mod.functions.items():
        builder.update_func(name, function)
    return _typed_as(builder, result, old.ty)


for _name in OPERATORS:
    register(_name, lambda call, _: call.ty_args[0], _legalize)
    tvm.ir.register_op_attr(_name, "RequiresArgumentShapes", False)  # a carried value may grow
