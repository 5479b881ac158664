"""Partitioning and reading whole Relay modules."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import tvm
from tvm import relay

from ...compiler import padding, partitioning
from ...compiler.options import Options
from ...compiler.region_spec import ATTRIBUTE, RegionNamer, RegionSpec, output_names
from ...errors import Unsupported
from ...ir.program import Names, Operator, Program, Value, pack
from ..blocks import DECLINED, apply_note
from ..tensors import given_constants
from .blocks import nodes, spelled_out, typed
from .inlining import Inliner, can_inline, features
from .loops import as_loop, as_operator
from .notes import put_away, with_notes
from .output_shapes import relay_type, unsealed
from .padding import Rewriter
from .reader import Reader, describe, is_region
from .repairs import with_true_types, without_empty_constants
from .writer import changed_body, write

_MARKS = ("Compiler", "Primitive", "Composite")  # of functions that another backend wants whole


def _module(like: Any, functions: Mapping[Any, Any]) -> Any:
    """A typed module of its own: TVM's passes add to the one that they are given."""
    mod = tvm.IRModule(dict(functions), like.type_definitions, like.attrs)
    return relay.transform.InferType()(mod)


def _is_ordinary(function: Any) -> bool:
    if not isinstance(function, relay.Function) or function.type_params:
        return False
    return not (
        function.attrs and any(key in function.attrs for key in ("Compiler", "Primitive", DECLINED))
    )


def _adding(functions: dict[Any, Any], names: Names) -> Callable[[str, Any], Any]:
    def add(hint: str, function: Any) -> Any:
        added = relay.GlobalVar(names.fresh(hint.replace(".", "_")))
        functions[added] = function
        return added

    return add


def _simpler(mod: Any, name: Any, add: Callable[[str, Any], Any]) -> Any:
    """A function with its calls inlined, or else with its first loop as one operator."""
    function = mod[name]
    order = nodes(function.body)
    callees = {x: mod[x] for x in order if isinstance(x, relay.GlobalVar) and _is_ordinary(mod[x])}
    if not callees and not any(isinstance(x, relay.Let | relay.Function) for x in order):
        return function
    plain = {x: f for x, f in callees.items() if can_inline(f) and "fGlobalVar" not in features(f)}
    body = Inliner(plain, _MARKS).rewrite(function.body)
    if body.same_as(function.body):
        for call in (x for x in order if isinstance(getattr(x, "op", None), relay.Let)):
            if call.op.body.same_as(call.op.var) and (loop := as_loop(call.op.var, call.op.value)):
                body = Inliner({call: as_operator(loop, call.args, add)}, _MARKS).rewrite(body)
                break
        else:
            if not (loop := as_loop(name, function)):
                return function
            body = as_operator(loop, function.params, add)
    return relay.Function(function.params, body, function.ret_type, attrs=function.attrs)


def _flattened(mod: Any, names: Names) -> Any:
    """Operators under ``let``, in functions and in loops become visible.

    Not beside references, which make their order matter.
    """

    def called(mod: Any) -> set[Any]:
        return {
            x for f in mod.functions.values() for x in nodes(f) if isinstance(x, relay.GlobalVar)
        }

    found = set().union(*(features(f.body) for f in host_functions(mod).values()))
    if found & {"fRefCreate", "fRefRead", "fRefWrite"}:
        return mod
    if not found & {"fLet", "fFunction", "fGlobalVar"}:
        return mod
    pending, before = _callers_first(mod), called(mod)
    while pending:
        functions = dict(mod.functions.items())
        name = pending[-1]
        try:
            functions[name] = _simpler(mod, name, _adding(functions, names))
            if not functions[name].same_as(mod[name]):
                mod = _module(mod, functions)
                continue
        except tvm.TVMError:  # a parameter's type said more or less than its argument's does
            pass
        pending.pop()
    unused = before - called(mod)
    return _module(mod, {name: f for name, f in mod.functions.items() if name not in unused})


def _callers_first(mod: Any) -> list[Any]:
    seen: set[Any] = set()
    order: list[Any] = []

    def enter(names: Iterable[Any]) -> None:
        for name in names:
            if name not in seen and _is_ordinary(mod[name]):
                seen.add(name)
                enter(x for x in nodes(mod[name]) if isinstance(x, relay.GlobalVar))
                order.insert(0, name)

    enter(mod.get_global_vars())
    return order


def _reader(mod: Any, function: Any) -> Reader:
    reader = Reader(list(function.params), function.body, mod)
    reader.name_sizes(function)
    calls = [op for op in reader.program.operators if op.label.startswith("@") and not op.region]
    functions = with_notes(mod) if calls else {}
    for operator in calls:
        apply_note(operator, functions[operator.source.expr.op].attrs)
    return reader


