"""Attention and its cache."""

import numpy as np

from .reader import Layer, computes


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


@computes("ATTENTION_OUTPUT")
def _attended(layer: Layer, result: np.ndarray) -> np.ndarray:
    return result


@computes("KV_CACHE_UPDATE")
def _update(layer: Layer, cache: np.ndarray, update: np.ndarray, starts: np.ndarray) -> np.ndarray:
    result = cache.copy()
    for rows, new, start in zip(result, update, starts, strict=True):
        rows[:, np.arange(new.shape[1]) + start] = new
    return result
