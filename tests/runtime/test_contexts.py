"""The pool of execution contexts, and what an engine is told before its first one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.graphs import adder, assert_adds
from tvm_tensorrt import runtime

pytestmark = pytest.mark.once

RANGE = {"profile": {"min": [1], "opt": [4], "max": [8]}}


def in_threads(module, count):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda size: assert_adds(module, [size]), range(1, count + 1)))


def test_threads_run_at_once_on_one_engine(spy):
    module = runtime.create_module(adder([-1], fields=RANGE))
    for size in (1, 2, 3):
        assert_adds(module, [size])
    assert runtime.stats(module)["contexts"] == 1
    spy.on_run = threading.Barrier(3, timeout=60).wait
    in_threads(module, 3)
    assert (runtime.stats(module)["contexts"], len(spy.loaded)) == (3, 1)


@pytest.mark.parametrize("limit", [1, 2])
def test_calls_past_the_limit_wait(spy, limit):
    module = runtime.create_module(adder([-1], fields=RANGE, max_contexts=limit))
    spy.on_run = lambda: threading.Event().wait(0.02)
    in_threads(module, 6)
    assert runtime.stats(module)["contexts"] <= limit and runtime.stats(module)["runs"] == 6


def test_a_context_that_cannot_be_made_costs_only_speed(spy):
    module = runtime.create_module(adder([-1], fields=RANGE))
    assert_adds(module, [1])
    refused = threading.Event()

    def refuse():
        refused.set()
        raise RuntimeError("out of memory")

    spy.on_context, spy.on_run = refuse, lambda: refused.wait(60)
    with pytest.warns(RuntimeWarning, match="fewer calls overlap.*out of memory"):
        in_threads(module, 2)
    assert runtime.stats(module)["contexts"] == 1


def test_a_failed_call_gives_its_context_back(spy):
    module = runtime.create_module(adder([2], max_contexts=1))
    spy.on_run = lambda: 1 / 0
    with pytest.raises(Exception, match="division by zero"):
        assert_adds(module, [2])
    spy.on_run = lambda: None
    assert_adds(module, [2])


def test_the_weight_budget_changes_with_no_build(spy, monkeypatch):
    assert_adds(runtime.create_module(adder([2])), [2])
    assert_adds(runtime.create_module(adder([2], weight_streaming=True)), [2])
    module = runtime.create_module(adder([2], weight_streaming=True, weight_budget=0))
    assert_adds(module, [2])
    monkeypatch.setenv("TVM_TENSORRT_WEIGHT_BUDGET", "4096")
    assert_adds(module, [2])
    assert spy.budgets == [None, 0, 4096] and runtime.stats(module)["builds"] == 1
    assert [n["options"].get("weight_streaming") for n in spy.networks] == [None, True, True]
