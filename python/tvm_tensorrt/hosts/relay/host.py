"""Relay as a `Host`. interface.py says what each function does."""

# ruff: noqa: F401
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import tir

from ...ir.program import Operator
from ..expressions import source_name
from . import shape_functions  # importing it registers them
from .builder import RelayBuilder as builder
from .codegen import build, compile_region, executor, in_memory, runtime_module
from .notes import annotate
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
from .writer import write_part

NAME = "Relay"
IMPORTS_SYMBOL = "__tvm_dev_mblob"


def signature(mod: Any) -> tuple[list[tuple[str, Any]], Any]:
    main = tvm.relay.transform.InferType()(mod)["main"]
    return [(p.name_hint, p.checked_type) for p in main.params], main.checked_type.ret_type


def shape_of(tensor_type: Any) -> tuple[int | str | None, ...]:
    return tuple(
        int(dim) if isinstance(dim, tir.IntImm) else dim.name if isinstance(dim, tir.Var) else None
        for dim in tensor_type.shape
    )


def packed_imports(module: Any) -> np.ndarray:
    return np.from_dlpack(tvm.get_global_func("runtime.ModulePackImportsToNDArray")(module))


def operator_key(operator: Operator) -> str:
    """Operators are numbered anew at each reading, but keep their node's name as a span."""
    if not hasattr(operator.source, "expr"):
        return operator.name
    return source_name(operator.source.expr)


def save_module(mod: Any, folder: Path) -> None:
    (folder / "module.json").write_text(tvm.ir.save_json(mod))
    (folder / "module.txt").write_text(mod.astext(show_meta_data=False), encoding="utf-8")


def load_module(folder: Path) -> Any:
    return tvm.ir.load_json((folder / "module.json").read_text())
