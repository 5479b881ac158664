"""Primitives that rearrange elements."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...errors import Unsupported
from ...ir import folding, shapes
from ...ir.conditions import require
from ...ir.folding import foldable
from ...ir.shapes import normalize_axis
from ...ir.sizes import Shape, Size, is_static, product
from ...ir.tensor import Tensor, constant, current

agree, broadcast_shapes = shapes.common, shapes.broadcast


def assume(x: Tensor, shape: Shape) -> Tensor:
    """x under a shape that has been required of it."""
    return x if x.shape == shape else current().assume(x, shape)


def with_size(x: Tensor, axis: int, size: Size) -> Tensor:
    """x, which is required to have this size on that axis."""
    return assume(x, x.shape_with(x.axis(axis), agree(x.shape[axis], size)))


def with_shape(x: Tensor, shape: Shape) -> Tensor:
    """As `assume`, or a broadcast of unknown sizes, in a way that TensorRT too sees the shape."""
    return x if x.shape == shape else current().call("expand", [x], shape, x.dtype, shape=shape)


def conform(x: Tensor, shape: Shape) -> Tensor:
    """x, ready to broadcast against a shape. TVM takes no unknown size for one that may be 1."""
    if not current().infers_types:
        return x
    tail = shape[len(shape) - x.rank :]
    return with_shape(x, tuple(1 if m == 1 else n for m, n in zip(x.shape, tail, strict=True)))


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """One size may be -1."""
    shape = shapes.reshaped(x.shape, shape)
    if shape == x.shape:
        return x
    if x.data is not None and is_static(shape):
        return constant(x.data.reshape(shape), x.dtype, x.name)
    return current().call("reshape", [x], shape, x.dtype, source=x.shape, shape=shape)


def flatten(x: Tensor) -> Tensor:
    return reshape(x, [product(x.shape)])


def unsqueeze(x: Tensor, *axes: int) -> Tensor:
    rank = x.rank + len(axes)
    new = {normalize_axis(axis, rank) for axis in axes}
    sizes = iter(x.shape)
    return reshape(x, [1 if axis in new else next(sizes) for axis in range(rank)])


def squeeze(x: Tensor, *axes: int) -> Tensor:
    gone = {x.axis(axis) for axis in axes}
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, or a single value, shaped to broadcast along one axis of a tensor."""
    return reshape(
        vector, (product(vector.shape),) + (1,) * (rank - 1 - normalize_axis(axis, rank))
    )


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    axes = [x.axis(axis) for axis in axes]
    if sorted(axes) != list(range(x.rank)):
        raise Unsupported(f"{axes} is not a permutation of the axes of {x}")
    if axes == sorted(axes):
        return x
    if x.data is not None:
        return constant(x.data.transpose(axes), x.dtype, x.name)
    return current().call("transpose", [x], tuple(x.shape[i] for i in axes), x.dtype, axes=axes)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    axes = list(range(x.rank))
    axes.insert(x.axis(target), axes.pop(source))
    return transpose(x, axes)


def at(x: Tensor, axis: int, index: int) -> Tensor:
    """One slice along an axis, without that axis."""
    return squeeze(x.narrow(axis, index, 1), axis)


def flip(x: Tensor, axis: int) -> Tensor:
    return x.narrow(axis, x.shape[axis] - 1, x.shape[axis], -1)


def split(x: Tensor, axis: int, sizes: Sequence[Size]) -> list[Tensor]:
    require(sum(sizes) - x.shape[axis], 0, 0, f"parts of {sizes} do not add up to {x.shape[axis]}")
    starts = itertools.accumulate(sizes, initial=0)
    return [x.narrow(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Broadcasts both ways, as ONNX's Expand does."""
    shape = broadcast_shapes(x.shape, tuple(shape))
    if foldable(shape, x):
        return constant(np.broadcast_to(x.data, shape), x.dtype)  # type: ignore[arg-type]
    x = reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
    if x.shape == shape:
        return x
    # Relay would fold its own operator on a constant, however large the result.
    plain = is_static(x.shape + shape) and not x.is_constant
    return current().call("broadcast_to" if plain else "expand", [x], shape, x.dtype, shape=shape)


def full(shape: Sequence[Size], value: float | Size, dtype: str) -> Tensor:
    return broadcast_to(constant(value, dtype), shape)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    # Exporters write an empty list as a tensor of rank 1, whatever it is joined to.
    parts = [x for x in parts if x.shape != (0,)] or parts[:1]
    axis = parts[0].axis(axis)
    parts = [x for x in parts if x.shape[axis] != 0] or parts[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    if any((x.rank, x.dtype) != (first.rank, first.dtype) for x in parts):
        raise Unsupported(f"{parts} cannot be joined")
    shape = shapes.concatenated([x.shape for x in parts], axis)
    if arrays := folding.arrays(shape, *parts):
        return constant(np.concatenate(arrays, axis), first.dtype)
    if current().infers_types:
        parts = [assume(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in parts]
    return current().call("concat", parts, shape, first.dtype, axis=axis)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(x, axis) for x in parts], axis)


def tile(x: Tensor, repeats: Sequence[Size]) -> Tensor:
    shape = tuple(size * count for size, count in zip(x.shape, repeats, strict=True))
    if shape == x.shape:
        return x
    if foldable(shape, x) and is_static(repeats):
        return constant(np.tile(x.data, repeats), x.dtype)  # type: ignore[arg-type]
    if is_static((*shape, *repeats)) and not x.is_constant and "tile" in current().emitters:
        return current().call("tile", [x], shape, x.dtype, repeats=list(repeats))
    for axis, count in enumerate(repeats):
        x = repeat(x, axis, count, each=False)
    return x


def repeat(x: Tensor, axis: int, count: Size, each: bool = True) -> Tensor:
    """Along an axis, each slice so many times in a row, or else the whole of it."""
    if count == 1:
        return x
    spread = unsqueeze(x, axis + each)
    copies = broadcast_to(spread, spread.shape_with(axis + each, count))
    return reshape(copies, x.shape_with(axis, x.shape[axis] * count))
