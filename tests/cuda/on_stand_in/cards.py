"""Which plan each architecture gets, and what a card that TensorRT-RTX refuses is told."""

from unittest import mock

import pytest

from tests.cuda import simulated_gpu
from tests.runtime.graphs import adder, builds
from tests.runtime.spy import Spy, refuse_if
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts import installation
from tvm_tensorrt.tools.cli import doctor


@pytest.fixture
def card():
    choose = simulated_gpu.control("set_architecture")
    yield choose
    choose(86)


@pytest.fixture
def rtx(monkeypatch):
    monkeypatch.setenv("TVM_TENSORRT_DRIVER", "spy")
    spy = Spy()
    spy.info |= {"flavour": "tensorrt_rtx", "on_host": False}
    return spy


def library(**options):
    profile = {"profile": {"min": [1], "opt": [4], "max": [4]}}
    fields = profile if options.get("export") == "plan" else {"sample": [4]}
    module = runtime.create_module(adder([-1], fields=fields, **options))
    assert module["build"]()
    return runtime.load_module(runtime.save_module(module))


def load_engine(module):
    module["output_shapes"]([(3,)])


@pytest.mark.parametrize(("gpus", "number"), [([], 75), (["sm_75", "sm_86"], 120)])
def test_a_plan_that_leaves_out_the_card_is_rebuilt_for_it(rtx, card, gpus, number):
    module = library(gpus=gpus)
    card(number)
    with pytest.warns(RuntimeWarning, match=rf"leaves out Stand-in 0 \(sm_{number}\)"):
        load_engine(module)
    assert [plan["network"]["options"]["gpus"] for plan in rtx.loaded] == [[f"sm_{number}"]]


@pytest.mark.parametrize(("gpus", "number"), [([], 89), ([], 90), (["sm_75", "sm_86"], 75)])
def test_any_other_plan_is_tried(rtx, card, gpus, number):
    module = library(gpus=gpus)
    card(number)
    load_engine(module)
    assert builds(module) == 0


def test_a_plan_alone_says_which_gpu_to_add(rtx, card):
    module = library(export="plan")
    card(75)
    rtx.on_load = refuse_if(bool, "does not support this compute capability")
    with pytest.raises(RuntimeError, match="compile with 'sm_75' in gpus"):
        load_engine(module)


@pytest.mark.parametrize("export", ["both", "graph", "plan"])
@pytest.mark.parametrize("cause", ["does not support this compute capability", "no reason"])
def test_a_refused_card_is_named_once_with_the_extra(rtx, card, export, cause):
    module = library(export=export)
    card(90)
    rtx.on_load = refuse_if(bool, cause)
    for calls in (1, 2):
        with pytest.raises(RuntimeError, match=rf"Stand-in 0 \(sm_90\).*\[tensorrt\].*{cause}"):
            load_engine(module)
        assert len(rtx.runtime_caches) == calls
    assert builds(module) == (export == "graph")


def test_a_builder_that_refuses_the_card_is_asked_once(rtx, card):
    card(90)
    rtx.on_build = refuse_if(bool, "TensorRT-RTX does not support this compute capability")
    with pytest.raises(RuntimeError, match=r"Stand-in 0 \(sm_90\).*\[tensorrt\]"):
        library()
    assert len(rtx.networks) == 1


def test_tensorrt_proper_compiles_for_the_card_at_hand_alone(rtx):
    portable = library(gpus=["sm_75", "sm_89"])
    rtx.info |= {"flavour": "tensorrt", "portable": False}
    with pytest.raises(RuntimeError, match=r"sm_75, sm_86, but tensorrt .* only .*\(sm_86\)"):
        library(gpus=["sm_75", "sm_86"])
    for module in (library(gpus=["sm_86"]), portable):
        load_engine(module)
        assert "gpus" not in rtx.loaded[-1]["network"]["options"]


def test_doctor_reports_an_engine_that_does_not_run():
    # Its child has the real TensorRT, which cannot use the stand-in.
    finding = doctor._engine()
    assert not finding.found and "TensorRT" in finding.detail


@pytest.mark.relax
def test_doctor_notices_that_tvm_lacks_libcudart():
    missing = OSError("libcudart.so.13: cannot open shared object file")
    with (
        mock.patch("tvm.get_global_func", return_value=None),
        mock.patch("ctypes.CDLL", side_effect=missing),
    ):
        finding = installation.probe_tvm_cuda()
    assert not finding.found and "libcudart" in finding.detail
    assert "pip install nvidia-cuda-runtime" in finding.fix
