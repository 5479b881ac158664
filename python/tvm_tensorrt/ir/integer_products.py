"""How a product of bytes is computed exactly where its sums arrive as float32."""

import numpy as np

_EXACT = 2**24 // 255  # the total of the weights' magnitudes for which float32 holds every sum


def exact_parts(
    depth: int, weights: np.ndarray | None, zero: np.ndarray | None, each: int = 1
) -> list[tuple[int, int]] | None:
    """Ranges of the summed axis, as start and count, over which no sum is rounded.

    ``weights`` are bytes with that axis second, and ``zero`` their zero points, if both are known.
    An index of the axis stands for ``each`` terms. None if even one index is too much.
    """
    if depth * each * 255 <= _EXACT:
        return [(0, depth)]
    if weights is None or zero is None:
        totals = np.arange(depth + 1)[None] * each * 255
    else:
        # The kernel multiplies signed bytes, and the zero points follow as a term of their own.
        shift = 128 * (weights.dtype == np.uint8)
        sizes = np.abs(weights.astype("int16") - shift).reshape(len(weights), depth, -1)
        sizes += np.abs(zero.astype("int16") - shift).max()
        totals = np.pad(sizes.sum(2, "int32").cumsum(1, "int32"), [(0, 0), (1, 0)])
    step = depth
    while True:
        edges = [*range(0, depth, step), depth]
        if np.diff(totals[:, edges]).max() <= _EXACT:
            return [(start, min(step, depth - start)) for start in edges[:-1]]
        if step == 1:
            return None
        step = -(-step // 32) * 16 if step > 32 else step // 2
