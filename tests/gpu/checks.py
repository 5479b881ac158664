"""Every check of this folder, by name. Needs neither pytest nor TVM."""

import functools
import os
from pathlib import Path
from unittest import SkipTest, mock

import numpy as np

from tests.gpu import (
    build_checks,
    bundle,
    cache_checks,
    copy_driver,
    hidden_checks,
    layer_checks,
    region_checks,
    serving_checks,
)
from tvm_tensorrt import load_region, runtime
from tvm_tensorrt.ir.graph import Graph
from tvm_tensorrt.runtime import cuda
from tvm_tensorrt.runtime.status import runs_on_host

PREPARED = Path(__file__).with_name("cases.xz")


@functools.cache
def all_checks(prepared=PREPARED):
    """The CUDA layer with no TensorRT and with it, whole regions, then the prepared cases."""
    checks = {}
    for group, driver in (("cuda", "copy"), ("engine", None)):
        for name, check in vars(layer_checks).items():
            if name.startswith("check_"):
                checks[f"{group}/{name[6:]}"] = functools.partial(run_layer_check, check, driver)
    groups = {
        "region": region_checks,
        "hidden": hidden_checks,
        "cache": cache_checks,
        "serving": serving_checks,
        "build": build_checks,
    }
    for group, module in groups.items():
        for name, check in vars(module).items():
            if name.startswith("check_"):
                checks[f"{group}/{name[6:]}"] = check
    for case in bundle.read(prepared):
        checks[f"case/{case['name']}"] = functools.partial(run_case, case)
    return checks


def run_layer_check(check, driver):
    copy_driver.register()
    with mock.patch.dict(os.environ, {"TVM_TENSORRT_DRIVER": driver} if driver else {}):
        check(runtime.create_module(copy_driver.graph()))


def has_fp8(document):
    return any(entry["dtype"] == "float8_e4m3fn" for entry in document["constants"])


def run_case(case):
    """Builds the graph and runs it on host tensors; on a GPU, also in place and then replayed."""
    graph = Graph(case["graph"], [make() for make in case["constants"]])
    if has_fp8(case["graph"]) and not runs_on_host() and int(region_checks.card()[1][3:]) < 89:
        raise SkipTest("fp8 needs sm_89 or later")
    region = load_region(runtime.create_module(graph))
    for run in case["runs"]:
        inputs, expected = ([make() for make in run[key]] for key in ("inputs", "expected"))
        compare(region(*inputs), expected, case["tolerance"])
        if runs_on_host():
            continue
        inputs, outputs = [cuda.upload(x) for x in inputs], [cuda.upload(y) for y in expected]
        for _ in range(3):
            for output, wanted in zip(outputs, expected, strict=True):
                cuda.write(output, wanted == 0)  # unlike the answer in every element
            region(*inputs, out=outputs)
            compare(tuple(map(cuda.download, outputs)), expected, case["tolerance"])


def compare(outputs, expected, tolerance):
    """Floats must be within `tolerance` of the output's largest magnitude, or of 1."""
    for actual, wanted in zip(
        outputs if isinstance(outputs, tuple) else [outputs], expected, strict=True
    ):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted)
        else:
            actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * scale)
