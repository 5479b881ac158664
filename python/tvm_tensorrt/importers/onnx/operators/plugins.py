"""The plug-ins of TensorRT in which detectors end. Their results have a fixed number of rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....errors import Unsupported
from ....ir.conditions import at_most, require_equal, require_same_shape
from ....ir.graph import LARGEST_K
from ....ir.sizes import product
from ....ir.tensor import Tensor, constant
from ....operators import primitives as op
from ....operators import selection, suppression
from ....operators.movement import rows_at
from ..node import Node, converts

_MOST_CANDIDATES = 5000  # of an image, as in NVIDIA's source; its README still says 4,096


def _setting(node: Node, name: str, default: Any = None, least: float = -1) -> Any:
    """Exporters write a number as it is, in a list or in a tensor."""
    given = node[name] if default is None else node.get(name, default)
    values = np.ravel(given.data if isinstance(given, Tensor) else given)
    if values.size != 1 or values.dtype.kind not in "biuf" or not values[0] >= least:
        raise Unsupported(f"its {name} must be one number, of at least {least}")
    return type(least if default is None else default)(values[0])


def _inputs(node: Node, boxes: Tensor, scores: Tensor, background: int) -> tuple[Tensor, Tensor]:
    """In float32, the boxes by image, box and class or 1, and the scores without the background."""
    node.ignore("plugin_version", "plugin_namespace")
    boxes = boxes.unsqueeze(2) if boxes.rank == 3 else boxes
    scores = scores.squeeze(3) if scores.shape[3:] == (1,) else scores
    if (boxes.rank, scores.rank) != (4, 3) or not (boxes.is_float and scores.is_float):
        raise Unsupported(f"its boxes {boxes} do not go with its scores {scores}")
    classes = 1 if boxes.shape[2] == 1 else scores.shape[2]
    require_same_shape(boxes.shape, (*scores.shape[:2], classes, 4))
    scores = scores.cast("float32")
    if background >= 0:
        scores = op.where(op.equal(op.arange(scores.shape[2]), background), -np.inf, scores)
    return boxes.cast("float32"), scores


def _best(scores: Tensor, passes: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Up to `most` scores along the last axis, with their places. Any that fail become -inf."""
    scores, axis, size = op.where(passes, scores, -np.inf), scores.rank - 1, scores.shape[-1]
    if isinstance(size, int) and 0 < size <= most:
        return scores, op.broadcast_to(op.arange(size), scores.shape)
    if not at_most(most, size):
        scores = op.concat([scores, op.full((*scores.shape[:-1], most), -np.inf, "float32")], axis)
    parts: list[tuple[Tensor, Tensor]] = []
    for start in range(0, most, LARGEST_K):  # more at once would take a sort of all the scores
        if parts:
            gone = op.full(parts[-1][1].shape, -np.inf, "float32")
            scores = scores.scatter_elements(parts[-1][1], gone, axis, "update")
        count = constant(min(most - start, LARGEST_K), "int64")
        parts.append(selection.top_k(scores, count, axis, True))
    values, places = (op.concat(list(side), axis) for side in zip(*parts, strict=True))
    return values, op.minimum(places, size - 1)


def _boxes_at(boxes: Tensor, places: Tensor, classes: Tensor) -> Tensor:
    batch, count, each, _ = boxes.shape
    flat = boxes.reshape((batch, count * each, 4))
    return rows_at(flat, places if each == 1 else places * each + classes)


