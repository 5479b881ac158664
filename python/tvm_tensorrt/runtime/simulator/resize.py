"""The resize layer, one axis at a time."""

from collections.abc import Callable

import numpy as np

from .reader import Layer, along, computes

_ROUNDINGS: dict[str, Callable] = {
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "HALF_UP": lambda x: np.floor(x - 0.5) + 1,
    "HALF_DOWN": lambda x: np.ceil(x + 0.5) - 1,
}


def _coordinates(transformation: str, old: int, new: int) -> np.ndarray:
    """Where each output lies in the input, in the kernel's float32, which decides near-ties."""
    index = np.arange(new, dtype=np.float32)
    if transformation == "ALIGN_CORNERS":
        return index * (np.float32(old - 1) / np.float32(max(new - 1, 1)))
    step = np.float32(old) / np.float32(new)
    return index * step if transformation == "ASYMMETRIC" else (index + 0.5) * step - 0.5


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    """Keys' kernel, for distances up to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, far)


def _resize_axis(layer: Layer, x: np.ndarray, axis: int, new: int) -> np.ndarray:
    old, mode = x.shape[axis], layer.resize_mode
    if not old:
        raise ValueError(f"axis {axis} is empty, and cannot be resized to {new}")
    is_first = new == 1 and layer.selector_for_single_pixel == "UPPER"
    at = np.zeros(1) if is_first else _coordinates(layer.coordinate_transformation, old, new)
    if mode == "NEAREST":
        return x.take(_ROUNDINGS[layer.nearest_rounding](at).astype(np.intp), axis, mode="clip")
    offsets = np.arange(2) if mode == "LINEAR" else np.arange(-1, 3)
    indices = np.floor(at).astype(np.intp) + offsets[:, None]
    distances = np.abs(indices - at)
    weights = 1 - distances if mode == "LINEAR" else _cubic(distances, layer.cubic_coeff)
    if layer.exclude_outside:
        weights *= (indices >= 0) & (indices < old)
        weights /= weights.sum(0)
    result = np.zeros((*x.shape[:axis], new, *x.shape[axis + 1 :]), np.float32)
    for index, weight in zip(indices, weights.astype(np.float32), strict=True):
        result += x.take(index, axis, mode="clip") * along(weight, axis, x.ndim)
    return result


@computes("RESIZE", "IResizeLayer")
def _resize(layer: Layer, x: np.ndarray, shape: np.ndarray | None = None) -> np.ndarray:
    scales = layer.scales if shape is None else []
    sizes = [] if scales else layer.shape if shape is None else shape.tolist()
    if scales:
        sizes = (np.array(x.shape, np.float32) * np.array(scales, np.float32)).tolist()
        if any(size % 1 for size in sizes):
            # TensorRT's header says by the lengths, yet its kernels vary with the scales.
            raise ValueError(
                f"scales {scales} give no whole size, so where TensorRT samples is unknown"
            )
    if 0 in sizes:
        return np.empty([int(size) for size in sizes], x.dtype)
    for axis, (old, new) in enumerate(zip(x.shape, sizes, strict=True)):
        if old != new:
            x = _resize_axis(layer, x, axis, int(new))
    return x
