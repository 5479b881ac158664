"""Sizes that depend on data.

They are [padded inside the engine](control-flow.md#sizes-that-depend-on-data).
"""

from ...errors import Unsupported
from ...ir.tensor import Tensor
from .registry import register_lowering


@register_lowering(
    "argwhere", "nonzero", "unique", "vision.all_class_non_max_suppression",
    "vision.get_valid_counts", "vision.non_max_suppression",
)  # fmt: skip
def selection(*inputs: Tensor, soft_nms_sigma: float = 0) -> Tensor:
    """No ``soft_nms_sigma``."""
    if soft_nms_sigma > 0:
        raise Unsupported("it is a soft suppression, which lowers scores as it goes")
    # compiler/padding has replaced each one that it can.
    raise Unsupported("how much it selects depends on data, and it cannot be padded here")
