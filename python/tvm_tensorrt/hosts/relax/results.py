"""Finds the variables that hold a model's outputs, in whichever block they are bound."""

from typing import Any

from tvm import relax

from ...compiler.region_spec import output_names


def _tensor_count(type_: Any) -> int:
    return sum(map(_tensor_count, type_.fields)) if isinstance(type_, relax.TupleType) else 1


def named_results(function: Any) -> list[tuple[Any, list[str]]]:
    """Each such variable, with the model's names for its tensors."""
    values = {b.var: b.value for block in function.body.blocks for b in block.bindings}
    found = []

    def follow(expr: Any, names: list[str]) -> None:
        while isinstance(expr, relax.Var):
            found.append((expr, names))
            expr = values.get(expr)
        for field in expr.fields if isinstance(expr, relax.Tuple) else ():
            count = _tensor_count(field.ty)
            follow(field, names[:count])
            names = names[count:]

    result = function.body.body
    follow(result, output_names(function, _tensor_count(result.ty)))
    return found
