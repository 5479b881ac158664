"""Say what is installed, and how to get what is missing.

Exits with 1 if models cannot be compiled here. A missing GPU or importer is only reported.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import asdict

from ... import runtime
from ...hosts.installation import Finding, probe_runtime, probe_tvm, probe_tvm_cuda
from ...messages import gist, install_command
from ...runtime.library import function
from . import console

EXAMPLES = """
tvm-tensorrt doctor
tvm-tensorrt doctor --json
"""

_ENGINE = "Test engine"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(args: argparse.Namespace) -> int:
    with console.step("Looking"):
        findings = [
            Finding("Python", True, f"{platform.python_version()} on {platform.machine()}"),
            *(probe_tvm(), _compiler(), probe_runtime(), _tensorrt(), _native_driver()),
            *(_gpu(), _nvidia_driver(), _engine(), probe_tvm_cuda()),
            _package("ONNX files", "onnx", install_command("onnx")),
            _tensorflow(),
            _package(".pt2 files", "torch", install_command("torch")),
            _package("Checking ONNX", "onnxruntime", "pip install onnxruntime"),
        ]
    ready = all(finding.found for finding in findings if finding.required)
    on_gpu = ready and any(finding.found for finding in findings if finding.name == _ENGINE)
    settings = {key: value for key, value in os.environ.items() if key.startswith("TVM_TENSORRT_")}
    report = {"can_compile": ready, "can_run_on_gpu": on_gpu, "environment": settings}
    console.as_json({**report, "findings": [asdict(finding) for finding in findings]})
    rows = []
    for finding in findings:
        status = "ok" if finding.found else "MISSING" if finding.required else "absent"
        rows.append((finding.name, status, finding.detail))
        if finding.fix and not finding.found:
            rows.append(("", "", f"fix: {finding.fix}"))
    console.say(console.table(rows) + "\n")
    for key, value in sorted(settings.items()):
        console.say(f"{key}={value}")
    where = "on the GPU" if on_gpu else "with --simulate"
    missing = "Models cannot be compiled until what is MISSING is installed."
    console.say(f"Models compile here, and run {where}." if ready else missing)
    return 0 if ready else 1


def _compiler() -> Finding:
    name, fix = "C++ compiler", "apt-get install g++ (or set CXX)"
    candidates = [*os.environ.get("CXX", "").split()[:1], "g++", "gcc", "clang++", "c++"]
    path = next(filter(None, map(shutil.which, candidates)), None)
    return Finding(name, bool(path), path or "none found, and libraries need linking", fix, True)


def _tensorrt() -> Finding:
    try:
        info = json.loads(function("tvm_tensorrt.describe_driver")())
    except (RuntimeError, ImportError, ValueError) as error:
        return Finding("TensorRT", False, gist(error), install_command("rtx"), True)
    detail = f"{info['flavour']} {info['version']}, through the {info['name']} driver"
    return Finding("TensorRT", True, detail, required=True)


def _native_driver() -> Finding:
    why = runtime.native_driver_status()["why_not"]
    fix = "only to deploy without Python: reinstall with TENSORRT_ROOT set to a TensorRT SDK"
    return Finding("Native driver", not why, why or "loaded", fix)


def _gpu() -> Finding:
    status = runtime.gpu_status()
    if why := status["why_not"]:
        fix = "install NVIDIA's driver and check it with nvidia-smi; until then use --simulate"
        return Finding("GPU", False, why, fix)
    return Finding("GPU", True, "; ".join(status["devices"]))


def _nvidia_driver() -> Finding:
    name = "NVIDIA driver"
    if runtime.gpu_status()["why_not"]:
        return Finding(name, False, "not checked, for lack of a GPU")
    try:
        if runtime.is_tensorrt_runtime_enabled():
            function("tvm_tensorrt.require_recent_driver")()
    except RuntimeError as error:
        cause, _, fix = str(error).partition(". ")
        return Finding(name, False, cause, fix)
    major, minor = divmod(function("tvm_tensorrt.cuda.driver_version")() // 10, 100)
    return Finding(name, True, f"supports CUDA {major}.{minor}")


def _engine() -> Finding:
    if runtime.gpu_status()["why_not"]:
        return Finding(_ENGINE, False, "not tried, for lack of a GPU")
    # In a process of its own, since a TensorRT that does not suit the machine may crash.
    done = subprocess.run(
        [sys.executable, "-m", "tvm_tensorrt.runtime.self_test"],
        env={**os.environ, "TVM_TENSORRT_SIMULATE": "0", "TVM_TENSORRT_CACHE": "0"},
        capture_output=True,
        text=True,
    )
    if done.returncode == 0:
        return Finding(_ENGINE, True, "built, loaded and run on the GPU, with the right result")
    said = done.stderr.strip().rpartition("\n")[2]
    crash = f"crashed with signal {-done.returncode}. " if done.returncode < 0 else ""
    return Finding(_ENGINE, False, crash + said)


def _package(title: str, module: str, fix: str) -> Finding:
    if importlib.util.find_spec(module) is None:
        return Finding(title, False, f"{module} is not installed", fix)
    try:
        return Finding(title, True, f"{module} {importlib.metadata.version(module)}")
    except importlib.metadata.PackageNotFoundError:  # such as onnxruntime-gpu
        return Finding(title, True, module)


def _tensorflow() -> Finding:
    from ...importers.tensorflow.process import VARIABLE, interpreter

    # Importing TensorFlow takes seconds, so this only asks for the versions.
    script = (
        "import importlib.metadata as m, importlib.util as u\n"
        "assert u.find_spec('tensorflow') and u.find_spec('tf2onnx')\n"
        "names = 'tensorflow', 'tensorflow_cpu', 'tf2onnx', 'keras'\n"
        "print(*sorted({f'{d.name} {d.version}' for n in names for d in m.distributions(name=n)}),"
        " sep=', ')"
    )
    name, fix = "TensorFlow files", f"{install_command('tensorflow')} (or set {VARIABLE})"
    try:
        done = subprocess.run([interpreter(), "-c", script], capture_output=True, text=True)
    except OSError as error:
        return Finding(name, False, f"cannot run {interpreter()}: {error.strerror}", fix)
    if done.returncode:
        return Finding(name, False, f"{interpreter()} lacks tensorflow or tf2onnx", fix)
    return Finding(name, True, done.stdout.strip())
