"""TVM_TENSORRT_CACHE_DIR."""

import hashlib
import os
import signal
import subprocess

import pytest
import tvm_ffi

from tests.runtime.graphs import adder, assert_adds, builds
from tests.runtime.native import ROOT, python_command, run_python
from tests.runtime.spy import bounds, refuse_if
from tvm_tensorrt import runtime

pytestmark = pytest.mark.once

CHILD = """
import os, signal, sys
from tests.runtime.graphs import adder, assert_adds, builds, runtime
module = runtime.create_module(adder([3, 3]))
{}
assert_adds(module, (3, 3))
print(builds(module))
"""
WITH_SPY = "from tests.runtime.spy import AddingSpy; spy = AddingSpy(); "


def builds_to_run(shape=(3, 3), addend=1.0, **options):
    module = runtime.create_module(adder(shape, addend, **options))
    assert_adds(module, shape, addend)
    return builds(module)


def suffixes(folder):
    return sorted(path.suffix for path in folder.iterdir())


def test_weights_shapes_and_options_each_get_their_own_engine(spy, cache):
    variants = [{}, {"addend": 2.0}, {"shape": (4, 4)}]
    variants += [{"tf32": True}, {"fp16": True}, {"workspace": 1 << 20}]
    assert [builds_to_run(**variant) for variant in variants] == [1] * 6
    assert [builds_to_run(**variant) for variant in variants] == [0] * 6
    assert len(list(cache.glob("*.plan"))) == 6


@pytest.mark.parametrize("change", ["flavour", "version", "USE_FP16", "MAX_WORKSPACE_SIZE"])
def test_the_key_covers_the_builder_and_the_environment(spy, cache, monkeypatch, change):
    builds_to_run()
    if change in spy.info:
        spy.info[change] = "2"
    else:
        monkeypatch.setenv(f"TVM_TENSORRT_{change}", "1")
    assert [builds_to_run(), builds_to_run()] == [1, 0]
    assert len(list(cache.glob("*.plan"))) == 2


def test_compile_time_and_run_time_builds_share_entries(spy, cache):
    first, second = (runtime.create_module(adder([3, 3])) for _ in range(2))
    assert first["build"]() and second["build"]()
    assert first["get_plan"]() == second["get_plan"]()
    assert (builds(second), runtime.stats(second)["cache_hits"], builds_to_run()) == (0, 1, 0)


def test_a_warm_cache_spares_the_refused_builds_too(spy, cache):
    spy.on_build = refuse_if(lambda network: bounds(network)[0][1] < 4)
    for length in (20, 25):
        assert_adds(runtime.create_module(adder([1, -1])), (1, length))
    assert spy.ranges == [([1, 1], [1, 32]), ([1, 16], [1, 32])]


def test_timing_and_runtime_caches_come_back(spy, cache):
    for addend in (1.0, 2.0, 1.0):
        builds_to_run(addend=addend, shape=(int(addend),))
    assert spy.timing_caches == [b"", b"timings"]
    assert spy.runtime_caches == [b"", b"", b"kernels"]


def test_kernels_that_tensorrt_refuses_are_left_out(spy, cache):
    builds_to_run()
    spy.on_load = refuse_if(lambda _: spy.runtime_caches[-1])
    assert builds_to_run() == 0


def test_a_cached_plan_that_tensorrt_refuses_is_rebuilt(spy, cache):
    builds_to_run()
    spy.on_load = refuse_if(lambda _: len(spy.networks) == 1)
    assert builds_to_run() == 1


@pytest.mark.parametrize("size", [0, 1, 127, 128, 129, 256, 1000])
def test_the_checksum_is_blake2b(spy, cache, size):
    plan = os.urandom(size)
    build = lambda *_: [plan, b""]  # noqa: E731
    tvm_ffi.register_global_func("tvm_tensorrt.driver.spy.build", build, override=True)
    runtime.create_module(adder([3]))["build"]()
    (entry,) = cache.iterdir()
    checksum = hashlib.blake2b(plan, digest_size=32).hexdigest()
    heading = f"tvm-tensorrt cache 1\n{entry.name}\n{size:020}\n{checksum}\n"
    assert entry.read_bytes() == heading.encode() + plan


