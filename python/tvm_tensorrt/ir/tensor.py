"""The one tensor type that operators, converters and lowerings are written with."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from .context import setting
from .graph import numpy_dtype
from .program import type_text
from .shapes import normalize_axis
from .sizes import Dim, Real, Shape, Size

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = (*FLOATS, *INTEGERS, "bool")

_builder: contextvars.ContextVar[Any] = contextvars.ContextVar("builder", default=None)


def current() -> Any:
    """What this thread's operations build: TVM's operators inside `building`, and else layers."""
    if (builder := _builder.get()) is not None:
        return builder
    from ..compiler.lowerings.primitives import LAYERS  # which is itself written with tensors

    return LAYERS


def building(builder: Any) -> contextlib.AbstractContextManager:
    """With None, layers are built again."""
    return setting(_builder, builder)


@functools.cache
def _primitive(name: str) -> Callable[..., Tensor]:
    from ..operators import primitives  # which are themselves written with tensors

    return getattr(primitives, name)


def _method(name: str, *first: str) -> Callable[..., Tensor]:
    return lambda *args, **keywords: _primitive(name)(*first, *args, **keywords)


def _operator(name: str, swap: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    return lambda a, b: _primitive("binary")(name, *((b, a) if swap else (a, b)))


@dataclass(eq=False, repr=False)
class Tensor:
    """A type, and where the values come from: ``data``, an expression of TVM's, or a layer.

    ``data`` is known while compiling. It holds numbers, or sizes where it is computed from shapes.
    Among the sizes of a float tensor there may be fractions, and `Real`s.
    """

    dtype: str
    shape: Shape
    data: Any = None
    expr: Any = None
    checked: int = 0  # a bit for each condition whose check the expression depends on
    wide: Tensor | None = None  # the same whole numbers in a type that TensorRT has
    layer: Any = field(default=None, kw_only=True)
    narrowed_to: str = field(default="", kw_only=True)  # the type of bytes that it is known to fit
    name: str = field(default="", kw_only=True)  # a weight's own, from the model

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_constant(self) -> bool:
        return self.data is not None and self.data.dtype != object

    @property
    def is_symbolic(self) -> bool:
        return self.data is not None and self.data.dtype == object

    def axis(self, axis: int) -> int:
        """An axis that may count from the end, counted from the start."""
        return normalize_axis(axis, self.rank)

    def shape_with(self, axis: int, size: Size) -> Shape:
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    def is_all(self, value: float) -> bool:
        """Whether this is a constant with that value everywhere."""
        return self.is_constant and bool(np.all(self.data == value))

    def made_by(self, kind: str, **attrs: Any) -> Any:
        """The layer that made this tensor, if it has this kind and these attributes."""
        layer = self.layer
        if layer and layer.kind == kind and all(layer.attrs.get(k) == v for k, v in attrs.items()):
            return layer
        return None

    def __repr__(self) -> str:
        return type_text(self.dtype, self.shape)

    # The functions of operators/primitives that work on one tensor are its methods too.
    cast, widened, clip, round = map(_method, ("cast", "widened", "clip", "round_half_even"))
    abs, ceil, floor, isnan = (_method("unary", f) for f in ("abs", "ceil", "floor", "isnan"))
    exp, log, sqrt, tanh = (_method("unary", f) for f in ("exp", "log", "sqrt", "tanh"))
    sum, mean, max, min = (_method("reduce", f) for f in ("sum", "mean", "max", "min"))
    reshape, flatten, along = map(_method, ("reshape", "flatten", "along"))
    squeeze, unsqueeze, broadcast_to = map(_method, ("squeeze", "unsqueeze", "broadcast_to"))
    transpose, move_axis, flip = map(_method, ("transpose", "move_axis", "flip"))
    narrow, at, take, pad = map(_method, ("narrow", "at", "take", "pad"))
    gather_elements, scatter_elements = map(_method, ("gather_elements", "scatter_elements"))

    __matmul__ = _method("matmul")
    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)  # toward zero
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", swap=True)
    __mod__, __pow__ = _operator("floor_mod"), _operator("power")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __xor__ = _operator("logical_xor")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods above


Operand: TypeAlias = Tensor | Dim | float


def limits(dtype: str) -> tuple[Any, Any]:
    """The least and the greatest finite value of a type."""
    if dtype == "bool":
        return 0, 1
    number, info = (float, ml_dtypes.finfo) if "float" in dtype else (int, ml_dtypes.iinfo)
    return number(info(numpy_dtype(dtype)).min), number(info(numpy_dtype(dtype)).max)


def extreme(dtype: str, largest: bool) -> Any:
    """As `limits`, with infinities for floats."""
    return ((-np.inf, np.inf) if "float" in dtype else limits(dtype))[bool(largest)]


def constant(value: Any, dtype: str | None = None, name: str = "") -> Tensor:
    """A tensor of numbers or sizes. An array of the right dtype is not copied."""
    array = np.asarray(value)
    dtype = dtype or ("int64" if array.dtype == object else array.dtype.name)
    if array.dtype != object or not any(isinstance(item, Dim | Real) for item in array.flat):
        with np.errstate(all="ignore"):
            array = array.astype(numpy_dtype(dtype), copy=False)
    return Tensor(dtype, array.shape, array, name=name)


def size_vector(sizes: Iterable[Size]) -> Tensor:
    return constant(np.array(list(sizes), dtype=object), "int64")
