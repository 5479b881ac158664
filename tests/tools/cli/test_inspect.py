import lzma
import platform
import re
import shutil
from pathlib import Path

import pytest

import tvm_tensorrt
from tests.support import write_onnx
from tvm_tensorrt import runtime
from tvm_tensorrt.hosts import api, installed_host
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.hosts.installation import tvm_version
from tvm_tensorrt.library import stored_regions
from tvm_tensorrt.runtime.library import LIBRARY
from tvm_tensorrt.tools.inspect import describe, machine

TESTS = Path(__file__).parents[2]
MODEL = """g (float[N,2] pixels) => (float[N,2] scores) <float[2,2] w = {1, 2, 3, 4}>
    { p = MatMul(pixels, w) scores = Softmax(p) }"""
RANGES = {"pixels": [(1, 2), (4, 2), (37, 2)]}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    options = {"precision": "fp16", "gpus": ["sm_86"], "keep_in_tvm": ["Softmax"]}
    model = write_onnx(folder / "m.onnx", MODEL)
    tvm_tensorrt.compile_model(model, folder / "m.so", shape_ranges=RANGES, **options)
    return folder / "m.so"


def with_gpu(monkeypatch, card):
    monkeypatch.setattr(runtime, "gpu_status", lambda: {"devices": [card], "why_not": ""})
    monkeypatch.setattr(machine, "function", lambda name: lambda: None)


def test_it_shows_what_was_shipped_and_loads_nothing(cli, shipped, monkeypatch):
    monkeypatch.setattr(runtime, "gpu_status", lambda: {"devices": [], "why_not": "no driver"})
    found = cli("inspect", shipped, "--json").ok().json
    assert str(shipped) not in Path("/proc/self/maps").read_text()
    assert found["inputs"][0]["ranges"] == [{"min": [1, 2], "opt": [4, 2], "max": [37, 2]}]
    assert [(y["name"], y["shape"][1]) for y in found["outputs"]] == [("scores", 2)]
    driver = runtime.driver_info()
    assert found["built_with"]["tvm"] == tvm_version()
    assert found["built_with"][driver["flavour"]] == driver["version"]
    (region,) = found["regions"]
    assert (region["precision"], region["products"]) == (["fp16"], {"float16": 1})
    module = runtime.region_modules(tvm_tensorrt.load_library(shipped).module)[0]
    assert region["plan_bytes"] == len(runtime.plan_of(module))
    text = cli("inspect", shipped).ok().out
    for part in ("pixels: float32[N, 2]  1..4..37,2", "fp16", "sm_86", "no GPU: no driver"):
        assert part in text
    assert "Softmax (scores): it is named in keep_in_tvm" in text


@pytest.mark.once
@pytest.mark.parametrize(
    ("card", "variable", "runs", "reason"),
    [
        ("A10 (sm_86)", "", True, ""),
        ("A10 (sm_86)", "TVM_TENSORRT_USE_FP16", True, ""),
        ("A10 (sm_86)", "TVM_TENSORRT_MAX_WORKSPACE_SIZE", False, "asks for another plan"),
        ("L4 (sm_89)", "", False, "leaves out L4"),
        ("H100 (sm_90)", "", None, "does not list H100"),
    ],
)
def test_the_verdict_follows_the_card(shipped, monkeypatch, card, variable, runs, reason):
    with_gpu(monkeypatch, card)
    if variable:
        monkeypatch.setenv(variable, "1")
    verdict = describe(shipped)["this_machine"]
    assert (verdict["runs_as_it_is"], verdict["rebuilds"]) == (runs, runs is False)
    assert reason in "".join(verdict["reasons"]) and bool(reason) == bool(verdict["reasons"])


@pytest.mark.once
def test_a_plan_alone_from_another_tensorrt_cannot_be_rebuilt(shipped, monkeypatch):
    with_gpu(monkeypatch, "A10 (sm_86)")
    library = describe(shipped)
    library["regions"][0]["has_graph"] = False
    library["regions"][0]["plan"] |= {"version": "1.0.0.1", "gpu": "T4 (sm_75)"}
    verdict = machine.verdict(library)
    assert (verdict["runs_as_it_is"], verdict["rebuilds"]) == (False, False)
    assert "1.0.0.1" in verdict["reasons"][0] and "tuned for T4" in verdict["reasons"][1]


@pytest.mark.parametrize("export", ["graph", "plan"])
def test_a_library_that_tvm_exported(cli, shipped, export):
    model = tvm_tensorrt.load_model(shipped.with_name("m.onnx"))
    built = api.build(api.partition_for_tensorrt(model, shape_ranges=RANGES, export=export))
    executor, _ = installed_host().runtime_module(built)
    (built.mod if executor == "vm" else built).export_library("own.so")
    found = cli("inspect", "own.so", "--json").ok().json
    (region,) = found["regions"]
    assert (found["generation"], found["inputs"]) == (generation(), None)
    assert (region["has_graph"], bool(region["plan"])) == (export == "graph", export == "plan")
    assert region["precision"] == ["fp32"] and "1..4..37,2" in cli("inspect", "own.so").ok().out


@pytest.mark.once
@pytest.mark.parametrize(
    ("sample", "made_for", "precision"),
    [
        ("library/version1/relax", "relax", "fp32"),
        ("library/version1/relay", "relay", "fp32"),
        ("library/version2/relax", "relax", "fp16"),
        ("library/version2/relay", "relay", "fp16"),
        ("released/vm", "relay", "fp32"),
    ],
)
def test_libraries_of_earlier_releases(cli, sample, made_for, precision):
    Path("old.so").write_bytes(lzma.decompress((TESTS / f"{sample}.so.xz").read_bytes()))
    found = cli("inspect", "old.so", "--json").ok().json
    assert (found["generation"], found["processor"]) == (made_for, "x86_64")
    assert [x["name"] for x in found["inputs"] + found["outputs"]] == ["x", "y"]
    assert [region["precision"] for region in found["regions"]] == [[precision]]
    text = cli("inspect", "old.so").ok().out
    assert "tvm (not recorded)" in text and ("it needs Re" in text) == (made_for != generation())
    assert ("its code is for" in text) == (platform.machine() != "x86_64")


@pytest.mark.once
def test_any_other_file_gets_a_clear_error(cli, shipped):
    whole = shipped.read_bytes()
    Path("short.so").write_bytes(whole[: len(whole) // 2])
    Path("flipped.so").write_bytes(whole.replace(b'"layers"', b'"lbyers"'))
    Path("stub.so").write_bytes(whole[:10])
    Path("empty.so").touch()
    shutil.copy(LIBRARY, "other.so")
    for name, words in {
        shipped.with_name("m.onnx"): "not a compiled library",
        ".": "not a compiled library",
        "absent.so": "no such file",
        "empty.so": "empty",
        "stub.so": "cut short",
        "short.so": "cut short",
        "flipped.so": "damaged",
        "other.so": "no TensorRT region",
    }.items():
        cli("inspect", name).refused(name, words)


@pytest.mark.once
def test_it_knows_what_the_runtime_knows():
    source = TESTS.parent / "src" / "runtime"
    listed = re.search(r"listed : \{(.*?)\}", (source / "graph" / "gpus.h").read_text())[1]
    assert re.findall(r"sm_\d+", listed) == machine.RTX_CARDS
    version = f"kExportVersion = {stored_regions.NEWEST_VERSION};"
    assert version in (source / "store" / "export.cc").read_text()
