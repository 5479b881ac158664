"""Whether this machine runs a library's plans with no rebuild.

These are the rules of src/runtime/build/plan_provider.cc, applied without loading a plan.
"""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Iterator
from typing import Any

from ... import runtime
from ...hosts import detection
from ...hosts.installation import probe_tvm_cuda
from ...ir.option_schema import OPTIONS, Scope
from ...runtime.library import function

# As in src/runtime/graph/gpus.h. A default plan leaves out the first.
RTX_CARDS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_120", "sm_121"]


def cards_of(plan: dict[str, Any]) -> list[str]:
    """The one model of GPU that a plan was tuned for, or the architectures of a portable one."""
    return [plan["gpu"]] if plan["gpu"] else plan.get("gpus") or RTX_CARDS[1:]


def verdict(library: dict[str, Any]) -> dict[str, Any]:
    """`runs_as_it_is` is None where only loading a plan can tell."""
    regions, status = library["regions"], runtime.gpu_status()
    gpu = next(iter(status["devices"]), None)
    fatal = list(_missing(library, status["why_not"]))
    stale = [(region, why) for region in regions for why in _mismatches(region, gpu)]
    reasons = [*dict.fromkeys([*fatal, *(why for _, why in stale)])]
    runs: bool | None = not reasons
    is_portable = any(region["plan"] and not region["plan"]["gpu"] for region in regions)
    if runs and gpu and is_portable and _architecture(gpu) not in RTX_CARDS:
        runs, reasons = None, [f"TensorRT-RTX does not list {gpu}, and may refuse the plan"]
    rebuilds = bool(stale) and not fatal and all(region["has_graph"] for region, _ in stale)
    return {"gpu": gpu, "runs_as_it_is": runs, "rebuilds": rebuilds, "reasons": reasons}


def _architecture(card: str) -> str:
    """From "Tesla T4 (sm_75)"."""
    return card.rpartition("(")[2].rstrip(")")


def _missing(library: dict[str, Any], why_no_gpu: str) -> Iterator[str]:
    """What no rebuild would mend."""
    if library["processor"] != platform.machine():
        yield f"its code is for {library['processor']}, and this is {platform.machine()}"
    if (found := detection.generation()) != library["generation"]:
        here = f"this TVM has {found.title()}" if found else "there is no TVM"
        yield f"it needs {library['generation'].title()}, and {here}"
    if why_no_gpu and (library["regions"] or library["device"] == "cuda"):
        yield f"there is no GPU: {why_no_gpu}"
        return
    if library["device"] == "cuda" and not (cuda := probe_tvm_cuda()).found:
        yield f"its target is CUDA, and {cuda.detail}"
    if library["regions"]:
        try:
            function("tvm_tensorrt.require_recent_driver")()
        except (RuntimeError, ImportError) as error:
            yield str(error)


def _mismatches(region: dict[str, Any], gpu: str | None) -> Iterator[str]:
    if not (plan := region["plan"]):
        yield "it holds no plan"
        return
    if (version := _installed(plan["flavour"])) != plan["version"]:
        here = f"this is {version}" if version else "that is not installed"
        yield f"its plan is from {plan['flavour']} {plan['version']}, and {here}"
    if gpu and plan["gpu"] and plan["gpu"] != gpu:
        yield f"its plan was tuned for {plan['gpu']}, and this is {gpu}"
    if gpu and not plan["gpu"] and _architecture(gpu) in {*RTX_CARDS} - {*cards_of(plan)}:
        yield f"its plan leaves out {gpu}"
    for name, option in OPTIONS.items():
        if region["has_graph"] and option.scope >= Scope.PLAN and option.variable:
            given = os.environ.get(option.variable, "").lower()
            value = int(given) if given.isdecimal() else given in ("true", "on", "yes")
            is_ignored = name == "use_fp16" and plan.get("bf16")
            if value and value != plan.get(option.key or name) and not is_ignored:
                yield f"{option.variable} asks for another plan"


def _installed(flavour: str) -> str | None:
    """Beside the TensorRT that is preferred, the other one is still used for its own plans."""
    if (driver := runtime.driver_info()) and driver["flavour"] == flavour:
        return driver["version"]
    for cuda in (13, 12):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return importlib.metadata.version(f"{flavour}_cu{cuda}")
    return None
