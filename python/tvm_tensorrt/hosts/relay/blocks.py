"""Operators that hold blocks, in Relay. hosts/blocks.py describes them."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm
from tvm import relay

from ...errors import Unsupported
from ...operators.blocks import COMPOSITE, IF, OPERATORS, SCAN
from .. import blocks, expressions
from ..blocks import DECLINED
from .operators import declare, is_size_carrier

UNROLLED_STEPS = 1024  # up to here TVM runs a scan unrolled, which the graph executor can do too


def identity(expr: Any) -> int:
    """Quicker than the expression's own hash, which calls into TVM."""
    handle = expr.handle
    return getattr(handle, "value", handle)


def children(expr: Any) -> list[Any]:
    if isinstance(expr, relay.Call):
        return list(expr.args)
    if isinstance(expr, relay.Tuple):
        return list(expr.fields)
    if isinstance(expr, relay.If):
        return [expr.cond, expr.true_branch, expr.false_branch]
    return [expr.tuple_value] if isinstance(expr, relay.TupleGetItem) else []


def nodes(expr: Any) -> list[Any]:
    """All that ``expr`` is made of, each after its own parts."""
    found: list[Any] = []
    relay.analysis.post_order_visit(expr, found.append)
    return found


def _is_plain(expr: Any) -> bool:
    if isinstance(expr, relay.Call):
        return isinstance(expr.op, tvm.ir.Op)
    return isinstance(expr, relay.Tuple | relay.TupleGetItem | relay.If | relay.Constant)


def typed(function: Any, name: str = "main") -> Any:
    return relay.transform.InferType()(tvm.IRModule({name: function}))[name]


def _types(exprs: Sequence[Any]) -> Sequence[Any]:
    return relay.transform.InferTypeLocal(relay.Tuple(exprs)).fields if exprs else []


def close(
    params: Sequence[Any],
    bodies: Sequence[Any],
    is_outer: Callable[[Any], bool],
    calls: bool = False,
) -> Any:
    """A function for each body, and the outer expressions that they take after ``params``.

    Constants and arithmetic on shapes are copied in, so that they are known there too. The result
    is None for a body that calls a function or binds a variable, unless ``calls`` allows that. The
    functions are then left for their module to type.
    """
    order, known = nodes(relay.Tuple(bodies)), set()
    for node in order:
        if is_size_carrier(node):  # only TVM can make one, so a copy would keep the block there
            continue
        is_shape = expressions.calls(node, "shape_of")
        if is_shape or (_is_plain(node) and all(identity(x) in known for x in children(node))):
            known.add(identity(node))
    inside, captured, pending = set(map(identity, params)), {}, list(bodies)
    while pending:
        if (key := identity(node := pending.pop())) in inside:
            continue
        if key not in known and is_outer(node):
            if isinstance(node._checked_type_, tvm.ir.TypeCall) and not calls:
                return None  # only its module can type a list
            captured[key] = node
        elif _is_plain(node):
            inside.add(key)
            pending += children(node)
        elif calls:
            inside.add(key)
            pending += children(node) + list(relay.analysis.free_vars(getattr(node, "op", node)))
        else:
            return None
    outer = list(captured.values())
    types = [x.checked_type for x in outer] if calls else _types(outer)
    own = [
        relay.Var(getattr(x, "name_hint", "outer"), t) for x, t in zip(outer, types, strict=True)
    ]
    substitution = relay.ExprMutator()
    substitution.memo_map.update(zip(outer, own, strict=True))
    for node in order:  # in this order it never recurses deeply
        if identity(node) in inside:
            substitution.visit(node)
    functions = [relay.Function([*params, *own], substitution.visit(body)) for body in bodies]
    return functions if calls else [*map(typed, functions)], outer


def call(
    name: str,
    args: Sequence[Any],
    functions: list[Any],
    type_: Any,
    settings: Mapping[str, Any],
    span: Any = None,
) -> Any:
    attrs = {"blocks": functions, "result": type_, "settings": json.dumps(settings)}
    return relay.Call(
        relay.op.get(name), [relay.Tuple(args)], tvm.ir.make_node("DictAttrs", **attrs), None, span
    )


def _steps(old: Any, types: Sequence[Any]) -> int | None:
    """How often a scan that is to be unrolled steps."""
    given = blocks.settings(old.attrs)
    if old.op.name != SCAN or given["grows"]:
        return None
    steps = types[given["carried"]].shape[0]
    return int(steps) if isinstance(steps, tvm.tir.IntImm) and steps <= UNROLLED_STEPS else None


