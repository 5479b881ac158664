"""Weights whose first dimension is 1, at each batch and with implicit batch on and off."""

import functools

import numpy as np
import pytest

from tests.harness import T, assert_close, offloaded, run
from tests.hosts.relay.cases.unit_weights import CASES
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts import api

pytestmark = [
    pytest.mark.usefixtures("simulate"),
    pytest.mark.parametrize("name", CASES),
    pytest.mark.parametrize("implicit", [True, False]),
]


@functools.cache
def plain(name):
    return api.build(CASES[name].module())


def check_batch(name, run_offloaded, batch):
    """Each row of the result is what plain TVM gives for that row alone."""
    inputs = [T(batch, *spec.shape[1:]).array() for spec in CASES[name].specs]
    rows = [api.run(plain(name), [x[i : i + 1] for x in inputs]) for i in range(batch)]
    assert_close(
        run_offloaded(inputs), [np.concatenate(parts) for parts in zip(*rows, strict=True)]
    )


@pytest.mark.parametrize("batch", [1, 4])
def test_fixed_batch(name, implicit, batch):
    mod = offloaded(CASES[name].module(other=batch == 4), use_implicit_batch=implicit)
    check_batch(name, functools.partial(run, mod), batch)


def test_unknown_batch_needs_no_third_build(name, implicit):
    built = api.build(offloaded(CASES[name].module(dynamic=True), use_implicit_batch=implicit))
    region = runtime.live_modules()[-1]
    for batch, builds in ((1, 1), (8, 2), (3, 2)):
        check_batch(name, functools.partial(api.run, built), batch)
        assert runtime.stats(region)["builds"] == builds
