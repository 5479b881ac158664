"""Partitioning and reading whole Relax modules."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tvm import relax

from ...compiler import partitioning
from ...compiler.options import Options
from ...compiler.region_spec import ATTRIBUTE, RegionNamer, RegionSpec, output_names
from ...errors import OptionError, Unsupported
from ...ir.profiles import as_list
from ...ir.program import Names, Operator, Program, leaves
from ...operators.blocks import OPERATORS
from ..blocks import DECLINED
from ..expressions import calls
from ..tensors import given_constants
from .blocks import bindings_of, spell_out, values_of, with_closed_branches
from .branches import BRANCH, with_lifted_branches
from .cleanup import clean_up
from .inlining import inline_private, inlined
from .padding import with_padding
from .reader import Reader, describe, is_region, read_runs
from .symbols import Symbols
from .writer import write

_NO_HOST = ("Codegen", "Primitive", "Composite", BRANCH, DECLINED)


def _tensor_count(type_: Any) -> int:
    return sum(map(_tensor_count, type_.fields)) if isinstance(type_, relax.TupleType) else 1


def _named_results(function: Any) -> list[tuple[Any, list[str]]]:
    """The variables that hold the outputs, in whichever block, with the model's names for them."""
    values = {binding.var: binding.value for binding in bindings_of(function.body)}
    found = []

    def follow(expr: Any, names: list[str]) -> None:
        while isinstance(expr, relax.Var):
            found.append((expr, names))
            expr = values.get(expr)
        for field in expr.fields if isinstance(expr, relax.Tuple) else ():
            count = _tensor_count(field.ty)
            follow(field, names[:count])
            names = names[count:]

    result = function.body.body
    follow(result, output_names(function, _tensor_count(result.ty)))
    return found


def _partition_function(
    builder: Any, name: str, function: Any, names: Names, options: Options
) -> Any:
    mod = builder.get()
    inputs = list(leaves(tuple(Reader(mod, Symbols(), function.params).outside.values())))
    results = _named_results(function)
    namer = RegionNamer(name, names, options, inputs, [n for _, own in results for n in own])
    builder.begin_scope(list(function.params))
    blocks = []
    for block, runs in zip(function.body.blocks, read_runs(mod, function), strict=True):
        if isinstance(block, relax.DataflowBlock):
            builder._begin_dataflow_block()
        else:
            builder._begin_binding_block()
        for run in runs:
            if run.has_effect:
                for binding in run.bindings:
                    builder.emit_normalized(binding)
            else:
                namer.name_tensors((v, v.name) for v in run.program.inputs[: len(inputs)])
                for var, own in results:
                    namer.name_tensors(zip(run.reader.values_of(var), own, strict=False))
                write(builder, run, partitioning.plan(run.program, options), namer)
        blocks.append(builder._end_block())
    body = builder.normalize(relax.SeqExpr(blocks, function.body.body))
    builder.end_scope()
    function = relax.Function(
        function.params, body, function.ret_ty, function.is_pure, function.attrs
    )
    if namer.count and "global_symbol" not in function.attrs:
        # RunCodegen rewrites only public functions, and would leave these regions to TVM unsaid.
        function = function.with_attr("global_symbol", name)
    return function.with_attr(ATTRIBUTE, RegionSpec(options).to_json())


def _data(weight: Any) -> Any:
    """``nn.Module.export_tvm`` gives each weight as a ``Parameter``, which may hold no data."""
    return weight.data if type(weight).__module__.startswith("tvm.relax.frontend.nn") else weight


def _bind(name: str, function: Any, params: Mapping[Any, Any]) -> Any:
    symbols = Symbols()
    values = [describe(str(var.name), var.ty, symbols) for var in function.params]
    by_name = {getattr(key, "name", key): _data(data) for key, data in params.items()}
    by_name = {key: data for key, data in by_name.items() if data is not None}
    if isinstance(weights := by_name.get(name), list) and "num_input" in (function.attrs or {}):
        # As relax.frontend.detach_params returns them: in order, after the model's own inputs.
        names = [value.name for value in values[int(function.attrs["num_input"]) :]]
        by_name = dict(zip(names, weights, strict=True))
    return function.bind_params(given_constants(function.params, values, by_name))


