"""Layers that move elements without changing them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...ir import shapes, sizes
from ...ir.folding import foldable
from ...ir.sizes import Dim, Shape, Size
from ...ir.tensor import Tensor, constant, size_vector
from .casting import BYTES, cast, moves_values, narrowed, signed_floats, widened
from .tensor import add_layer


def permutation_of(x: Tensor) -> list[int] | None:
    """The order of axes, if a transpose made ``x``."""
    layer = x.made_by("shuffle")
    plain = layer and len(layer.inputs) == len(layer.attrs) == 1
    return layer.attrs.get("first_transpose") if layer and plain else None


def before_reshape(x: Tensor) -> Tensor:
    """What was reshaped into ``x``, or else ``x``."""
    layer = x.made_by("shuffle")
    return layer.inputs[0] if layer and layer.attrs.keys() <= {"reshape"} else x


def before_broadcast(x: Tensor) -> Tensor:
    """What was repeated into ``x``, or else ``x``."""
    return before_broadcast(x.layer.inputs[0]) if x.layer and x.layer.broadcasts else x


@moves_values
def reshape_layer(x: Tensor, shape: Sequence[Size]) -> Tensor:
    x = before_reshape(x)
    if shape == x.shape:
        return x
    if sum(isinstance(size, Dim) for size in shape) > 1:
        return add_layer("shuffle", [x, size_vector(shape)], x.dtype, shape)
    spelled = [-1 if isinstance(size, Dim) else size for size in shape]
    return add_layer("shuffle", [x], x.dtype, shape, reshape=spelled)


def with_rank(x: Tensor, rank: int) -> Tensor:
    """``x`` with leading dimensions of 1."""
    return x.reshape((1,) * (rank - x.rank) + x.shape) if x.rank < rank else x


@moves_values
def transpose_layer(x: Tensor, axes: list[int]) -> Tensor:
    if earlier := permutation_of(x):
        x, axes = x.layer.inputs[0], [earlier[axis] for axis in axes]
    if axes == sorted(axes):
        return x
    return add_layer("shuffle", [x], x.dtype, [x.shape[i] for i in axes], first_transpose=axes)


@moves_values
def window(
    x: Tensor,
    start: Sequence[Size],
    size: Sequence[Size],
    stride: Sequence[Size] | None = None,
    mode: str = "strict_bounds",
    fill: Tensor | None = None,
) -> Tensor:
    """TensorRT's slice: element ``i`` is ``x[start + i * stride]``. ``mode`` rules the outside."""
    stride = stride or [1] * x.rank
    if tuple(size) == x.shape and all(a == 0 for a in start) and all(s == 1 for s in stride):
        return x
    static = not sizes.symbols([*start, *stride])
    if x.data is not None and mode == "strict_bounds" and static and foldable(tuple(size), x):
        ranges: Iterable[Any] = zip(start, size, stride, strict=True)
        picks = [first + np.arange(count) * step for first, count, step in ranges]
        return constant(x.data[np.ix_(*picks)], x.dtype)
    if x.dtype in BYTES:
        return narrowed(window(widened(x), start, size, stride, mode, fill), x.dtype)
    for own in x.shape if mode not in ("fill", "strict_bounds") else ():
        shapes.require_elements(own, size)
    inputs: list[Tensor | None] = [x]
    attrs: dict[str, Any] = {}
    for name, values in {"start": start, "size": size, "stride": stride}.items():
        inputs.append(size_vector(values) if sizes.symbols(values) else None)
        if inputs[-1] is None:
            attrs[name] = list(values)
    inputs.append(fill and cast(fill, x.dtype))
    while inputs[-1] is None:
        inputs.pop()
    return add_layer("slice", inputs, x.dtype, size, mode=mode, **attrs)


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = tuple(shape)
    if foldable(shape, x):
        return constant(np.broadcast_to(x.data, shape), x.dtype)  # type: ignore[arg-type]
    x = with_rank(x, len(shape))
    stride: list[Size] = []
    for own, full in zip(x.shape, shape, strict=True):
        shapes.require_broadcast(own, full)
        stride.append(1 if own == full else sizes.less(1, own))
    result = window(x, [0] * x.rank, shape, stride)
    if result.layer and result.layer.inputs[0] is x:
        result.layer.broadcasts = True
    return result


def concatenation_layer(*parts: Tensor, shape: Sequence[Size], axis: int) -> Tensor:
    wide = [widened(part) for part in parts]
    result = add_layer("concatenation", wide, wide[0].dtype, shape, axis=axis)
    return narrowed(result, parts[0].dtype)


def as_indices(indices: Tensor) -> Tensor:
    return indices if indices.dtype in ("int32", "int64") else cast(indices, "int32")


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """``numpy.take`` for indices that are in range and not negative."""
    axis = x.axis(axis)
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    if x.data is not None and indices.is_constant and foldable(shape, x, indices):
        return constant(np.take(x.data, np.asarray(indices.data, "int64"), axis), x.dtype)
    return gather_layer(x, indices, axis, shape, "default")


def gather_layer(x: Tensor, indices: Tensor, axis: int, shape: Shape, mode: str) -> Tensor:
    shapes.require_elements(x.shape[axis], shape)
    table = x.dtype in BYTES and x.is_constant  # stays a byte for each element in the plan
    wide = signed_floats(x) if table else widened(x)
    result = add_layer(
        "gather", [wide, as_indices(indices)], wide.dtype, shape,
        mode=mode, axis=axis, elementwise_dims=0,
    )  # fmt: skip
    if table:
        result = cast(result + 128 * (x.dtype == "uint8"), "int32")
    return narrowed(result, x.dtype)


def arange(count: Size) -> Tensor:
    """0, 1, ... below ``count``, as int32."""
    if isinstance(count, int) and foldable((count,)):
        return constant(np.arange(count), "int32")
    return counting(count)


def counting(count: Size) -> Tensor:
    """An `arange` that the engine computes, however short it is."""
    inputs = [size_vector([count]), constant(0, "int32"), constant([1], "int32")]
    return add_layer("fill", inputs, "int32", [count], operation="linspace")


def shuffled_like(x: Tensor, like: Tensor) -> Tensor:
    """``x`` under the reshape or transpose that made ``like``."""
    order = permutation_of(like)
    return x.transpose(order) if order else x.reshape(like.shape)
