"""Relay's own operators whose sizes depend on data, and those that follow them."""

import numpy as np
import pytest
from tvm import relay
from tvm.relay import nn, vision

from tests.harness import N, T
from tests.hosts.padding import BOXES, REGIONS, SCORES, agrees, precise_operations, some_none_all
from tests.hosts.relay.cases.base import case, weight
from tvm_tensorrt import explain

pytestmark = pytest.mark.usefixtures("simulate")

TRIM = ("tensorrt.trim",)


def chosen(x):
    """The rows whose first element is above 0."""
    first = relay.take(x, relay.const(0), axis=1)
    return relay.take(x, relay.squeeze(relay.argwhere(first > relay.const(0.0)), [1]), axis=0)


def up_to(x, count, **more):
    return relay.strided_slice(x, relay.const([0], "int64"), count, **more)


def test_what_follows_argwhere_is_in_its_engine():
    def build(x):
        rows = chosen(x)
        return [
            nn.softmax(nn.dense(rows, weight(3, 4))),
            relay.sum(rows, 0),
            relay.concatenate([rows, x], 0),
            relay.argsort(rows, 0),
            relay.topk(rows, 2, ret_type="indices"),
            nn.pad(rows, [(1, 2), (0, 1)], 3.0),
            relay.shape_of(rows),
        ]

    agrees(case(build, T(5, 4)).module(), some_none_all(5, 4), TRIM)


def test_argwhere_of_an_unknown_shape_takes_nan_for_zero():
    mod = case(lambda x: relay.argwhere(nn.relu(x) * x), T(N, 2)).module(dynamic=True)
    agrees(mod, [*some_none_all(3, 2), [np.float32([[np.nan, 1]])]], TRIM)


def test_an_operator_that_needs_the_true_size_gets_it():
    def build(x):
        rows = chosen(x)
        return relay.tanh(rows) + rows

    mod = case(build, T(5, 2)).module()
    agrees(mod, some_none_all(5, 2), (*TRIM, "tanh"), 2, keep_in_tvm=["tanh"])


@pytest.mark.parametrize("ascending", [True, False])
def test_unique(ascending):
    def build(x):
        values, firsts, inverse, count, counts = relay.unique(x, ascending, True)
        return [up_to(values, count), firsts, inverse, up_to(counts, count)]

    samples = [[3, 7, 9, 3, 7, -1], [2] * 6, range(6, 0, -1)]
    agrees(case(build, T(6)).module(), [[np.float32(x)] for x in samples], TRIM)


DETECTIONS = [[BOXES[None], scores[None]] for scores in (SCORES, SCORES - 9, abs(SCORES))]


def test_suppression_of_all_classes():
    def build(boxes, scores, most, overlap):
        rows, count = vision.all_class_non_max_suppression(boxes, scores, most, overlap, -5.0)
        return up_to(rows, count)

    limits = [
        [np.int32(most), np.float32(overlap)] for most, overlap in [(2, 0.5), (0, 0.5), (3, 0)]
    ]
    samples = [[*given, *map(np.asarray, own)] for given in DETECTIONS for own in limits]
    agrees(case(build, *samples[0]).module(), samples, TRIM)


def test_suppression_of_all_classes_in_tensorflows_format():
    def build(boxes, scores):
        return vision.all_class_non_max_suppression(boxes, scores, 3, 0.5, 0.0, "tensorflow")

    samples = [[np.stack([BOXES, BOXES[::-1]]), np.stack([SCORES, SCORES - n])] for n in (0, 9)]
    agrees(case(build, *samples[0]).module(), samples, ())


@pytest.mark.parametrize(
    "settings",
    [
        {"return_indices": False},
        {"return_indices": False, "invalid_to_bottom": True, "force_suppress": True, "top_k": 4},
        {"return_indices": True, "id_index": -1},
    ],
)
def test_suppression_of_valid_rows(settings):
    def build(x, most, overlap):
        count, rows, places = vision.get_valid_counts(x, -0.5, id_index=-1)
        return vision.non_max_suppression(rows, count, places, most, overlap, **settings)

    classes = np.broadcast_to(np.float32([0, 0, 1, 0, -1, 1]), SCORES.shape)
    x = np.concatenate([np.stack([classes, SCORES], 2), np.stack([BOXES, BOXES])], 2)
    limits = [(-1, 0.5), (1, 0.5), (0, 0.5), (3, 0.3), (2, 0)]
    samples = [
        [x, np.array(most, "int32"), np.array(overlap, "float32")] for most, overlap in limits
    ]
    samples.append([x - 9, *samples[0][1:]])
    agrees(case(build, *samples[0]).module(), samples, ())


def test_suppression_of_selected_rows_as_pytorchs_frontend_writes_it():
    def build(x):
        rows = chosen(x)
        count = relay.take(relay.shape_of(rows), relay.const([0]))
        places = relay.expand_dims(relay.arange(relay.squeeze(count), dtype="int32"), 0)
        kept, total = vision.non_max_suppression(
            relay.expand_dims(rows, 0), count, places, force_suppress=True,
            coord_start=1, score_index=0, id_index=-1,
        )  # fmt: skip
        kept = up_to(relay.squeeze(kept, [0]), relay.squeeze(total, [1]), slice_mode="size")
        return relay.take(rows, kept, axis=0)

    samples = [[np.column_stack([scores, BOXES])] for scores in (*SCORES, -SCORES[0])]
    agrees(case(build, *samples[0]).module(), samples, TRIM)


def test_roi_align_of_selected_regions_with_a_sample_for_each_pixel():
    def build(x, boxes):
        return vision.roi_align(x, chosen(boxes), (2, 3), 0.5, -1, "NHWC")

    x = T(2, 6, 5, 3).array()
    samples = [[x, REGIONS * np.float32([[n], [1], [1 - n]])] for n in (0, 1)]
    agrees(case(build, *samples[0]).module(), samples, TRIM)


def test_what_is_precise_stays_so_on_padded_rows():
    mod = case(lambda x: relay.tan(nn.log_softmax(chosen(x), 0)), T(5, 2)).module()
    assert precise_operations(mod) & {"exp", "log", "tan"} == {"exp", "log"}


def test_the_report_names_the_models_own_operators():
    model = case(lambda x: relay.cumprod(relay.exp(chosen(x)), 0, exclusive=False), T(5, 2))
    report = explain(model.module())
    assert {"argwhere", "greater", "exp"} <= set(report.regions[0].operators)
    assert [left.operator for left in report.left_in_tvm] == ["Trim", "cumprod"]
