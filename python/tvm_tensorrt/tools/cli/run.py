"""Run a compiled library on arrays from a file.

Inputs and outputs go by their names in the model file. A library is code: run only one that you
trust.
"""

import argparse
from pathlib import Path

import numpy as np

from ...importers.model import shape_text
from ...library import load_library
from ...library.files import check_output
from ...library.inputs import read_arrays, write_arrays
from ...library.metadata import read_metadata
from . import console, engines, flags

EXAMPLES = """
tvm-tensorrt run model.so --inputs in.npz -o out.npz
tvm-tensorrt run model.so --inputs image.npy -o out.npz --simulate
"""


FLAGS = {
    "-i --inputs FILE": "an .npz with an array for each input, or an .npy for a model with one "
    "input",
    "-o --output FILE": "the .npz to write the outputs to",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="LIBRARY", type=Path, help="what `compile` wrote")
    flags.add(parser, FLAGS | flags.SIMULATE)


def run(args: argparse.Namespace) -> int:
    metadata = read_metadata(args.model)
    if args.output:
        check_output(args.output, args.model, args.inputs)
    if metadata.inputs and not args.inputs:
        wanted = ", ".join(map(str, metadata.inputs))
        raise console.UsageError(f"--inputs is required; {args.model} takes {wanted}")
    inputs = {}
    if args.inputs:
        inputs = read_arrays(args.inputs, metadata.inputs, metadata.bounds, console.warn)
    with engines.running(args.simulate, needed=metadata.regions > 0) as ran_on:
        with console.step(f"Loading {args.model}"):
            library = load_library(args.model)
        with console.step(f"Running on {engines.PLACES[ran_on]}"):
            outputs = library.run(inputs)
    for name, array in outputs.items():
        if count := array.size - np.count_nonzero(np.isfinite(array)):
            console.warn(
                f"{name!r} is not finite: {count} of its {array.size} values are NaN or infinite. "
                "`tvm-tensorrt check` finds a layer that overflows"
            )
    if args.output:
        write_arrays(args.output, outputs)

    specs = [{"name": n, "shape": a.shape, "dtype": a.dtype.name} for n, a in outputs.items()]
    console.as_json({"ran_on": ran_on, "outputs": specs, "file": args.output and str(args.output)})
    rows = []
    for name, x in outputs.items():
        first = " ".join(f"{float(value):.6g}" for value in x.flat[:4]) + " ..." * (x.size > 4)
        rows.append((name, f"{x.dtype}{shape_text(x.shape)}", first))
    console.say(console.table(rows))
    if args.output:
        console.say(f"Wrote {args.output}.")
    return 0
