"""The sizes that torch recorded for a result, as TVM's expressions."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from tvm import relax, tirx

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add, "Mul": operator.mul, "Max": tirx.max, "Min": tirx.min,
    "FloorDiv": operator.floordiv, "CleanDiv": operator.floordiv,
    "Mod": operator.mod, "PythonMod": operator.mod,
}  # fmt: skip


def recorded_shape(tensor: Any, imported: Mapping[Any, Any]) -> list[Any] | None:
    """None unless every size is whole arithmetic on those of the inputs among `imported`."""
    known = {
        size.node.expr: ours
        for node, value in imported.items()
        if node.op == "placeholder" and isinstance(getattr(value, "ty", None), relax.TensorType)
        for size, ours in zip(node.meta["val"].shape, value.ty.shape.values, strict=True)
        if not isinstance(size, int)
    }

    def convert(expr: Any) -> Any:
        if expr.is_Integer:
            return tirx.IntImm("int64", int(expr))
        if expr in known:
            return known[expr]
        return functools.reduce(_OPERATIONS[type(expr).__name__], map(convert, expr.args))

    try:
        return [size if isinstance(size, int) else convert(size.node.expr) for size in tensor.shape]
    except KeyError:
        return None
