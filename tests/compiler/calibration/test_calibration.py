import contextlib
import json

import numpy as np
import pytest
import tvm

import tvm_tensorrt
from tests.compiler import either
from tests.compiler.calibration.models import error, mlp, noise, residual, write
from tests.support import run_plain
from tvm_tensorrt import explain, load_model, partition_for_tensorrt, runtime
from tvm_tensorrt.errors import ModelError, OptionError, PrecisionWarning
from tvm_tensorrt.hosts import api, detection
from tvm_tensorrt.ir.graph import all_layers
from tvm_tensorrt.runtime.simulation import resolved

pytestmark = [
    pytest.mark.usefixtures("simulate"),
    pytest.mark.filterwarnings("error::tvm_tensorrt.errors.PrecisionWarning"),
]
NARROW = {"int8": "int8", "fp8": "float8_e4m3fn", "int4": "int4"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def run(module, *arrays):
    return run_plain(module, *arrays)[0]


def products(module):
    """For each product of the network that is built: its dtype, and its operands' narrow ones."""
    found = []
    for graph in api.region_graphs(module).values():
        layers = list(all_layers(resolved(graph)[0]))
        makers = {layer["outputs"][0]["name"]: layer for layer in layers}

        def narrow(name, makers=makers):
            layer = makers.get(name, {"kind": ""})
            if layer["kind"] == "dequantize":
                return makers[layer["inputs"][0]]["outputs"][0]["dtype"]
            return narrow(layer["inputs"][0]) if layer["kind"] == "shuffle" else None

        for layer in layers:
            if layer["kind"] in ("convolution", "matrix_multiply"):
                found.append((layer["outputs"][0]["dtype"], *map(narrow, layer["inputs"])))
    return found


@pytest.mark.parametrize(("precision", "most"), [("int8", 0.02), ("fp8", 0.06)])
def test_a_residual_network_reaches_the_8_bit_kernels(path, precision, most):
    module, x = load_model(residual(path)), noise(2, 16, 8, 8)
    data = {"x": noise(33, 16, 8, 8)}
    narrow = partition_for_tensorrt(module, precision=precision, calibration=data)
    assert products(narrow) == [("float16", *[NARROW[precision]] * 2)] * 3
    (graph,) = api.region_graphs(narrow).values()
    kinds = {x["outputs"][0]["name"]: x["kind"] for x in graph.document["layers"]}
    add = next(x for x in graph.document["layers"] if x["kind"] == "elementwise")
    assert [kinds[name] for name in add["inputs"]] == ["convolution", "dequantize"]
    assert list(kinds.values()).count("quantize") == 3  # The skip shares that of the body.
    assert 1e-3 < error(run(narrow, x), run(module, x)) < most
    (plan,) = tvm_tensorrt.build_engines(narrow).values()
    assert b"__myl_CastMulCastCastMul" not in plan and b"corrltn" in plan
    report = explain(narrow).calibration
    assert [product.precision for product in explain(narrow).products] == [precision] * 3
    assert report.samples == 33 and all(layer.quantized for layer in report.layers)


def test_int4_needs_no_data_and_stays_packed(path):
    module, x = load_model(mlp(path, w1=(128, 2048), w2=(2048, 128))), noise(4, 128)
    narrow = partition_for_tensorrt(module, precision="int4")
    assert products(narrow) == [("float16", None, "int4")] * 3
    assert {product.runs_in for product in explain(narrow).products} == {
        "float16 with int4 weights"
    }
    assert 0.02 < error(run(narrow, x), run(module, x)) < 0.25
    half = partition_for_tensorrt(module, precision="fp16")
    (small,), (large,) = (tvm_tensorrt.build_engines(one).values() for one in (narrow, half))
    assert len(small) < len(large) - 350_000


def test_a_module_written_by_hand_is_calibrated_across_its_regions():
    def model(x):
        hidden = either.op.tanh(either.dense(x, either.weight(32, 32, low=-0.2, high=0.2)))
        return either.dense(hidden, either.weight(16, 32))

    module, data = either.case(model, either.base.T(4, 32)).module(), noise(6, 4, 32)
    (name,) = (name for name, _ in api.installed_host().signature(module)[0])
    samples = ({name: x} for x in data)
    narrow = partition_for_tensorrt(
        module, precision="int8", calibration=samples, keep_in_tvm=["tanh"]
    )
    report = explain(narrow)
    assert len(report.regions) == 2 and report.left_in_tvm and report.calibration.samples == 6
    assert all(layer.quantized for layer in report.calibration.layers)
    if detection.generation() == "relay":  # apache-tvm may crash in save_json
        narrow = tvm.ir.load_json(tvm.ir.save_json(narrow))
    assert 1e-3 < error(run(narrow, data[0]), run(module, data[0])) < 0.03


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_outlier_channels_are_smoothed(path, precision):
    loud = np.where(np.arange(128) % 50 == 3, 60, 1).astype("float32")
    graph = """g (float[n,t,128] x) => (float[n,t,64] y) {
        q = MatMul(x, wq)  k = MatMul(x, wk)  r = Abs(k)  y = Add(q, r) }"""
    quiet = 1 / loud[:, None] if precision == "int8" else np.float32(1)
    weights = {name: noise(128, 64, seed=i) * quiet / 8 for i, name in enumerate(("wq", "wk"))}
    module, x = load_model(write(path, graph, **weights)), noise(2, 7, 128) * loud
    data = [{"x": noise(2, length, 128) * loud} for length in (16, 32, 64)]
    narrow = partition_for_tensorrt(module, precision=precision, calibration=data)
    assert all(layer.smoothed for layer in explain(narrow).calibration.layers)
    (graph,) = api.region_graphs(narrow).values()
    kinds = [layer["kind"] for layer in graph.document["layers"]]
    assert kinds.count("quantize") == (precision == "int8")
    assert error(run(narrow, x), run(module, x)) < 0.06  # unsmoothed, 0.1 or more


def test_a_bias_takes_back_what_rounding_shifts(path):
    """A flat background rounds the same way everywhere, so pooling does not average it out."""
    graph = """g (float[1,16,8,8] x) => (float[1,16,1,1] y) {
        c = Conv(x, k)  a = Abs(c)  y = GlobalAveragePool(a) }"""
    module, data = load_model(write(path, graph, k=(16, 16, 1, 1))), np.ones((4, 16, 8, 8), "f4")
    data[:, 0, 0, 0] = 90
    narrow = partition_for_tensorrt(module, precision="int8", calibration={"x": data})
    assert error(run(narrow, data[:1]), run(module, data[:1])) < 0.005


def test_a_layer_that_would_overflow_fp16_stays_fp32(path):
    module = load_model(mlp(path, w1=noise(128, 128) * 1e4, w2=noise(128, 128) * 1e-6))
    narrow = partition_for_tensorrt(module, precision="int8", calibration={"x": noise(4, 128)})
    assert [one[0] for one in products(narrow)] == ["float32", "float32", "float16"]
    assert "stays fp32" in explain(narrow).calibration.layers[0].reason
    assert error(run(narrow, noise(4, 128)), run(module, noise(4, 128))) < 0.02


def test_a_branch_is_calibrated_if_the_data_takes_it(path):
    graph = """g (float16[4,32] x) => (float16[4,32] y) <float z = {0}> {
        f = Cast<to=1>(x)  s = ReduceSum<keepdims=0>(f)  c = Greater(s, z)
        y = If(c) <then_branch = a () => (float16[4,32] p) { p = MatMul(x, w) },
                   else_branch = b () => (float16[4,32] q) { q = MatMul(x, v) }> }"""
    w, v = (noise(32, 32, seed=seed).astype("float16") for seed in (1, 2))
    module, x = load_model(write(path, graph, w=w, v=v)), abs(noise(4, 32)).astype("float16")
    narrow = partition_for_tensorrt(module, precision="int8", calibration=[{"x": x}])
    assert [layer.quantized for layer in explain(narrow).calibration.layers] == [True, False]
    built = api.build(narrow)
    assert error(api.run(built, [x])[0], x @ w) < 0.03
    assert error(api.run(built, [-x])[0], -x @ v) < 0.002


def test_what_the_model_has_quantized_is_left_as_it_is(path):
    graph = """g (float[4,32] x) => (float[4,32] y) <float s = {0.02}, uint8 z = {100}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  k = DequantizeLinear(v, s)
        first = MatMul(d, k)  y = MatMul(first, w) }"""
    steps = (noise(32, 32) * 20).astype("int8")
    module, x = load_model(write(path, graph, v=steps, w=(32, 32))), noise(4, 32)
    narrow = partition_for_tensorrt(module, precision="int8", calibration={"x": noise(32, 32)})
    report = explain(narrow)
    assert [(one.name, one.quantized) for one in report.calibration.layers] == [
        ("first", False),
        ("y", True),
    ]
    assert "1 of 1 " in str(report.calibration) and "quantized 1 more" in str(report.calibration)
    assert [one.precision for one in report.products] == ["int8", "int8"]
    assert error(run(narrow, x), run(module, x)) < 0.03


def cancelling(path, mask=0):
    """Its second layer takes small differences of large inputs, which 8 bits lose."""
    twins = np.repeat(abs(noise(128, 64)), 2, 1) + noise(128, 128) * np.float32(0.1)
    signs = np.repeat(noise(64, 128), 2, 0) * np.tile(np.float32([1, -1]), 64)[:, None]
    graph = """g (float[4,128] x) => (float[4,32] y) {
        first = MatMul(x, w0)  a = Relu(first)  mixed = MatMul(a, w1)  second = MatMul(mixed, w2)
        last = MatMul(second, w3)  y = Add(last, mask) }"""
    weights = {"w0": (128, 128), "w1": twins / 8, "w2": signs / 8, "w3": (128, 32)}
    return write(path, graph, **weights, mask=np.float32([0] * 31 + [mask]))


def test_a_masked_logit_hides_no_error_from_max_error(path):
    module, data, x = load_model(cancelling(path, -1e9)), {"x": noise(64, 128)}, noise(4, 128)
    narrow = partition_for_tensorrt(module, precision="int8", calibration=data, max_error=0.06)
    assert explain(narrow).calibration.kept[0] == "second"
    assert error(run(narrow, x)[:, :-1], run(module, x)[:, :-1]) < 0.06


def test_max_error_keeps_the_most_sensitive_layers_in_fp16(path):
    module, data, x = load_model(cancelling(path)), {"x": noise(64, 128)}, noise(4, 128)
    titles, exact = [], run(module, x)

    def calibrated(**options):
        return partition_for_tensorrt(module, precision="int8", calibration=data, **options)

    assert error(run(calibrated(), x), exact) > 0.15
    narrow = calibrated(max_error=0.06, progress=lambda t: contextlib.nullcontext(titles.append(t)))
    report = explain(narrow).calibration
    assert report.kept[0] == "second" and len(report.kept) <= 2 and report.kept[0] in str(report)
    assert (report.samples, report.held_out) == (48, 16) and report.errors["y"] <= 0.06
    assert sum(one[1] == "int8" for one in products(narrow)) == 4 - len(report.kept)
    assert error(run(narrow, x), exact) < 0.06
    assert "Calibrating: 8 of 64 samples done" in titles
    json.dumps(explain(narrow).to_dict())
    assert explain(calibrated(max_error=5)).calibration.kept == []
    with pytest.raises(ModelError, match=r"max_error=1e-06 cannot be met.* of y is 0\.0"):
        calibrated(max_error=1e-6)


@pytest.mark.once
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "needs sample inputs"),
        ({"precision": "int4", "max_error": 0.1}, "max_error needs sample inputs"),
        ({"calibration": []}, "calibration needs the precision"),
        ({"precision": "fp16", "max_error": 0.1}, "max_error needs sample inputs"),
        ({"precision": "tf32", "max_error": 0.1}, "max_error needs the precision"),
        ({"precision": "int8", "max_error": float("nan")}, "above 0"),
        ({"precision": "int8", "use_fp16": False}, "contradicts"),
        ({"precision": "int2"}, "'int4'"),
    ],
)
def test_options_that_do_not_go_together_are_refused(path, options, message):
    with pytest.raises(OptionError, match=message):
        partition_for_tensorrt(load_model(mlp(path)), **options)


