"""A small network for every layer kind and attribute, with a result that owes TensorRT nothing."""

from tests.drivers.cases import attending, computing, control, edges, moving, packed, pointwise  # noqa: F401
from tests.drivers.cases.registry import CASES, Case

__all__ = ["CASES", "Case"]
