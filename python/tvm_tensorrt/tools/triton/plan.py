"""A library's plain plan, for Triton's TensorRT backend."""

import json
from pathlib import Path

from ... import runtime
from ...errors import Error
from ...hosts import loading
from ...ir.specs import TensorSpec
from ...library.calls import tensor_kinds
from ...library.metadata import Metadata
from ...messages import install_command


def plain_plan(path: Path, metadata: Metadata) -> tuple[bytes, list[TensorSpec]]:
    """The plan that can stand for the library, or else raises the reason.

    With it comes any output that reports an index out of range. Clients must read that.
    """

    def refusal(why: str, advice: str = "Use the Python backend.") -> Error:
        return Error(f"{path}: Triton cannot serve it as a plain plan, since {why}\n{advice}")

    if metadata.regions != 1:
        raise refusal(f"it has {metadata.regions} TensorRT regions")
    loading.check_generation(path, metadata.executor)
    (region,) = runtime.region_modules(loading.load_module(path))
    # A region's tensor has a name of the model's only if it is that input or output.
    signature = json.loads(str(region["get_signature"]()))
    for role, specs in (("inputs", metadata.inputs), ("outputs", metadata.outputs)):
        if tensor_kinds(signature[role]) != tensor_kinds(map(vars, specs)):
            raise refusal(f"part of it runs in TVM: its region's {role} are not the model's")
    if "draws" in signature:
        raise refusal("its random numbers need a new key from our runtime at each call")
    is_dynamic = any(-1 in entry["shape"] for entry in signature["inputs"])
    if is_dynamic and not metadata.profiles:
        advice = "Compile it with ranges, as in --shape x=1..8..32,3,224,224."
        raise refusal("its unknown dimensions have no ranges", advice)
    for spec in metadata.inputs:  # The engine may fix such a size, and then differ from the config.
        bounds = metadata.bounds.get(spec.name, ())
        for size, (low, high) in zip(spec.shape or (), bounds, strict=False):
            if low == high and not isinstance(size, int):
                advice = "Compile it with that size fixed, by --shape or `shapes`."
                raise refusal(f"an unknown dimension of {spec.name!r} can only be {low}", advice)
    builder = runtime.stats(region)["plan_built_by"]
    if not builder or builder.split()[0] != "tensorrt":
        raise refusal(
            f"Triton loads no plan from {builder}" if builder else "it holds no plan",
            "Use the Python backend, or compile on the server's GPU with the server's release of "
            f"TensorRT: {install_command('tensorrt')}",
        )
    checks = signature.get("checks")
    faults = [TensorSpec(checks["fault"], (3,), "int64")] if checks else []
    return runtime.plan_of(region) or b"", faults
