"""Primitive operators on tensors. Each works out its result's type, and folds what it can."""

from .elementwise import (
    binary,
    cast,
    clip,
    equal,
    maximum,
    minimum,
    round_half_even,
    unary,
    where,
    widened,
)
from .indexing import (
    arange,
    checked,
    gather_elements,
    narrow,
    pad,
    scatter_elements,
    sizes_of,
    slices,
    take,
    wrapped,
)
from .layout import (
    along,
    axis_of,
    broadcast_shapes,
    broadcast_to,
    concat,
    full,
    move_axis,
    reshape,
    squeeze,
    stack,
    tile,
    transpose,
    unsqueeze,
)
from .reductions import arg_reduce, argsort, matmul, reduce, same_type, sortable

__all__ = [
    "along", "arange", "arg_reduce", "argsort",
    "axis_of", "binary", "broadcast_shapes", "broadcast_to",
    "cast", "checked", "clip", "concat",
    "equal", "full", "gather_elements", "matmul", "maximum", "minimum",
    "move_axis", "narrow", "pad", "reduce", "reshape", "round_half_even", "same_type",
    "scatter_elements", "sizes_of", "slices", "sortable",
    "squeeze", "stack", "take", "tile", "transpose",
    "unary", "unsqueeze", "where", "widened", "wrapped",
]  # fmt: skip
