"""Non-maximum suppression, as a loop whose steps each keep a box of every image and class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..ir import sizes
from ..ir.conditions import require
from ..ir.sizes import LARGEST, Size
from ..ir.tensor import Tensor, constant, current
from . import padded
from .primitives import arange, concat, equal, full, maximum, minimum, stack, where, while_loop
from .selection import true_places


class Rivals(NamedTuple):
    """The box that was just kept against all boxes. Each broadcasts to (image, class, box)."""

    overlap: Tensor  # intersection over union, which is 0 or NaN for a box with no area
    threshold: Tensor
    scores: Tensor
    labels: list[tuple[Tensor, Tensor]]  # for each column after the fourth: its own, and theirs


Suppresses = Callable[[Rivals], Tensor]


def _with_areas(boxes: Tensor, centred: bool) -> Tensor:
    """Each box as its two lower edges, its two upper edges, its area and its labels."""
    first, second = boxes.narrow(2, 0, 2), boxes.narrow(2, 2, 2)
    if centred:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = minimum(first, second), maximum(first, second)
    height, width = ((high - low).narrow(2, side, 1) for side in (0, 1))
    labels = boxes.narrow(2, 4, boxes.shape[2] - 4)
    return concat([low, high, height * width, labels], 2)


def _overlaps(chosen: list[Tensor], others: list[Tensor]) -> Tensor:
    height, width = (
        maximum(
            minimum(chosen[2 + side], others[2 + side]) - maximum(chosen[side], others[side]), 0
        )
        for side in (0, 1)
    )
    shared = height * width
    return shared / (chosen[4] + others[4] - shared)


def _greedy(
    suppresses: Suppresses,
    room: Size,
    boxes: Tensor,
    scores: Tensor,
    candidates: Tensor,
    limit: Tensor,
    threshold: Tensor,
) -> Tensor:
    (batch, classes, count), columns = scores.shape, range(boxes.shape[2])  # type: ignore[arg-type]
    planes = [boxes.transpose((0, 2, 1)).narrow(1, k, 1) for k in columns]
    numbers, slots = (arange(n).cast("int32") for n in (count, room))
    scores = where(scores.isnan(), -np.inf, scores)

    def goes_on(step: Tensor, alive: Tensor) -> Tensor:
        left = alive.cast("int32").max(range(3), keep=False)
        return (left > 0) & (step < limit)

    def body(_: Tensor, step: Tensor, alive: Tensor, kept: Tensor) -> list[Tensor]:
        best = where(alive, scores, -np.inf).max([2])
        tied = alive & equal(scores, best)
        pick = where(tied, numbers, LARGEST).min([2])
        found = pick < LARGEST
        places = where(found, pick, 0)
        places = places.broadcast_to((batch, classes, len(columns)))
        box = boxes.gather_elements(places, 1)
        own = [box.narrow(2, k, 1) for k in columns]
        labels = list(zip(own[5:], planes[5:], strict=True))
        near = suppresses(Rivals(_overlaps(own, planes), threshold, scores, labels))
        # Not by negating: TVM would turn the comparison round, which a NaN fails too.
        alive = where(near | equal(numbers, pick), False, alive)
        kept = where(equal(slots, step) & found, pick, kept)
        return [goes_on(step + 1, alive), step + 1, alive, kept]

    zero, none = constant(0, "int32"), full((batch, classes, room), -1, "int32")
    return while_loop(body, [goes_on(zero, candidates), zero, candidates, none])[3]


def kept_boxes(
    boxes: Tensor,
    scores: Tensor,
    candidates: Tensor,
    most: Tensor,
    threshold: Tensor,
    suppresses: Suppresses,
    centred: bool = False,
) -> Tensor:
    """For each image and class, the numbers of up to ``most`` boxes, best first, and then -1."""
    shape = scores.shape
    candidates = padded.with_a_row(padded.filled(candidates, False), 2)
    batch, _, count = candidates.shape

    # No class can keep more than this. One box beyond max_detections shows that it was too low.
    cap = padded.counts().max_detections
    bound = min(padded.ceiling(most), LARGEST if cap is None else cap + 1)
    room = padded.capped(count, max(bound, 1))
    operands = [
        padded.fitted(padded.whole(boxes.widened()), (batch, count, boxes.shape[2])),
        padded.fitted(padded.whole(scores.widened()), candidates.shape),
        candidates,
        most.clip(0, bound).cast("int32"),
        threshold.widened(),
    ]
    (kept,) = current().composite(
        "non_max_suppression",
        operands,
        lambda boxes, *rest: [_greedy(suppresses, room, _with_areas(boxes, centred), *rest)],
    )
    return padded.padded(kept.cast("int64"), (*shape[:2], room))


def as_rows(kept: Tensor) -> Tensor:
    """The result of `kept_boxes` as one row of image, class and box for each box."""
    kept = padded.whole(kept)
    _, classes, room = kept.shape
    kept = kept.flatten()
    places = true_places(kept >= 0)
    if (cap := padded.counts().max_detections) is not None:
        message = f"raise max_detections (--max-detections): more than {cap} boxes are kept"
        require(places.shape[0], None, cap, message)
        places = places.narrow(0, 0, sizes.minimum(places.shape[0], cap))
    rows, width = places / room, sizes.maximum(classes, 1)
    return stack([rows / width, rows % width, kept.take(places, 0)], 1)
