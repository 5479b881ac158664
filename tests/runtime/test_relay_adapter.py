"""The adapter for TVM 0.19, and how it is compiled."""

import ctypes
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.runtime.graphs import Writer, adder, random
from tests.runtime.models import export_model
from tests.runtime.native import run_python
from tvm_tensorrt import runtime
from tvm_tensorrt.errors import Error
from tvm_tensorrt.hosts.relay import adapter, adapter_build

pytestmark = pytest.mark.relay


@pytest.fixture
def tvm():
    return pytest.importorskip("tvm")


def test_the_adapter_forwards_calls_and_errors(spy, tvm):
    inner = runtime.create_module(adder([2, 3]))
    module = adapter.relay_module(inner)
    assert (module.type_key, module["get_symbol"]()) == ("tvm_tensorrt", "region")
    assert list(module["get_const_vars"]()) == []
    assert module.get_source() == inner["get_graph"]()
    x, y = tvm.nd.array(random(2, 3)), tvm.nd.empty((2, 3))
    with pytest.raises(ValueError, match="region 'region': output 't0' is not a tensor"):
        module["region"](x, 3)
    module["region"](x, y)
    np.testing.assert_array_equal(y.numpy(), x.numpy() + 1)
    (unwrapped,) = runtime.region_modules(module)
    assert runtime.stats(module)["runs"] == runtime.stats(unwrapped)["runs"] == 1


def test_relays_booleans_are_accepted(spy, tvm):
    writer = Writer()
    writer.layer("unary", [writer.input("x", [2], "bool")], operation="not")
    y = tvm.nd.empty((2,), "bool")
    adapter.relay_module(writer.module())["region"](tvm.nd.array(np.array([True, False])), y)
    assert y.numpy().tolist() == [False, True]


def test_threads_reach_a_python_driver_through_relay(spy, tvm):
    region = adapter.relay_module(runtime.create_module(adder([-1])))["region"]

    def work(seed):
        x = random(seed % 8 + 1, seed=seed)
        y = tvm.nd.empty(x.shape)
        region(tvm.nd.array(x), y)
        return np.array_equal(y.numpy(), x + 1)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))


RELOAD = """
import {}
from tvm_tensorrt import runtime
(region,) = runtime.region_modules(tvm.runtime.load_module(sys.argv[1]))
assert region["get_plan"]() and type(tvm.__loader__).__name__ == "SourceFileLoader"
"""


@pytest.mark.parametrize("order", ["tvm, tvm_tensorrt", "tvm_tensorrt, tvm"])
def test_an_export_loads_in_either_order_of_imports(spy, tmp_path, order):
    run_python(RELOAD.format(order), export_model(tmp_path / "model.so"))


@pytest.fixture
def compiles(tvm, tmp_path, monkeypatch):
    """Points the adapter's build at a one-line source, and counts the compiler's runs."""
    (tmp_path / "tiny.cc").write_text(
        'extern "C" [[gnu::visibility("default")]] int f() {return 7;}'
    )
    log = tmp_path / "log"
    log.touch()
    script = f'echo >> {shlex.quote(str(log))}; exec c++ "$@"'
    monkeypatch.setattr(adapter_build, "SOURCES", tmp_path)
    monkeypatch.setenv("CXX", shlex.join(["sh", "-c", script, "sh"]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))

    def use():
        with adapter_build.compiled("tiny.cc") as path:
            copy = tmp_path / f"copy-{len(list(tmp_path.iterdir()))}.so"
            copy.write_bytes(path.read_bytes())
            assert ctypes.CDLL(str(copy)).f() == 7
        return len(log.read_text())

    return use


def test_the_adapter_is_compiled_again_only_when_it_is_damaged_or_changed(compiles, tmp_path):
    assert [compiles(), compiles()] == [1, 1]
    (cached,) = (tmp_path / "my cache/tvm-tensorrt").iterdir()
    cached.write_bytes(cached.read_bytes()[:2000])
    assert [compiles(), compiles()] == [2, 2]
    (tmp_path / "new.h").write_text("// changed")
    assert compiles() == 3


def test_a_cache_that_others_can_write_to_is_not_used(compiles, tmp_path):
    compiles()
    (tmp_path / "my cache/tvm-tensorrt").chmod(0o777)
    assert compiles() == 2


def test_no_cache_folder_is_no_failure(compiles, tmp_path):
    (tmp_path / "my cache").write_text("a file")
    assert compiles() == 1


def test_a_missing_compiler_and_a_failed_compile_are_explained(compiles, tmp_path, monkeypatch):
    (tmp_path / "tiny.cc").write_text("nonsense")
    with pytest.raises(Error, match=r"(?s)does not compile against this TVM.*nonsense"):
        compiles()
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(Error, match=r"needs a C\+\+17 compiler"):
        compiles()
