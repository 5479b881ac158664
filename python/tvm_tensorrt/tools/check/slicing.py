"""Reads a module's `main` as operators, and makes a module of some of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...hosts.detection import generation
from ...ir.program import Operator, Program, Value, pack, unpack


class Slicer:
    def __init__(self, module: Any) -> None:
        self.program: Program
        if generation() == "relay":
            from ...hosts.relay import host_programs, typed

            self.module = typed(module)
            self.program = host_programs(self.module, self.module["main"])[0]
        else:
            import tvm

            from ...hosts.relax.cleanup import clean_up
            from ...hosts.relax.reader import Reader
            from ...hosts.relax.symbols import Symbols

            self.module = clean_up(tvm.IRModule(dict(module.functions.items())), ["main"])
            main = self.module["main"]
            bindings = [binding for block in main.body.blocks for binding in block.bindings]
            reader = Reader(self.module, Symbols(), main.params)
            self.program = reader.read(bindings, [main.body.body])

    def slice(
        self,
        inputs: Mapping[Value, np.ndarray] | None,
        operators: Sequence[Operator],
        outputs: Sequence[Value],
    ) -> Any:
        """A module that takes arrays like `inputs`, or with None the model's own inputs."""
        import tvm

        main = self.module["main"]
        write = _relay if generation() == "relay" else _relax
        function = write(main, self.program.inputs, inputs, operators, outputs)
        others = {name: f for name, f in self.module.functions.items() if name.name_hint != "main"}
        module = tvm.IRModule(others)
        module["main"] = function
        return module


def _relay(
    main: Any,
    own: Sequence[Value],
    inputs: Mapping[Value, np.ndarray] | None,
    operators: Sequence[Operator],
    outputs: Sequence[Value],
) -> Any:
    from tvm import relay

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


def _relax(
    main: Any,
    own: Sequence[Value],
    inputs: Mapping[Value, np.ndarray] | None,
    operators: Sequence[Operator],
    outputs: Sequence[Value],
) -> Any:
    from tvm import relax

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