@pytest.mark.parametrize(
    "damage", ["empty", "cut", "longer", "flipped", "foreign", "swapped", "pipe"]
)
def test_a_bad_file_is_rebuilt_and_never_loaded(spy, cache, damage):
    builds_to_run(shape=(5,))
    (other,) = cache.glob("*.plan")
    builds_to_run()
    (entry,) = set(cache.glob("*.plan")) - {other}
    whole = entry.read_bytes()
    contents = {
        "empty": b"",
        "cut": whole[:-1],
        "longer": whole + b" ",
        "flipped": whole.replace(b'"sum"', b'"sub"'),
        "foreign": b"ftrt" + bytes(4096),
        "swapped": other.read_bytes(),
    }
    entry.unlink()
    if damage == "pipe":
        os.mkfifo(entry)
    else:
        entry.write_bytes(contents[damage])
    with pytest.warns(RuntimeWarning, match="cut, damaged or foreign") as warned:
        assert builds_to_run() == 1
    assert len(warned) == 1 and len(spy.runtime_caches) == 3
    assert entry.read_bytes() == whole


def test_a_folder_that_cannot_be_made_gives_a_warning_and_the_result(spy, cache):
    cache.parent.write_text("a file, which stops even root")
    with pytest.warns(RuntimeWarning, match="cannot write .*TVM_TENSORRT_CACHE_DIR"):
        assert builds_to_run() == 1


@pytest.mark.filterwarnings("error")
def test_a_warning_never_becomes_a_failure(spy, cache, capfd):
    cache.parent.write_text("")
    assert builds_to_run() == 1
    assert "cannot write" in capfd.readouterr().err


def test_a_read_only_folder_is_still_read(spy, cache):
    builds_to_run()
    cache.chmod(0o555)
    # Root may write anywhere, so the child gives that up once it is inside the folder.
    setup = f"""{WITH_SPY}
import numpy.ctypeslib, numpy.random, numpy.testing
os.chdir(os.environ["TVM_TENSORRT_CACHE_DIR"])
os.environ["TVM_TENSORRT_CACHE_DIR"] = "."
os.geteuid() or os.seteuid(65534)
assert_adds(runtime.create_module(adder([7])), (7,))
"""
    result = run_python(CHILD.format(setup))
    assert result.stdout.split() == ["0"] and "Permission denied" in result.stderr


def limit_files(handler):
    """A limit on the size of files stands in for a full disk, and can kill in mid-write."""
    return (
        f"{WITH_SPY}import resource; signal.signal(signal.SIGXFSZ, signal.{handler}); "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); sys.dont_write_bytecode = True; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))"
    )


def test_a_full_folder_gives_a_warning_and_leaves_no_partial_file(spy, cache):
    result = run_python(CHILD.format(limit_files("SIG_IGN")))
    assert "cannot write to the engine cache" in result.stderr
    assert suffixes(cache) == [".kernels", ".timing"]


def test_a_build_killed_midway_holds_nobody_up(spy, cache):
    kill = WITH_SPY + "spy.on_build = lambda _: os.kill(os.getpid(), signal.SIGKILL)"
    assert run_python(CHILD.format(kill), check=False).returncode == -signal.SIGKILL
    assert builds_to_run() == 1
    assert suffixes(cache) == [".kernels", ".plan", ".timing"]


def test_a_write_killed_midway_is_never_read_and_is_cleared_later(spy, cache):
    result = run_python(CHILD.format(limit_files("SIG_DFL")), check=False)
    assert result.returncode == -signal.SIGXFSZ
    (partial,) = cache.glob(".*partial*")
    assert builds_to_run() == 1 and partial.exists()  # Its writer might still be at work.
    users_file = cache / "notes.txt"
    users_file.touch()
    for path in (partial, users_file):
        os.utime(path, (0, 0))
    builds_to_run(addend=2.0)
    assert not partial.exists() and users_file.exists()


def test_eight_processes_fill_one_cache_with_one_build(spy, cache):
    code = CHILD.format(
        f"{WITH_SPY}import time; spy.on_build = lambda _: time.sleep(0.3); "
        "print('ready', flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    children = [subprocess.Popen(python_command(code), **pipes) for _ in range(8)]
    for child in children:
        assert child.stdout.readline() == "ready\n"
    for child in children:
        print(file=child.stdin, flush=True)
    counts = [child.communicate(timeout=300)[0].strip() for child in children]
    assert sorted(counts) == ["0"] * 7 + ["1"]
    assert suffixes(cache) == [".kernels", ".plan", ".timing"]


def test_a_second_process_finds_tensorrts_own_plan(simulate, cache):
    assert builds_to_run() == 1
    assert run_python(CHILD.format("")).stdout.split() == ["0"]


def test_the_gpus_and_the_level_are_part_of_the_key(spy, cache):
    variants = [{}, {"gpus": ["sm_75"]}, {"gpus": ["sm_89"]}, {"optimization_level": 0}]
    for options in variants * 2:
        assert runtime.create_module(adder([3], **options))["build"]()
    given = [network["options"] for network in spy.networks]
    assert len(given) == len(variants)
    assert all(a.items() <= b.items() for a, b in zip(variants, given, strict=True))