def _entries(mod: Any) -> dict[str, Any]:
    """The functions that ``params`` and ``shape_ranges`` speak of: main, else the public ones."""
    functions = host_functions(mod)
    if "main" in functions:
        return {"main": functions["main"]}
    return {name: f for name, f in functions.items() if "global_symbol" in (f.attrs or {})}


def _ranges(entries: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Each entry's part of ``shape_ranges``."""
    inputs = {name: [str(var.name) for var in f.params] for name, f in entries.items()}
    if len(entries) == 1:
        return dict.fromkeys(entries, options.shape_ranges)
    given = as_list(options.shape_ranges)
    for name in set().union(*given) - set().union(*inputs.values()):
        raise OptionError(f"shape_ranges names {name!r}, which is no input of a public function")
    return {
        name: [part for one in given if (part := {x: one[x] for x in own if x in one})]
        for name, own in inputs.items()
    }


def _with_offloadable_blocks(mod: Any, options: Options) -> Any:
    """Each branch and loop as one call if a region can take it whole, and else spelled out."""
    settled: set[str] = set()
    while pending := sorted(host_functions(mod).keys() - settled):
        name = pending[0]
        function = mod[name] = with_closed_branches(with_padding(mod, mod[name], options))
        declined: dict[Operator, Unsupported] = {}
        if any(calls(value, *OPERATORS) for value in values_of(function.body)):
            for program in host_programs(mod, function):
                declined |= partitioning.plan(program, options).declined
        if declined:
            reasons = {op.source.binding.value: reason for op, reason in declined.items()}
            mod = spell_out(mod, name, reasons)
        else:
            settled.add(name)
    return mod


def partition(mod: Any, params: Mapping[str, Any] | None, options: Options) -> Any:
    mod = mod.clone()
    if params:
        for name, function in _entries(mod).items():
            mod[name] = _bind(name, function, params)
    ranges = _ranges(_entries(mod), options)
    inline_private(mod, host_functions(mod), _NO_HOST)
    mod = clean_up(mod, host_functions(mod))
    mod = _with_offloadable_blocks(mod, options)
    builder = relax.BlockBuilder(mod)
    names = Names(str(name.name_hint) for name in mod.get_global_vars())
    for name, function in sorted(host_functions(mod).items()):
        own = dataclasses.replace(options, shape_ranges=ranges.get(name, {}))
        function = _partition_function(builder, name, function, names, own)
        builder.update_func(mod.get_global_var(name), function)
    mod = builder.get()
    return with_lifted_branches(mod, sorted(host_functions(mod)))


def annotate(mod: Any, name: str, key: str, text: str) -> Any:
    mod = mod.clone()
    mod[name] = mod[name].with_attr(key, text)
    return mod


def infer_types(mod: Any) -> Any:
    return mod


def regions(mod: Any) -> dict[str, Any]:
    return {str(name.name_hint): f for name, f in mod.functions.items() if is_region(f)}


def host_functions(mod: Any) -> dict[str, Any]:
    return {
        str(name.name_hint): function
        for name, function in mod.functions.items()
        if isinstance(function, relax.Function)
        and isinstance(function.body, relax.SeqExpr)
        and not any(key in (function.attrs or {}) for key in _NO_HOST)
    }


def host_programs(mod: Any, function: Any) -> Iterator[Program]:
    return (run.program for runs in read_runs(mod, function) for run in runs)


def read_main(mod: Any) -> tuple[Any, Program]:
    mod = clean_up(mod.clone(), ["main"])
    return mod, Reader(mod, Symbols(), mod["main"].params).read_function(mod["main"])


def region_program(function: Any) -> Program:
    function = inlined(function, {})  # TVM's own passes make composite functions
    return Reader(None, Symbols(), function.params).read_function(function)


def inline(mod: Any, symbols: Collection[str]) -> Any:
    mod = mod.clone()
    if symbols:
        bodies = {mod.get_global_var(symbol): inlined(mod[symbol], {}) for symbol in symbols}
        for name, function in host_functions(mod).items():
            mod[name] = function.inline_functions(bodies)
        for symbol in symbols:
            del mod[symbol]
    return mod
