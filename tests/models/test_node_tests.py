"""A seeded sample of ONNX's node tests, and the sweep that runs them all."""

import os
from pathlib import Path

import numpy as np
import pytest

from conformance import expected, frontends, node_tests, sweep
from tvm_tensorrt.hosts.detection import generation

DATA = Path(os.environ.get("ONNX_NODE_TESTS", node_tests.INSTALLED))
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="set ONNX_NODE_TESTS to backend/test/data/node of onnx 1.22.0"
)


def statuses(names, bind, run=True):
    results = {name: node_tests.check(DATA, bind, False, name, run) for name in names}
    assert {k: v for k, v in results.items() if v["status"] not in expected.ACCEPTED} == {}
    found = {name: result["status"] for name, result in results.items()}
    assert expected.changes(generation() + "-unbound" * (not bind), found)[0] == []
    return list(found.values())


@needs_data
@pytest.mark.parametrize("quarter", range(4))
def test_no_test_falls_below_its_expected_status(quarter):
    names = node_tests.cases(DATA, [])
    assert len(names) == 1765 and statuses(names[quarter::4], bind=True, run=False)


@pytest.mark.once
def test_a_fall_is_told_from_a_rise_and_an_update_keeps_the_rest(tmp_path):
    path = tmp_path / "expected.csv"
    path.write_text("test,relax,relay\na,offloaded,partly\nb,partly,partly\nc,in TVM,refused\n")
    found = {"a": "partly", "b": "offloaded", "c": "wrong", "d": "offloaded"}
    fell, rose = expected.changes("relax", found, path)
    assert [line[0] for line in fell] == ["a", "c", "d"]
    assert rose == ["b: offloaded, expected partly"]
    expected.update("relax", found, path)
    assert expected.changes("relax", found, path) == (["c: wrong, expected in TVM"], [])
    assert expected.changes("relay", {"a": "partly", "c": "refused"}, path) == ([], [])


@needs_data
def test_a_sample_is_right_and_mostly_offloaded(simulate):
    assert statuses(node_tests.cases(DATA, [], sample=60), bind=True).count("offloaded") >= 33


@needs_data
def test_where_onnxruntime_disagrees_with_a_test_its_result_is_given(simulate):
    names = sorted(expected.follow_onnxruntime())
    assert statuses(names, bind=True) == [expected.AS_ONNXRUNTIME] * 5
    page = (Path(__file__).parents[2] / "docs/internals/testing.md").read_text()
    assert [name for name in names if name not in page] == []


@needs_data
def test_shapes_given_at_run_time(simulate):
    names = """expand_dim_changed reshape_allowzero_reordered top_k
        reshape_zero_and_negative_dim slice_default_axes"""
    assert "refused" not in statuses([f"test_{name}" for name in names.split()], bind=False)


@pytest.mark.once
def test_differences_are_noticed():
    wanted = np.float32([1, np.nan])
    assert not node_tests.difference(wanted.copy(), wanted)
    for actual in (
        np.float32([1.01, np.nan]),
        np.float32([1, 0]),
        wanted[None],
        np.float64(wanted),
    ):
        assert node_tests.difference(actual, wanted)


@pytest.mark.once
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_sweep_survives_crashes_and_reruns_only_failures(tmp_path):
    def first(name):
        if name == "dies":
            os._exit(7)
        return {"status": {"fine": "offloaded"}[name]}

    names, path = ["dies", "raises", "fine"], tmp_path / "results.jsonl"
    results = sweep.sweep(first, names, path)
    assert "exit code 7" in results["dies"]["detail"] and "KeyError" in results["raises"]["detail"]
    results = sweep.sweep(lambda name: {"status": "in TVM"}, names, path)
    assert [result["status"] for result in results.values()] == ["in TVM", "in TVM", "offloaded"]


@needs_data
@pytest.mark.once
def test_a_sample_through_the_frontend_of_relax(simulate):
    whole = expected.with_status("relax", "offloaded")
    names = [name for name in node_tests.cases(DATA, [], sample=30) if name in whole]
    results = [frontends.check(DATA, name) for name in names]
    assert [result for result in results if result["status"] not in sweep.PASSED] == []
    assert sum(result["status"] == "offloaded" for result in results) >= 8
