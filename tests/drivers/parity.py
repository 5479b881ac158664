"""Holds the native driver's plans equal to the bindings driver's."""

import ctypes
import functools
import hashlib
import os
import pickle
import tempfile
from pathlib import Path

import pytest

from tests.runtime.native import compile_cxx, run_python
from tvm_tensorrt import runtime
from tvm_tensorrt.runtime.drivers import library

DRIVERS = ("native", "bindings")


def native_driver_absent():
    """Why this runtime has no native driver, or "" where it has one."""
    if runtime.native_driver_status()["built"]:
        return ""
    return "no native driver: install the package with TENSORRT_ROOT set to a TensorRT SDK"


def plan_of(graph, driver):
    """The compile-time plan from one driver, never a cached one; None where a graph has none."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TVM_TENSORRT_DRIVER", driver)
        patch.delenv("TVM_TENSORRT_CACHE_DIR", raising=False)
        module = runtime.create_module(graph)
        return runtime.plan_of(module) if module["build"]() else None


def print_digests(path):
    """Each driver builds in a fork of this process, which has preloaded fixed_heap.cc."""
    graph = pickle.loads(Path(path).read_bytes())
    library.load()
    runtime.driver_info()
    fix_heap_of = ctypes.CDLL(None).fix_heap_of
    fix_heap_of.restype = ctypes.c_bool
    assert fix_heap_of(b"libtensorrt_rtx.so")
    for driver in DRIVERS:
        if not os.fork():
            print(hashlib.sha256(plan_of(graph, driver)).hexdigest(), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0


@functools.cache
def _scratch():
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_name("fixed_heap.cc")
    compile_cxx([source], Path(folder.name, "fixed_heap.so"), "-O1", "-shared", "-fPIC")
    return folder


def _digests_at_equal_addresses(graph):
    """TensorRT-RTX orders a plan's shape arithmetic by the addresses of its own objects."""
    folder = Path(_scratch().name)
    (folder / "graph").write_bytes(pickle.dumps(graph))
    code = "from tests.drivers.parity import print_digests; print_digests(sys.argv[1])"
    return run_python(code, folder / "graph", LD_PRELOAD=folder / "fixed_heap.so").stdout.split()


def assert_same_plans(graph):
    """Skips the test where there is no native driver, or its plans are not deterministic."""
    if reason := native_driver_absent():
        pytest.skip(reason)
    if runtime.driver_info()["flavour"] != "tensorrt_rtx":
        pytest.skip("only TensorRT-RTX builds the same plan twice")
    native, bindings = (plan_of(graph, driver) for driver in DRIVERS)
    assert native, f"the native driver built no plan for {graph.name}"
    if native != bindings:
        native, bindings = _digests_at_equal_addresses(graph)
        assert native == bindings, f"the drivers' plans for {graph.name} differ"
