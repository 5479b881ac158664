"""The narrow types, and how weights are rounded to them."""

import ml_dtypes
import numpy as np

from ...ir.graph import numpy_dtype

DTYPES = {"int8": "int8", "fp8": "float8_e4m3fn", "int4": "int4"}
LARGEST = {"int8": 127.0, "fp8": 448.0}
BLOCKS = (128, 64)  # the sizes that every TensorRT takes for int4
HALF = np.finfo("float16")


def block_size(length: int) -> int | None:
    """With a single block, TensorRT would expand the weights before the product."""
    return next((size for size in BLOCKS if length % size == 0 and length > size), None)


def as_scale(values: np.ndarray | float, precision: str, dtype: str) -> np.ndarray:
    """Positive numbers that stay the same in fp16, to which mixed precision converts them."""
    # Room above an fp8 range costs no digits.
    least = HALF.tiny if precision == "fp8" else HALF.smallest_subnormal
    narrow = ml_dtypes.bfloat16 if dtype == "bfloat16" else np.float16
    return np.asarray(np.maximum(values, least)).astype(narrow).astype(numpy_dtype(dtype))


def quantize(
    weights: np.ndarray, axis: int, precision: str, dtype: str = "float32"
) -> tuple[np.ndarray, np.ndarray]:
    """The narrow values, and a scale for each output channel, which lie along `axis`.

    For int4 the weights are a matrix, and each channel has a scale for each block of its inputs.
    """
    weights = np.asarray(weights, "float32")
    if precision == "int4":
        rows = np.moveaxis(weights, axis, 0)
        blocks = rows.reshape(len(rows), -1, block_size(rows.shape[1]) or 1)
        # The smallest scale at which no value is more than half a step from one of -8 to 7.
        scale = as_scale(np.maximum(blocks.max(2) / 7.5, blocks.min(2) / -8.5), precision, dtype)
        steps = np.rint(blocks / scale.astype("float32")[..., None]).clip(-8, 7).reshape(rows.shape)
        values, scale = (np.moveaxis(x, 0, axis) for x in (steps.astype("int8"), scale))
    else:
        others = tuple(i for i in range(weights.ndim) if i != axis)
        largest = LARGEST[precision]
        scale = as_scale(np.abs(weights).max(others) / largest, precision, dtype)
        values = (weights / np.expand_dims(scale.astype("float32"), others)).clip(-largest, largest)
        values = np.rint(values) if precision == "int8" else values
    return values.astype(numpy_dtype(DTYPES[precision]), order="C"), np.ascontiguousarray(scale)


def rounded(rows: np.ndarray, precision: str) -> np.ndarray:
    """A matrix with a row for each output channel, as quantizing it leaves it."""
    values, scale = quantize(rows, 0, precision)
    scale = scale.reshape(len(rows), -1)
    return values.astype("float32") * scale.repeat(rows.shape[1] // scale.shape[1], 1)
