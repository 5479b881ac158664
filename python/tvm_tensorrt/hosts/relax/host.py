"""Relax as a `Host`. interface.py says what each function does."""

# ruff: noqa: F401
from typing import Any

import numpy as np
import tvm
from tvm import relax, tirx

from ...ir.program import Operator
from .. import patches
from ..executor import Executor, ExecutorKind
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

NAME = "Relax"
IMPORTS_SYMBOL = "__tvm_ffi__library_bin"

patches.link_regions_to_compiled_code()


def signature(mod: Any) -> tuple[list[tuple[str, Any]], Any]:
    return [(p.name, p.ty) for p in mod["main"].params], mod["main"].ret_ty


def shape_of(tensor_type: Any) -> tuple[int | str | None, ...] | None:
    dims = getattr(tensor_type.shape, "values", None)
    if dims is None:
        return (None,) * tensor_type.ndim if tensor_type.ndim >= 0 else None
    return tuple(map(_dimension, dims))


def _dimension(dim: Any) -> int | str | None:
    return (
        dim.name
        if isinstance(dim, tirx.Var)
        else int(dim)
        if isinstance(dim, tirx.IntImm)
        else None
    )


def packed_imports(module: Any) -> np.ndarray:
    return np.from_dlpack(tvm.get_global_func("runtime.ModulePackImportsToTensor")(module))


def operator_key(operator: Operator) -> str:
    return operator.name


def build(mod: Any, target: Any) -> Any:
    mod = with_lifted_branches(mod, sorted(host_functions(mod)))
    target = tvm.target.Target(target)
    on_cpu = tvm.transform.Sequential([relax.get_pipeline("default"), start_reductions_first])
    pipeline = "default" if "gpu" in target.keys else on_cpu
    return tvm.compile(relax.transform.RunCodegen()(mod), target, relax_pipeline=pipeline)


def runtime_module(built: Any) -> tuple[ExecutorKind, Any]:
    return "relax", built.mod


def executor(built: Any, device: Any) -> Executor:
    return VirtualMachine(built, device)


def in_memory(built: Any) -> Executor:
    return VirtualMachine(built.mod, tvm.cpu())
