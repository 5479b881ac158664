"""The environment variables, and the choice of driver."""

import pytest

from tests.runtime.graphs import adder, assert_adds, builds
from tests.runtime.native import run_python
from tvm_tensorrt import runtime

pytestmark = pytest.mark.once

without_gpu = pytest.mark.skipif(bool(runtime.gpu_status()["devices"]), reason="there is a GPU")


@without_gpu
def test_without_a_gpu_compiling_works_and_running_names_the_switch(monkeypatch):
    module = runtime.create_module(adder([3]))
    assert module["build"]()
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"region 'region': no GPU.*TVM_TENSORRT_SIMULATE=1"):
            assert_adds(module, (3,))
        monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "1")
        assert_adds(module, (3,))
        monkeypatch.setenv("TVM_TENSORRT_SIMULATE", "0")


@without_gpu
def test_a_builder_that_needs_a_gpu_leaves_the_build_to_the_first_run(spy):
    spy.info["portable"] = False
    assert not runtime.create_module(adder([3]))["build"]()
    assert not spy.networks


def test_a_chosen_driver_builds_even_when_the_simulator_runs(spy, simulate):
    module = runtime.create_module(adder([3]))
    assert_adds(module, (3,))
    assert (len(spy.networks), spy.loaded) == (1, [])
    assert runtime.stats(module)["driver"] == "simulator"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("DRIVER", "fast", "'native' or 'bindings', not 'fast'"),
        ("USE_FP16", "2x", "USE_FP16 must be 0 or 1, not '2x'"),
        ("MAX_WORKSPACE_SIZE", "1GB", "must be a number of bytes"),
        ("MAX_WORKSPACE_SIZE", "-1", "must be a number of bytes"),
        ("USE_INT8", "1", "needs TENSORRT_NUM_CALI_INT8"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_an_error(spy, monkeypatch, name, value, message):
    module = runtime.create_module(adder([3]))
    assert_adds(module, (3,))
    with monkeypatch.context() as changed:
        changed.setenv(f"TVM_TENSORRT_{name}", value)
        for action in (module["build"], lambda: assert_adds(module, (3,))):
            with pytest.raises(ValueError, match=f"region 'region': .*{message}"):
                action()
    assert_adds(module, (3,))


def test_the_workspace_variable_overrides_the_option_unless_it_is_zero(spy, monkeypatch):
    module = runtime.create_module(adder([3], workspace=1024, tf32=True))
    for value in ("0", "1024", "4096"):
        monkeypatch.setenv("TVM_TENSORRT_MAX_WORKSPACE_SIZE", value)
        assert_adds(module, (3,))
    options = [network["options"] for network in spy.networks]
    assert options == [{"tf32": True, "workspace": size} for size in (1024, 4096)]


def test_an_unrelated_setting_keeps_the_engine(spy, monkeypatch):
    module = runtime.create_module(adder([3]))
    assert_adds(module, (3,))
    monkeypatch.setenv("TVM_TENSORRT_USE_INT8", "False")
    assert_adds(module, (3,))
    assert (builds(module), len(spy.loaded)) == (1, 1)


def test_the_driver_is_described(spy):
    spy.info["version"] = "10.16.1.11"
    assert runtime.driver_info() == spy.info
    assert runtime.is_tensorrt_runtime_enabled()
    assert runtime.get_tensorrt_version() == (10, 16, 1)


@pytest.mark.skipif(runtime.native_driver_status()["built"], reason="the native driver is built")
def test_asking_for_an_absent_native_driver_names_the_remedy(monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "native")
    with pytest.raises(RuntimeError, match=r"region 'region'.*TENSORRT_ROOT"):
        runtime.create_module(adder([3]))["build"]()


NO_TENSORRT = """
import sys
sys.modules["tensorrt"] = sys.modules["tensorrt_rtx"] = None
import pytest
from tests.runtime.graphs import adder, assert_adds, runtime
assert "tvm" not in sys.modules
assert not runtime.is_tensorrt_runtime_enabled() and runtime.get_tensorrt_version() == ()
module = runtime.create_module(adder([3]))
assert not module["build"]()
with pytest.raises(RuntimeError, match="region 'region'.*rtx"):
    assert_adds(runtime.load_module(runtime.save_module(module)), (3,))
with pytest.raises(RuntimeError, match="export='plan' needs a plan"):
    runtime.save_module(runtime.create_module(adder([3], export="plan")))
"""


def test_without_tensorrt_compiling_works_and_running_names_the_extra():
    run_python(NO_TENSORRT, TVM_TENSORRT_SIMULATE=1)
