"""What ``RunCodegen`` calls for each region, and building and running a whole module."""

from typing import Any

import tvm
from tvm import relax

from ..executor import Executor, ExecutorKind
from .branches import with_lifted_branches
from .executors import VirtualMachine
from .partition import host_functions
from .reductions import start_reductions_first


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