def needs_vm(expr: Any) -> bool:
    """Whether TVM runs this call with control flow of its own."""
    if not expressions.calls(expr, *OPERATORS):
        return False
    if expr.op.name != COMPOSITE and _steps(expr, expr.args[0].checked_type.fields) is None:
        return True
    inner = [node for function in expr.attrs["blocks"] for node in nodes(function.body)]
    dynamic = (isinstance(x, relay.Call) and relay.ty.is_dynamic(x.checked_type) for x in inner)
    return any(isinstance(x, relay.If) or needs_vm(x) for x in inner) or any(dynamic)


def _inlined(function: Any, *args: Any) -> Any:
    return relay.bind(function.body, dict(zip(function.params, args, strict=True)))


def _unrolled(function: Any, args: Sequence[Any], given: Mapping[str, Any], steps: int) -> Any:
    carried, scanned, _, captured = blocks.split(args, given)
    rows = []
    for step in range(steps)[:: -1 if given["reverse"] else 1]:
        own = [relay.take(x, relay.const(step), 0) for x in scanned]
        results = list(_inlined(function, *carried, *own, *captured).fields)
        carried = results[: len(carried)]
        rows.append(results[len(carried) :])
    stacks = zip(*rows[:: -1 if given["reverse"] else 1], strict=True)
    return relay.Tuple([*carried, *(relay.stack(stack, 0) for stack in stacks)])


def _loop(params: Sequence[Any], step: Any, given: Mapping[str, Any], type_: Any) -> Any:
    own = [relay.Var(var.name_hint, var.type_annotation) for var in params]
    own += [relay.var(name, shape=(), dtype="int64") for name in ("start", "end")]
    itself, number = relay.Var("loop"), functools.partial(relay.const, dtype="int64")

    def fields(returned: Any) -> list[Any]:
        return list(relay.TupleWrapper(returned, len(type_.fields)))

    def count(x: Any) -> Any:
        return relay.take(relay.shape_of(x, "int64"), number(0))

    def written(stack: Any, at: Any, row: Any) -> Any:
        return relay.scatter_nd(
            stack, relay.reshape(at, (1, 1)), relay.expand_dims(row, 0), "update"
        )

    going, more, done = blocks.recursion(
        relay, given, own, step, itself, fields, count, number, written
    )
    function = relay.Function(own, relay.If(going, more, relay.Tuple(done)), type_)
    return relay.Let(itself, function, itself(*params, *map(number, blocks.ALL_STEPS)))


def spelled_out(
    old: Any, types: Sequence[Any], reason: Unsupported | None, add: Callable[[str, Any], Any]
) -> Any:
    """Ordinary Relay that does the same. ``add`` gives a function the name to call it by."""
    name, given, functions = old.op.name, blocks.settings(old.attrs), list(old.attrs["blocks"])
    args, types = list(old.args[0].fields), list(types)
    if name == COMPOSITE:
        return _inlined(functions[0], *args)
    if steps := _steps(old, types):
        return _unrolled(functions[0], args, given, steps)
    label, type_ = blocks.label_of(name, old.attrs), old.attrs["result"]
    inner = [add(f"{label}_block", function) for function in functions]
    carried = [var.type_annotation for var in functions[0].params][: given.get("carried", 0)]
    params = [relay.Var("operand", own) for own in [*carried, *types[len(carried) :]]]
    if name == IF:
        body = relay.If(params[0], *(relay.Call(side, params[1:]) for side in inner))
    else:
        body = _loop(params, inner[0], given, type_)
    steering = relay.Function(params, body, type_).with_attr(DECLINED, blocks.note(label, reason))
    return relay.Call(add(label, steering), args, None, None, old.span)


def _legalize(name: str, attrs: Any, inputs: Sequence[Any], types: Sequence[Any]) -> Any:
    """For a module that is built with no partitioning. TVM does not look at the result again."""
    passes = tvm.transform.Sequential([relay.qnn.transform.Legalize(), relay.transform.Legalize()])
    with tvm.transform.PassContext(opt_level=1):
        functions = [passes(tvm.IRModule({"main": f}))["main"] for f in attrs["blocks"]]
    args = [relay.TupleGetItem(inputs[0], index) for index in range(len(types[0].fields))]
    old = call(
        name, getattr(inputs[0], "fields", args), functions, attrs["result"], blocks.settings(attrs)
    )
    new = spelled_out(old, types[0].fields, None, lambda _, function: function)
    # TVM takes nothing but a call here, and later removes this one.
    return new if isinstance(new, relay.Call) else relay.annotation.stop_fusion(new)


for _name in OPERATORS:
    declare(_name, 1, lambda _, attrs: attrs["result"])
    relay.op.register_legalize(_name, functools.partial(_legalize, _name))
