"""The simulator's rounding, strictness and reading of TensorRT."""

import math
import tracemalloc

import numpy as np
import pytest

from tests.drivers.cases import CASES, Case
from tests.drivers.networks import Net
from tvm_tensorrt.ir.graph import numpy_dtype
from tvm_tensorrt.runtime.simulator import SimulatedEngine, windows
from tvm_tensorrt.runtime.simulator.pointwise import erf

pytestmark = pytest.mark.once


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [("float16", 300, np.inf), ("float32", 300, 300), ("bfloat16", 17, 288 / 17)],
)
def test_every_tensor_is_rounded_to_its_dtype(dtype, value, expected):
    net = Net()
    x = net.input(dtype, [1])
    square = net.layer(
        "cast", [net.layer("elementwise", [x, x], [1], operation="prod")], [1], "float32"
    )
    net.layer("elementwise", [square, net.constant([value], "float32")], [1], operation="div")
    (y,) = net.finish().simulate(np.array([value], numpy_dtype(dtype)))
    assert y[0] == np.float32(expected)


def test_one_engine_serves_its_whole_profile_and_nothing_else():
    net = Net()
    net.layer(
        "reduce",
        [net.input("float32", [-1, 3], 2, 5)],
        [-1],
        operation="sum",
        axes=[1],
        keep_dims=False,
    )
    context = SimulatedEngine(net.finish().document, net.constants).create_context()
    for shape in [(1, 3), (6, 3), (2, 4), (2,)]:
        with pytest.raises(RuntimeError, match=r"input x0 is outside \[2, 3\] to \[5, 3\]"):
            net.simulate(ones(*shape), context=context)
    for rows in (2, 5, 3):
        assert net.simulate(ones(rows, 3), context=context)[0].tolist() == [3] * rows


def add(**fields):
    net = Net()
    inputs = [net.input("float32", [-1], **fields) for _ in "ab"]
    net.layer("elementwise", inputs, [-1], operation="sum")
    return net.finish()


def test_unknown_sizes_broadcast_only_from_one():
    assert add().simulate(ones(1), ones(3))[0].tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match=r"layer elementwise_0 .*broadcast"):
        add().simulate(ones(2), ones(3))


def test_dimensions_with_one_name_are_equal():
    with pytest.raises(RuntimeError, match="dimension n is 1 in input x0 and 3 in input x1"):
        add(dim_names=["n"]).simulate(ones(1), ones(3))


@pytest.mark.parametrize(("start", "stride"), [(1, 1), (-1, 1), (1, -1)])
def test_a_slice_out_of_bounds_fails(start, stride):
    net = Net()
    attrs = {"mode": "strict_bounds", "start": [start], "size": [3], "stride": [stride]}
    net.layer("slice", [net.input("float32", [-1])], [3], **attrs)
    with pytest.raises(RuntimeError, match="layer slice_0"):
        net.finish().simulate(ones(3))


def take(size, indices):
    net = Net()
    inputs = [net.input("int32", [size]), net.constant(indices)]
    net.layer("gather", inputs, [len(indices)], mode="default", axis=0, elementwise_dims=0)
    return net.finish().simulate(np.array([5, 6, 7], np.int32))[0].tolist()


def test_a_negative_gather_index_needs_a_known_size():
    assert take(3, [0, -1, -3]) == [5, 7, 5]
    with pytest.raises(RuntimeError, match="negative index -1"):
        take(-1, [-1])


@pytest.mark.parametrize("index", [4, -5])
@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("gather-", "scatter-"))]
)
def test_an_index_out_of_range_is_an_error(name, index):
    case = Case(name)
    case.feed[1].flat[-1] = index
    kind = name.partition("-")[0]
    with pytest.raises(RuntimeError, match=rf"layer {kind}_0 .* index {index} .* of size [34]$"):
        case.simulate(*case.feed)


@pytest.mark.parametrize("mode", ["strict_bounds", "wrap", "clamp", "reflect"])
def test_only_a_fill_slices_something_from_nothing(mode):
    net = Net()
    net.layer(
        "slice", [net.input("float32", [-1], 0)], [2], mode=mode, start=[0], size=[2], stride=[1]
    )
    with pytest.raises(RuntimeError, match=r"layer slice_0 .* of size 0"):
        net.finish().simulate(ones(0))


def test_resize_by_a_scale_that_gives_no_whole_size_is_refused():
    case = Case("resize-nearest-asymmetric-floor-scales")
    case.document["layers"][0]["attrs"]["scales"][3] = 2.1
    with pytest.raises(RuntimeError, match="no whole size"):
        case.simulate(*case.feed)


def test_it_gives_no_timings():
    net = add()
    with pytest.raises(RuntimeError, match="no timings"):
        SimulatedEngine(net.document, []).create_context().profile_layers([], 0)


def test_deep_networks_free_their_tensors():
    net, x = Net(), ones(1 << 14)
    name = net.input("float32", x.shape)
    for _ in range(1501):
        name = net.layer("unary", [name], x.shape, operation="neg")
    context = SimulatedEngine(net.finish().document, []).create_context()
    tracemalloc.start()
    try:
        (y,) = net.simulate(x, context=context)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (y == -1).all()
    assert peak < 100 * x.nbytes  # of 1,501, with room for Python's own tables to grow


@pytest.mark.parametrize("limit", [1, 1000])
def test_large_convolutions_go_a_few_taps_at_a_time(limit, monkeypatch):
    monkeypatch.setattr(windows, "_COLUMN_LIMIT", limit)
    case = Case("window-convolution-2d")
    np.testing.assert_array_equal(case.simulate(*case.feed)[0], case.expected[0])


def test_erf_is_as_exact_as_float32():
    x = np.concatenate([np.linspace(-6, 6, 20001), np.logspace(-30, 0, 500), [np.inf, np.nan]])
    x = x.astype(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(erf(x), [math.erf(value) for value in x], rtol=4e-7)


INTEGERS = np.arange(-20, 20, dtype=np.int32)
DIVISORS = np.resize(np.array([3, -3, 7, -2, 5], np.int32), 40)


@pytest.mark.parametrize(
    ("kind", "operands", "attrs"),
    [
        ("elementwise", [INTEGERS, DIVISORS], {"operation": "div"}),
        ("elementwise", [INTEGERS, DIVISORS], {"operation": "floor_div"}),
        ("cast", [INTEGERS.astype(np.float32) / 3], {}),
        *(
            ("slice", [DIVISORS[:5]], {"mode": mode, "start": [-13], "size": [40], "stride": [1]})
            for mode in ("wrap", "clamp", "reflect")
        ),
    ],
)
def test_it_agrees_with_what_tensorrt_folds_into_the_plan(kind, operands, attrs):
    net = Net()
    folded = net.layer(kind, [net.constant(x) for x in operands], [40], "int32", **attrs)
    net.layer("elementwise", [net.input("int32", [40]), folded], [40], operation="sum")
    (y,) = net.finish().simulate(np.zeros(40, np.int32))
    found = y.tobytes() in net.build()
    assert found
