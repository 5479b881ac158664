"""Relax as a `Host`. interface.py says what each function does."""

# ruff: noqa: F401
from typing import Any

import tvm
from tvm import relax

from ...ir.program import Operator
from .. import patches
from ..detection import ExecutorKind
from ..executor import Executor
from ..pass_config import codegen_options
from ..region_module import region_module
from .branches import with_lifted_branches
from .builder import RelaxBuilder as builder
from .executors import VirtualMachine
from .partition import (
    annotate,
    host_functions,
    host_programs,
    infer_types,
    inline,
    partition,
    read_main,
    region_program,
    regions,
)
from .reductions import start_reductions_first
from .storage import load_module, save_module
from .writer import write_part

IMPORTS_SYMBOL = "__tvm_ffi__library_bin"
packed_imports = tvm.get_global_func("runtime.ModulePackImportsToTensor")

patches.link_regions_to_compiled_code()


def signature(mod: Any) -> tuple[list[tuple[str, Any]], Any]:
    return [(p.name, p.ty) for p in mod["main"].params], mod["main"].ret_ty


def operator_key(operator: Operator) -> str:
    return operator.name


def generate_code(functions: Any, options: Any, constant_names: Any) -> Any:
    options = codegen_options(options)
    modules = [region_module(function, region_program, **options) for function in functions]
    # The modules own their weights. TVM would store all that it has named a second time.
    prefixes = [f"{function.attrs['global_symbol']}_tensorrt_const_" for function in functions]
    tvm.get_global_func("tvm_tensorrt.forget_constants")(constant_names, prefixes)
    return modules


def build(mod: Any, target: Any) -> Any:
    mod = with_lifted_branches(mod, sorted(host_functions(mod)))
    target = tvm.target.Target(target)
    on_cpu = tvm.transform.Sequential([relax.get_pipeline("default"), start_reductions_first])
    pipeline = "default" if "gpu" in target.keys else on_cpu
    return tvm.compile(relax.transform.RunCodegen()(mod), target, relax_pipeline=pipeline)


def runtime_module(built: Any) -> tuple[ExecutorKind, Any]:
    return "relax", built.mod


def executor(built: Any, device: Any = None) -> Executor:
    return VirtualMachine(built, device)


def in_memory(built: Any) -> Executor:
    return VirtualMachine(built.mod)
