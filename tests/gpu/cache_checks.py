"""Checks of a cache that the engine updates in place."""

import numpy as np
from numpy.testing import assert_array_equal

from tests.gpu import libcuda
from tests.gpu.layer_checks import replayed, use
from tests.gpu.region_checks import exported
from tvm_tensorrt import load_region
from tvm_tensorrt.ir.graph import FORMAT, VERSION, Graph
from tvm_tensorrt.runtime import cuda

OLD = np.arange(2 * 2 * 16 * 8, dtype="float32").reshape(2, 2, 16, 8)
NEW = -OLD[:, :, :2].copy()


def new_region():
    """It gives the cache with two new rows, and the sum of that."""

    def tensor(name, shape, dtype="float32"):
        return {"name": name, "dtype": dtype, "shape": list(shape)}

    def layer(kind, inputs, output, **attrs):
        return {"kind": kind, "name": kind, "inputs": inputs, "attrs": attrs, "outputs": [output]}

    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": "cache",
        "inputs": [tensor("new", NEW.shape), tensor("old", OLD.shape), tensor("at", [2], "int32")],
        "constants": [],
        "layers": [
            layer("kv_cache_update", ["old", "new", "at"], tensor("y", OLD.shape), mode="linear"),
            layer(
                "reduce",
                ["y"],
                tensor("sum", [2]),
                operation="sum",
                axes=[1, 2, 3],
                keep_dims=False,
            ),
        ],
        "outputs": ["y", "sum"],
    }
    return load_region(exported(Graph(document, [])))


def written(cache, starts):
    result = cache.copy()
    for rows, new, start in zip(result, NEW, starts, strict=True):
        rows[:, start : start + 2] = new
    return result


def assert_results(results, expected):
    cache, total = (y if isinstance(y, np.ndarray) else cuda.download(y) for y in results)
    assert_array_equal(cache, expected)
    assert_array_equal(total, expected.sum((1, 2, 3)))


def check_a_cache_is_updated_in_place_and_replayed():
    region, expected = new_region(), OLD
    new, cache, at, total = map(cuda.upload, (NEW, OLD, np.int32([0, 0]), np.float32([0, 0])))
    for step in range(12):
        cuda.write(at, np.int32([step, 14 - step]))
        was_replayed = replayed(lambda: region(new, cache, at, out=[cache, total]))
        assert_results([cache, total], expected := written(expected, [step, 14 - step]))
    assert was_replayed


def check_a_cache_stays_as_it_is_unless_it_is_the_output():
    region, at = new_region(), np.int32([3, 14])
    on_host, (new, cache, places) = OLD.copy(), map(cuda.upload, (NEW, OLD, at))
    for _ in range(4):
        assert_results(region(NEW, on_host, at), written(OLD, at))
        assert_results(region(new, cache, places), written(OLD, at))
    assert_array_equal([on_host, cuda.download(cache)], [OLD, OLD])


def check_a_callers_graph_copies_a_cache_to_its_output():
    region, inputs = new_region(), [*map(cuda.upload, (NEW, OLD, np.int32([3, 14])))]
    out = [cuda.upload(OLD), cuda.upload(np.float32([0, 0]))]
    with libcuda.device(0), libcuda.stream() as stream, use(stream):
        region(*inputs, out=out)
        libcuda.synchronize(stream)
        with libcuda.captured(stream, lambda: region(*inputs, out=out)) as launch:
            cuda.write(inputs[1], OLD + 1)
            launch()
            assert_results(out, written(OLD + 1, [3, 14]))
