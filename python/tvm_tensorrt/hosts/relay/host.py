"""Relay as a `Host`. interface.py says what each function does."""

# ruff: noqa: F401
import re
from pathlib import Path
from typing import Any

import tvm
from tvm import relay, tir
from tvm.runtime import vm

from ...ir.program import Operator
from ..detection import ExecutorKind
from ..executor import Executor
from ..expressions import source_name
from ..patches import reusing_kernels
from ..region_module import region_module, standing_in
from . import blocks, shape_functions  # importing the second registers them
from .adapter import relay_module
from .builder import RelayBuilder as builder
from .executors import GraphExecutor, VirtualMachine
from .notes import annotate
from .output_shapes import without_operators
from .partition import (
    host_functions,
    host_programs,
    infer_types,
    inline,
    partition,
    read_main,
    region_program,
    regions,
)
from .repairs import without_empty_constants
from .writer import write_part

IMPORTS_SYMBOL = "__tvm_dev_mblob"
packed_imports = tvm.get_global_func("runtime.ModulePackImportsToNDArray")


def signature(mod: Any) -> tuple[list[tuple[str, Any]], Any]:
    main = relay.transform.InferType()(mod)["main"]
    return [(p.name_hint, p.checked_type) for p in main.params], main.checked_type.ret_type


def operator_key(operator: Operator) -> str:
    """Operators are numbered anew at each reading, but keep their node's name as a span."""
    if not hasattr(operator.source, "expr"):
        return operator.name
    return source_name(operator.source.expr)


def _region_module(function: Any) -> Any:
    # The function's inner types are not kept through the passes that come before code generation.
    symbol = str(function.attrs["global_symbol"])
    return region_module(function, lambda _: region_program(blocks.typed(function, symbol)))


def generate_code(function: Any) -> Any:
    return relay_module(_region_module(function))


@tir.transform.prim_func_pass(opt_level=0)
def _serial_unknown_loops(function: Any, *_: Any) -> Any:
    """TVM's CPU schedules vectorize loops of unknown length, which then fail to compile."""

    def serial(loop: Any) -> Any:
        if loop.kind != tir.ForKind.VECTORIZED or isinstance(loop.extent, tir.IntImm):
            return None
        return tir.For(loop.loop_var, loop.min, loop.extent, tir.ForKind.SERIAL, loop.body)

    body = tir.stmt_functor.ir_transform(function.body, None, serial, ["tir.For"])
    return function.with_body(body)


def build(mod: Any, target: Any) -> Any:
    mod = tvm.IRModule(dict(mod.functions.items()), mod.type_definitions, mod.attrs)
    for name in host_functions(mod):
        mod[name] = without_empty_constants(mod[name])
    # Each of TVM's passes would infer the types inside the regions again, which can take minutes.
    modules = {}
    for symbol, function in regions(mod).items():
        modules[symbol] = _region_module(function)
        mod[symbol] = without_operators(function)
    with standing_in(modules):
        return _compile(infer_types(mod), target)


def _needs_vm(expr: Any) -> bool:
    if isinstance(expr, relay.If | relay.Let) or blocks.needs_vm(expr):
        return True
    return isinstance(expr, relay.Call | relay.Var) and relay.ty.is_dynamic(expr.checked_type)


def _compile(mod: Any, target: Any) -> Any:
    # The graph executor calls its constants p0, p1, ... and would take such an input for one.
    # Nor can it tell apart two inputs of one name.
    names = [var.name_hint for var in mod["main"].params]
    clashes = len(set(names)) < len(names) or any(re.fullmatch(r"p\d+", name) for name in names)
    needs_vm = (
        clashes or len(host_functions(mod)) > 1 or any(map(_needs_vm, blocks.nodes(mod["main"])))
    )
    # Eliminating common subexpressions in TIR breaks linear and cubic resizing on the CPU.
    config = {"tir.disable_cse_tir": True, "tir.add_lower_pass": [(1, _serial_unknown_loops)]}
    # Not for relay.build, which makes the model's own kernels through the same hook.
    compile_ = reusing_kernels()(relay.vm.compile) if needs_vm else relay.build
    try:
        with tvm.transform.PassContext(config=config):
            return compile_(mod, target=target)
    except tvm.TVMError as error:
        if not re.search("are used, but are not passed in|Error in op fusion", str(error)):
            raise
    # A fused kernel has lost track of an unknown size inside it, as after a batch of products,
    # or it has no shape function, as where `broadcast_to` follows another operator.
    with tvm.transform.PassContext(config=config | {"relay.FuseOps.max_depth": 1}):
        return compile_(mod, target=target)


def runtime_module(built: Any) -> tuple[ExecutorKind, Any]:
    return ("vm", built.mod) if isinstance(built, vm.Executable) else ("graph", built.module)


def executor(built: Any, device: Any = None) -> Executor:
    if isinstance(built, vm.Executable):
        return VirtualMachine(built, device)
    return GraphExecutor(built, device, [var.name_hint for var in built.ir_mod["main"].params])


in_memory = executor


def save_module(mod: Any, folder: Path) -> None:
    (folder / "module.json").write_text(tvm.ir.save_json(mod))
    (folder / "module.txt").write_text(mod.astext(show_meta_data=False), encoding="utf-8")


def load_module(folder: Path) -> Any:
    return tvm.ir.load_json((folder / "module.json").read_text())
