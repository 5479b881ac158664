"""NMS, sorts and RoiAlign give the same results with few waits for the host, or none."""

import numpy as np
import pytest

from tests.importers.onnx.models import Graph, assert_matches, parse, randoms, reference
from tvm_tensorrt import build_engines, load_model, partition_for_tensorrt
from tvm_tensorrt.hosts import api
from tvm_tensorrt.runtime.simulator.reader import KERNELS

pytestmark = pytest.mark.usefixtures("simulate")


def suppression(count, classes, most):
    text = f"(float[1,{count},4] b, float[1,{classes},{count}] s) => (y)"
    limits = {"most": [most], "half": np.float32(0.5)}
    return parse(text + "{ y=NonMaxSuppression(b,s,most,half) }", **limits)


def squares(lefts, scores):
    """Of side 10, so that two overlap by more than half if they are 3 apart, and not if 6."""
    lefts = np.float32(lefts)
    boxes = np.stack([lefts * 0, lefts, lefts * 0 + 10, lefts + 10], 1)
    return {"b": boxes[None], "s": np.float32(scores).reshape(1, -1, len(lefts))}


@pytest.mark.once
def test_100_of_8400_boxes_take_at_most_16_steps(monkeypatch):
    steps, (name, kernel) = [], KERNELS["TOPK"]

    def counting(layer, x):
        steps.append(layer.op == "MAX")  # each step selects its block once
        return kernel(layer, x)

    monkeypatch.setitem(KERNELS, "TOPK", (name, counting))
    model, places = suppression(8400, 1, 100), np.arange(8400)
    built = api.build(partition_for_tensorrt(load_model(model)))
    for feed in (
        squares(places // 84 * 20, randoms(8400)),
        squares(places // 84 * 20, -places),  # each object's boxes come before the next one's
        squares(places * 3, -places),  # each box decides on the next
    ):
        steps.clear()
        (kept,) = api.run(built, [*feed.values()])
        np.testing.assert_array_equal(kept, reference(model, feed)[0])
        assert len(kept) == 100 and 0 < sum(steps) <= 16


def test_many_boxes_with_tied_scores_of_any_number():
    random = np.random.default_rng(0)
    feeds = [
        squares(random.integers(0, 3 * n, n), random.integers(0, 4, (3, n))) for n in (300, 1, 40)
    ]
    assert_matches(suppression("N", "C", 10**6), *feeds, offload=True)


def waits(model):
    (plan,) = build_engines(partition_for_tensorrt(load_model(model))).values()
    return b"copy_d2h" in bytes(plan)


@pytest.mark.once
def test_a_long_sort_does_not_wait():
    model = parse("(float[5000] x) => (y, at) { y,at=TopK(x,k) }", k=[5000])
    assert_matches(model, {"x": randoms(5000).round(1)}, offload=True)
    assert not waits(model)


def test_regions_of_a_small_image_do_not_wait():
    graph, corners = Graph(), np.cumsum(np.abs(randoms(12, 2, 2)) * 9, 1).reshape(12, 4) - 6
    corners[:4] = [[-1, -1, 9, 7], [-90, -70, 80, 99], [2, 3, 2.2, 3.5], [3, 2, 3, 2]]
    x, rois = graph.input(randoms(2, 3, 7, 9)), graph.input(corners)
    for mode in ("half_pixel", "output_half_pixel"):
        bins = {"output_height": 2, "output_width": 3, "coordinate_transformation_mode": mode}
        graph.add("RoiAlign", x, rois, np.arange(12) % 2, **bins)
    graph.check(offload=True)
    assert not waits(graph.model())


@pytest.mark.once
def test_a_pixel_that_is_not_finite_spoils_only_its_own_bin_and_channel():
    graph, image = Graph(), randoms(2, 3, 8, 8)
    image[0, 0, 1, 1] = np.nan
    image[1, :2, 2, 2] = np.inf, -np.inf
    rois = graph.input(np.float32([[0, 0, 8, 8], [0.25, 0.25, 7.5, 7.5]]))
    graph.add("RoiAlign", graph.input(image), rois, np.arange(2), output_height=2, output_width=2)
    graph.check(offload=True)
