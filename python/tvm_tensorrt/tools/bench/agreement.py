"""Whether two ways of running a model give the same outputs."""

import numpy as np

# Of a value's scale. Each side rounds in its own way, through every layer.
TOLERANCES = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 5e-2, "bf16": 0.15}


def why_blank(reference: np.ndarray, made_up: bool = False) -> str:
    """Why agreeing with this output says nothing of what computed it, or ""."""
    if not reference.size:
        return "is empty"
    values = reference.astype(np.float64)
    values = values[np.isfinite(values)]
    if not values.size:
        return "has no finite value"
    is_saturated = made_up and reference.dtype.kind not in "biu" and values.size > 1
    if not values.any() or (is_saturated and values.min() == values.max()):
        return f"is {values[0] + 0:g} throughout"
    return ""
