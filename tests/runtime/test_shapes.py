"""Which engines are built for unknown dimensions."""

import numpy as np
import pytest

from tests.runtime.graphs import Writer, adder, assert_adds, builds, call, random
from tests.runtime.spy import bounds, refuse_if
from tvm_tensorrt import runtime

pytestmark = pytest.mark.once


def run_all(module, *shapes):
    for shape in shapes:
        assert_adds(module, shape)


def engines(module):
    return sorted((engine["min"], engine["max"]) for engine in runtime.stats(module)["engines"])


def test_a_batch_of_1_then_8_then_3_takes_two_builds(simulate):
    module = runtime.create_module(adder([-1, 3], fields={"sample": [1, 3]}))
    assert module["build"]()
    run_all(module, (1, 3), (8, 3), (3, 3), (1, 3))
    assert builds(module) == 2
    assert engines(module) == [([1, 3], [8, 3])]


def test_a_batch_gets_headroom_only_when_it_keeps_growing(spy):
    run_all(runtime.create_module(adder([-1])), *((n,) for n in (3, 5, *range(1, 33))))
    assert [high for _, (high,) in spy.ranges] == [3, 5, 8, 16, 32]


def test_without_implicit_batch_the_leading_dimension_is_like_any_other(spy):
    run_all(runtime.create_module(adder([-1], implicit_batch=False)), (5,), (7,), (1,))
    assert spy.ranges == [([1], [8])]


def test_a_sequence_grows_by_powers_of_two(spy):
    module = runtime.create_module(adder([-1, -1], fields={"sample": [1, 16]}))
    assert module["build"]()
    run_all(module, *((1, n) for n in range(1, 70)), (3, 5))
    assert [high for _, high in spy.ranges] == [[1, 16], [1, 32], [1, 64], [1, 128], [3, 128]]
    assert all(low == [1, 1] for low, _ in spy.ranges)


def test_a_name_that_is_also_an_inner_dimension_is_no_batch(spy):
    run_all(runtime.create_module(adder([-1, -1], fields={"dim_names": ["n", "n"]})), (5, 5))
    assert spy.ranges == [([1, 1], [8, 8])]