def test_what_goes_wrong_inside_the_model_is_said(path):
    graph = "g (float[1,16] x) => (float[1,16] y) { r = Sqrt(x) y = MatMul(r, w) }"
    module, x = load_model(write(path, graph, w=(16, 16))), noise(1, 16)
    with pytest.raises(ModelError, match=r"^the model computes NaN or infinity before"):
        partition_for_tensorrt(module, precision="int8", calibration=[{"x": x}])
    with pytest.raises(ModelError, match="at least 2 samples"):
        partition_for_tensorrt(module, precision="int8", calibration={"x": abs(x)}, max_error=1)
    with pytest.warns(UserWarning, match="quantizes no layer: .* whole blocks"):
        partition_for_tensorrt(module, precision="int4")


def test_the_first_calls_calibrate_a_compiled_library(path, monkeypatch):
    tvm_tensorrt.compile_model(residual(path, "n"), path.with_suffix(".so"))
    calls = [{"x": noise(4, 16, 8, 8, seed=seed)} for seed in range(3)]
    exact = [tvm_tensorrt.load_library(path.with_suffix(".so")).run(x)["y"] for x in calls]
    monkeypatch.setenv("TVM_TENSORRT_USE_INT8", "1")
    monkeypatch.setenv("TENSORRT_NUM_CALI_INT8", "2")
    library = tvm_tensorrt.load_library(path.with_suffix(".so"))
    with pytest.warns(RuntimeWarning, match="holds NaN"):
        library.run({"x": calls[0]["x"] * np.nan})
    with pytest.warns(RuntimeWarning, match="computes NaN or infinity"):
        library.run({"x": calls[0]["x"] * np.inf})
    errors = [error(library.run(x)["y"], y) for x, y in zip(calls, exact, strict=True)]
    assert errors[:2] == [0, 0] and 1e-3 < errors[2] < 0.03
    newest = runtime.live_modules()[-1]
    assert runtime.stats(newest)["runs"] == 1 and '"int8"' in newest["get_graph"]()
    assert library.run({"x": noise(9, 16, 8, 8)})["y"].shape == (9, 16)


@pytest.mark.once
@pytest.mark.parametrize(("width", "reason"), [(4, "fewer than 16"), (16, "anything but zeros")])
def test_first_calls_that_quantize_nothing_say_so_once(path, monkeypatch, width, reason):
    graph = f"g (float[1,16] x) => (float[1,{width}] y) {{ y = MatMul(x, w) }}"
    w, x = noise(16, width), noise(1, 16)
    built = api.build(partition_for_tensorrt(load_model(write(path, graph, w=w))))
    monkeypatch.setenv("TVM_TENSORRT_USE_INT8", "1")
    monkeypatch.setenv("TENSORRT_NUM_CALI_INT8", "1")
    with pytest.warns(PrecisionWarning, match=f"does not switch to int8: .*{reason}"):
        api.run(built, [x * 0])
    assert all(error(api.run(built, [x])[0], x @ w) < 1e-5 for _ in range(2))
