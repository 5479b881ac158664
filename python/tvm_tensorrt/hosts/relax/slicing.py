"""Reads main as one program, and writes a function of some of its operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ...ir.program import Operator, Program, Value, pack, unpack
from .cleanup import clean_up
from .reader import Reader
from .symbols import Symbols


def read_main(mod: Any) -> tuple[Any, Program]:
    mod = clean_up(tvm.IRModule(dict(mod.functions.items())), ["main"])
    main = mod["main"]
    bindings = [binding for block in main.body.blocks for binding in block.bindings]
    return mod, Reader(mod, Symbols(), main.params).read(bindings, [main.body.body])


def write_main(
    main: Any,
    own: Sequence[Value],
    inputs: Mapping[Value, np.ndarray] | None,
    operators: Sequence[Operator],
    outputs: Sequence[Value],
) -> Any:
    exprs = dict(zip(own, main.params, strict=True))
    if inputs is not None:
        exprs = {
            value: relax.Var(f"input_{index}", relax.TensorType(array.shape, value.dtype))
            for index, (value, array) in enumerate(inputs.items())
        }
    params = list(exprs.values())
    bound = set(params)

    def expr(value: Value) -> Any:
        return exprs.get(value, value.source)

    builder = relax.BlockBuilder()
    with builder.function("main", params):
        with builder.dataflow():
            for operator in operators:
                for var, tree in operator.source.uses.items():
                    if var in bound:
                        continue
                    bound.add(var)
                    value = builder.normalize(pack(tree, expr, relax.Tuple))
                    fit = relax.analysis.type_base_check(var.ty, value.ty)
                    if fit == relax.analysis.BaseCheckResult.PASS:
                        builder.emit_normalized(relax.VarBinding(var, value))
                    else:  # This also defines the symbolic sizes that the operator may mention.
                        builder.emit_normalized(relax.MatchCast(var, value, var.ty))
                binding = operator.source.binding
                builder.emit_normalized(binding)
                bound.add(binding.var)
                exprs.update(unpack(operator.source.result, binding.var, relax.TupleGetItem))
            result = builder.emit_output(relax.Tuple([expr(value) for value in outputs]))
        builder.emit_func_output(result)
    return relax.utils.copy_with_new_vars(builder.get()["main"])
