"""Every layer kind: its real build, its simulated result, and the two drivers' plans."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.drivers.cases import CASES, Case
from tests.drivers.networks import Net
from tests.drivers.parity import assert_same_plans
from tvm_tensorrt.ir.graph import all_layers
from tvm_tensorrt.ir.layer_schema import NETWORK_KINDS
from tvm_tensorrt.runtime.drivers.builder import create_config
from tvm_tensorrt.runtime.drivers.definition import Definition
from tvm_tensorrt.runtime.drivers.layers import trt

pytestmark = pytest.mark.once


def assert_right(case):
    for result, expected in zip(case.simulate(*case.feed), case.expected, strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(result.astype(float), expected.astype(float), 1e-5, 2e-6)


@pytest.mark.parametrize("name", CASES)
def test_builds_and_simulates(name, capfd):
    case = Case(name)
    assert case.build()
    assert_right(case)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", CASES)
def test_plans_are_equal(name):
    assert_same_plans(Case(name).graph())


@pytest.mark.parametrize(
    "options",
    [{"tf32": True}, {"workspace": 1 << 30}, {"gpus": ["sm_86", "sm_89"], "optimization_level": 0}],
)
def test_plans_are_equal_with_options_and_named_dimensions(options):
    net = Net(**options)
    a, b = (net.input("float32", [-1, 64], dim_names=["rows", ""]) for _ in "ab")
    net.layer("matrix_multiply", [a, b], [-1, -1], op0="none", op1="transpose")
    assert_same_plans(net.finish().graph())


def test_options_reach_the_builder():
    plans = set()
    for tf32 in (False, True):
        net = Net(tf32=tf32, workspace=1 << 30)
        x = net.input("float32", [64, 64])
        net.layer("matrix_multiply", [x, x], [64, 64], op0="none", op1="none")
        plans.add(net.finish().build())
        definition = Definition(net.document, [])
        config = create_config(definition.builder, net.document["options"])
        assert config.get_flag(trt.BuilderFlag.TF32) == tf32
        assert config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE) == 1 << 30
    assert len(plans) == 2


def test_the_gpus_and_the_level_reach_the_builder():
    case = Case("window-convolution-2d")
    definition = Definition(case.document, case.constants)
    options = {"tf32": False, "gpus": ["sm_75", "sm_120"], "optimization_level": 0}
    config = create_config(definition.builder, options)
    assert config.builder_optimization_level == 0
    assert [config.get_compute_capability(i).name for i in range(2)] == ["SM75", "SM120"]


def test_the_cases_cover_the_documented_kinds():
    page = (Path(__file__).parents[2] / "docs/internals/formats.md").read_text()
    table = page.split("| Kind | Inputs |")[1].split("\n\n")[0]
    documented = {
        kind for row in table.splitlines()[2:] for kind in re.findall(r"\w+", row.split("|")[1])
    }
    covered = {layer["kind"] for name in CASES for layer in all_layers(Case(name).document)}
    assert covered == set(NETWORK_KINDS) == documented | {"constant"}


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("normalization")])
def test_normalization_before_tensorrt_10_15(name, monkeypatch):
    monkeypatch.delattr(trt.INetworkDefinition, "add_normalization_v2", raising=False)
    case = Case(name)
    assert case.build()
    assert_right(case)


def test_weights_are_not_copied():
    case = Case("window-convolution-2d")
    definition = Definition(case.document, case.constants)
    layer = definition.network.get_layer(0)
    layer.__class__ = trt.IConvolutionLayer
    assert np.shares_memory(layer.kernel, case.arrays[0])
