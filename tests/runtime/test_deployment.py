"""`cmake --install`, and the example program that has no Python."""

import importlib.util
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.runtime.models import export_model
from tests.runtime.native import ROOT, run, run_python
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts.detection import generation

pytestmark = pytest.mark.skipif(
    generation() is None or shutil.which("cmake") is None, reason="needs TVM and cmake"
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install, moved away from where it was made."""
    folder = tmp_path_factory.mktemp("deployment")
    # One unoptimized translation unit compiles several times faster.
    options = ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON"]
    options += ["-DCMAKE_UNITY_BUILD_BATCH_SIZE=0", f"-DPython_EXECUTABLE={sys.executable}"]
    if generation() == "relay":
        options.append(f"-DTVM_HOME={Path(importlib.util.find_spec('tvm').origin).parent}")
    run("cmake", "-S", ROOT, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build")
    run("cmake", "--install", folder / "build", "--prefix", folder / "staged")
    shutil.rmtree(folder / "build")
    return (folder / "staged").rename(folder / "my prefix")


@pytest.fixture(scope="module")
def program(prefix):
    build = prefix.parent / "example"
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"]
    run("cmake", "-S", ROOT / "examples/deploy", "-B", build, *options)
    run("cmake", "--build", build)
    return build / "run_model"


@pytest.fixture
def arguments(tmp_path):
    np.arange(-3, 3, dtype="float32").tofile(tmp_path / "x.bin")
    return export_model(tmp_path / "model.so"), "2x3", tmp_path / "x.bin", tmp_path / "y.bin"


def test_the_program_links_only_to_the_install_and_the_system(program, prefix):
    lines = run("ldd", program).stdout.splitlines()
    assert all(str(prefix) in line for line in lines if "libtvm" in line)
    assert not any("libpython" in line or "not found" in line for line in lines)


def test_the_program_reaches_the_driver_with_no_python(program, arguments, null_driver):
    result = run(program, *arguments, LD_PRELOAD=null_driver, TVM_TENSORRT_DRIVER="null")
    assert "shape 2x3" in result.stdout and arguments[-1].stat().st_size == 24


def test_the_program_computes_or_says_what_it_lacks(program, arguments):
    result = run(program, *arguments, check=False)
    if result.returncode == 0:
        assert runtime.gpu_status()["devices"]
        assert np.fromfile(arguments[-1], "float32").tolist() == [0, 0, 0, 1, 2, 3]
    else:
        assert result.returncode == 1 and not arguments[-1].exists()
        assert "TensorRT region" in result.stderr
        assert "TENSORRT_ROOT" in result.stderr or "no GPU" in result.stderr


@pytest.mark.relay
def test_cmakes_adapter_spares_python_the_compiler(prefix, arguments, tmp_path):
    run_python(
        "import tvm, tvm_tensorrt; tvm.runtime.load_module(sys.argv[1])",
        arguments[0],
        TVM_TENSORRT_RELAY_ADAPTER=prefix / "lib/libtvm_tensorrt_relay.so",
        CXX="false",
        XDG_CACHE_HOME=tmp_path,
    )
