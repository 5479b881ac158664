"""The operators that the pass writes in primitives, each with the meaning of TVM's CPU kernel.

Where TVM leaves the end of a result unwritten, it is 0 here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir.sizes import LARGEST, Size, product
from ...ir.tensor import Tensor, constant
from ...operators import padded, selection, suppression
from ...operators.movement import rows_at
from ...operators.primitives import arange, argsort, concat, equal, full, maximum, stack, where
from ..lowerings.arguments import size_list
from ..lowerings.reduction import returned
from ..lowerings.registry import LOWERINGS, Lowering

Definition = Callable[..., Any]


def _argwhere(x: Tensor) -> Tensor:
    """To Relay, NaN is 0."""
    mask = (x < 0) | (x > 0) if x.is_float else x
    return selection.nonzero(mask).transpose((1, 0)).cast("int32")


def _relax_unique(
    x: Tensor, arg1: int, arg2: int, arg3: int, arg4: int, arg5: int | None = None
) -> list[Tensor]:
    """NumPy's. The arguments say whether to sort, which results to add, and along which axis."""
    if arg5 is None:
        x = x.flatten()
    axis, keys = x.axis(arg5 or 0), x
    if x.is_float and x.rank == 1:  # all NaNs are one value, which comes after infinity
        is_nan = x.isnan()
        parts = [where(is_nan, np.inf, x), is_nan.cast(x.dtype)]
        keys = stack(parts, 1)
    firsts, inverse, counts = selection.distinct(keys, axis, bool(arg1))
    extras = [y for y, wanted in ((firsts, arg2), (inverse, arg3), (counts, arg4)) if wanted]
    return [x.take(firsts, axis), *extras]


def _relay_unique(x: Tensor, sorted: bool, return_counts: bool) -> list[Tensor]:
    """Each result is as long as the input, and one of them says how much of the others counts."""

    def at_full_length(y: Tensor, value: Size = 0) -> Tensor:
        return padded.padded(padded.filled(y, constant(value, y.dtype)), x.shape)

    firsts, inverse, counts = selection.distinct(x, 0, bool(sorted))
    numbers = [at_full_length(firsts, x.shape[0]), inverse, constant(firsts.shape, "int64")]
    numbers += [at_full_length(counts)] if return_counts else []
    values = at_full_length(x.take(firsts, 0))
    return [values, *(y.cast("int32") for y in numbers)]


def _moved_up(rows: Tensor, chosen: Tensor, blank: int = -1) -> tuple[Tensor, Tensor]:
    """Each image's chosen rows and then blank ones, and how many it has chosen."""
    order, total = padded.true_first(chosen)
    is_chosen = (arange(rows.shape[1]) < total).unsqueeze(2)
    return where(is_chosen, rows_at(rows, order), blank), total


def _as_count(total: Tensor, most: Size, dtype: str) -> Tensor:
    """A single image's total becomes a count, so that a slice up to it is padded."""
    if product(total.shape) == 1:
        count = padded.counted(total, padded.counts().room(most))
        total = constant(count, "int64").reshape(total.shape)
    return total.cast(dtype)


def _valid_counts(
    data: Tensor, score_threshold: Tensor | float, id_index: int, score_index: int
) -> list[Tensor]:
    if isinstance(score_threshold, Tensor):
        score_threshold = score_threshold.cast(data.dtype)
    valid = data.at(2, score_index) > score_threshold
    if id_index >= 0:
        valid = valid & (data.at(2, id_index) >= 0)
    places = arange(data.shape[1]).cast("int32").along(1, 3)
    places, total = _moved_up(places.broadcast_to((*valid.shape, 1)), valid)
    total = _as_count(total.squeeze(1), data.shape[1], "int32")
    return [total, _moved_up(data, valid)[0], places.at(2, 0)]


def _is_among(kept: Tensor, count: Size) -> Tensor:
    """For each image, whether each of its boxes is named in ``kept``, where -1 names none."""
    batch, room = kept.shape
    targets = where(kept < 0, arange(room) + count, kept)
    marks = full((batch, count + room), 0, "int64").scatter_elements(targets, kept + 1, 1, "update")
    return marks.narrow(1, 0, count) > 0


def _suppress_rows(
    data: Tensor,
    valid_count: Tensor,
    indices: Tensor,
    most: Tensor,
    threshold: Tensor,
    force_suppress: bool,
    top_k: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    return_indices: bool,
    invalid_to_bottom: bool,
    in_relax: bool = False,
) -> list[Tensor]:
    """Sorts each image's valid rows by score, and blanks those that it drops.

    A row whose score is not above 0 suppresses none. Relax drops it, and Relay does so only once
    ``most`` are kept. In Relay, a threshold of 0 or less turns all that off, and a negative class
    or index marks a row as blank.
    """

    def suppresses(rivals: suppression.Rivals) -> Tensor:
        near = (rivals.overlap >= rivals.threshold) | (rivals.threshold <= 0)
        for own, theirs in rivals.labels:
            near = near if in_relax else near & (own >= 0)
            near = near if force_suppress else near & equal(own, theirs)
        return near

    count, places = data.shape[1], arange(data.shape[1])
    threshold = threshold.reshape(()).cast(data.dtype)
    most = most.reshape(()).cast("int64")
    most, switch = where(most < 0, LARGEST, most), constant(1) if in_relax else threshold
    is_on, is_off = switch > 0, switch <= 0
    valid = places < valid_count.cast("int64").along(0, 2)
    keys = where(valid, data.at(2, score_index), -np.inf)
    order = where(is_on, argsort(keys, descending=True), places)
    rows = rows_at(data, order)
    scores, valid = (
        rows.at(2, score_index),
        valid & ((places < (top_k if top_k > 0 else count)) | is_off),
    )

    labels = rows.narrow(2, max(id_index, 0), int(id_index >= 0))
    boxes = concat([rows.narrow(2, coord_start, 4), labels], 2)
    ranked, candidates = (y.unsqueeze(1) for y in (scores, valid & (scores > 0) & is_on))
    kept = suppression.kept_boxes(boxes, ranked, candidates, most, threshold, suppresses)
    kept = kept.squeeze(1)
    has_room = (kept >= 0).cast("int64").sum([1]) < most
    stays = _is_among(kept, count)
    stays = stays if in_relax else stays | (valid & (((scores <= 0) & has_room) | is_off))

    def filled(marks: Tensor) -> Tensor:
        return stays if in_relax else stays & (marks >= 0)

    if return_indices:
        named = indices.gather_elements(order, 1)
        named, total = _moved_up(named.unsqueeze(2), filled(named))
        return [named.at(2, 0), _as_count(total, count, "int32")]
    if invalid_to_bottom:
        return [_moved_up(rows, filled(rows.at(2, 0)))[0]]
    return [where(stays.unsqueeze(2), rows, -1)]


