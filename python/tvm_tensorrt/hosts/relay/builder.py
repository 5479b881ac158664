"""Builds a Relay function."""

import functools
import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relay

from ...ir.conditions import at_most
from ...ir.sizes import ROUNDINGS, Dim, Shape, Size, evaluate, is_static, symbol_name
from ...ir.tensor import Tensor
from ...operators.blocks import Block, Type
from ...operators.padded import PaddingBuilder
from .. import kernels
from ..emitters import common_emitters
from ..expressions import span_of
from ..tensors import to_constant
from . import blocks, operators
from .output_shapes import relay_type

_ARITHMETIC = {
    "add": relay.add, "mul": relay.multiply, "div": relay.floor_divide,
    "min": relay.minimum, "max": relay.maximum,
}  # fmt: skip


class RelayBuilder(PaddingBuilder):
    zero_point_dtype = "int32"
    groups_any_rank = normalizes_many_axes = False

    def __init__(self) -> None:
        super().__init__()
        self.emitters = _emitters(self)
        self._bound: list[dict[int, Any]] = [{}]  # in the function, and in each open block

    def parameter(self, name: str, shape: Shape, dtype: str) -> Any:
        param = relay.Var(name, relay_type(dtype, shape))
        actual = relay.shape_of(param, "int64")
        for axis, symbol in enumerate(map(symbol_name, shape)):
            if symbol:
                self.symbols.setdefault(symbol, _element(actual, axis))
        return param

    def finish(self, outputs: Sequence[Tensor]) -> Any:
        results = [self.expr(output) for output in outputs]
        body = results[0] if len(results) == 1 else relay.Tuple(results)
        main = relay.Function([param.expr for param in self.params], body)
        names = [[symbol_name(size) or "" for size in param.shape] for param in self.params]
        if any(map(any, names)):
            main = main.with_attr("tensorrt.dim_names", json.dumps(names))
        return relay.transform.InferType()(tvm.IRModule.from_expr(main))

    def constant(self, array: np.ndarray, name: str = "") -> Any:
        return to_constant(array, name)

    def vector(self, sizes: Sequence[Size]) -> Any:
        def once(function: Callable[..., Any]) -> Callable[..., Any]:
            def cached(*operands: Any) -> Any:
                if (function, *operands) not in self.cache:
                    self.cache[(function, *operands)] = function(*operands)
                return self.cache[(function, *operands)]

            return cached

        functions = {name: once(function) for name, function in _ARITHMETIC.items()}
        lookup = self.symbols.__getitem__
        parts = [evaluate(n, lookup, functions, once(_number), once(_in_float32)) for n in sizes]
        return once(relay.concatenate)(tuple(parts), 0) if len(parts) > 1 else parts[0]

    def bind(self, expr: Any, shape: Shape) -> Any:
        if isinstance(expr, relay.Call):
            span = span_of(self.origin, self.precise)
            expr = relay.Call(expr.op, expr.args, expr.attrs, span=span)
        self._bound[-1][blocks.identity(expr)] = expr
        return expr

    def name_sizes(self, vector: Tensor) -> list[Size]:
        """Relay's types have no names for sizes. So each is made the length of a tensor, and read
        from there: to the partitioner it is then an unknown dimension like any other."""
        expr, sizes = self.expr(vector), list[Size]()
        for index in range(vector.shape[0]):  # type: ignore[arg-type]
            carrier = self.bind(operators.size_carrier(_element(expr, index)), ())
            sizes.append(self._fresh_element(relay.shape_of(carrier, "int64"), 0))
        return sizes

    def read_count(self, vector: Tensor) -> Size:
        return self._fresh_element(self.expr(vector), 0)

    def measure(self, name: str, tensor: Tensor, axis: int) -> None:
        self.symbols[name] = _element(relay.shape_of(tensor.expr, "int64"), axis)

    def _fresh_element(self, vector: Any, index: int) -> Dim:
        return self.fresh(lambda name: _element(vector, index))

    def retyped(self, tensor: Tensor, shape: Shape) -> Tensor:
        return Tensor(tensor.dtype, shape, None, self.expr(tensor), tensor.checked)

    def open(self) -> None:
        self._bound.append({})

    def close(self, results: Sequence[Tensor]) -> Any:
        """Relay has no scopes, so a block's body is the set of calls that were bound in it."""
        bound = self._bound.pop()
        self._bound[-1].update(bound)
        return bound

    def choose(self, test: Any, sides: Sequence[Block], types: Sequence[Type]) -> list[Tensor]:
        bodies = (self._tuple(side.results, types) for side in sides)
        return self._adopt(relay.If(test, *bodies, span_of(self.origin)), types)

    def hold(
        self,
        name: str,
        operands: list[Any],
        block: Block,
        types: Sequence[Type],
        settings: Mapping[str, Any],
    ) -> list[Tensor]:
        params, count = [x.expr for x in block.params], settings.get("carried", 0)
        own = [*types[:count], *((x.dtype, x.shape) for x in block.results[count:])]
        body = self._tuple(block.results, own)
        inner = {*block.body, *map(blocks.identity, params)}
        for node in blocks.nodes(body):
            if any(blocks.identity(child) in inner for child in blocks.children(node)):
                inner.add(blocks.identity(node))
        inner.add(blocks.identity(body))
        closed = blocks.close(params, [body], lambda node: blocks.identity(node) not in inner)
        assert closed, "the importer calls no function"
        type_ = relay.TupleType([relay_type(*one) for one in types])
        call = blocks.call(
            name, [*operands, *closed[1]], closed[0], type_, settings, span_of(self.origin)
        )
        return self._adopt(call, types)

    def _tuple(self, tensors: Sequence[Tensor], types: Sequence[Type]) -> Any:
        return relay.Tuple([self._loosen(x, t[1]) for x, t in zip(tensors, types, strict=True)])

    def _loosen(self, tensor: Tensor, shape: Sequence[Size | None]) -> Any:
        """Hides the sizes in which two branches differ, since Relay wants one type for both."""
        expr = self.expr(tensor)
        if None not in shape:
            return expr
        return _restore(relay.reshape(expr, relay.shape_of(expr, "int64"), allowzero=True), shape)

    def _adopt(self, whole: Any, types: Sequence[Type]) -> list[Tensor]:
        """A tuple's tensors, with new names for their unknown sizes."""
        self._bound[-1][blocks.identity(whole)] = whole
        tensors = []
        for index, (dtype, known) in enumerate(types):
            expr = relay.TupleGetItem(whole, index)
            actual = relay.shape_of(expr, "int64")
            shape = [
                self._fresh_element(actual, i) if n is None else n for i, n in enumerate(known)
            ]
            tensors.append(Tensor(dtype, tuple(shape), expr=expr))
        return tensors

    def reshape(self, x: Any, source: Shape, shape: Shape) -> Any:
        if is_static(source) and is_static(shape):
            return relay.reshape(x, shape)
        # 0 copies a size and -1 infers one. Relay knows more about these than about dyn.reshape.
        code = [
            size if isinstance(size, int) else 0 if source[axis : axis + 1] == (size,) else -1
            for axis, size in enumerate(shape)
        ]
        filled = all(at_most(1, size) for size, own in zip(shape, code, strict=True) if own != -1)
        if code.count(-1) <= filled:
            return relay.reshape(x, code)
        return _restore(relay.reshape(x, self.vector(shape), allowzero=True), shape)

    def resize(self, x: Any, source: Shape, size: Shape, **attrs: Any) -> Any:
        if is_static(size):
            return relay.image.resize2d(x, size, **attrs)
        factors = [new // old for old, new in zip(source, size, strict=True)]
        if not is_static(factors) or tuple(map(operator.mul, source, factors)) != size:
            return relay.image.resize2d(x, self.vector(size), **attrs)
        # From x's own shape, since its lowering may have another formula for the same sizes.
        own = relay.strided_slice(relay.shape_of(x, "int64"), [2], [4])
        return relay.image.resize2d(x, relay.multiply(own, self.vector(factors)), **attrs)

    def to_shape(self, name: str, x: Any, shape: Shape, **attrs: Any) -> Any:
        known = [size if isinstance(size, int) else -1 for size in shape]
        return operators.call(name, x, self.vector(shape), known=known, **attrs)

    def check_size(self, x: Any, size: Size, low: int, high: int, message: str) -> Any:
        limits = {"low": tvm.tir.IntImm("int64", low), "high": tvm.tir.IntImm("int64", high)}
        return operators.call(kernels.CHECK_SIZE, x, self.vector([size]), **limits, message=message)

    def arange(self, size: Size) -> Any:
        start, step = (relay.const(number, "int64") for number in (0, 1))
        return relay.arange(start, relay.reshape(self.vector([size]), ()), step, "int64")


_round_even = functools.partial(operators.call, operators.ROUND_EVEN)


def _number(number: int) -> Any:
    return relay.const([number], "int64")


def _in_float32(operation: str, *operands: Any) -> Any:
    """Relay would divide by a scalar through its reciprocal, so a number is a vector too."""
    x = operands[0]
    if operation == "float32":
        return relay.const([x], "float32") if isinstance(x, float) else relay.cast(x, "float32")
    function = _round_even if operation == "round" else getattr(relay, operation)
    result = function(*operands)
    return relay.cast(result, "int64") if operation in ROUNDINGS else result


def _element(vector: Any, index: int) -> Any:
    return relay.strided_slice(vector, [index], [index + 1])


def _restore(expr: Any, shape: Sequence[Size | None]) -> Any:
    """Gives back the static sizes that a dynamic operator's type has lost."""
    code = [size if isinstance(size, int) else 0 for size in shape]
    return relay.reshape(expr, code) if any(code) else expr


def _emitters(builder: RelayBuilder) -> dict[str, Callable[..., Any]]:
    return {
        **common_emitters(relay, operators.call),
        **{name: getattr(relay.nn, name) for name in ("leaky_relu", "dense", "batch_matmul")},
        "cast": relay.cast,
        "transpose": relay.transpose,
        "argmax": lambda x, **attrs: relay.cast(relay.argmax(x, **attrs), "int64"),
        "argmin": lambda x, **attrs: relay.cast(relay.argmin(x, **attrs), "int64"),
        "argsort": lambda x, axis, descending, dtype: relay.argsort(x, axis, not descending, dtype),
        "reshape": builder.reshape,
        "expand": functools.partial(builder.to_shape, kernels.EXPAND),
        "check_size": builder.check_size,
        "trim": functools.partial(builder.to_shape, kernels.TRIM),
        "verify": operators.verify,
        "concat": lambda *xs, axis: relay.concatenate(xs, axis),
        "slice": relay.strided_slice,
        "gather_elements": lambda x, at, axis: relay.gather(x, axis, at),
        "tile": lambda x, repeats: relay.tile(x, repeats),
        "pad": lambda x, widths, mode, value: relay.nn.pad(x, widths, value, mode),
        "arange": builder.arange,
        "topk": lambda x, k, axis, largest: relay.topk(
            x, k, axis, "both", not largest, "int64"
        ).astuple(),
        "item": lambda pair, index: relay.TupleGetItem(pair, index),
        "resize": builder.resize,
        "batch_norm": lambda *xs, epsilon: relay.nn.batch_norm(*xs, 1, epsilon)[0],
        "layer_norm": lambda *xs, axes, epsilon: relay.nn.layer_norm(*xs, axes[0], epsilon),
        "instance_norm": lambda *xs, axes, epsilon: relay.nn.instance_norm(*xs, 1, epsilon),
        # There is no "quantize": Relay's rounds halves away from zero, and ONNX's to even.
        "dequantize": lambda *xs, axis, dtype: relay.qnn.dequantize(*xs, axis, dtype),
    }
