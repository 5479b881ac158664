import pytest

from tests.compiler.either import case, dense, nn, op, weight
from tests.harness import N, S, T, assert_close, offloaded, run
from tvm_tensorrt import (
    get_tensorrt_version,
    is_tensorrt_runtime_enabled,
    partition_for_tensorrt,
    runtime,
)
from tvm_tensorrt.errors import OptionError
from tvm_tensorrt.hosts import api

MODEL = case(lambda x: nn.softmax(dense(x, weight(4, 8))), T(N, 8))
PAIR = case(lambda a, b: op.exp(a) + b, T(N, S), T(N, 1))


def document(mod):
    (graph,) = api.region_graphs(mod).values()
    return graph.document


@pytest.mark.parametrize(
    "given",
    [
        {"use_fp16": True, "max_workspace_size": 1 << 30, "use_implicit_batch": False},
        {"target": "tensorrt -use_fp16=1 -max_workspace_size=1073741824 -use_implicit_batch=False"},
        {
            "target": {"kind": "tensorrt", "use_fp16": True, "use_implicit_batch": True},
            "use_implicit_batch": False,
            "max_workspace_size": 2**30,
        },
    ],
)
def test_options_travel_inside_the_module(given):
    options = document(partition_for_tensorrt(MODEL.module(), **given))["options"]
    assert options == {
        "fp16": True,
        "tf32": False,
        "workspace": 1 << 30,
        "implicit_batch": False,
        "export": "both",
    }


@pytest.mark.parametrize(
    "given",
    [
        {"gpus": ["sm_89", "sm_75", "sm_89"], "optimization_level": 0},
        {"target": "tensorrt -gpus=sm_75,sm_89 -optimization_level=0"},
    ],
)
def test_the_gpus_and_the_level_travel_too(given):
    options = document(partition_for_tensorrt(MODEL.module(), **given))["options"]
    assert (options["gpus"], options["optimization_level"]) == (["sm_75", "sm_89"], 0)


def test_an_ordinary_target_has_no_options():
    assert document(partition_for_tensorrt(MODEL.module(), target="llvm"))["options"][
        "implicit_batch"
    ]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            {"use_fp32": True},
            "'use_fp32'.*use_implicit_batch, remove_no_mac_subgraphs, max_workspace_size",
        ),
        ({"target": "tensorrt -fast=1"}, "'fast'.*use_fp16"),
        ({"target": "tensort"}, "unknown target kind"),
        ({"use_fp16": "maybe"}, "True or False"),
        ({"max_workspace_size": -1}, "not negative"),
        ({"tensorrt_version": (8, 6)}, "three numbers"),
        ({"tensorrt_version": 8}, "cannot be 8"),
        ({"use_uint8": True}, "Q/DQ"),
        ({"gpus": ["T4"]}, "unknown GPU 'T4'.*sm_75, sm_80"),
        ({"gpus": 75}, "cannot be 75"),
        ({"optimization_level": 6}, "from 0 to 5"),
        ({"optimization_level": True}, "from 0 to 5"),
        ({"export": "engine"}, "'graph' or 'plan'"),
        ({"shape_ranges": {"x0": [(4, 1), (2, 1), (8, 1)]}}, "smallest <= best"),
        ({"shape_ranges": {"y": [(1, 1)] * 3}}, "'y'; the inputs are x0, x1"),
        ({"shape_ranges": {"x1": [(1, 2)] * 3}}, "does not fit"),
        ({"shape_ranges": {"x1": [(1, 1)] * 3}}, "lacks 'x0'"),
    ],
)
def test_a_bad_option_is_named(given, words):
    with pytest.raises(OptionError, match=words):
        partition_for_tensorrt(PAIR.module(dynamic=True), **given)


def test_shape_ranges_give_one_engine_and_a_limit(simulate):
    ranges = {"x0": [(1, 2), (2, 5), (4, 9)], "x1": [(1, 1), (2, 1), (4, 1)]}
    mod = offloaded(PAIR.module(dynamic=True), shape_ranges=ranges)
    assert document(mod)["inputs"][0]["profile"] == {"min": [1, 2], "opt": [2, 5], "max": [4, 9]}
    built = api.build(mod)
    region = runtime.live_modules()[-1]
    for other in (False, True):
        assert_close(api.run(built, PAIR.inputs(other)), PAIR.reference(other))
    assert runtime.stats(region)["builds"] == 1
    with pytest.raises(Exception, match=r"tensorrt_main_0.*x0"):
        api.run(built, [T(2, 10).array(), T(2, 1).array()])


def test_use_fp16_keeps_the_interface(simulate):
    (ours,) = run(offloaded(MODEL.module(), use_fp16=True), MODEL.inputs())
    (theirs,) = MODEL.reference()
    assert_close([ours], [theirs], 1e-2)
    assert abs(ours - theirs).max() > 1e-6  # so the product was rounded to half precision


def test_status():
    assert is_tensorrt_runtime_enabled()
    assert ".".join(map(str, get_tensorrt_version())) in runtime.driver_info()["version"]


def test_a_range_that_the_model_cannot_take_fails_while_compiling():
    mod = case(lambda x: nn.conv1d(x, weight(1, 2, 4)), T(1, 2, S)).module(dynamic=True)
    mod = partition_for_tensorrt(mod, shape_ranges={"x0": [(1, 2, 3), (1, 2, 8), (1, 2, 9)]})
    with pytest.raises(OptionError, match=r": 3\}, where conv1d"):
        api.region_graphs(mod)
