"""NonMaxSuppression."""

from ....errors import Unsupported
from ....ir.conditions import require_equal
from ....ir.tensor import Tensor, constant
from ....operators import suppression
from ....operators.primitives import full
from ..node import Node, converts


@converts("NonMaxSuppression")
def _suppress(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
) -> Tensor:
    centred = bool(node["center_point_box"])
    if (boxes.rank, scores.rank) != (3, 3):
        raise Unsupported(f"its boxes {boxes} and scores {scores} must have 3 axes")
    for given, wanted in zip(boxes.shape, (scores.shape[0], scores.shape[2], 4), strict=True):
        require_equal(given, wanted)
    most = constant(0, "int64") if most is None else most.reshape(())
    if 0 in scores.shape or (most.is_constant and most.data <= 0):
        return full((0, 3), 0, "int64")
    overlap = constant(0, "float32") if overlap is None else overlap.reshape(())
    if threshold is None:
        candidates = full(scores.shape, True, "bool")
    else:
        candidates = scores > threshold.reshape(())
    boxes = boxes.narrow(2, 0, 4)
    kept = suppression.kept_boxes(
        boxes,
        scores,
        candidates,
        most,
        overlap,
        lambda pair: pair.overlap > pair.threshold,
        centred,
    )
    return suppression.as_rows(kept)
