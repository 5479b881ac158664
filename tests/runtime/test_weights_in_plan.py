"""An export with a graph and a plan stores a weight once, wherever the plan holds it unchanged."""

import json

import numpy as np
import pytest
import tvm_ffi

from tests.runtime.exports import SAMPLES, join_sections, split_sections
from tests.runtime.graphs import adder, assert_adds, builds, random
from tvm_tensorrt import runtime

pytestmark = pytest.mark.once

W = random(8, 12, 3, 3)
SAMPLE = SAMPLES[2] / "in_plan.bin"  # Never regenerate it.


def changed(array):
    array = array.copy()
    array[-1, -1, -1, -1] += 1
    return array


def export(spy, weights, layout):
    """That of x + weights, whose plan holds `layout` between other bytes."""
    plan = bytes(40) + layout.tobytes() + b"the end"
    tvm_ffi.register_global_func(
        "tvm_tensorrt.driver.spy.build", lambda *_: [plan, b""], override=True
    )
    module = runtime.create_module(adder(weights.shape, weights))
    module["build"]()
    tvm_ffi.register_global_func("tvm_tensorrt.driver.spy.build", spy.build, override=True)
    return runtime.save_module(module)


@pytest.mark.parametrize(
    ("weights", "layout", "found"),
    [
        (W, W, True),
        (W, W.transpose(0, 2, 3, 1), True),
        (W, W.transpose(2, 3, 1, 0), True),
        (W.reshape(8, -1), np.hstack([-W.reshape(8, -1), W.reshape(8, -1)]), True),
        (np.ones_like(W), np.ones_like(W), None),
        (W, changed(W), False),
        (W, changed(W).transpose(0, 2, 3, 1), False),
        (W, W[::-1], False),
        (W, W[:-1], False),
        (W, W.astype("float16"), False),
    ],
)
def test_a_rebuild_has_the_weights_wherever_they_were_stored(spy, weights, layout, found):
    data = export(spy, weights, layout)
    assert found is None or split_sections(data)[-1] == (b"" if found else weights.tobytes())
    assert runtime.save_module(runtime.load_module(data)) == data
    spy.info["flavour"] = "other"
    module = runtime.load_module(data)
    assert_adds(module, weights.shape, weights)
    assert builds(module) == 1


@pytest.mark.parametrize(
    "damage",
    [
        {"offset": -4},
        {"offset": 48},
        {"offset": 2**62},
        {"shape": [], "strides": []},
        {"strides": [1]},
        {"shape": [2, 1728], "strides": [2**62, 1]},
        {"shape": [2**62, 4], "strides": [0, 1]},
        {"shape": [864, 4], "strides": [-4, 1]},
        {"shape": [3456], "strides": [2]},
    ],
)
def test_a_place_outside_the_plan_is_refused(damage):
    manifest, *rest = split_sections(SAMPLE.read_bytes())
    manifest = json.loads(manifest)
    manifest["in_plan"]["0"] |= damage
    with pytest.raises(ValueError, match=r"region 'region'.*outside its plan"):
        runtime.load_module(join_sections([json.dumps(manifest).encode(), *rest]))


def test_the_sample_stays_readable(simulate):
    weights = np.arange(W.size, dtype="float32").reshape(W.shape)
    assert_adds(runtime.load_module(SAMPLE.read_bytes()), W.shape, weights)
