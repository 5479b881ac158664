"""Lets compiler/padding write a Relay function anew."""

from collections.abc import Mapping
from typing import Any

from tvm import relay

from ...compiler import padding
from ...ir.program import Operator, Value, pack
from ...ir.sizes import Shape, Size, symbol_name, symbols
from ...ir.tensor import Tensor
from .builder import RelayBuilder
from .reader import Reader
from .writer import Scope


class Rewriter(RelayBuilder, padding.Rewriter):
    def __init__(self, function: Any, reader: Reader, result_type: Any) -> None:
        super().__init__()
        self._old, self._result, self._result_type = function, reader.result, result_type
        self._scope = Scope(reader.parameters, function.params)
        self._names.reserve(symbols(n for x in reader.program.inputs for n in x.shape or ()))

    def take(self, value: Value, shape: Shape) -> Any:
        expr = self._scope.expr(value)
        for axis, name in enumerate(map(symbol_name, shape)):
            if name and name not in self.symbols:
                self.measure(name, Tensor(str(value.dtype), shape, expr=expr), axis)
        return expr

    def give(self, value: Value, tensor: Tensor) -> None:
        self._scope.exprs[value] = self.expr(tensor)

    def copy(self, operator: Operator, named: Mapping[str, Size]) -> None:
        self.origin = padding.origin_of(operator)
        self._scope.define(operator, self.bind(self._scope.rewritten(operator), ()))

    def function(self) -> Any:
        body = pack(self._result, self._scope.expr, relay.Tuple)
        return relay.Function(self._old.params, body, self._result_type, attrs=self._old.attrs)
