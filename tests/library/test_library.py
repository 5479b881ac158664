import contextlib
import json
import lzma
import platform
import resource
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi

import tvm_tensorrt
from tests.support import assert_close, write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.errors import Error
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.importers import TensorSpec
from tvm_tensorrt.library import inputs, metadata

pytestmark = pytest.mark.usefixtures("simulate")

SCALE = "g (float[2,3] x) => (float[2,3] y) <float k = {{{}}}> {{ y = Mul(x, k) }}"
X = np.arange(6, dtype="float32").reshape(2, 3)


def compiled(folder, graph, rename=None, **options):
    tvm_tensorrt.compile_model(
        write_onnx(folder / "m.onnx", graph, rename), folder / "m.so", **options
    )
    return tvm_tensorrt.load_library(folder / "m.so")


def test_a_library_compiled_again_under_one_name_is_the_new_one(tmp_path):
    first, second = (compiled(tmp_path, SCALE.format(k)) for k in (2, 5))
    assert_close(second.run({"x": X})["y"], 5 * X)
    assert_close(first.run({"x": X})["y"], 2 * X)


@pytest.mark.parametrize("batch", ["2", "N"])
def test_saved_plans_are_those_in_the_library(tmp_path, monkeypatch, batch):
    create, created = runtime.create_module, []
    monkeypatch.setattr(runtime, "create_module", lambda g: created.append(g.name) or create(g))
    graph = SCALE.format(2).replace("[2,", f"[{batch},")
    library = compiled(tmp_path, graph, save_plans=tmp_path / "plans")
    (region,) = runtime.region_modules(library.module)
    (saved,) = (tmp_path / "plans").iterdir()
    assert saved.read_bytes() == bytes(region["get_plan"]())
    assert created == [saved.stem]


def test_a_library_is_callable(tmp_path):
    ends = "g (float[2,3] x, float[2,3] m) => (float[2,3] y, float[2,3] z)"
    library = compiled(tmp_path, ends + "{ y = Sub(x, m) z = Neg(x) }")
    for y, z in (library(X, 3 * X), library(X, m=3 * X), library(m=3 * X, x=X)):
        assert_close(y, -2 * X)
        assert_close(z, -X)
    for call, words in [
        (lambda: library(X), "no array is given for the input m"),
        (lambda: library(X, X, X), "3 arrays are given for the inputs 'x', 'm'"),
        (lambda: library(X, x=X), "'x' is given twice"),
        (lambda: library.run(X), r"takes a dictionary, as in run\({'x': ..., 'm': ...}\)"),
    ]:
        with pytest.raises(Error, match=words):
            call()
    y = compiled(tmp_path, SCALE.format(2))(tvm_ffi.from_dlpack(X.copy()))
    assert isinstance(y, tvm_ffi.Tensor)
    assert_close(np.from_dlpack(y), 2 * X)


def test_arrays_in_any_layout_from_any_thread(tmp_path):
    library = compiled(tmp_path, SCALE.format(2))
    arrays = [np.asfortranarray(X), X.astype(">f4"), X[::-1], *(X + k for k in range(20))]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: library.run({"x": x})["y"], arrays))
    for x, y in zip(arrays, results, strict=True):
        assert_close(y, 2 * x)


@pytest.mark.parametrize("offload", [True, False])
def test_scalars_booleans_unused_inputs_and_names_that_tvm_uses(tmp_path, offload):
    graph = """g (float[2] unused, float[2] p0, bool[2] mask, float s)
        => (float[2] y, bool[2] n, float[2] p0)
        <float[2] w = {10, 20}> { a = Add(p0, w)  y = Where(mask, a, s)  n = Not(mask) }"""
    x = np.array([1, 2], "float32")
    given = {"s": np.float32(7), "mask": np.array([True, False]), "p0": x, "unused": x * 0}
    outputs = compiled(tmp_path, graph, offload=offload).run(given)
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "y": [11, 7],
        "n": [False, True],
        "p0": [1, 2],
    }


def test_bfloat16_survives_a_file_of_arrays(tmp_path):
    library = compiled(tmp_path, "g (bfloat16[2,3] x) => (bfloat16[2,3] y) { y = Add(x, x) }")
    inputs.write_arrays(tmp_path / "in.npz", {"x": X.astype(ml_dtypes.bfloat16)})
    y = library.run(inputs.read_arrays(tmp_path / "in.npz", library.inputs))["y"]
    assert y.dtype == ml_dtypes.bfloat16 and y.astype("float32").tolist() == (2 * X).tolist()


@pytest.mark.skipif(not shutil.which("strip"), reason="needs binutils")
def test_a_stripped_library_keeps_its_names(tmp_path):
    compiled(tmp_path, SCALE.format(2), {"x": 'a "é" \\ ??/'})
    subprocess.run(["strip", "m.so", "-o", "small.so"], cwd=tmp_path, check=True)
    assert_close(
        tvm_tensorrt.load_library(tmp_path / "small.so").run({'a "é" \\ ??/': X})["y"], 2 * X
    )


@pytest.mark.once
def test_version_1_of_the_metadata_stays_readable():
    stored = """{"format": "tvm-tensorrt-library", "version": 1, "executor": "relax",
        "target": "llvm", "device": "cpu", "regions": 1, "options": {"use_fp16": true},
        "inputs": [{"name": "x:0", "dtype": "float32", "shape": ["n", null, 3],
                    "bounds": [[1, 8], [0, null], [3, 3]]}],
        "outputs": [{"name": "y", "dtype": "int64", "shape": null}],
        "custom_operators": [{"operator": "Op", "name": "node", "onnx": "CAg="}]}"""
    read = metadata.parse(json.loads(stored), Path("m.so"))
    assert read.inputs == [TensorSpec("x:0", ("n", None, 3), "float32")]
    assert read.bounds == {"x:0": ((1, 8), (0, None), (3, 3))}
    assert read.custom_operators[0].serialized == b"\x08\x08"
    assert (read.checksum, read.options) == (None, {"use_fp16": True})


