"""Partitioning and reading whole Relay modules."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import tvm
from tvm import relay

from ...compiler import partitioning
from ...compiler.options import Options
from ...compiler.parameters import matching_parameters
from ...compiler.region_spec import ATTRIBUTE, RegionNamer, RegionSpec, output_names
from ...ir.program import Names, Program
from .constants import to_ndarray
from .notes import put_away, with_notes
from .output_shapes import unsealed
from .reader import Reader, describe, is_region
from .repairs import with_true_types, without_empty_constants
from .writer import write


def _module(like: Any, functions: Mapping[Any, Any]) -> Any:
    """A typed module of its own: TVM's passes add to the one that they are given."""
    mod = tvm.IRModule(dict(functions), like.type_definitions, like.attrs)
    return relay.transform.InferType()(mod)


def _is_ordinary(function: Any) -> bool:
    if not isinstance(function, relay.Function) or function.type_params:
        return False
    return not (function.attrs and ("Compiler" in function.attrs or "Primitive" in function.attrs))


def _bind(function: Any, params: Mapping[str, Any]) -> Any:
    values = [describe(var.name_hint, var.type_annotation) for var in function.params]
    given = matching_parameters(values, params)
    constants = {
        var: relay.Constant(data if isinstance(data, tvm.nd.NDArray) else to_ndarray(data))
        for var, value in zip(function.params, values, strict=True)
        if (data := given.get(value)) is not None
    }
    return relay.bind(function, constants)


def _without_lets(mod: Any) -> Any:
    """Operators under ``let`` become visible.

    Not beside references, which make their order matter, or loops, which TVM's pass breaks.
    """
    features = {
        feature.name
        for function in hosts(mod).values()
        for feature in relay.analysis.detect_feature(function.body)
    }
    if "fLet" not in features or features & {"fFunction", "fRefCreate", "fRefRead", "fRefWrite"}:
        return mod
    return typed(relay.transform.ToGraphNormalForm()(mod))


def _reader(mod: Any, function: Any) -> Reader:
    reader = Reader(list(function.params), function.body, mod)
    reader.name_sizes(function)
    return reader


def partition(mod: Any, params: Mapping[str, Any] | None, options: Options) -> Any:
    functions = with_notes(mod)
    if params:
        main = mod.get_global_var("main")
        functions[main] = _bind(functions[main], params)
    mod = _without_lets(_module(mod, functions))
    functions = dict(mod.functions.items())
    names = Names(str(name.name_hint) for name in functions)
    for name in sorted(functions, key=lambda name: str(name.name_hint)):
        function, hint = functions[name], str(name.name_hint)
        if not _is_ordinary(function):
            continue
        reader = _reader(mod, function)
        if hint == "main" and (mended := with_true_types(function, reader)):
            function = _module(mod, {**functions, name: mended})[name]
            reader = _reader(mod, function)
        inputs, outputs = reader.program.inputs, reader.program.outputs
        results = output_names(function, len(outputs))
        own = options if hint == "main" else dataclasses.replace(options, shape_ranges={})
        namer = RegionNamer(hint, names, own, inputs, results)
        namer.name_tensors((value, value.name) for value in inputs)
        namer.name_tensors(zip(outputs, results, strict=False))
        body, regions = write(
            list(function.params), reader, partitioning.plan(reader.program, options), namer
        )
        # Main's type is inferred anew, as it may gain sizes. Other functions have callers to suit.
        result_type = None if hint == "main" else function.ret_type
        function = relay.Function(function.params, body, result_type, attrs=function.attrs)
        function = without_empty_constants(function)
        functions |= {**regions, name: function.with_attr(ATTRIBUTE, RegionSpec(options).to_json())}
    return relay.transform.InferType()(put_away(mod, functions))


def typed(mod: Any) -> Any:
    return _module(mod, dict(mod.functions.items()))


def regions(mod: Any) -> dict[str, Any]:
    return {str(name.name_hint): f for name, f in mod.functions.items() if is_region(f)}


def hosts(mod: Any) -> dict[str, Any]:
    """The functions that are no regions, and may call them."""
    return {str(name.name_hint): f for name, f in with_notes(mod).items() if _is_ordinary(f)}


def host_programs(mod: Any, function: Any) -> list[Program]:
    return [_reader(mod, function).program]


class _InlineComposites(relay.ExprMutator):
    """Puts plain operators in place of the local functions that ``MergeComposite`` makes."""

    def visit_call(self, call: Any) -> Any:
        call = super().visit_call(call)
        if not isinstance(call.op, relay.Function):
            return call
        substitution = relay.ExprMutator()
        substitution.memo_map.update(zip(call.op.params, call.args, strict=True))
        return substitution.visit(call.op.body)


def region_program(function: Any) -> Program:
    program = Reader(list(function.params), unsealed(function.body)).program
    if any(operator.label == "call" for operator in program.operators):
        plain = relay.Function(function.params, _InlineComposites().visit(function.body))
        plain = relay.transform.InferType()(tvm.IRModule({"main": plain}))["main"]
        program = Reader(list(plain.params), plain.body).program
    for value, shape in zip(program.inputs, RegionSpec.of(function).shapes or (), strict=False):
        value.shape = shape
    return program


def inline(mod: Any, symbols: Collection[str]) -> Any:
    functions, names = {}, []
    for name, function in mod.functions.items():
        if name.name_hint in symbols:
            names.append(name)
            function = relay.Function(
                function.params, unsealed(function.body), function.ret_type, attrs=function.attrs
            )
        functions[name] = function
    return typed(relay.transform.InlineCompilerFunctionsBoundTo(names)(_module(mod, functions)))
