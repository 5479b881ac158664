"""Operators that only rearrange or mark elements."""

from collections.abc import Sequence

from ..ir.sizes import Size, product
from ..ir.tensor import Operand, Tensor
from .primitives import arange, checked, equal, where


def depth_to_space(x: Tensor, block: int, depth_first: bool) -> Tensor:
    """Of NCHW images. With ``depth_first``, a channel's number starts with its place in a block."""
    n, c, h, w = x.shape
    c //= block**2
    split = (n, block, block, c, h, w) if depth_first else (n, c, block, block, h, w)
    order = (0, 3, 4, 1, 5, 2) if depth_first else (0, 1, 4, 2, 5, 3)
    x = x.reshape(split).transpose(order)
    return x.reshape((n, c, h * block, w * block))


def space_to_depth(x: Tensor, block: int, depth_first: bool) -> Tensor:
    n, c, h, w = x.shape
    x = x.reshape((n, c, h // block, block, w // block, block))
    x = x.transpose((0, 3, 5, 1, 2, 4) if depth_first else (0, 1, 3, 5, 2, 4))
    return x.reshape((n, c * block**2, h // block, w // block))


def one_hot(indices: Tensor, depth: Size, axis: int, on: Operand, off: Operand) -> Tensor:
    """An index outside the depth marks nothing."""
    indices = indices.cast("int64").unsqueeze(axis)
    classes = arange(depth).along(axis, indices.rank)
    return where(equal(indices, classes), on, off)


def triangle(rows: Size, columns: Size, k: Operand, upper: bool) -> Tensor:
    """True on diagonal ``k`` and above it, or on it and below."""
    k = k.reshape(()).cast("int64") if isinstance(k, Tensor) else k
    diagonal = arange(rows).unsqueeze(1) + k
    places = arange(columns)
    return places > diagonal - 1 if upper else places < diagonal + 1


def triangular(x: Tensor, k: Operand = 0, upper: bool = True) -> Tensor:
    """Matrices with zeros outside their `triangle`."""
    return x if 0 in x.shape else where(triangle(x.shape[-2], x.shape[-1], k, upper), x, 0)


def rows_at(x: Tensor, places: Tensor) -> Tensor:
    """Of (image, row, column), each image's rows at its own places."""
    return x.gather_elements(places.unsqueeze(2).broadcast_to((*places.shape, x.shape[2])), 1)


def reverse_sequence(x: Tensor, lengths: Tensor, time: int, batch: int) -> Tensor:
    """The start of each sequence, of that length, in reverse."""
    steps = arange(x.shape[time]).along(time, x.rank)
    lengths = lengths.cast("int64").along(batch, x.rank)
    places = where(steps < lengths, lengths - 1 - steps, steps)
    places = checked(places, x.shape[time])
    return x.gather_elements(places.broadcast_to(x.shape), time)


def eye(rows: Size, columns: Size, k: Size, result_dtype: str) -> Tensor:
    """Ones on diagonal ``k``."""
    return equal(arange(rows).unsqueeze(1) + k, arange(columns)).cast(result_dtype)


def flat_places(x: Tensor, coordinates: Sequence[Tensor], batch: int = 0) -> tuple[Tensor, Tensor]:
    """``x`` with its indexed axes merged into the first, and the places along that one.

    There are indices, in range, for each axis after the ``batch`` ones that they share with ``x``.
    """
    like, end = coordinates[0], batch + len(coordinates)
    shape = x.shape[:batch] + (1,) * (like.rank - batch) * bool(batch)
    places = arange(product(shape)).cast(like.dtype).reshape(shape)
    for size, indices in zip(x.shape[batch:end], coordinates, strict=True):
        places = places * size + indices
    return x.reshape((product(x.shape[:end]), *x.shape[end:])), places


def scatter_nd(x: Tensor, coordinates: Sequence[Tensor], updates: Tensor, how: str) -> Tensor:
    """``x[coordinates] = updates``, or combined as in `scatter_elements`."""
    rows, places = flat_places(x, coordinates)
    shape = (product(places.shape), product(rows.shape[1:]))
    places = places.reshape((shape[0], 1)).broadcast_to(shape)
    rows = rows.reshape((rows.shape[0], shape[1]))
    return rows.scatter_elements(places, updates.reshape(shape), 0, how).reshape(x.shape)
