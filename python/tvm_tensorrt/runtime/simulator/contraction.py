"""Matrix products."""

import numpy as np

from .reader import Layer, computes


@computes("MATRIX_MULTIPLY", "IMatrixMultiplyLayer")
def _matrix_multiply(layer: Layer, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    op0, op1 = layer.op0, layer.op1
    a = a[..., None, :] if op0 == "VECTOR" else a.mT if op0 == "TRANSPOSE" else a
    b = b[..., None] if op1 == "VECTOR" else b.mT if op1 == "TRANSPOSE" else b
    if a.ndim > 2 and a.size and all(size == 1 for size in b.shape[:-2]):
        # A dense layer: one large product is quicker than one for each batch.
        y = a.reshape(-1, a.shape[-1]) @ b.reshape(b.shape[-2:])
        y = y.reshape(*a.shape[:-1], b.shape[-1])
    else:
        y = _for_blas(a) @ _for_blas(b)
    return y.squeeze(tuple(axis for axis, op in ((-2, op0), (-1, op1)) if op == "VECTOR"))


def _for_blas(x: np.ndarray) -> np.ndarray:
    """NumPy multiplies by a slow loop where neither rows nor columns are dense."""
    strides = x.strides[-2:]
    return x if min(strides) == x.itemsize else np.ascontiguousarray(x)


@computes("EINSUM", "IEinsumLayer")
def _einsum(layer: Layer, *operands: np.ndarray) -> np.ndarray:
    return np.einsum(layer.equation, *operands, optimize=True)
