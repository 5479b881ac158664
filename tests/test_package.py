import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tvm_tensorrt
from tests.support import write_onnx

ROOT = Path(__file__).parents[1]


@pytest.mark.once
def test_the_version_is_the_first_in_the_changelog():
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert f'\nversion = "{newest}"\n' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.relax
def test_a_library_runs_where_there_is_no_compiler(tmp_path):
    model = write_onnx(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    tvm_tensorrt.compile_model(model, tmp_path / "m.so")
    np.save(tmp_path / "x.npy", np.float32([-1, 2]))
    command = ["-m", "tvm_tensorrt", "run", "m.so", "-i", "x.npy", "-o", "y.npz", "--simulate"]
    environment = os.environ | {"PATH": str(tmp_path), "CC": "absent", "CXX": "absent"}
    subprocess.run([sys.executable, *command], cwd=tmp_path, env=environment, check=True)
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [0, 2]
