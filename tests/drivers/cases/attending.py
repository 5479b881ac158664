"""Attention and its cache."""

import numpy as np

from .registry import case


@case("plain", "masked", "causal", "lower_right", "unknown")
def attention(c, form):
    query, key, value = c.random(2, 4, 3, 8), c.random(2, 2, 5, 8), c.random(2, 2, 5, 8)
    late = form in ("lower_right", "unknown")
    causal, mask = late or form == "causal", c.random(2, 1, 3, 5) * (form == "masked")
    if causal:
        mask = np.where(np.arange(5) <= np.arange(3)[:, None] + 2 * late, mask, -np.inf)
    powers = np.exp(np.einsum("bhld,bhkd->bhlk", query, key[:, [0, 0, 1, 1]]) + mask)
    shares = powers / powers.sum(3, keepdims=True)
    y = np.einsum("bhlk,bhkd->bhld", shares, value[:, [0, 0, 1, 1]])
    operands = [query, key, value] + [mask] * (form == "masked")
    inputs = [c.given(x, (0, 2) if form == "unknown" else ()) for x in operands]
    c.layer("attention", inputs, c.types[inputs[0]]["shape"], causal=causal, lower_right=late)
    return y


@case("known", "unknown")
def kv_cache_update(c, batch):
    cache, update, starts = c.random(2, 2, 6, 4), c.random(2, 2, 2, 4), np.int32([4, 1])
    y = cache.copy()
    y[0, :, 4:6], y[1, :, 1:3] = update
    inputs = [c.given(x, [0] * (batch == "unknown")) for x in (cache, update, starts)]
    c.layer("kv_cache_update", inputs, c.types[inputs[0]]["shape"], mode="linear")
    return y
