"""What can be found out about the installed TVM, which may be absent or broken."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

from ..errors import Error
from ..messages import gist, install_command
from . import detection
from .relay.adapter import load_adapter


@dataclass(frozen=True)
class Finding:
    name: str
    found: bool
    detail: str
    fix: str = ""
    required: bool = False


def tvm_version() -> str:
    import tvm

    return str(tvm.__version__)


def probe_tvm() -> Finding:
    kind = detection.generation()
    fix = install_command(kind or "relax")
    if kind is None:
        return Finding("TVM", False, "not installed", f"{fix} (or [relay], for TVM 0.19)", True)
    try:
        import tvm
    except Exception as error:
        return Finding("TVM", False, f"does not import: {gist(error)}", fix, True)
    has = {t: bool(tvm.get_global_func(f"target.build.{t}", True)) for t in ("llvm", "cuda")}
    targets = ", ".join(target for target in has if has[target]) or "none"
    detail = f"{tvm.__version__} with {kind.title()}; targets: {targets}"
    return Finding("TVM", has["llvm"], detail, fix, True)


def probe_runtime() -> Finding:
    if detection.generation() != "relay":
        return Finding("Runtime", True, "loaded", required=True)
    try:
        load_adapter()
        return Finding("Runtime", True, "loaded, with its Relay adapter", required=True)
    except (Error, ImportError, OSError) as error:
        return Finding("Runtime", False, gist(error), required=True)


def probe_tvm_cuda() -> Finding:
    """TVM hides why its CUDA runtime does not load, and then just finds no device."""
    name = "TVM on CUDA"
    try:
        import tvm
    except Exception:
        return Finding(name, False, "TVM does not import")
    if tvm.get_global_func("device_api.cuda", True):
        return Finding(name, True, "its runtime is loaded")
    path = Path(tvm.__file__).with_name("lib") / "libtvm_runtime_cuda.so"
    if not path.exists():
        return Finding(name, False, "this TVM has no CUDA runtime, so its own part runs on the CPU")
    try:
        ctypes.CDLL(str(path))
    except OSError as error:
        fix = (
            "only for target=cuda: pip install nvidia-cuda-runtime, "
            "and add the folder of its libcudart to LD_LIBRARY_PATH"
        )
        return Finding(name, False, str(error), fix if "libcudart" in str(error) else "")
    return Finding(name, False, f"TVM did not load {path}")
