"""Layers that make, move or pick elements without computing on them."""

from typing import Any

import numpy as np

from .reader import Layer, along, computes


@computes("CONSTANT", "IConstantLayer")
def _constant(layer: Layer) -> np.ndarray:
    return layer.array("weights", "values").reshape(layer.shape)


@computes("SHAPE")
def _shape(layer: Layer, x: np.ndarray) -> np.ndarray:
    return np.array(x.shape, np.int64)


@computes("CONCATENATION", "IConcatenationLayer")
def _concatenation(layer: Layer, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, layer.axis)


@computes("SHUFFLE", "IShuffleLayer")
def _shuffle(layer: Layer, x: np.ndarray, shape: np.ndarray | None = None) -> np.ndarray:
    x = x.transpose(layer.first_transpose[: x.ndim])
    sizes = layer.reshape_dims if shape is None else shape.tolist()
    if sizes is not None:
        if min(sizes, default=0) < -1:  # NumPy would infer any negative size
            raise ValueError(f"{sizes} is not a shape")
        copies = layer.zero_is_placeholder
        x = x.reshape([x.shape[i] if n == 0 and copies else n for i, n in enumerate(sizes)])
    return x.transpose(layer.second_transpose[: x.ndim])


def _slice_axis(
    x: np.ndarray, axis: int, window: tuple[int, int, int], mode: str, fill: Any
) -> np.ndarray:
    (start, size, stride), length = window, x.shape[axis]
    if size < 0:
        raise ValueError(f"the size on axis {axis} is {size}")
    last = start + (size - 1) * stride
    if size == 0 or (0 <= start < length and 0 <= last < length):
        if size == 0 or stride == 0:
            return x.take(np.full(size, start), axis)
        return x.swapaxes(0, axis)[start::stride][:size].swapaxes(0, axis)
    index = start + stride * np.arange(size)
    if mode == "FILL":
        inside = (index >= 0) & (index < length)
        result = np.full((*x.shape[:axis], size, *x.shape[axis + 1 :]), fill, x.dtype)
        result.swapaxes(0, axis)[inside] = x.swapaxes(0, axis)[index[inside]]
        return result
    if mode == "STRICT_BOUNDS" or length == 0:
        raise IndexError(f"indices {start} to {last} leave axis {axis}, of size {length}")
    if mode == "REFLECT":
        period = max(2 * length - 2, 1)
        index = np.minimum(index % period, -index % period)
    return x.take(index % length if mode == "WRAP" else index, axis, mode="clip")


@computes("SLICE", "ISliceLayer")
def _slice(layer: Layer, x: np.ndarray, *rest: Any) -> np.ndarray:
    starts, sizes, strides, axes = (
        rest[slot - 1].tolist() if layer.has_input(slot) else getattr(layer, attribute)
        for slot, attribute in ((1, "start"), (2, "shape"), (3, "stride"), (5, "axes"))
    )
    fill = rest[3].reshape(()) if len(rest) > 3 and rest[3] is not None else 0
    if min(sizes, default=1) == 0 and not axes:  # nothing is read, on any axis
        return np.empty(sizes, x.dtype)
    windows = zip(starts, sizes, strides, strict=True)
    for axis, window in zip(axes or range(x.ndim), windows, strict=True):
        x = _slice_axis(x, axis % x.ndim, window, layer.mode, fill)
    return x


@computes("FILL", "IFillLayer")
def _fill(layer: Layer, shape: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
    sizes = shape.tolist()
    if layer.operation == "LINSPACE":
        result = np.broadcast_to(alpha, sizes)
        for axis, (size, step) in enumerate(zip(sizes, beta, strict=True)):
            if step:
                result = result + along(np.arange(size) * step, axis, len(sizes))
        return result
    # The same numbers in every run, since an engine's kernel has no input that could change.
    generator, beta = np.random.default_rng(list(layer.name.encode())), beta.reshape(())
    if layer.operation == "RANDOM_UNIFORM":
        return alpha + (beta - alpha) * generator.random(sizes, np.float32)
    return alpha + beta * generator.standard_normal(sizes, np.float32)


def _positions(indices: np.ndarray, mode: str, axis: int, shared: int) -> list[np.ndarray]:
    """One index array for each leading axis of the data, in the ELEMENT and ND modes."""
    if mode == "ND":
        return [*np.indices(indices.shape[:-1], sparse=True)[:shared], *np.moveaxis(indices, -1, 0)]
    positions: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    positions[axis] = indices
    return positions


def _key(
    data: np.ndarray, first: int, positions: list[np.ndarray], dynamic: list[bool]
) -> tuple[Any, ...]:
    """Indexes the axes from `first` on. An engine would pass over a bad index in silence."""
    for axis, index in enumerate(positions, first):
        size = data.shape[axis]
        if (outside := index[(index < -size) | (index >= size)]).size:
            raise IndexError(f"index {outside[0]} is out of range for axis {axis}, of size {size}")
        if dynamic[axis] and (index < 0).any():
            raise IndexError(
                f"the negative index {index.min()} is undefined in TensorRT on axis {axis}, "
                f"whose size of {size} is not known to the builder"
            )
    return (slice(None),) * first + tuple(positions)


@computes("GATHER", "IGatherLayer")
def _gather(layer: Layer, data: np.ndarray, indices: np.ndarray) -> np.ndarray:
    mode, axis, shared = layer.mode, layer.axis, layer.num_elementwise_dims
    dynamic = [size < 0 for size in layer.input_shape]
    if mode != "DEFAULT":
        return data[_key(data, 0, _positions(indices, mode, axis, shared), dynamic)]
    key = _key(data, axis, [indices], dynamic)
    if not shared:
        return data[key]
    (count,) = np.broadcast_shapes(len(data), len(indices))
    shape = (count, *data.shape[1:axis], *indices.shape[1:], *data.shape[axis + 1 :])
    result = np.empty(shape, data.dtype)
    for i in range(count):
        result[i] = data[i % len(data)].take(key[-1][i % len(indices)], axis - 1)
    return result


@computes("SCATTER", "IScatterLayer")
def _scatter(
    layer: Layer, data: np.ndarray, indices: np.ndarray, updates: np.ndarray
) -> np.ndarray:
    result, positions = data.copy(), _positions(indices, layer.mode, layer.axis, 0)
    result[_key(data, 0, positions, [False] * data.ndim)] = updates
    return result