@pytest.mark.once
def test_sample_inputs_keep_named_dimensions_equal():
    specs = [TensorSpec("ids", ("b", "s"), "int64"), TensorSpec("x", ("s", None, 0), "float16")]
    arrays = inputs.sample_inputs(specs, {"ids": (3, 5)})
    assert [(a.shape, a.dtype.name) for a in arrays.values()] == [
        ((3, 5), "int64"),
        ((5, 32, 0), "float16"),
    ]
    assert set(arrays["ids"].flat) == {0, 1} and arrays["ids"][:, 0].all()


@pytest.mark.once
def test_version_2_of_the_metadata_stays_readable():
    stored = """{"format": "tvm-tensorrt-library", "version": 2, "checksum": "0badcafe",
        "executor": "vm", "target": "llvm", "device": "cpu", "regions": 0, "options": {},
        "inputs": [], "outputs": [{"name": "y", "dtype": "int64", "shape": [2]}],
        "custom_operators": []}"""
    read = metadata.parse(json.loads(stored), Path("m.so"))
    assert (read.checksum, read.why_no_batching) == ("0badcafe", None)
    assert read.outputs == [TensorSpec("y", (2,), "int64")]


@pytest.mark.once
def test_version_3_of_the_metadata_stays_readable():
    stored = """{"format": "tvm-tensorrt-library", "version": 3, "checksum": "0badcafe",
        "executor": "vm", "target": "llvm", "device": "cpu", "regions": 0, "options": {},
        "inputs": [], "outputs": [], "custom_operators": [],
        "why_no_batching": "Softmax (y) joins the rows"}"""
    read = metadata.parse(json.loads(stored), Path("m.so"))
    assert read.why_no_batching == "Softmax (y) joins the rows"
    assert (read.built_with, read.left_in_tvm, read.products) == ({}, None, {})


@pytest.mark.once
def test_version_4_of_the_metadata_stays_readable():
    stored = """{"format": "tvm-tensorrt-library", "version": 4, "checksum": "0badcafe",
        "executor": "vm", "target": "llvm", "device": "cpu", "regions": 1, "options": {},
        "inputs": [], "outputs": [], "custom_operators": [], "why_no_batching": "",
        "built_with": {"tvm-tensorrt": "0.2.0", "tvm": "0.19.0"},
        "left_in_tvm": [{"operator": "Det", "name": "y", "reason": "why", "remedy": ""}],
        "products": {"main_0": {"float16": 2}}}"""
    read = metadata.parse(json.loads(stored), Path("m.so"))
    assert read.products == {"main_0": {"float16": 2}}
    assert json.loads(read.to_json()) == json.loads(stored)


@pytest.mark.parametrize("offload", [True, False])
@pytest.mark.parametrize("batch", ["2", "N"])
def test_one_flipped_bit_in_a_weight_or_the_description_is_refused(tmp_path, offload, batch):
    graph = f"g (float[{batch},3] x) => (float[{batch},3] y) <float[3] k = {{1.1, 2.2, 3.3}}>"
    compiled(tmp_path, graph + "{ y = Mul(x, k) }", offload=offload)
    whole = (tmp_path / "m.so").read_bytes()
    for part in (np.float32([1.1, 2.2, 3.3]).tobytes(), b'y", "shape"', b'4, "checksum"'):
        damaged = bytearray(whole)
        damaged[whole.index(part)] ^= 6
        (tmp_path / "damaged.so").write_bytes(damaged)
        with pytest.raises(tvm_tensorrt.ModelError, match=r"damaged\.so: the library is damaged"):
            tvm_tensorrt.load_library(tmp_path / "damaged.so")


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.999])
def test_a_write_that_fails_is_our_error_and_leaves_the_earlier_file(tmp_path, monkeypatch, share):
    compiled(tmp_path, SCALE.format(2), offload=False)
    earlier = (tmp_path / "m.so").read_bytes()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    @contextlib.contextmanager
    def limited(step):
        if step.startswith("Writing"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(earlier)), limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.raises(Error, match=r"m\.so: cannot be written: File (too large|size limit)"):
        compiled(tmp_path, SCALE.format(3), offload=False, progress=limited)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.so"]
    assert (tmp_path / "m.so").read_bytes() == earlier


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the samples are machine code")
def test_a_library_of_version_1_loads_and_runs(tmp_path):
    """Release 0.1.0 compiled x * [1, 2, 3] + [10, 20, 30], and left the sum in TVM."""
    sample = Path(__file__).with_name("version1") / f"{generation()}.so.xz"
    (tmp_path / "m.so").write_bytes(lzma.decompress(sample.read_bytes()))
    library = tvm_tensorrt.load_library(tmp_path / "m.so")
    assert library.regions == 1 and metadata.read_metadata(library.path).checksum is None
    assert library.run({"x": X})["y"].tolist() == [[10, 22, 36], [13, 28, 45]]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the samples are machine code")
def test_a_library_of_version_2_loads_and_runs(tmp_path):
    """It is tanh(x @ w) + x in fp16 for 1 to 8 rows, with the sum in TVM."""
    sample = Path(__file__).with_name("version2") / f"{generation()}.so.xz"
    (tmp_path / "m.so").write_bytes(lzma.decompress(sample.read_bytes()))
    x, w = X / 50, np.arange(1, 10).reshape(3, 3)
    y = tvm_tensorrt.load_library(tmp_path / "m.so").run({"x": x})["y"]
    np.testing.assert_allclose(y, np.tanh(x @ w) + x, atol=2e-3)
