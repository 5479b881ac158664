"""Saves a module into a reproducer's folder, and reads it back.

It is stored as TVMScript, because apache-tvm 0.27 crashes in `save_json` with some releases
of apache-tvm-ffi.
"""

import typing
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import relax, script

from ...ir.graph import numpy_dtype


def save_module(mod: Any, folder: Path) -> None:
    main, weights = _without_weights(mod["main"])
    bare = tvm.IRModule({**dict(mod.functions.items()), mod.get_global_var("main"): main})
    (folder / "module.txt").write_text(bare.script(), encoding="utf-8")
    np.savez(folder / "weights.npz", *weights)


def load_module(folder: Path) -> Any:
    names = {"I": script.ir, "R": script.relax, "T": script.tirx, "TypeVar": typing.TypeVar}
    module = script.from_source((folder / "module.txt").read_text(encoding="utf-8"), names)
    main = module["main"]
    with np.load(folder / "weights.npz") as weights:
        pairs = zip(
            list(main.params)[len(main.params) - len(weights) :], weights.values(), strict=True
        )
        tensors = {p: tvm.runtime.tensor(w.view(numpy_dtype(str(p.ty.dtype)))) for p, w in pairs}
    module["main"] = main.bind_params({p: relax.const(t) for p, t in tensors.items()})
    return module


def _without_weights(function: Any) -> tuple[Any, list[np.ndarray]]:
    """The function with its constants as last parameters, and with no keyword for a name."""
    lifted: dict[Any, np.ndarray] = {}

    @relax.expr_functor.mutator
    class Lift(relax.PyExprMutator):
        def visit_generic_const_(self, constant: Any) -> Any:
            if not isinstance(constant.ty, relax.TensorType):
                return constant
            weight = relax.Var(f"weight_{len(lifted)}", constant.ty)
            lifted[weight] = constant.value.numpy()
            return weight

        def visit_var_def_(self, var: Any) -> Any:
            if not isinstance(var.ty, relax.TensorType | relax.TupleType):
                return var
            renamed = type(var)(f"v_{var.name}", var.ty)
            self.set_var_remap(var, renamed)
            return renamed

        visit_dataflow_var_def_ = visit_var_def_

    new = Lift().visit_expr(function)
    whole = relax.Function([*new.params, *lifted], new.body, new.ret_ty, new.is_pure, new.attrs)
    return whole, list(lifted.values())
