"""Turns primitives into a function of TVM's. Each generation supplies the operators."""

import abc
import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import Unsupported
from ..ir import conditions, shapes
from ..ir.conditions import Condition
from ..ir.folding import has_fractions
from ..ir.program import Names, Origin
from ..ir.sizes import Dim, Real, Shape, Size, is_static, symbol, symbols
from ..ir.tensor import DTYPES, Tensor, building, constant
from .blocks import COMPOSITE, Block, Type


class Builder(abc.ABC):
    """Builds one function. Callers work out each result's type, so TVM never has to infer it."""

    zero_point_dtype: str
    infers_types = True  # so it must be shown which sizes are equal, and which broadcast
    groups_any_rank = True  # whether a transposed convolution takes groups beyond 2-D
    normalizes_many_axes = True  # whether a layer norm takes more than one axis
    emitters: dict[str, Callable[..., Any]]
    """A primitive's name, and the function from its operands and attributes to an expression."""

    def __init__(self) -> None:
        self.origin: Origin | None = None  # the node that is being converted
        self.precise = False  # whether mixed precision must leave what is written in float32
        self.params: list[Tensor] = []
        self._inputs: list[str] = []
        self.symbols: dict[str, Any] = {}
        self.cache: dict[Any, Any] = {}
        self._names = Names()
        self._conditions = conditions.Conditions()
        self._bits: dict[Condition, int] = {}  # those of this scope that have been checked
        self._count = itertools.count()

    @property
    def label(self) -> str:
        return self.origin.name if self.origin else ""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with building(self), conditions.collecting() as self._conditions:
            yield

    def call(
        self, name: str, operands: Sequence[Tensor], shape: Shape, dtype: str, /, **attrs: Any
    ) -> Tensor:
        """The result of a primitive, which has the given type."""
        shapes.require_shape(shape)
        if 0 in shape:
            return constant(np.zeros(shape, dtype)) if is_static(shape) else Tensor(dtype, shape)
        check_dtype(dtype)
        operands, checked = self._after_checks(operands)
        expr = self.emitters[name](*map(self.expr, operands), **attrs)
        return Tensor(dtype, shape, None, self.bind(expr, shape), checked)

    def call_for_tuple(
        self, name: str, operands: Sequence[Tensor], types: Any, /, **attrs: Any
    ) -> list[Tensor]:
        """Of a primitive that has several results, those whose shape and dtype `types` has."""
        operands, checked = self._after_checks(operands)
        whole = self.emitters[name](*map(self.expr, operands), **attrs)
        return [
            Tensor(dtype, shape, None, self.bind(self.emitters["item"](whole, i), shape), checked)
            for i, (shape, dtype) in types.items()
        ]

    def _after_checks(self, operands: Sequence[Tensor]) -> tuple[list[Tensor], int]:
        """Puts the checks of the new conditions before an operator, which may rely on them."""
        operands = list(operands)
        for index, x in enumerate(operands):
            if x.data is None:
                operands[index] = self._checked(x, self._conditions.found[len(self._bits) :])
                break
        return operands, functools.reduce(operator.or_, (x.checked for x in operands), 0)

    def _checked(self, x: Tensor, required: Sequence[Condition]) -> Tensor:
        for condition in required:
            (low, high), message = condition.limits, self._message(condition, self.label)
            check = self.emitters["check_size"]
            expr = check(self.expr(x), size=condition.size, low=low, high=high, message=message)
            bit = self._bits.setdefault(condition, 1 << next(self._count))
            x = Tensor(x.dtype, x.shape, None, self.bind(expr, x.shape), x.checked | bit)
        return x

    def _message(self, condition: Condition, node: str) -> str:
        names, pairs = symbols([condition.size]), zip(self._inputs, self.params, strict=True)
        inputs = " and ".join(f"input {name!r}" for name, x in pairs if names & symbols(x.shape))
        return f"{condition.message}, in {node}" + f" (from {inputs})" * bool(inputs)

    def results(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of the function or of a branch, behind the checks that none depends on yet.

        A check is lost with its operator where only that operator's shape is used.
        """
        done = functools.reduce(operator.or_, (x.checked for x in outputs), 0)
        missed = [c for c in self._conditions.found if not done & self._bits.get(c, 0)]
        last = max(outputs, key=lambda x: (x.data is None, x not in self.params, x.checked))
        return [self._checked(x, missed) if x is last else x for x in outputs]

    def joined(self, condition: Tensor, sides: Sequence[Block]) -> list[Tensor]:
        pairs = zip(*(side.results for side in sides), strict=True)
        outputs = self.choose(self.expr(condition), sides, [_common_type(a, b) for a, b in pairs])
        for output in outputs:
            output.checked = condition.checked
        return outputs

    def block(self, types: Sequence[Type], convert: Callable[..., Sequence[Tensor]]) -> Block:
        """Converts a body. It may use any tensor from outside, and leaves no trace there."""
        outer, before = (self._conditions, self._bits, self.origin), set(self.symbols)
        self._bits, cache, self.cache = {}, self.cache, {}
        results: list[Tensor] = []
        self.open()
        try:
            with conditions.collecting() as self._conditions:
                params = [self._variable("value", shape, dtype) for dtype, shape in types]
                outputs = self.results(convert(*params))
                results = [Tensor(x.dtype, x.shape, None, self.expr(x)) for x in outputs]
        finally:
            (self._conditions, self._bits, self.origin), self.cache = outer, cache
            own_sizes, body = self.symbols.keys() - before, self.close(results)
        return Block(params, results, own_sizes, body)

    def call_block(
        self,
        name: str,
        operands: Sequence[Tensor],
        block: Block,
        types: Sequence[Type],
        **settings: Any,
    ) -> list[Tensor]:
        """One of the operators of blocks.py."""
        operands, checked = self._after_checks(operands)
        outputs = self.hold(name, [self.expr(x) for x in operands], block, types, settings)
        for output in outputs:
            output.checked = checked
        return outputs

    def composite(
        self,
        name: str,
        operands: Sequence[Tensor],
        convert: Callable[..., Sequence[Tensor]],
        **attrs: Any,
    ) -> list[Tensor]:
        """Keeps an operator whole, for the lowering of this name, which receives ``attrs``.

        ``convert`` gives its decomposition. That takes its place if the lowering declines.
        """
        block = self.block([(x.dtype, x.shape) for x in operands], convert)
        attrs |= {"composite": name, "arity": len(operands)}
        return self.call_block(COMPOSITE, operands, block, block.types, **attrs)

    def expr(self, tensor: Tensor) -> Any:
        if tensor.expr is not None:
            return tensor.expr
        check_dtype(tensor.dtype)
        if tensor.data is None:
            if 0 not in tensor.shape:  # as a copy of a padded tensor that left them behind
                raise TypeError(f"a tensor {tensor} needs values: compute it with the primitives")
            zero = self.constant(np.zeros((1,) * tensor.rank, tensor.dtype))
            return self.bind(self.emitters["expand"](zero, shape=tensor.shape), tensor.shape)
        if tensor.is_constant:
            expr = self.constant(tensor.data, tensor.name)
            tensor.expr = expr if tensor.data.size else None  # an empty one is an operator
            return expr
        key = (tuple(tensor.data.flat), tensor.shape, tensor.dtype)
        if key not in self.cache:
            is_whole = not has_fractions(tensor.data)
            expr = self.vector(key[0]) if is_whole else self._floats(key[0])
            if tensor.rank != 1:
                expr = self.emitters["reshape"](expr, source=(len(key[0]),), shape=tensor.shape)
            if tensor.dtype != ("int64" if is_whole else "float32"):
                expr = self.emitters["cast"](expr, dtype=tensor.dtype)
            self.cache[key] = self.bind(expr, tensor.shape)
        return self.cache[key]

    def _floats(self, items: Sequence[Any]) -> Any:
        """The expression of a float32 vector that holds `Real`s. It takes their last step."""

        def one(x: Any, dtype: str = "float32") -> Any:
            is_size = isinstance(x, Real) and x.kind == "float32"
            return self.expr(constant([x.operands[0] if is_size else x], dtype))

        if len(items) > 1:
            return self.emitters["concat"](*map(one, items), axis=0)
        kind, (first, *rest) = items[0].kind, items[0].operands
        if kind == "float32":
            return one(first)
        first = one(first, "bool" if kind == "where" else "float32")
        return self.emitters[kind](first, *map(one, rest))

    def fresh(self, value: Callable[[str], Any]) -> Dim:
        """A new size that depends on data. `value` makes its expression from its name."""
        name = self._names.fresh("size")
        self.symbols[name] = value(name)
        return symbol(name)

    def start(self, inputs: Sequence[tuple[str, Shape, str]]) -> list[Tensor]:
        """Opens the function, and returns its parameters."""
        self._inputs = [name for name, _, _ in inputs]
        self._names.reserve(symbols(size for _, shape, _ in inputs for size in shape))
        self.params = [self._variable(*one) for one in inputs]
        return self.params

    def _variable(self, name: str, known: Sequence[Size | None], dtype: str) -> Tensor:
        shape = tuple(symbol(self._names.fresh("size")) if n is None else n for n in known)
        return Tensor(dtype, shape, None, self.parameter(name, shape, dtype))

    @abc.abstractmethod
    def parameter(self, name: str, shape: Shape, dtype: str) -> Any:
        """A parameter's variable. It defines the symbols that no earlier parameter has."""

    @abc.abstractmethod
    def finish(self, outputs: Sequence[Tensor]) -> Any:
        """The module whose `main` returns these."""

    @abc.abstractmethod
    def constant(self, array: np.ndarray, name: str = "") -> Any: ...

    @abc.abstractmethod
    def vector(self, sizes: Sequence[Size]) -> Any:
        """The expression of an int64 vector."""

    @abc.abstractmethod
    def bind(self, expr: Any, shape: Shape) -> Any:
        """Adds an expression to the function, under the current label."""

    @abc.abstractmethod
    def name_sizes(self, vector: Tensor) -> list[Size]:
        """Names the elements, none negative, of an int64 vector computed at run time."""

    def read_count(self, vector: Tensor) -> Size:
        """As `name_sizes`, for one size to which a tensor is about to be cut."""
        return self.name_sizes(vector)[0]

    def measure(self, name: str, tensor: Tensor, axis: int) -> None:  # noqa: B027
        """From here on, a size is read from this dimension, unless the host's types name it."""

    @abc.abstractmethod
    def retyped(self, tensor: Tensor, shape: Shape) -> Tensor:
        """The tensor under a shape that it has in fact."""

    @abc.abstractmethod
    def open(self) -> None:
        """Starts a block."""

    @abc.abstractmethod
    def close(self, results: Sequence[Tensor]) -> Any:
        """Ends the innermost block, and returns its body."""

    @abc.abstractmethod
    def choose(self, test: Any, sides: Sequence[Block], types: Sequence[Type]) -> list[Tensor]:
        """TVM's own `if`."""

    @abc.abstractmethod
    def hold(
        self,
        name: str,
        operands: list[Any],
        block: Block,
        types: Sequence[Type],
        settings: Mapping[str, Any],
    ) -> list[Tensor]:
        """The results of a call that holds a block."""


def check_dtype(dtype: str) -> None:
    if dtype not in DTYPES:
        raise Unsupported(f"tensors of type {dtype.replace('object', 'string')} are not supported")


class BranchesDiffer(Unsupported):
    """In rank or dtype, so that no type describes the result."""


def _common_type(a: Tensor, b: Tensor) -> Type:
    if (a.rank, a.dtype) != (b.rank, b.dtype):
        raise BranchesDiffer(f"its branches give {a} and {b}")
    return a.dtype, [m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)]
