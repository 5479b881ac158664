"""A loaded library under the simulator: calls that overlap, `out`, and streamed weights."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvm_tensorrt
from tests.library.test_library import compiled
from tests.support import write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.errors import OptionError
from tvm_tensorrt.runtime.simulator.program import Program

pytestmark = pytest.mark.usefixtures("simulate")

SWAP = (
    "g (float[N] a, float[N] b) => (float[N] c, float[N] d) { c = Neg(b) t = Tanh(a) d = Abs(t) }"
)


@pytest.mark.parametrize("size", ["4", "N"])
def test_threads_overlap_with_an_operator_left_in_tvm(tmp_path, monkeypatch, size):
    library = compiled(tmp_path, SWAP.replace("[N]", f"[{size}]"), keep_in_tvm=["tanh"])
    library.run(dict.fromkeys("ab", np.ones(4, "float32")))
    barrier, run = threading.Barrier(3, timeout=120), Program.run
    monkeypatch.setattr(Program, "run", lambda *a, **k: (barrier.wait(), run(*a, **k))[1])

    def work(thread):
        for call in range(5):
            a = np.arange(4, dtype="float32") / (1 + thread) - call
            outputs = library.run({"a": a, "b": 2 * a})
            np.testing.assert_allclose([*outputs.values()], [-2 * a, abs(np.tanh(a))], atol=1e-6)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    for region in map(runtime.stats, runtime.region_modules(library.module)):
        assert (region["contexts"], len(region["engines"])) == (3, 1)


@pytest.mark.parametrize("options", [{}, {"keep_in_tvm": ["tanh"]}, {"offload": False}])
def test_outputs_may_be_written_over_the_inputs(tmp_path, options):
    library = compiled(tmp_path, SWAP, **options)
    a, b = (library.to_device(np.float32(values)) for values in ([0, -1], [2, 3]))
    outputs = library.run({"a": a, "b": b}, out={"c": a, "d": b})
    assert outputs["c"] is a and outputs["d"] is b
    np.testing.assert_allclose([library.to_host(a), b], [[-2, -3], [0, np.tanh(1)]], atol=1e-6)


def test_a_plan_that_streams_its_weights(tmp_path, cli, monkeypatch):
    weight = ", ".join(map(str, range(64)))
    graph = (
        f"g (float[2,8] x) => (float[2,8] y) <float[8,8] w = {{{weight}}}> {{ y = MatMul(x, w) }}"
    )
    model = write_onnx(tmp_path / "m.onnx", graph)
    cli("compile", model, "-o", "plain.so").ok()
    cli("compile", model, "-o", "m.so", "--weight-streaming", "--weight-budget=1M").ok()
    monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
    plain, library = map(tvm_tensorrt.load_library, ("plain.so", "m.so"))
    y = library.run({"x": np.eye(2, 8, dtype="float32")})["y"]
    np.testing.assert_array_equal(y, np.arange(16).reshape(2, 8))
    first, second = (runtime.region_modules(each.module)[0] for each in (plain, library))
    assert runtime.plan_of(first) != runtime.plan_of(second)
    assert runtime.stats(second)["builds"] == 0
    with pytest.raises(OptionError, match="weight_budget needs weight_streaming"):
        tvm_tensorrt.compile_model(model, "m.so", weight_budget=5)
