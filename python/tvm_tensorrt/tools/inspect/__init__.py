"""What a library holds, and whether this machine can run it. None of the library's code is run."""

import struct
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...errors import ModelError
from ...importers import formats
from ...ir.graph import all_layers
from ...ir.layer_schema import KINDS
from ...library.metadata import Metadata, find_metadata, reading_library, verify_checksum
from ...library.stored_regions import StoredRegion, stored_regions
from . import machine

_PROCESSORS = {62: "x86_64", 183: "aarch64"}  # by ELF's numbers
# The narrowest first.
_PRECISIONS = {
    "int4": "int4",
    "float4_e2m1fn": "fp4",
    "int8": "int8",
    "float8_e4m3fn": "fp8",
    "float16": "fp16",
    "bfloat16": "bf16",
    "tf32": "tf32",
    "float32": "fp32",
}


def describe(path: Path) -> dict[str, Any]:
    """As `inspect --json` prints it. What was not recorded is None."""
    metadata = find_metadata(path)
    if metadata:
        verify_checksum(path, metadata)
    with reading_library(path):
        regions = [_region(region, metadata) for region in stored_regions(path)]
        regions.sort(key=lambda x: (len(x["name"]), x["name"]))  # by their numbers
        if metadata and metadata.regions != len(regions):
            raise ValueError("a region is missing")
    if not metadata and not regions:
        raise ModelError(f"{path}: not a library of tvm-tensorrt's: it holds no TensorRT region")

    (processor,) = struct.unpack_from("<H", formats.head(path), 18)
    builders = {r["plan"]["flavour"]: r["plan"]["version"] for r in regions if r["plan"]}
    library = {
        "library": str(path),
        "bytes": path.stat().st_size,
        "generation": _generation(path, metadata),
        "processor": _PROCESSORS.get(processor, f"ELF machine {processor}"),
        "target": metadata and metadata.target,
        "device": metadata and metadata.device,
        "built_with": {"tvm-tensorrt": None, "tvm": None}
        | (metadata.built_with if metadata else {})
        | builders,
        "options": metadata and metadata.options,
        "inputs": metadata and _inputs(metadata),
        "outputs": metadata and [asdict(spec) for spec in metadata.outputs],
        "regions": regions,
        "left_in_tvm": metadata and metadata.left_in_tvm,
    }
    return library | {"this_machine": machine.verdict(library)}


def _generation(path: Path, metadata: Metadata | None) -> str:
    if metadata:
        return "relax" if metadata.executor == "relax" else "relay"
    # The names of the symbols are near the start, and only Relay's exports have this one.
    with open(path, "rb") as file:
        return "relay" if b"\0__tvm_dev_mblob\0" in file.read(2**24) else "relax"


def _inputs(metadata: Metadata) -> list[dict[str, Any]]:
    def ranges(name: str) -> list[dict[str, Any]]:
        shapes = [profile[name] for profile in metadata.profiles if name in profile]
        return [dict(zip(("min", "opt", "max"), three, strict=True)) for three in shapes]

    return [asdict(spec) | {"ranges": ranges(spec.name)} for spec in metadata.inputs]


def _region(region: StoredRegion, metadata: Metadata | None) -> dict[str, Any]:
    key = region.signature.get("draws", {}).get("key")
    inputs = [
        {
            "name": entry["name"],
            "shape": [None if size < 0 else size for size in entry["shape"]],
            "dtype": entry["dtype"],
            "ranges": [
                {end: profile[end] for end in ("min", "opt", "max")}
                for profile in entry.get("profiles") or filter(None, [entry.get("profile")])
            ],
        }
        for entry in region.signature["inputs"]
        if entry["name"] != key
    ]
    products = metadata.products.get(region.name) if metadata else None
    return {
        "name": region.name,
        "precision": _precision(region, products),
        "products": products,
        "cards": region.plan and machine.cards_of(region.plan),
        "plan": region.plan,
        "plan_bytes": region.plan_bytes,
        "has_graph": region.graph is not None,
        "graph_bytes": region.graph_bytes,
        "inputs": inputs,
    }


def _precision(region: StoredRegion, products: dict[str, int] | None) -> list[str]:
    """That of its convolutions and products, or without any, of its other layers."""
    options = region.signature.get("options", {}) | (region.plan or {})
    if products:
        found = {word for runs_in in products for word in runs_in.split()}
    else:
        found = _dtypes(region)
    # A variable may have turned these on for the plan alone.
    for switch, dtype in (("fp16", "float16"), ("bf16", "bfloat16"), ("tf32", "tf32")):
        if options.get(switch) and "float32" in found and dtype not in found:
            found = found - {"float32"} | {dtype}
    return [short for name, short in _PRECISIONS.items() if {name, short} & found]


def _dtypes(region: StoredRegion) -> set[str]:
    if region.graph is None:
        tensors = region.signature["inputs"] + region.signature["outputs"]
        return {tensor["dtype"] for tensor in tensors} - {"int8"}
    layers = list(all_layers(region.graph))
    tensors = region.graph["inputs"] + region.graph.get("constants", [])
    dtypes = {x["name"]: x["dtype"] for x in tensors + [y for z in layers for y in z["outputs"]]}
    products = [x for x in layers if x["kind"] in KINDS and "product" in KINDS[x["kind"]].traits]
    floats = {layer["outputs"][0]["dtype"] for layer in products or layers} - {"int8"}
    return floats | {dtypes.get(x["inputs"][0], "") for x in layers if x["kind"] == "dequantize"}
