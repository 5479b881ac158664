"""Arithmetic, comparisons, logic and casts."""

import functools
import math

import numpy as np

from ...errors import Unsupported
from ...ir import folding
from ...ir.shapes import broadcast
from ...ir.tensor import Operand, Tensor, constant, limits
from ...operators import primitives
from ..layers.arithmetic import activation, elementwise, select, unary
from ..layers.casting import BYTES, HALVES, cast, narrowed
from ..layers.quantized import fits
from .registry import register_lowering, register_lowerings

_BINARY = "add subtract divide floor_divide maximum minimum equal greater less"
_UNARY = "abs acos acosh asin asinh atan atanh cos cosh erf exp log negative sign sin sinh sqrt tan"


def _primitive(name: str, *operands: Tensor) -> Tensor:
    return (primitives.binary if len(operands) == 2 else primitives.unary)(name, *operands)


def _logic(name: str, a: Tensor, b: Tensor) -> Tensor:
    """On bool, and `and` with 255 or 65535, by which Relax's ONNX frontend casts."""
    for modulus in (2**8, 2**16):
        if name == "and" and a.dtype in ("int32", "int64") and not b.rank and b.is_all(modulus - 1):
            return a - a // modulus * modulus
    return elementwise(name, a, b)


for _name in f"{_BINARY} {_UNARY}".split():
    register_lowering(_name)(functools.partial(_primitive, _name))
for _name in ("floor", "ceil", "isnan", "isinf"):
    register_lowering(_name, precise=True)(functools.partial(_primitive, _name))
for _name in ("and", "or", "xor"):
    register_lowering(f"logical_{_name}", f"bitwise_{_name}")(functools.partial(_logic, _name))


@register_lowering("multiply")
def multiply(a: Tensor, b: Tensor) -> Tensor:
    result = a * b
    if a is b and result.layer and not result.layer.origin:
        result.layer.precise = True  # a square is how a variance overflows float16
    return result


@register_lowering("power", precise=True)
def power(x: Tensor, exponent: Tensor) -> Tensor:
    if exponent.is_constant and exponent.shape == (1,) * min(exponent.rank, x.rank):
        value = np.asarray(exponent.data).item()
        if value in (2, 3):
            return x * x if value == 2 else x * x * x
    return x**exponent


@register_lowering("log_add_exp", precise=True)
def log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    high = primitives.maximum(a, b)
    total = high + ((primitives.minimum(a, b) - high).exp() + 1).log()
    return select(unary("isinf", high), high, total)


@register_lowering("atan2", precise=True)
def atan2(y: Tensor, x: Tensor) -> Tensor:
    a, b = (z.widened().abs() for z in (y, x))
    angle = unary("atan", select(primitives.equal(a, b), (a > 0).cast("float32"), a / b))
    # The reciprocal tells -0 from 0.
    below, left = ((z < 0) | (1 / z.widened() < 0) for z in (y, x))
    angle = select(left, math.pi - angle, angle)
    return select(below, angle * -1, angle).cast(x.dtype)


@register_lowering("trunc", precise=True)
def trunc(x: Tensor) -> Tensor:
    if x.is_symbolic and (data := folding.elementwise("trunc", x.shape, x)) is not None:
        return constant(data, x.dtype)
    return select(x < 0, x.ceil(), x.floor()) if x.is_float else x


def _before_rounding(x: Tensor) -> Tensor:
    """Ahead of a rounding, TensorRT divides by a constant through its reciprocal. In a 16-bit float
    that often gives the next whole number, so such a division is done in float32 and narrowed.
    """
    source = layer.inputs[0] if (layer := x.made_by("cast")) else x
    division = source.made_by("elementwise", operation="div")
    if division and source.dtype in HALVES and division.inputs[1].is_constant:
        a, b = map(Tensor.widened, division.inputs)
        return (a / b).cast(source.dtype).cast(x.dtype)
    return x


