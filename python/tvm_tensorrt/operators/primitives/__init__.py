"""Primitive operators on tensors. Each works out its result's type, and folds what it can.

Most are also methods of `Tensor`: ``x.cast("int64").reshape(())``.
"""

# ruff: noqa: F401, I001
from .control import Uneven, scan, while_loop
from .elementwise import (
    binary, cast, clip, equal, float_step, maximum, minimum, round_half_even, unary,
    unchanged, where, widened, with_sign_of,
)  # fmt: skip
from .indexing import (
    arange, checked, gather_elements, look_up, narrow, pad, scatter_elements, sizes_of, slices,
    take, wrapped,
)  # fmt: skip
from .layout import (
    agree, along, assume, at, broadcast_shapes, broadcast_to, concat, conform, flatten, flip, full,
    move_axis, repeat, reshape, split, squeeze, stack, tile, transpose, unsqueeze, with_shape,
    with_size,
)  # fmt: skip
from .reductions import arg_reduce, argsort, matmul, reduce, same_type, sortable
