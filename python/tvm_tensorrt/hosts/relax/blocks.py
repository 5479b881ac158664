"""Operators that hold blocks, in Relax. hosts/blocks.py describes them.

A call's first argument, and a block's first parameter, is the shape of the symbols that it uses.
"""

import functools
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tvm
from tvm import relax, tirx

from ...errors import Unsupported
from ...ir.program import Names
from ...operators.blocks import COMPOSITE, IF, OPERATORS
from .. import blocks
from ..blocks import DECLINED
from .operators import register

AddFunction = Callable[[str, Callable[[Any], Any]], Any]
_TAKEN = "tensorrt.taken_names"
TO_DATAFLOW = relax.transform.ConvertToDataflow(min_size=1)


def bindings_of(sequence: Any) -> list[Any]:
    """Those in all blocks of a function's body, or of a branch."""
    return [binding for block in sequence.blocks for binding in block.bindings]


def values_of(sequence: Any) -> list[Any]:
    return [binding.value for binding in bindings_of(sequence)]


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
class _CloseBranches(relax.PyExprMutator):
    def __init__(self, params: Sequence[Any]) -> None:
        super().__init__()
        self.params = params

    def visit_if_(self, old: Any) -> Any:
        new = self.visit_expr_post_order(old)
        calls_out = relax.analysis.all_global_vars(new) or relax.analysis.contains_impure_call(new)
        if calls_out or not isinstance(new.cond.ty, relax.TensorType):
            return new
        sides = [(side, old.ty) for side in (new.true_branch, new.false_branch)]
        return _spanning(call(IF, [new.cond], [], sides, old.ty, {}, self.params), old)


def with_closed_branches(function: Any) -> Any:
    """Each ``If`` becomes one call, unless it has effects or calls another function."""
    if not any(isinstance(value, relax.If) for value in values_of(function.body)):
        return function
    plain = without_dataflow(function)
    return as_dataflow(_CloseBranches(plain.params).visit_expr(plain))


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

    def is_empty(stack: Any) -> bool:
        """TVM cannot compile a scatter into it."""
        return any(getattr(size, "value", None) == 0 for size in stack.ty.shape.values)

    body = functools.partial(step, sizes)
    going, more, done = blocks.recursion(
        relax.op, given, params, body, again, fields, count, _int, is_empty
    )
    return _function([sizes, *params], relax.If(going, more, relax.Tuple(done)), type_)


def _spelled_out(old: Any, reason: Unsupported | None, add: AddFunction) -> Any:
    """A call of ordinary functions that does the same. ``add`` puts one into the module."""
    name, given, functions = old.op.name, blocks.settings(old.attrs), list(old.attrs["blocks"])
    label = blocks.label_of(name, old.attrs)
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


def _adder(builder: Any, names: Names) -> AddFunction:
    def add(hint: str, make: Callable[[Any], Any]) -> Any:
        name = relax.GlobalVar(names.fresh(hint.replace(".", "_")))
        function = make(name)
        if not isinstance(name.ty, relax.FuncType):
            relax.expr._update_type(name, function.ty)
        builder.update_func(name, function)
        return name

    return add


def _taken(mod: Any) -> list[str]:
    """The names of a module's functions, and of those that it will be merged with."""
    others = mod.attrs.get(_TAKEN, ()) if mod.attrs else ()
    return [*map(str, others), *(str(name.name_hint) for name in mod.get_global_vars())]


@relax.expr_functor.mutator
class _SpellOut(relax.PyExprMutator):
    def __init__(self, mod: Any, reasons: Mapping[Any, Unsupported]) -> None:
        super().__init__(mod)
        self.reasons, self.composites = reasons, []  # type: ignore[var-annotated]
        self.add = _adder(self.builder_, Names(_taken(mod)))

    def visit_call_(self, old: Any) -> Any:
        new = self.visit_expr_post_order(old)
        if old not in self.reasons:
            return new
        result = _spanning(_spelled_out(new, self.reasons[old], self.add), old)
        self.composites += [result.op] * (old.op.name == COMPOSITE)
        return _typed_as(self.builder_, result, old.ty)


def _typed_as(builder: Any, expr: Any, type_: Any) -> Any:
    expr = builder.normalize(expr)
    return expr if type_.is_base_of(expr.ty) else builder.match_cast(expr, type_)


def spell_out(mod: Any, name: str, reasons: Mapping[Any, Unsupported]) -> Any:
    """The module with these calls of one function spelled out. A composite function is inlined."""
    mutator = _SpellOut(mod, reasons)
    function, mod = mutator.visit_expr(mod[name]), mutator.builder_.get()
    if mutator.composites:
        function = as_dataflow(function.inline_functions({f: mod[f] for f in mutator.composites}))
    for composite in mutator.composites:
        del mod[composite]
    mod[name] = function
    return mod


def _legalize(builder: Any, old: Any) -> Any:
    """For a module that is built with no partitioning. TVM legalizes no function added here."""
    outer = builder.get()
    kernels = {name: f for name, f in outer.functions.items() if not isinstance(f, relax.Function)}
    taken = _taken(outer)  # with the kernels, so that new ones get other names
    own = relax.BlockBuilder(tvm.IRModule(kernels, attrs={_TAKEN: taken}))
    result = _spelled_out(old, None, _adder(own, Names(taken)))
    mod = relax.transform.LegalizeOps()(relax.backend.DispatchSortScan()(own.get()))
    for name, function in mod.functions.items():
        builder.update_func(name, function)
    return _typed_as(builder, result, old.ty)


for _name in OPERATORS:
    register(_name, lambda call, _: call.ty_args[0], _legalize)
    tvm.ir.register_op_attr(_name, "RequiresArgumentShapes", False)  # a carried value may grow