@register_lowering("round", "tensorrt.round_even", precise=True)
def round_(x: Tensor, halves_to_even: bool = True) -> Tensor:
    if not x.is_float:
        return x
    if x.is_symbolic and not halves_to_even:  # as a size, this is far shorter than a selection
        above, below = (
            (((primitives.maximum(y, 0) * 2).floor() + 1) / 2).floor() for y in (x, unary("neg", x))
        )
        return above - below
    x = _before_rounding(x)
    return x.round() if halves_to_even else half_away(x)


def half_away(x: Tensor) -> Tensor:
    nearest = x.round()
    return select(primitives.equal((x - nearest).abs(), 0.5), x + unary("sign", x) * 0.5, nearest)


@register_lowering("mod", "trunc_mod", precise=True)
def mod(a: Tensor, b: Tensor) -> Tensor:
    """Of floats only by a constant power of two."""
    if a.is_float:
        if (data := folding.elementwise("mod", broadcast(a.shape, b.shape), a, b)) is not None:
            return constant(data, a.dtype)
        if b.is_constant and ((np.frexp(b.data)[0] == 0.5) & (b.data >= 1)).all():
            return a - trunc(a / b) * b
        raise Unsupported(
            "TensorRT has no exact remainder of floats",
            "write it as x - trunc(x / y) * y in the model, if that is exact enough",
        )
    return a - a / b * b


@register_lowering("less_equal")
def less_equal(a: Tensor, b: Tensor) -> Tensor:
    # Not the negation of "greater" for floats, where NaN compares false both ways.
    return (a < b) | primitives.equal(a, b) if a.is_float else unary("not", a > b)


@register_lowering("bitwise_not")
def bitwise_not(x: Tensor) -> Tensor:
    if x.dtype == "bool":
        return unary("not", x)
    return (255 if x.dtype == "uint8" else -1) - x


@register_lowering("clip")
def clip(x: Tensor, a_min: Operand, a_max: Operand) -> Tensor:
    if x.is_float and x.data is None:
        if isinstance(a_min, int | float) and isinstance(a_max, int | float):
            largest = limits(x.dtype)[1]
            if -largest <= a_min <= a_max <= largest:
                return activation("clip", x, a_min, a_max)
    elif not x.is_float and x.dtype != "bool":
        low, high = limits(x.dtype)
        a_min, a_max = (
            int(min(max(bound, low), high)) if isinstance(bound, int | float) else bound
            for bound in (a_min, a_max)
        )
    return primitives.maximum(primitives.minimum(x, a_max), a_min)


@register_lowering("cast")
def cast_(x: Tensor, dtype: str) -> Tensor:
    needs_no_wrapping = dtype in BYTES and x.dtype == "int32" and fits(x, dtype)
    return narrowed(x, dtype) if needs_no_wrapping else cast(x, dtype)


@register_lowering("annotation")
def annotation(*tensors: Tensor) -> list[Tensor]:
    """`stop_fusion`, `on_device` and other marks for TVM's passes. They compute nothing."""
    return list(tensors)


register_lowerings({
    "square": lambda x: multiply(x, x),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "ewise_fma": lambda a, b, c: a * b + c,
    "not_equal": lambda a, b: unary("not", primitives.equal(a, b)),
    "greater_equal": lambda a, b: less_equal(b, a),
    "logical_not": lambda x: unary("not", x),
    "where": lambda condition, a, b: select(condition, a, b),
    "cast_like": lambda x, like: cast(x, like.dtype),
    "copy": lambda x: x,
})  # fmt: skip
register_lowerings({
    "rsqrt": lambda x: unary("recip", x.sqrt()),
    "trunc_divide": lambda a, b: trunc(a / b),
    "floor_mod": lambda a, b: a - a // b * b,
    "isfinite": lambda x: unary("not", unary("isinf", x) | x.isnan()),
}, precise=True)  # fmt: skip
