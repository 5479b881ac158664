import os

import numpy as np
import pytest

from tests.compiler.calibration.models import mlp, noise
from tvm_tensorrt.errors import Error
from tvm_tensorrt.tools.bench import bench

INT8 = ("--precision", "int8", "--calibration", "samples.npz")


def test_a_calibrated_library_is_checked_on_a_data_set(cli):
    mlp("m.onnx", "n")
    np.savez("samples.npz", x=noise(40, 128))
    np.savez("test.npz", x=noise(21, 128))
    options = ("--shape", "x=2..4..8,128", "--calibration-method", "max", "--max-error", "0.1")
    result = cli("compile", "m.onnx", "-o", "m.so", *INT8, *options).ok()
    assert "3 of 3 convolutions and products are int8, calibrated on 30 samples" in result.out
    assert "Error of y on 10 held-out samples" in result.out and "of 40 samples" in result.err

    check = ("check", "m.onnx", "--library", "m.so", "--simulate")
    report = cli(*check, "--data", "test.npz", "--json").ok().json
    (y,) = report["comparisons"]
    assert (report["samples"], report["tolerance"], y["reference"]) == (21, 0.1, "onnxruntime")
    assert 0.005 < y["difference"] < 0.1 and 0.99 < y["cosine_similarity"] < 1
    assert 0.7 < y["top1_agreement"] <= 1 and round(y["top1_agreement"] * 21, 6) % 1 == 0

    failed = cli(*check, "--data", "test.npz", "--rtol", "1e-3")
    assert failed.status == 1 and "Top-1" in failed.out and "--max-error" in failed.out
    assert np.load("m-mismatch/inputs.npz")["x"].shape == (2, 128)


def test_a_fault_that_a_data_set_shows_is_traced_to_its_operator(cli):
    mlp("m.onnx")
    np.savez("test.npz", x=noise(9, 128))
    with open("wrong.py", "w") as file:
        file.write("import tvm_tensorrt\ntvm_tensorrt.register_lowering('relu')(lambda x: x * 2)")
    check = ("check", "m.onnx", "--simulate", "--plugin", "wrong.py")
    assert cli(*check, "--data", "test.npz", "--json").json["mismatch"]["name"] == "a"
    cli(*check, "--inputs", "test.npz").refused("use --data")


def test_bad_calibration_data_leaves_no_library(cli):
    mlp("m.onnx")
    compile_ = ("compile", "m.onnx", "-o", "m.so")
    cli(*compile_, *INT8[:2]).refused("--calibration", status=2)
    cli(*compile_, *INT8).refused("samples.npz: no such file")
    np.savez("samples.npz", x=noise(8, 128) * np.nan)
    cli(*compile_, *INT8).refused("samples.npz", "'x' holds NaN")
    cli(*compile_, *INT8, "--max-error", "-1").refused("above 0", status=2)
    np.savez("samples.npz", x=noise(8, 128))
    cli(*compile_, *INT8, "--max-error", "1e-9").refused("cannot be met")
    assert sorted(os.listdir()) == ["m.onnx", "samples.npz"]


@pytest.mark.once
def test_bench_takes_a_calibrated_model_as_a_library(tmp_path):
    with pytest.raises(Error, match="compile it and give bench the library"):
        bench(mlp(tmp_path / "m.onnx"), precision="int4")
