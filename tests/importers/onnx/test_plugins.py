"""TensorRT's plug-ins for suppression, against their documented steps in NumPy."""

import numpy as np
import pytest

from tests.harness import assert_close, offloaded
from tests.importers.onnx.models import Graph
from tvm_tensorrt import load_model
from tvm_tensorrt.errors import ModelError
from tvm_tensorrt.hosts import api

pytestmark = pytest.mark.usefixtures("simulate")

EFFICIENT = {"score_threshold": 0.25, "iou_threshold": 0.5, "max_output_boxes": 12}
BATCHED = {
    "shareLocation": 1, "backgroundLabelId": -1, "numClasses": 3, "topK": 9, "keepTopK": 9,
    "scoreThreshold": 0.25, "iouThreshold": 0.3,
}  # fmt: skip


def sample(*shape, steps=8):
    """In steps, so that scores tie, and many scores and overlaps equal their thresholds."""
    return np.random.default_rng(shape).integers(0, steps, shape).astype("float32") / steps


def ordered(boxes):
    return np.sort(boxes.reshape(*boxes.shape[:-1], 2, 2), -2).reshape(boxes.shape)


def overlap(a, b, pixel=0, border=0):
    a, b = ordered(a), ordered(b)
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = np.where(sides < 0, 0, sides + border).prod()
    return shared and shared / (sum((x[2:] - x[:2] + pixel).prod() for x in (a, b)) - shared)


def greedy(boxes, scores, pairs, most, suppresses, blank):
    """One image's results. `pairs` are the candidates' boxes and classes, best first."""
    kept = []
    for box, label in pairs:
        own = boxes[box, label % boxes.shape[1]], scores[box, label], label
        if len(kept) < most and not any(suppresses(other, own) for other in kept):
            kept.append(own)
    return [len(kept)], *zip(*kept, *[([0] * 4, 0, blank)] * (most - len(kept)), strict=True)


def stacked(images, classes):
    return list(map(np.array, zip(*images, strict=True), ("int32", "float32", "float32", classes)))


def efficient(boxes, scores, anchors=None, **given):
    boxes = boxes.reshape(*scores.shape[:2], -1, 4)
    if given.get("box_coding"):
        centre, size = boxes[..., :2], boxes[..., 2:]
        if anchors is not None:
            origin, scale = anchors[:, :, None, :2], anchors[:, :, None, 2:]
            centre, size = centre * scale + origin, np.exp(size) * scale
        boxes = np.concatenate([centre - size / 2, centre + size / 2], -1)
    elif anchors is not None:
        boxes = ordered(boxes) + ordered(anchors)[:, :, None]
    scores = 1 / (1 + np.exp(-scores)) if given.get("score_activation") else scores

    def image(boxes, scores):
        pairs = [
            pair
            for pair in sorted(np.ndindex(scores.shape), key=lambda pair: -scores[pair])
            if scores[pair] >= given["score_threshold"]
            and [pair[1]] != given.get("background_class")
        ]
        return greedy(boxes, scores, pairs[:5000], given["max_output_boxes"], suppresses, 0)

    def suppresses(a, b):
        is_rival = given.get("class_agnostic") or a[2] == b[2]
        return is_rival and overlap(a[0], b[0]) >= given["iou_threshold"]

    return stacked(map(image, boxes, scores), "int32")


def batched(boxes, scores, **given):
    pixel = 1 - given.get("isNormalized", 1)
    border = pixel * given.get("caffeSemantics", 1)

    def image(boxes, scores):
        pairs = [
            (box, label)
            for label, own in enumerate(scores.T)
            for box in np.argsort(-own, kind="stable")[: given["topK"]]
            if own[box] > given["scoreThreshold"] and label != given["backgroundLabelId"]
        ]
        pairs.sort(key=lambda pair: -scores[pair])
        return greedy(boxes, scores, pairs, given["keepTopK"], suppresses, -1)

    def suppresses(a, b):
        return a[2] == b[2] and overlap(a[0], b[0], pixel, border) > given["iouThreshold"]

    count, boxes, *rest = stacked(map(image, boxes, scores), "float32")
    return count, boxes.clip(0, 1) if given.get("clipBoxes", 1) and not pixel else boxes, *rest


def check(*calls, unknown=False):
    g, expected = Graph(), []
    for number, (op, arrays, given) in enumerate(calls):
        names = [g.input(x, ["n", "m", *x.shape[2:]] if unknown else None) for x in arrays]
        g.add(op, *names, outputs=4, domain=("TRT", "")[number % 2], plugin_version="1", **given)
        count, *rest = (efficient if "Efficient" in op else batched)(*arrays, **given)
        expected += [count[:, 0] if op == "BatchedNMS_TRT" else count, *rest]
    built = api.build(offloaded(load_model(g.model())))
    assert_close(api.run(built, list(g.feeds.values())), expected)


BOXES, OWN_BOXES, SCORES = sample(2, 14, 4), sample(2, 14, 3, 4), sample(2, 14, 3)


def test_efficient_nms():
    logits = {"score_activation": 1, "score_threshold": 0.6, "background_class": [1]}
    calls = [
        ([OWN_BOXES, SCORES, sample(1, 14, 4)], {"max_output_boxes": 50}),
        ([BOXES, SCORES, BOXES[::-1].copy()], {"box_coding": 1, "class_agnostic": 1, **logits}),
    ]
    check(*(("EfficientNMS_TRT", arrays, EFFICIENT | given) for arrays, given in calls))


@pytest.mark.once
def test_efficient_nms_takes_the_best_5000_candidates():
    scores = np.linspace(1, 0.5, 5100, dtype="float32").reshape(1, -1, 1)
    boxes = np.float32([[[0, 0, 1, 1]] * 5100])
    boxes[0, [3839, 3840, 4999, 5000]] += np.float32([[2], [4], [6], [8]])
    check(("EfficientNMS_TRT", [boxes, scores], EFFICIENT))


@pytest.mark.once
def test_batched_nms():
    pixels = BATCHED | {"isNormalized": 0, "topK": 20, "keepTopK": 20}
    check(
        ("BatchedNMS_TRT", [OWN_BOXES * 9, SCORES], pixels | {"shareLocation": 0}),
        ("BatchedNMSDynamic_TRT", [BOXES[:, :, None] * 9, SCORES], pixels | {"caffeSemantics": 0}),
    )


def test_images_and_boxes_may_be_unknown_in_number():
    given = BATCHED | {"backgroundLabelId": 0, "scoreBits": 10}
    check(("BatchedNMSDynamic_TRT", [BOXES[:, :, None] * 2, SCORES], given), unknown=True)


@pytest.mark.once
@pytest.mark.parametrize(
    ("op", "given", "words"),
    [
        ("EfficientNMS_TRT", {"box_coding": 2}, "box_coding is 2"),
        ("EfficientNMS_TRT", {"max_output_boxes": 0}, "max_output_boxes must be one number"),
        ("EfficientNMS_TRT", {"novelty": 0}, "attribute novelty"),
        ("BatchedNMS_TRT", {}, "backgroundLabelId is missing"),
        ("BatchedNMS_TRT", BATCHED | {"numClasses": 4}, "sizes 3 and 4 do not match"),
    ],
)
def test_bad_attributes_are_named(op, given, words):
    g = Graph()
    g.add(op, g.input(BOXES), g.input(SCORES), outputs=4, **given)
    with pytest.raises(ModelError, match=words):
        load_model(g.model())
