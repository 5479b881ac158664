"""Add a compiled library to a model repository for NVIDIA's Triton.

The model keeps its own names for inputs and outputs. Requests are batched only where the model's
graph proves that its rows are independent. A library is code: use only one that you trust.
"""

import argparse
import dataclasses
import re
import shlex
from pathlib import Path
from typing import Any

from ...errors import Error
from ...importers.model import shape_text
from ...library.files import check_new_folder
from ...library.metadata import Metadata, read_metadata, verify_checksum
from ..triton import batching
from ..triton.plan import plain_plan
from ..triton.repository import Config, write_model
from . import console, flags

EXAMPLES = """
tvm-tensorrt triton model.so -o models
tvm-tensorrt triton model.so -o models --name resnet --instances 2 --max-batch-size 16
tvm-tensorrt triton model.so -o models --backend tensorrt
"""
_BATCH_WITHOUT_RANGE = 32
_UNSAFE = r"[^\w.-]|^[.-]"  # Triton puts a model's folder into a shell command.


FLAGS = {
    "-o --output REPOSITORY": "a new folder, or one with other models",
    "--name NAME": "the model's name in Triton (default: the library's)",
    "--backend {python,tensorrt}": "python (the default) serves any library. tensorrt serves the "
    "plain plan, of a model that is one region and was built by TensorRT 10 or 11",
    "--batching {auto,on,off}": "whether Triton joins requests along the first dimension. auto "
    "(the default) does where its rows are proved independent, and on takes your word for it",
    "--max-batch-size N": "the most rows in a batch (default: the end of the range, or "
    f"{_BATCH_WITHOUT_RANGE})",
    "--instances N": "copies on each GPU (default: 1)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="LIBRARY", type=Path, help="what `compile` wrote")
    flags.add(parser, FLAGS, output={"required": True}, name={"type": _name})
    parser.set_defaults(instances=1)


def run(args: argparse.Namespace) -> int:
    metadata = read_metadata(args.model)
    if not metadata.inputs:
        raise Error(f"{args.model}: Triton cannot serve a model that has no input")
    name = args.name or re.sub(_UNSAFE, "_", args.model.stem, flags=re.ASCII)
    folder = args.output / name
    check_new_folder(folder)
    verify_checksum(args.model, metadata)
    plan, faults = plain_plan(args.model, metadata) if args.backend == "tensorrt" else (None, [])
    served = dataclasses.replace(metadata, outputs=[*metadata.outputs, *faults])
    size, why_not = _max_batch_size(args, served)
    profiles = len(metadata.profiles)
    config = Config(args.backend, served.inputs, served.outputs, size, args.instances, profiles)
    with console.step(f"Writing {folder}"):
        write_model(folder, config, args.model, plan)

    is_dynamic = any(not isinstance(n, int) for spec in metadata.inputs for n in spec.shape or ())
    if is_dynamic and metadata.regions and not metadata.profiles:
        console.warn(
            f"{args.model} has no ranges, so a request of a new size may wait for an engine to be "
            "built. Compile with ranges, as in --shape x=1..8..32,3,224,224"
        )
    tensors: dict[str, list[dict[str, Any]]] = {
        role: [{"name": s.name, "dtype": s.dtype, "shape": config.served_shape(s)} for s in specs]
        for role, specs in (("inputs", config.inputs), ("outputs", config.outputs))
    }
    report = {"repository": str(args.output), "name": name, "backend": args.backend}
    console.as_json(report | {"max_batch_size": size, "why_no_batching": why_not or None} | tensors)
    batches = f"batches of up to {size}" if size else f"no batching, since {why_not}"
    console.say(f"Wrote {folder} for Triton's {args.backend} backend, with {batches}.")
    rows = [
        ("", role[:-1], f"{entry['name']}: {entry['dtype']}{shape_text(entry['shape'])}")
        for role, entries in tensors.items()
        for entry in entries
    ]
    console.say(console.table(rows))
    console.say(f"Serve it with: tritonserver --model-repository {shlex.quote(str(args.output))}")
    return 0


def _max_batch_size(args: argparse.Namespace, metadata: Metadata) -> tuple[int, str]:
    """Where it is 0, also the reason."""
    why_not = "it is turned off" if args.batching == "off" else batching.against_by_shapes(metadata)
    largest = None if why_not else batching.largest_batch(metadata)
    if largest and (args.max_batch_size or 0) > largest:
        raise Error(f"{args.model}: its range ends at a batch of {largest}")
    if not why_not and (doubt := batching.against_by_proof(args.model, metadata)):
        if args.batching == "on":
            console.warn(f"one client's rows may change another's results, since {doubt}")
        else:
            why_not = doubt
    if why_not and (args.batching == "on" or args.max_batch_size):
        raise Error(f"{args.model}: its requests cannot be batched, since {why_not}")
    usual = largest if largest and metadata.profiles else _BATCH_WITHOUT_RANGE
    return 0 if why_not else args.max_batch_size or min(usual, largest or usual), why_not


def _name(text: str) -> str:
    if not text or re.search(_UNSAFE, text, re.ASCII):
        raise argparse.ArgumentTypeError(
            f"{text!r} must be ASCII letters, digits, _, . and -, and start with neither . nor -"
        )
    return text
