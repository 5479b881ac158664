"""Over the whole operator suite, the native driver builds the bindings driver's plans."""

import importlib

import pytest

from tests.drivers.parity import assert_same_plans, native_driver_absent
from tvm_tensorrt import partition_for_tensorrt
from tvm_tensorrt.hosts import api
from tvm_tensorrt.hosts.detection import generation

CASES = importlib.import_module(f"tests.hosts.{generation()}.cases").CASES


@pytest.mark.skipif(bool(native_driver_absent()), reason=native_driver_absent())
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.left])
def test_same_plans(name):
    for dynamic in {False, CASES[name].can_be_dynamic}:
        mod = partition_for_tensorrt(CASES[name].module(dynamic=dynamic))
        (graph,) = api.region_graphs(mod).values()
        assert_same_plans(graph)
