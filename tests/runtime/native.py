"""Compiles the C++ that tests use, and starts Python processes."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tvm_ffi import libinfo

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).parent


@functools.cache
def _generated():
    folder = tempfile.TemporaryDirectory()
    run(sys.executable, "-B", ROOT / "cmake" / "generate.py", folder.name)
    return folder


def runtime_includes():
    """The flags with which the runtime's own sources compile."""
    return [f"-I{ROOT}/src/runtime", f"-I{_generated().name}"]


def compile_cxx(sources, output, *flags):
    """Builds against tvm-ffi."""
    ffi = Path(libinfo.find_libtvm_ffi())
    includes = {libinfo.find_include_path(), libinfo.find_dlpack_include_path()}
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-Wall", "-Wextra", "-Werror", *flags]
    command += [*(f"-isystem{folder}" for folder in includes), *sources]
    run(*command, ffi, f"-Wl,-rpath,{ffi.parent}", "-o", output)
    return output


def build_null_driver(folder):
    output = folder / "libnull_driver.so"
    return compile_cxx([HERE / "null_driver.cc"], output, "-O1", "-shared", "-fPIC")


def run(*command, check=True, **env):
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in env.items()},
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def python_command(code):
    # tvm-ffi imports PyTorch where it can, which takes seconds.
    return [sys.executable, "-c", f"import sys; sys.modules['torch'] = None\n{code}"]


def run_python(code, *arguments, **options):
    return run(*python_command(code), *arguments, **options)
