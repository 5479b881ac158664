"""Matrix products, and attention with its cache."""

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


@computes("ATTENTION_INPUT", "IAttentionInputLayer")
def _attention(layer: Layer, query: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """TensorRT's attention is two layers with a hidden tensor between them. This does the work."""
    key, value = (x.repeat(query.shape[1] // x.shape[1], 1) for x in others[:2])
    scores = query @ key.mT
    for mask in others[2:]:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    corner = getattr(layer.attention, "causal_kind", None)  # which TensorRT 10 lacks
    if layer.attention.causal if corner is None else corner.name != "NONE":
        rows, columns = scores.shape[2:]
        reach = columns - rows if corner is not None and corner.name == "LOWER_RIGHT" else 0
        scores[..., ~np.tri(rows, columns, reach, bool)] = -np.inf
    powers = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
    return powers / powers.sum(3, keepdims=True) @ value


@computes("KV_CACHE_UPDATE")
def _update(layer: Layer, cache: np.ndarray, update: np.ndarray, starts: np.ndarray) -> np.ndarray:
    result = cache.copy()
    for rows, new, start in zip(result, update, starts, strict=True):
        rows[:, np.arange(new.shape[1]) + start] = new
    return result
