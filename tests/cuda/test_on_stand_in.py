"""Runs each file of on_stand_in/ in a pytest of its own, where libcuda.so.1 is the stand-in."""

import subprocess
import sys

import pytest

from tests.cuda import native


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(
            [
                "module.py",
                "arrays.py",
                "cards.py",
                "serving.py",
                "generating.py",
                "hidden.py",
                "caches.py",
            ],
            marks=pytest.mark.once,
            id="module",
        ),
        pytest.param(["bench.py", "gpu_benchmark.py", "library.py"], id="libraries"),
    ],
)
def test_with_the_stand_in(stand_in, files, tmp_path):
    paths = [native.HERE / "on_stand_in" / name for name in files]
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'child'}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *paths],
        cwd=native.HERE.parents[1],
        env=native.stand_in_environment(stand_in),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