@pytest.mark.parametrize("limit", [77, 384, 448, 1500])
def test_a_limit_that_is_no_power_of_two_is_found_in_few_builds(spy, limit):
    spy.on_build = refuse_if(lambda network: bounds(network)[1][1] > limit, "past the table")
    module = runtime.create_module(adder([1, -1]))
    run_all(module, *((1, n) for n in range(limit // 2, limit + 1)))
    assert builds(module) <= 12 and len(spy.networks) <= 40
    with pytest.raises(RuntimeError, match="region 'region': past the table"):
        run_all(module, (1, limit + 1))
    run_all(module, (1, limit), (1, 1))


def test_tensorrt_refuses_a_range_past_a_position_table(simulate):
    table = random(1, 77)
    writer = Writer()
    x = writer.input("x", [1, -1])
    size = writer.layer("shape", [x], [2], "int64")
    attrs = {"mode": "strict_bounds", "start": [0, 0], "stride": [1, 1]}
    positions = writer.layer("slice", [writer.constant(table), None, size], [1, -1], **attrs)
    writer.binary("sum", x, positions)
    module = writer.module()
    for length in (66, 70, 3, 77):
        assert_adds(module, (1, length), table[:, :length])
    assert builds(module) <= 3
    with pytest.raises(RuntimeError, match="region 'region'"):
        call(module, random(1, 78))


def test_a_minimum_of_1_gives_way_to_a_power_of_two(spy):
    spy.on_build = refuse_if(lambda network: min(bounds(network)[0][2:]) < 5)
    writer = Writer()
    x = writer.input("x", [-1, 1, -1, -1])
    writer.conv(x, writer.constant(np.ones((1, 1, 5, 5))), [-1, 1, -1, -1])
    module = writer.module()
    for batch, size in [(2, 20), (1, 17), (2, 32), (1, 9)]:
        image = np.ones((batch, 1, size, size), "float32")
        (shape,) = module["output_shapes"]([image.shape])
        assert tuple(shape) == (batch, 1, size - 4, size - 4)
        np.testing.assert_array_equal(call(module, image, shape=shape), 25)
    assert [low[2] for low, _ in spy.ranges] == [1, 16, 8]
    assert engines(module) == [([1, 1, 8, 8], [2, 1, 32, 32])]


def test_headroom_that_does_not_fit_in_memory_is_given_up(spy):
    spy.on_load = refuse_if(lambda plan: bounds(plan["network"])[1][1] > 1100, "OutOfMemory")
    module = runtime.create_module(adder([1, -1]))
    run_all(module, (1, 1080))
    assert engines(module) == [([1, 1], [1, 1080])]
    assert spy.networks[0]["tentative"]


def test_where_no_range_is_valid_each_shape_keeps_its_engine(spy):
    spy.on_build = refuse_if(lambda network: bounds(network)[0] != bounds(network)[1])
    module = runtime.create_module(adder([1, -1]))
    run_all(module, *[(1, 6), (1, 12), (1, 9)] * 3)
    assert builds(module) == 3
    run_all(module, *((1, n) for n in range(20, 40)))
    assert len(engines(module)) == 8


def test_a_profile_is_fixed(spy):
    profile = {"min": [2, 3], "opt": [4, 3], "max": [6, 3]}
    module = runtime.create_module(adder([-1, 3], fields={"profile": profile}))
    run_all(module, (2, 3), (6, 3))
    for batch in (1, 7):
        message = rf"region 'region': input 'x' has shape \({batch}, 3\).*\(2, 3\) to \(6, 3\)"
        with pytest.raises(ValueError, match=message):
            run_all(module, (batch, 3))
    assert [network["inputs"][0]["profile"] for network in spy.networks] == [profile]


def test_dimensions_of_one_name_must_agree(spy):
    writer = Writer()
    x, y = (writer.input(name, [-1], dim_names=["n"]) for name in "xy")
    writer.binary("sum", x, y)
    with pytest.raises(ValueError, match="dimension 'n' is 4 in input 'x' but 1 in input 'y'"):
        call(writer.module(), random(4), random(1))


def test_multi_engine_keeps_an_engine_for_each_batch(spy, monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_MULTI_ENGINE", "1")
    module = runtime.create_module(adder([-1], fields={"sample": [1]}))
    assert module["build"]()
    run_all(module, *[(1,), (8,), (3,)] * 2)
    assert spy.ranges == [([1], [1]), ([8], [8]), ([3], [3])]


def test_nothing_is_built_while_compiling_without_a_sample(spy):
    module = runtime.create_module(adder([-1]))
    assert not module["build"]()
    assert module["get_plan"]() is None


def test_static_output_shapes_need_no_driver(monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "none")
    module = runtime.create_module(adder([2, 3]))
    assert [tuple(shape) for shape in module["output_shapes"]([(2, 3)])] == [(2, 3)]
    with pytest.raises(ValueError, match="takes 1 inputs, but got 0"):
        module["output_shapes"]([])


def test_a_load_that_fails_for_another_reason_tries_no_tighter_range(spy):
    spy.on_load = refuse_if(lambda plan: True, "the CUDA driver is too old")
    with pytest.raises(RuntimeError, match="too old"):
        run_all(runtime.create_module(adder([1, -1])), (1, 1080))
    assert len(spy.networks) == 1


def appender(**fields):
    """A decoder's cache: the past, then one new row."""
    writer = Writer()
    inputs = [writer.input("past", [1, -1], **fields), writer.input("new", [1, 1])]
    writer.layer("concatenation", inputs, axis=1)
    return writer.module()


def assert_appends(module, *lengths):
    for length in lengths:
        past, new = random(1, length), random(1, 1, seed=1)
        (shape,) = module["output_shapes"]([past.shape, new.shape])
        np.testing.assert_array_equal(call(module, past, new, shape=shape), np.hstack([past, new]))


def test_an_empty_input_extends_the_range_to_0_once(simulate):
    module = appender(sample=[1, 16])
    assert module["build"]()
    assert_appends(module, 0, 1, 16, 0, 17, 0, 32)
    assert builds(module) == 3
    (engine,) = runtime.stats(module)["engines"]
    assert (engine["min"][1], engine["max"][1]) == (0, 32)


def test_an_engine_is_not_tuned_for_an_empty_input(spy):
    module = appender(sample=[1, 16])
    assert module["build"]()
    assert_appends(module, 0)
    assert spy.networks[-1]["inputs"][0]["profile"]["opt"] == [1, 16]


@pytest.mark.parametrize("best", [0, 2])
def test_a_profile_may_start_at_0(simulate, best):
    module = appender(profile={"min": [1, 0], "opt": [1, best], "max": [1, 4]})
    assert_appends(module, 0, 4, 0)
    assert builds(module) == 1
