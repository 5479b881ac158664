"""Relax's own operators whose sizes depend on data, and those that follow them."""

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax import op

from tests.harness import N, T
from tests.hosts.padding import BOXES, REGIONS, SCORES, agrees, some_none_all
from tests.hosts.relax.cases.base import case, emit, weight
from tvm_tensorrt import explain

pytestmark = pytest.mark.usefixtures("simulate")

TRIM = ("tensorrt.trim", "relax.tensor_to_shape", "match_cast")


def named(x, *shape):
    shape = [tvm.ir.Var(n, "int64") if isinstance(n, str) else n for n in shape]
    return relax.BlockBuilder.current().match_cast(x, relax.TensorType(shape, emit(x).ty.dtype))


def chosen(x):
    """The rows whose first element is above 0."""
    first = op.take(x, relax.const(0, "int64"), axis=1)
    places = named(op.nonzero(op.greater(first, relax.const(0.0))), 1, "count")
    return emit(op.take(x, op.reshape(places, [-1]), axis=0))


def on_rows(x):
    rows = chosen(x)
    count = rows.ty.shape[0]
    images = op.nn.conv2d(op.reshape(rows, [count, 1, 2, 2]), weight(2, 1, 1, 1))
    return relax.Tuple([
        op.nn.layer_norm(op.nn.gelu(op.matmul(rows, weight(4, 3))), weight(3), weight(3), 1),
        op.nn.softmax(rows, 0),
        op.sum(images, 0),
        op.mean(rows, 0),
        op.concat([rows, op.flip(rows, 0), x], 0),
        op.arange(0, count, 1, "int64"),
        op.flatten(op.permute_dims(rows)),
    ])  # fmt: skip


def test_what_follows_nonzero_is_in_its_engine():
    agrees(case(on_rows, T(5, 4)).module(), some_none_all(5, 4), TRIM)


def test_a_selection_from_an_unknown_number_of_rows():
    mod = case(lambda x: op.exp(chosen(x)), T(N, 2)).module(dynamic=True)
    agrees(mod, some_none_all(3, 2) + some_none_all(6, 2), TRIM)


def test_an_operator_that_needs_the_true_size_gets_it():
    def build(x):
        rows = chosen(x)
        ones = op.ones([rows.ty.shape[0], 2], "float32")
        return op.add(op.add(op.tanh(rows), ones), rows)

    mod = case(build, T(5, 2)).module()
    agrees(mod, some_none_all(5, 2), (*TRIM, "relax.tanh"), 2, keep_in_tvm=["tanh"])


@pytest.mark.parametrize("ascending", [True, False])
def test_unique(ascending):
    def build(x):
        results = emit(op.unique(x, ascending, True, True, True))
        values, firsts, inverse, counts = (emit(results[i]) for i in range(4))
        values = named(values, "count")
        count = values.ty.shape[0]
        products = op.multiply(named(firsts, count), named(counts, count))
        return relax.Tuple([values, products, op.negative(named(inverse, "size"))])

    samples = [[3, np.nan, np.inf, 3, np.nan, -1], [2] * 6, range(6, 0, -1)]
    agrees(case(build, T(6)).module(), [[np.float32(x)] for x in samples], TRIM)


def kept_boxes(boxes, scores):
    limits = relax.const(3, "int64"), relax.const(0.5), relax.const(-5.0)
    rows = emit(emit(op.vision.all_class_non_max_suppression(boxes, scores, *limits))[0])
    numbers = op.take(rows, relax.const(2, "int64"), axis=1)
    return relax.Tuple([rows, op.exp(op.take(boxes, numbers, axis=1))])


DETECTIONS = [[BOXES[None], scores[None]] for scores in (SCORES, SCORES - 9, abs(SCORES))]


def test_suppression():
    agrees(case(kept_boxes, *DETECTIONS[0]).module(), DETECTIONS, TRIM)


def test_a_region_after_a_suppression_that_stays_in_tvm_takes_its_true_size():
    name = "relax.vision.all_class_non_max_suppression"
    mod = case(kept_boxes, *DETECTIONS[0]).module()
    agrees(mod, DETECTIONS, (*TRIM, name), keep_in_tvm=[name])


def test_get_valid_counts():
    mod = case(lambda x: op.vision.get_valid_counts(x, 0.3), T(2, 5, 6)).module()
    agrees(mod, some_none_all(2, 5, 6), ())


CLASSES = np.broadcast_to(np.float32([0, 0, -1, -1, 0, 1]), SCORES.shape)
ROWS = np.concatenate([np.stack([CLASSES, SCORES], 2), np.stack([BOXES, BOXES])], 2)


def suppressed(x, **settings):
    valid = emit(op.vision.get_valid_counts(x, -0.5, id_index=-1))
    count, rows, places = (emit(valid[i]) for i in range(3))
    return op.vision.non_max_suppression(rows, count, places, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"return_indices": False, "max_output_size": 0},
        {"return_indices": False, "invalid_to_bottom": True, "iou_threshold": 0.0, "top_k": 4},
        {"force_suppress": True, "max_output_size": 2},
    ],
)
def test_suppression_of_valid_rows(settings):
    mod = case(lambda x: suppressed(x, **settings), ROWS).module()
    agrees(mod, [[ROWS], [ROWS - 9], [ROWS[:, ::-1].copy()]], ())


def test_a_soft_suppression_stays_in_tvm():
    (left,) = explain(case(lambda x: suppressed(x, soft_nms_sigma=0.5), ROWS).module()).left_in_tvm
    assert left.operator == "relax.vision.non_max_suppression" and "soft" in left.reason


def test_roi_align_with_a_sample_for_each_pixel():
    def build(x, boxes):
        forms = [(True, "avg"), (False, "max")]
        return [op.vision.roi_align(x, boxes, (2, 3), 0.5, 0, a, "NCHW", m) for a, m in forms]

    model = case(build, T(2, 3, 6, 5), REGIONS)
    agrees(model.module(), [model.inputs()], ())


def test_the_report_names_the_models_own_operators():
    report = explain(case(lambda x: op.cumprod(op.exp(chosen(x)), 0), T(5, 2)).module())
    assert {"relax.nonzero", "relax.greater", "relax.exp"} <= set(report.regions[0].operators)
    assert [left.operator for left in report.left_in_tvm] == ["Trim", "relax.cumprod"]


def test_a_selection_that_cannot_be_padded_stays_in_tvm():
    mod = case(lambda x: op.unique(op.sign(x), axis=0), T(4, N)).module(dynamic=True)
    (left,) = explain(mod).left_in_tvm
    assert left.operator == "relax.unique" and "cannot be padded" in left.reason
