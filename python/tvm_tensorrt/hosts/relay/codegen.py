"""What ``relay.build`` calls for each region, and building and running a whole module."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relay, tir
from tvm.runtime import vm

from ... import runtime
from ...ir.graph import numpy_dtype
from ..api import region_module
from .constants import to_ndarray
from .partition import hosts, region_program, typed
from .repairs import without_empty_constants


def compile_region(function: Any) -> Any:
    # The function's inner types are not kept through the passes that come before code generation.
    symbol = str(function.attrs["global_symbol"])
    function = relay.transform.InferType()(tvm.IRModule({symbol: function}))[symbol]
    return runtime.relay_module(region_module(symbol, region_program(function), function))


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
    for name in hosts(mod):
        mod[name] = without_empty_constants(mod[name])
    mod = typed(mod)
    needs_vm = False

    def look(expr: Any) -> None:
        nonlocal needs_vm
        if isinstance(expr, relay.If | relay.Let):
            needs_vm = True
        elif isinstance(expr, relay.Call | relay.Var):
            needs_vm = needs_vm or relay.ty.is_dynamic(expr.checked_type)

    relay.analysis.post_order_visit(mod["main"], look)
    # The graph executor calls its constants p0, p1, ... and would take such an input for one.
    clashes = any(re.fullmatch(r"p\d+", var.name_hint) for var in mod["main"].params)
    needs_vm = needs_vm or clashes or len(hosts(mod)) > 1
    # Eliminating common subexpressions in TIR breaks linear and cubic resizing on the CPU.
    config = {"tir.disable_cse_tir": True, "tir.add_lower_pass": [(1, _serial_unknown_loops)]}
    with tvm.transform.PassContext(config=config):
        return relay.vm.compile(mod, target=target) if needs_vm else relay.build(mod, target=target)


def _arrays(result: Any) -> Iterator[np.ndarray]:
    if isinstance(result, tvm.nd.NDArray):
        yield result.numpy().view(numpy_dtype(result.dtype))
    else:
        for item in result:
            yield from _arrays(item)


def run(built: Any, inputs: Sequence[np.ndarray], device: Any) -> list[np.ndarray]:
    arrays = [to_ndarray(np.asarray(x)) for x in inputs]
    if isinstance(built, vm.Executable):
        return list(_arrays(vm.VirtualMachine(built, device).run(*arrays)))
    from tvm.contrib.graph_executor import GraphModule

    executor = GraphModule(built["default"](device))
    for var, array in zip(built.ir_mod["main"].params, arrays, strict=True):
        if executor.get_input_index(var.name_hint) >= 0:
            executor.set_input(var.name_hint, array)
    executor.run()
    return list(_arrays(map(executor.get_output, range(executor.get_num_outputs()))))
