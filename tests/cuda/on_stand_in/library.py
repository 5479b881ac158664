"""A loaded library on tensors that are on the GPU."""

import ctypes
import gc

import numpy as np
import pytest
import tvm_ffi
from numpy.testing import assert_array_equal

import tvm_tensorrt
from tests.cuda import simulated_gpu
from tests.cuda.on_stand_in.arrays import Interfaced
from tests.support import write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.errors import ModelError
from tvm_tensorrt.runtime import cuda
from tvm_tensorrt.tools.bench import overlap

GROWING = """g (float[2] unused, float[P,64] past, float[S,64] x)
    => (float[?,64] present, float[64] y) {
    h = Neg(x)  present = Concat<axis=0>(past, h)  y = ReduceMax<axes=[0], keepdims=0>(present) }"""
FIXED = """g (float[4,64] past, int64[1,64] at, float[1,64] x)
    => (float[4,64] present, bool[1,64] y) {
    present = ScatterElements(past, at, x)  s = ReduceMax<axes=[0]>(past)  y = Greater(x, s) }"""
PROFILES = [
    {"x": [(1, 64)] * 3, "past.0": [(1, 64), (8, 64), (63, 64)]},
    {"x": [(1, 64), (4, 64), (8, 64)], "past.0": [(0, 64)] * 3},
]


def compiled(folder, graph, rename=None, **options):
    model = write_onnx(folder / "m.onnx", graph, rename)
    tvm_tensorrt.compile_model(model, folder / "m.so", **options)
    return tvm_tensorrt.load_library(folder / "m.so")


def row(value, count=1):
    return np.full((count, 64), value, "float32")


def driver_calls(*words):
    return [call for call in simulated_gpu.calls() if any(word in call for word in words)]


def test_a_growing_cache_is_never_on_the_host(tmp_path):
    library = compiled(tmp_path, GROWING, {"past": "past.0"}, shape_ranges=PROFILES)
    cache, y = library.to_device(row(0, 0)), np.empty(64, "float32")
    unused, allocations = np.zeros(2, "float32"), 0
    for step in range(40):
        inputs = {"x": row(-step, 1 if step else 8), "past.0": cache, "unused": unused}
        simulated_gpu.calls()
        outputs = library.run(inputs, out={"y": y})
        calls = driver_calls("Memcpy", "MemAlloc")
        copies = [call for call in calls if "Memcpy" in call]
        assert copies == ["MemcpyHtoDAsync", "MemcpyDtoHAsync"]  # x and y
        allocations += calls.count("MemAlloc") * (step >= 24)
        cache = outputs["present"]
        assert list(outputs) == ["present", "y"] and outputs["y"] is y and y[0] == step
    assert isinstance(cache, tvm_ffi.Tensor) and allocations <= 6
    assert_array_equal(library.to_host(cache)[:, 0], [0] * 8 + list(range(1, 40)))
    assert runtime.stats(runtime.region_modules(library.module)[0])["builds"] == 0


def test_the_gpu_holds_a_few_caches_and_nothing_of_a_dropped_library(tmp_path):
    def used():
        simulated_gpu.control("finish")()
        return cuda.function("memory")(0)[0]

    before, live = used(), simulated_gpu.control("live", ctypes.c_int)
    objects = live()
    ranges = {"x": [(1, 64), (8, 64), (8, 64)], "past": [(0, 64), (8, 64), (512, 64)]}
    library = compiled(tmp_path, GROWING, shape_ranges=ranges)
    inputs = {"x": row(1, 8), "past": library.to_device(row(0, 0)), "unused": row(0)[0, :2]}
    for _ in range(64):
        inputs["past"] = library.run(inputs)["present"]
    assert used() - before < 8 * row(0, 512).nbytes
    simulated_gpu.control("finish")()
    del library, inputs
    assert (used(), live()) == (before, objects)


