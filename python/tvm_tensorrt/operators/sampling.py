"""Sampling an image at computed places."""

from ..errors import Unsupported
from ..ir.sizes import Size, product
from ..ir.tensor import Tensor, constant
from .primitives import full, maximum, minimum, where
from .resize import cubic


def grid_sample(x: Tensor, grid: Tensor, mode: str, padding: str, corners: bool) -> Tensor:
    """The grid's last axis has each place's coordinates, from -1 to 1, and innermost first."""
    mode = mode.removeprefix("bi")
    if not x.is_float and mode != "nearest":
        raise Unsupported(f"it interpolates {x.dtype}")
    batch, channels, *sizes = x.shape
    count = product(grid.shape[1:-1])
    points = grid.widened().reshape((batch, 1, count, len(sizes)))
    # The taps of all spatial axes are crossed along axis 1.
    offsets, weights = constant([[[0]]], "int64"), constant([[[1]]], points.dtype)
    for index, size in enumerate(sizes):
        coordinate = points.at(-1, len(sizes) - 1 - index)
        taps, shares = _taps(coordinate, size, mode, padding, corners)
        shape = (batch, offsets.shape[1] * taps.shape[1], count)
        offsets = ((offsets * size).unsqueeze(2) + taps.unsqueeze(1)).reshape(shape)
        weights = (weights.unsqueeze(2) * shares.unsqueeze(1)).reshape(shape)
    total = offsets.shape[1] * count
    offsets = offsets.reshape((batch, 1, total)).broadcast_to((batch, channels, total))
    values = x.reshape((batch, channels, product(sizes))).gather_elements(offsets, 2)
    values = values.widened().reshape((batch, channels, *weights.shape[1:]))
    result = (values * weights.cast(values.dtype).unsqueeze(1)).sum([2])
    return result.cast(x.dtype).reshape((batch, channels, *grid.shape[1:-1]))


def _taps(
    coordinate: Tensor, size: Size, mode: str, padding: str, corners: bool
) -> tuple[Tensor, Tensor]:
    """The indices that contribute along one axis, and their weights."""
    length = constant(size, coordinate.dtype)
    places = (coordinate + 1) / 2 * (length - 1) if corners else ((coordinate + 1) * length - 1) / 2
    low, high = (length * 0, length - 1) if corners else (length * 0 - 0.5, length - 0.5)
    if mode == "nearest":
        taps = (_reflect(places, low, high) if padding == "reflection" else places).round()
        weights = full(taps.shape, 1, taps.dtype)
    else:
        steps = [[0], [1]] if mode == "linear" else [[-1], [0], [1], [2]]
        taps = places.floor() + constant(steps, places.dtype)
        distance = (taps - places).abs()
        weights = 1 - distance if mode == "linear" else cubic(distance, -0.75)
    if padding == "zeros":
        weights = where((taps >= 0) & (taps < length), weights, 0)
    elif padding == "reflection" and mode != "nearest":
        taps = _reflect(taps, low, high) + 0.25
    # A NaN or an infinity in the grid must not become an index outside the image.
    return taps.clip(0, length - 1).cast("int64").clip(0, size - 1), weights


def _reflect(places: Tensor, low: Tensor, high: Tensor) -> Tensor:
    period = maximum((high - low) * 2, 1)
    shifted = places - low
    folded = shifted - (shifted / period).floor() * period
    return minimum(folded, period - folded) + low
