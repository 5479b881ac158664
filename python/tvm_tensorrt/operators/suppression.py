"""Non-maximum suppression, as a loop whose steps each keep many boxes of every image and class.

A step takes a block of the best boxes that are left, and decides among them by a matrix of their
overlaps, as Cluster-NMS does. It keeps at least `_CHAIN` boxes or uses up the block, so 100 of
8,400 take at most 16 steps with a block of `_BLOCK`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..ir import sizes
from ..ir.conditions import require
from ..ir.sizes import LARGEST, Size
from ..ir.tensor import Tensor, constant, current, limits
from . import padded
from .primitives import arange, concat, equal, full, maximum, minimum, stack, where, while_loop
from .selection import top_k, true_places

_CHAIN = 10
_BLOCK = 1280
_PAIRS = 2**23  # of all images and classes, beyond which a block is smaller


class Rivals(NamedTuple):
    """Boxes that may be kept against others. Each broadcasts to (image, class, other, box)."""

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


def _rows(table: Tensor, places: Tensor) -> Tensor:
    """Each image's boxes at (image, class, place)."""
    batch, classes, count = places.shape
    inside = places.clip(0, table.shape[1] - 1)  # which spares the loop a check of its indices
    flat = inside.reshape((batch, classes * count, 1))
    rows = table.gather_elements(flat.broadcast_to(flat.shape_with(2, table.shape[2])), 1)
    return rows.reshape((*places.shape, table.shape[2]))


def _greedy(
    suppresses: Suppresses,
    room: Size,
    boxes: Tensor,
    scores: Tensor,
    candidates: Tensor,
    limit: Tensor,
    threshold: Tensor,
) -> Tensor:
    (batch, classes, count), most = scores.shape, int(sizes.bounds(room)[1])
    usual = [
        n if isinstance(n, int) else m for n, m in zip(scores.shape, (1, 80, 8400), strict=True)
    ]
    lanes = max(usual[0] * usual[1], 1)
    block = min(max(math.isqrt(_PAIRS // lanes), 128), _BLOCK, usual[2])
    boxes_in_all = lanes * usual[2]
    each = min(max(2 * _PAIRS // boxes_in_all, 16), 128, block, most)  # kept in one step
    each = max(min(each, LARGEST // boxes_in_all), 1)  # a tensor can hold no more
    numbers, slots, ranks = (arange(n).cast("int32") for n in (count, room, each))
    scores = maximum(where(scores.isnan(), -np.inf, scores), limits(scores.dtype)[0])

    def near(kept: Tensor, others: Tensor, their_scores: Tensor) -> Tensor:
        own, theirs = (
            [x.at(3, k).unsqueeze(axis) for k in range(boxes.shape[2])]  # type: ignore[arg-type]
            for x, axis in ((kept, 2), (others, 3))
        )
        labels = list(zip(own[5:], theirs[5:], strict=True))
        return suppresses(
            Rivals(_overlaps(own, theirs), threshold, their_scores.unsqueeze(3), labels)
        )

    def body(_: Tensor, total: Tensor, alive: Tensor, kept: Tensor) -> list[Tensor]:
        keys = where(alive, scores, -np.inf)
        if not isinstance(count, int):  # a block of unknown size would take TensorRT long to build
            keys = keys.pad([(0, 0), (0, 0), (0, block)], value=-np.inf)
        best, order = top_k(keys, constant(block, "int64"), 2, True)
        rows, live = _rows(boxes, order), best > -np.inf
        places = where(live, arange(block).cast("int32"), block)
        earlier = places.unsqueeze(2) < places.unsqueeze(3)
        beaten = near(rows, rows, best) & earlier
        # Whatever two rounds in a row agree on, from the best box on, is final.
        before = stays = live
        for _round in range(min(2 * _CHAIN, 2 * most, block)):
            # Not by negating: TVM would turn the comparison round, which a NaN fails too.
            before, stays = (
                stays,
                where((beaten & stays.unsqueeze(2)).max([3], keep=False), False, live),
            )
        stays = stays & (places < where(before ^ stays, places, block).min([2]))
        rank = (earlier & stays.unsqueeze(2)).cast("int32").sum([3], keep=False)
        is_at = equal(where(stays, rank, -1).unsqueeze(2), ranks.unsqueeze(1))
        picks = where(is_at, order.cast("int32").unsqueeze(2), -1).max([3], keep=False)
        picks = where(ranks < limit - total, picks, -1)

        ahead = slots - total
        fresh = picks.gather_elements(ahead.clip(0, each - 1), 2)
        kept = where((ahead >= 0) & (ahead < each), fresh, kept)
        total = total + (picks >= 0).cast("int32").sum([2])
        gone = near(_rows(boxes, picks), boxes.unsqueeze(1), scores)
        gone = (gone | equal(numbers.unsqueeze(1), picks.unsqueeze(2))) & (picks >= 0).unsqueeze(2)
        return state(total, where(gone.max([3], keep=False), False, alive), kept)

    def state(total: Tensor, alive: Tensor, kept: Tensor) -> list[Tensor]:
        alive = alive & (total < limit)
        return [alive.cast("int32").max(range(3), keep=False) > 0, total, alive, kept]

    zeros, none = full((batch, classes, 1), 0, "int32"), full((batch, classes, room), -1, "int32")
    first = state(zeros, candidates, none)
    return (body(*first) if count == block and most <= _CHAIN else while_loop(body, first))[3]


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