def _halves(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return boxes.narrow(2, 0, 2), boxes.narrow(2, 2, 2)


def _ordered(boxes: Tensor) -> Tensor:
    return op.concat([op.minimum(*_halves(boxes)), op.maximum(*_halves(boxes))], 2)


def _detections(
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor,
    most: int,
    threshold: float,
    overlap: Callable[[suppression.Rivals], Tensor],
    is_agnostic: bool = False,
) -> tuple[Tensor, ...]:
    """Which rows are filled and how many, then their boxes, scores and classes, best first.

    Each candidate is a box with one class. Its labels are that class and its edges.
    """

    def suppresses(pair: suppression.Rivals) -> Tensor:
        near = overlap(pair) > pair.threshold
        return near if is_agnostic else near & op.equal(*pair.labels[0])

    edges, row = _ordered(boxes), scores.unsqueeze(1)
    labelled = op.concat([edges, op.unsqueeze(classes.cast("float32"), 2), edges], 2)
    limits = constant(most, "int64"), constant(threshold, "float32")
    kept = op.squeeze(suppression.kept_boxes(labelled, row, row > -np.inf, *limits, suppresses), 1)
    kept = kept.pad([(0, 0), (0, most - kept.shape[1])], value=-1)
    filled, places = kept >= 0, op.maximum(kept, 0)
    boxes = op.where(filled.unsqueeze(2), rows_at(boxes, places), 0)
    count = op.reduce("sum", filled.cast("int32"), [1])
    return filled, count, boxes, *(x.gather_elements(places, 1) for x in (scores, classes))


@converts("EfficientNMS_TRT")
@converts("EfficientNMS_TRT", domain="TRT")
def _efficient(
    node: Node, boxes: Tensor, scores: Tensor, anchors: Tensor | None = None
) -> tuple[Tensor, ...]:
    dtype, coding = boxes.dtype, _setting(node, "box_coding", 0, 0)
    if coding > 1:
        raise Unsupported(f"its box_coding is {coding}, not 0 for corners or 1 for centres")
    boxes, scores = _inputs(node, boxes, scores, _setting(node, "background_class", -1))
    least = _setting(node, "score_threshold", 0.5, 0)
    if takes_logits := _setting(node, "score_activation", 0, 0):
        least = -(2.0**15) if not least else math.log(least / (1 - least)) if least < 1 else np.inf
    batch, count, each = scores.shape
    scores = scores.reshape((batch, count * each))
    scores, pairs = _best(scores, scores >= least, _MOST_CANDIDATES)
    places, classes = pairs / each, pairs % each
    boxes = _boxes_at(boxes, places, classes)
    if anchors is not None:
        require_same_shape(anchors.shape[1:], (count, 4))
        anchors = rows_at(op.broadcast_to(anchors.cast("float32"), (batch, count, 4)), places)
    if coding:
        centre, size = _halves(boxes)
        if anchors is not None:
            origin, scale = _halves(anchors)
            centre, size = centre * scale + origin, scale * op.unary("exp", size)
        boxes = op.concat([centre - size * 0.5, centre + size * 0.5], 2)
    elif anchors is not None:
        boxes = _ordered(boxes) + _ordered(anchors)
    # An overlap that equals the threshold suppresses too.
    below = np.nextafter(np.float32(_setting(node, "iou_threshold", 0.5, 0)), np.float32(0))
    filled, found, boxes, scores, classes = _detections(
        boxes, scores, classes, _setting(node, "max_output_boxes", 100, 1), float(below),
        lambda pair: pair.overlap, _setting(node, "class_agnostic", 0, 0),
    )  # fmt: skip
    scores = op.where(filled, op.unary("sigmoid", scores) if takes_logits else scores, 0)
    classes = op.where(filled, classes.cast("int32"), 0)
    return found, boxes.cast(dtype), scores.cast(dtype), classes


def _pixel_overlap(pair: suppression.Rivals, border: int) -> Tensor:
    """A box includes the pixels at both its edges. With Caffe's border, so does an overlap."""
    shared = own = other = constant(1, "float32")
    for lows, highs in (pair.labels[1::2], pair.labels[2::2]):
        side = op.minimum(*highs) - op.maximum(*lows)
        shared = shared * op.where(side < 0, 0, side + border)
        own, other = own * (highs[0] - lows[0] + 1), other * (highs[1] - lows[1] + 1)
    return shared / (own + other - shared)


@converts("BatchedNMS_TRT", "BatchedNMSDynamic_TRT")
@converts("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", domain="TRT")
def _batched(node: Node, boxes: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
    node.ignore("scoreBits")  # it only lets the plug-in's sort be less exact
    dtype = boxes.dtype
    boxes, scores = _inputs(node, boxes, scores, _setting(node, "backgroundLabelId"))
    batch, _, each = scores.shape
    require_equal(each, _setting(node, "numClasses"))
    require_equal(boxes.shape[2], 1 if _setting(node, "shareLocation") else each)
    scores = scores.move_axis(2, 1)
    passes = scores > _setting(node, "scoreThreshold", least=-np.inf)
    scores, places = _best(scores, passes, _setting(node, "topK", least=1))
    classes = op.broadcast_to(op.along(op.arange(each), 1, 3), places.shape)
    flat = batch, product(places.shape[1:])
    scores, places, classes = (x.reshape(flat) for x in (scores, places, classes))
    is_normalized, border = _setting(node, "isNormalized", 1), _setting(node, "caffeSemantics", 1)
    filled, found, boxes, scores, classes = _detections(
        _boxes_at(boxes, places, classes), scores, classes,
        _setting(node, "keepTopK", least=1), _setting(node, "iouThreshold", least=0.0),
        lambda pair: pair.overlap if is_normalized else _pixel_overlap(pair, min(border, 1)),
    )  # fmt: skip
    if _setting(node, "clipBoxes", 1) and is_normalized:
        boxes = boxes.clip(0, 1)
    results = boxes, op.where(filled, scores, 0), op.where(filled, classes, -1)
    found = found if "Dynamic" in node.op else found.squeeze(1)
    return found, *(x.cast(dtype) for x in results)