def _spell_out(
    mod: Any, name: Any, reader: Reader, declined: Mapping[Operator, Unsupported], names: Names
) -> Any:
    functions = dict(mod.functions.items())
    old = functions[name]

    def spell(operator: Operator, call: Any) -> Any:
        if operator not in declined:
            return call
        types = [pack(x, _type, relay.TupleType) for x in operator.source.arguments[0]]
        return spelled_out(call, types, declined[operator], _adding(functions, names))

    body = changed_body(old, reader, spell)
    functions[name] = relay.Function(old.params, body, old.ret_type, attrs=old.attrs)
    return _module(mod, functions)


def _type(value: Value) -> Any:
    return relay_type(str(value.dtype), value.shape or ())


def _with_padding(mod: Any, name: Any, reader: Reader, options: Options) -> Any:
    """The module with this function's selections padded, or None."""
    if not padding.has_selections(reader.program, options):
        return None
    result_type = None if name.name_hint == "main" else mod[name].ret_type
    function = padding.pad(reader.program, Rewriter(mod[name], reader, result_type), options)
    try:
        return function and _module(mod, {**dict(mod.functions.items()), name: function})
    except tvm.TVMError:  # it now knows more of a size than a function that it calls or serves
        return None


def partition(mod: Any, params: Mapping[str, Any] | None, options: Options) -> Any:
    functions = with_notes(mod)
    if params:
        main = mod.get_global_var("main")
        own = functions[main].params
        values = [describe(var.name_hint, var.type_annotation) for var in own]
        functions[main] = relay.bind(functions[main], given_constants(own, values, params))
    names = Names(str(name.name_hint) for name in mod.get_global_vars())
    mod = _flattened(_module(mod, functions), names)
    written: dict[Any, Any] = {}
    while pending := [n for n, f in mod.functions.items() if _is_ordinary(f) and n not in written]:
        name = min(pending, key=lambda name: str(name.name_hint))
        function, hint = mod[name], str(name.name_hint)
        reader = _reader(mod, function)
        if hint == "main" and (mended := with_true_types(function, reader)):
            mod = _module(mod, {**dict(mod.functions.items()), name: mended})
            continue
        if padded := _with_padding(mod, name, reader, options):
            mod = padded
            continue
        plan = partitioning.plan(reader.program, options)
        if plan.declined:
            mod = _spell_out(mod, name, reader, plan.declined, names)
            continue
        inputs, outputs = reader.program.inputs, reader.program.outputs
        results = output_names(function, len(outputs))
        own = options if hint == "main" else dataclasses.replace(options, shape_ranges={})
        namer = RegionNamer(hint, names, own, inputs, results)
        namer.name_tensors((value, value.name) for value in inputs)
        namer.name_tensors(zip(outputs, results, strict=False))
        body, regions = write(list(function.params), reader, plan, namer, keep_type=hint != "main")
        # Main's type is inferred anew, as it may gain sizes. Other functions have callers to suit.
        result_type = None if hint == "main" else function.ret_type
        function = relay.Function(function.params, body, result_type, attrs=function.attrs)
        function = without_empty_constants(function)
        written |= {**regions, name: function.with_attr(ATTRIBUTE, RegionSpec(options).to_json())}
    return relay.transform.InferType()(put_away(mod, dict(mod.functions.items()) | written))


def infer_types(mod: Any) -> Any:
    return _module(mod, dict(mod.functions.items()))


def regions(mod: Any) -> dict[str, Any]:
    return {str(name.name_hint): f for name, f in mod.functions.items() if is_region(f)}


def host_functions(mod: Any) -> dict[str, Any]:
    return {str(name.name_hint): f for name, f in with_notes(mod).items() if _is_ordinary(f)}


def host_programs(mod: Any, function: Any) -> list[Program]:
    return [_reader(mod, function).program]


def read_main(mod: Any) -> tuple[Any, Program]:
    mod = infer_types(mod)
    return mod, _reader(mod, mod["main"]).program


def region_program(function: Any) -> Program:
    program = Reader(list(function.params), unsealed(function.body)).program
    if any(operator.label == "call" for operator in program.operators):  # MergeComposite's
        plain = typed(relay.Function(function.params, Inliner({}).rewrite(unsealed(function.body))))
        program = Reader(list(plain.params), plain.body).program
    for value, shape in zip(program.inputs, RegionSpec.of(function).shapes or (), strict=False):
        value.shape = shape
    return program


def inline(mod: Any, symbols: Collection[str]) -> Any:
    functions, names = dict(mod.functions.items()), [*map(mod.get_global_var, symbols)]
    for name in names:
        f = functions[name]
        functions[name] = relay.Function(f.params, unsealed(f.body), f.ret_type, attrs=f.attrs)
    inlining = relay.transform.InlineCompilerFunctionsBoundTo(names)
    return infer_types(inlining(_module(mod, functions)))
