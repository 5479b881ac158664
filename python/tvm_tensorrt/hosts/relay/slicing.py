"""Reads main as one program, and writes a function of some of its operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tvm import relay

from ...ir.program import Operator, Program, Value, pack, unpack
from .partition import host_programs, infer_types


def read_main(mod: Any) -> tuple[Any, Program]:
    mod = infer_types(mod)
    return mod, host_programs(mod, mod["main"])[0]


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
            value: relay.var(f"input_{index}", shape=array.shape, dtype=value.dtype)
            for index, (value, array) in enumerate(inputs.items())
        }
    params = list(exprs.values())

    def expr(value: Value) -> Any:
        return exprs.get(value, value.source)

    for operator in operators:
        source = operator.source
        substitution = relay.ExprMutator()
        for part, tree in zip(source.parts, source.arguments, strict=True):
            substitution.memo_map[part] = pack(tree, expr, relay.Tuple)
        exprs.update(unpack(source.result, substitution.visit(source.expr), relay.TupleGetItem))
    body = relay.Tuple([expr(value) for value in outputs])
    return relay.Function(params, body, attrs=main.attrs if inputs is None else None)