def fill(library, cache, steps):
    for step in range(steps):
        at = np.full((1, 64), step % 4)
        outputs = library.run({"past": cache, "at": at, "x": row(step)}, {"present": cache})
        assert outputs["present"] is cache
        assert_array_equal(library.to_host(outputs["y"]), np.full((1, 64), step > 0))


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    simulated_gpu.install()
    yield compiled(tmp_path_factory.mktemp("fixed"), FIXED)
    gc.collect()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Interfaced])
def test_a_cache_of_fixed_size_is_updated_in_place(fixed, wrap):
    cache = fixed.to_device(row(0, 4))
    fill(fixed, wrap(cache), 6)
    assert_array_equal(fixed.to_host(cache)[:, 0], [4, 5, 2, 3])


@pytest.mark.parametrize("shape", ["4", "N"])
def test_with_operators_on_the_cpu_the_copies_are_not_silent(tmp_path, shape):
    library = compiled(tmp_path, FIXED.replace("[4,", f"[{shape},"), keep_in_tvm=["max"])
    cache = library.to_device(row(0, 4))
    with pytest.warns(RuntimeWarning, match="copied through the host"):
        fill(library, cache, 3)
        with pytest.raises(ModelError, match=r"output 'present' must have the shape \[4, 64\]"):
            inputs = {"past": cache, "at": np.zeros((1, 64), "int64"), "x": row(1)}
            library.run(inputs, {"present": row(0, 3)})
    assert_array_equal(library.to_host(cache)[:, 0], [0, 1, 2, 0])


@pytest.mark.parametrize(
    ("past", "out", "message"),
    [
        (np.zeros((4, 64), "int32"), {}, "input 'past' must be float32, not int32"),
        (row(0, 3), {}, r"input 'past' must have the shape \[4, 64\]"),
        (row(0, 4), {"z": row(0)}, "no output is named 'z'"),
        (row(0, 4), {"present": row(0, 3)}, r"output 'present' has shape \(3, 64\)"),
        (row(0, 4), {"present": row(0, 8)[::2]}, "output 'present': it is strided"),
        (row(0, 4), {"y": row(0)}, "output 'y' must be bool, not float32"),
        (row(0, 4), {"y": [1]}, "output 'y': a list"),
    ],
)
def test_what_does_not_fit_is_named(fixed, past, out, message):
    inputs = {"past": cuda.upload(past), "at": np.zeros((1, 64), "int64"), "x": row(1)}
    with pytest.raises(ModelError, match=message):
        fixed.run(inputs, out)


def test_the_benchmarks_streams_on_the_gpu_each_get_a_context(fixed):
    whole = fixed.whole
    arrays = [row(0, 4), np.zeros((1, 64), "int64"), row(1)]
    (region,) = runtime.region_modules(fixed.module)
    runs = runtime.stats(region)["runs"]
    assert overlap.seconds(lambda use: overlap.on_the_gpu(whole, arrays, 0, use), 3, 4) > 0
    assert runtime.stats(region)["runs"] - runs == 3 * 9 and runtime.stats(region)["contexts"] > 1


def test_a_steady_token_is_one_launch_and_is_still_checked(tmp_path):
    graph = "g (float[4,64] k, float[4,64] v) => (float[4,64] nk, float[4,64] nv)"
    library = compiled(tmp_path, graph + "{ nv = Add(k, v)  nk = Neg(k) }")
    state = {name: library.to_device(row(1, 4)) for name in "vk"}
    out = {f"n{name}": tensor for name, tensor in state.items()}
    for _ in range(5):
        simulated_gpu.calls()
        results = library.run(state, out=out)
    assert driver_calls("Memcpy", "Launch", "Kernel") == ["GraphLaunch"]
    assert list(results) == ["nk", "nv"]
    assert_array_equal(library.to_host(results["nk"]), row(-1, 4))
    assert_array_equal(library.to_host(results["nv"]), row(2, 4))
    for inputs, targets, message in [
        (state | {"k": library.to_device(row(1, 3))}, out, "'k' must have the shape"),
        (state | {"extra": row(1)}, out, "no input is named 'extra'"),
        (state, out | {"extra": row(1)}, "no output is named 'extra'"),
    ]:
        with pytest.raises(ModelError, match=message):
            library.run(inputs, out=targets)
