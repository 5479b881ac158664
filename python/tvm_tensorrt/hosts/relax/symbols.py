"""Relax's symbolic sizes as ours, and back."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tvm
from tvm import relax, tirx

from ...ir import float_sizes, sizes
from ...ir.program import Names
from ...ir.sizes import Size
from ..kernels import size_expr


def _truncating(combine: Callable[[Size, Size], Size]) -> Callable[[Size, Size], Size | None]:
    return lambda a, b: (
        combine(a, b) if sizes.at_most(0, a) and b != 0 and sizes.at_most(0, b) else None
    )


# A truth value is a size that is 0 or 1.
_BINARY: dict[str, Callable[[Size, Size], Size | None]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul,
    "FloorDiv": lambda a, b: None if b == 0 else a // b,
    "FloorMod": lambda a, b: None if b == 0 else a % b,
    "Div": _truncating(operator.floordiv), "Mod": _truncating(operator.mod),
    "Min": sizes.minimum, "Max": sizes.maximum, "And": sizes.minimum, "Or": sizes.maximum,
    "LT": sizes.less, "GT": lambda a, b: sizes.less(b, a),
    "LE": lambda a, b: 1 - sizes.less(b, a), "GE": lambda a, b: 1 - sizes.less(a, b),
    "EQ": sizes.equal, "NE": lambda a, b: 1 - sizes.equal(a, b),
}  # fmt: skip
_IN_FLOAT32 = {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Min": "minimum",
    "Max": "maximum", "sqrt": "sqrt", "fabs": "abs", "floor": "floor", "ceil": "ceil",
    "trunc": "trunc", "nearbyint": "round",
}  # fmt: skip


class Symbols:
    """The symbolic variables of one function."""

    def __init__(self) -> None:
        self._names = Names()
        self._symbols: dict[Any, Size] = {}
        self._variables: dict[str, Any] = {}

    def inside(self, given: Mapping[Any, Any]) -> "Symbols":
        """Those of a block, whose variables stand for these sizes."""
        inner = Symbols()
        inner._names, inner._symbols = self._names, dict(given)
        return inner

    @staticmethod
    def is_size(expr: Any) -> bool:
        return isinstance(expr.ty, tvm.ir.PrimType)

    def size(self, expr: Any) -> Size | None:
        """None for an expression that is no size."""
        if isinstance(expr, tirx.IntImm):
            return int(expr.value)
        if "float" in str(expr.ty):
            return None
        if isinstance(expr, tvm.ir.Var):
            if expr not in self._symbols:
                name = self._names.fresh(str(expr.name))
                self._symbols[expr], self._variables[name] = sizes.symbol(name), expr
            return self._symbols[expr]
        kind = type(expr).__name__
        if kind == "Cast" and "float" in str(expr.value.ty):
            try:
                return float_sizes.rounded("trunc", self._float32(expr.value))
            except float_sizes.NoSize:
                return None
        if kind == "Cast":
            return self.size(expr.value)
        if kind in _BINARY:
            return self._combine(_BINARY[kind], expr.a, expr.b)
        if kind == "Select":
            return self._combine(sizes.choose, expr.condition, expr.true_value, expr.false_value)
        if kind == "Call" and str(getattr(expr.op, "name", "")).endswith("if_then_else"):
            return self._combine(sizes.choose, *expr.args)
        return None

    def _float32(self, expr: Any) -> float_sizes.Float:
        """One step in float64 between float32s rounds as that step does in float32."""
        if isinstance(expr, tirx.FloatImm):
            if "float32" in str(expr.ty) or sizes.as_real(expr.value) == expr.value:
                return sizes.as_real(expr.value)
            raise float_sizes.NoSize
        if type(expr).__name__ != "Cast":
            if "float32" not in str(expr.ty):
                raise float_sizes.NoSize
            return self._step(expr)
        if "float32" in str(expr.value.ty) and "float64" in str(expr.ty):
            return self._float32(expr.value)
        if "float32" in str(expr.ty) and "float64" in str(expr.value.ty):
            return self._step(expr.value)
        if "float32" not in str(expr.ty) or (size := self.size(expr.value)) is None:
            raise float_sizes.NoSize
        return size

    def _step(self, expr: Any) -> float_sizes.Float:
        is_call = type(expr).__name__ == "Call"
        name = str(getattr(expr.op, "name", "")).split(".")[-1] if is_call else type(expr).__name__
        if name not in _IN_FLOAT32:
            raise float_sizes.NoSize
        operands = map(self._float32, expr.args if is_call else (expr.a, expr.b))
        return float_sizes.OPERATIONS[_IN_FLOAT32[name]](*operands)

    def _combine(self, function: Callable[..., Size | None], *exprs: Any) -> Size | None:
        operands = [self.size(expr) for expr in exprs]
        return None if None in operands else function(*operands)

    def define(self, name: str) -> Any:
        """A variable for a size that only we have named."""
        self._names.reserve([name])
        variable = self._variables[name] = tvm.ir.Var(name, "int64")
        self._symbols[variable] = sizes.symbol(name)
        return variable

    def define_index(self, variable: Any) -> Size:
        """A loop's variable."""
        self._symbols[variable] = sizes.symbol(self._names.fresh(str(variable.name)))
        return self._symbols[variable]

    def renamed(self) -> dict[Any, Any]:
        """A new variable for each, under our name for it."""
        return {old: tvm.ir.Var(name, str(old.ty)) for name, old in self._variables.items()}

    def knows(self, name: str) -> bool:
        return name in self._variables

    def expr(self, size: Size) -> Any:
        return size_expr(size, self._variables.__getitem__)

    def shape(self, shape: Iterable[Size]) -> Any:
        return relax.ShapeExpr([*map(self.expr, shape)])