def _relax_suppress_rows(
    *operands: Tensor, max_output_size: int, iou_threshold: float, **attrs: Any
) -> list[Tensor]:
    if attrs["soft_nms_sigma"] > 0:
        raise Unsupported("it is a soft suppression")
    limits = constant(max_output_size or -1), constant(iou_threshold, "float32")
    return Lowering.of(_suppress_rows)(*operands, *limits, **attrs, in_relax=True)


def _suppress_classes(
    boxes: Tensor, scores: Tensor, most: Tensor, limits: Any, output_format: str, trims: bool
) -> list[Tensor]:
    """Unlike ONNX's: an overlap equal to the limit suppresses, but only boxes that score above 0.

    A limit of 0 or less keeps no box, and nor is one kept that scores -1 or less.
    """
    batch, classes, count = scores.shape
    overlap, threshold = (y.reshape(()).cast(scores.dtype) for y in limits)
    kept = suppression.kept_boxes(
        boxes, scores, (scores > maximum(threshold, -1)) & (overlap > 0), most, overlap,
        lambda rivals: (rivals.overlap >= rivals.threshold) & (rivals.scores > 0),
    )  # fmt: skip
    if output_format == "onnx":
        rows = suppression.as_rows(kept)
        total = constant(rows.shape[:1], "int64")
        if not trims:
            rows = padded.padded(padded.filled(rows, 0), (batch * classes * count, 3))
        return [rows, total]

    def listed(*columns: Tensor) -> tuple[Tensor, Tensor]:
        rows = stack([y.broadcast_to(kept.shape) for y in columns], 3)
        rows = rows.reshape((batch, classes * kept.shape[2], len(columns)))
        rows, total = _moved_up(rows, (kept >= 0).reshape(rows.shape[:2]), 0)
        return padded.padded(padded.filled(rows, 0), (batch, classes * count, len(columns))), total

    pairs, total = listed(arange(classes).along(1, 3), kept)
    best = padded.with_a_row(scores, 2).gather_elements(maximum(kept, 0), 2)
    total = _as_count(total.squeeze(1), classes * kept.shape[2], "int64")
    return [pairs, listed(best)[0].at(2, 0), total]


def _relay_all_classes(
    boxes: Tensor, scores: Tensor, most: Tensor, *rest: Tensor, output_format: str
) -> list[Tensor]:
    most = most.reshape(()).cast("int64")
    most = where(most > 0, most, LARGEST)
    return _suppress_classes(boxes, scores, most, rest, output_format, trims=False)


def _relax_all_classes(
    boxes: Tensor, scores: Tensor, most: Tensor, *rest: Tensor, output_format: str
) -> list[Tensor]:
    """Relax ignores a number of boxes that is no constant."""
    most = constant(most.data.item() if most.is_constant else LARGEST, "int64")
    return _suppress_classes(boxes, scores, most, rest, output_format, trims=True)


# By TVM's own name, since the generations' namesakes differ. Each starts the pass.
SELECTIONS: dict[str, Definition] = {
    "argwhere": _argwhere,
    "unique": _relay_unique,
    "vision.get_valid_counts": _valid_counts,
    "vision.non_max_suppression": _suppress_rows,
    "vision.all_class_non_max_suppression": _relay_all_classes,
    "relax.nonzero": selection.nonzero,
    "relax.unique": _relax_unique,
    "relax.vision.get_valid_counts": _valid_counts,
    "relax.vision.non_max_suppression": _relax_suppress_rows,
    "relax.vision.all_class_non_max_suppression": _relax_all_classes,
}


def _top_k(
    x: Tensor, k: Tensor | Size, axis: int, ret_type: str, dtype: str, largest: bool
) -> list[Tensor]:
    axis, (k,) = x.axis(axis), size_list(k, "k")
    k = x.shape[axis] if isinstance(k, int) and k < 1 else k
    values, indices = selection.top_k(x, constant(k, "int64"), axis, largest)
    return returned(ret_type, values, indices.cast(dtype))


def _trim(x: Tensor, shape: Tensor) -> Tensor:
    if x.shape != tuple(size_list(shape, "shape")):
        raise Unsupported("it cuts a result to its size")
    return x


# By kind, for padded operands. Their layers may hold loops, or are no primitives.
ON_PADDED: dict[str, Definition] = {
    "topk": _top_k,
    "tensorrt.trim": _trim,
    # These lowerings are themselves written in primitives.
    **{kind: LOWERINGS[kind] for kind in ("argsort", "sort", "vision.roi_align")},
}
