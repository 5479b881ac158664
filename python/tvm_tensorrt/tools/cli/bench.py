"""Time a model or a compiled library on the GPU.

Reports latency, throughput, copies apart from compute, build and cold-start time, and GPU memory.
With no GPU it reports only what needs none, and says so. The exit status is 1 if --against finds
that outputs differ.
"""

import argparse

from ...library.files import check_output
from ..bench import RIVALS, bench
from ..bench.plot import check_plot
from ..bench.remote import parse_address
from ..bench.sweep import PRECISIONS
from . import arguments, console, flags

EXAMPLES = """
tvm-tensorrt bench model.so
tvm-tensorrt bench model.onnx --batch 1,8,32 --precision fp32,fp16 -o bench.json --plot bench.png
tvm-tensorrt bench model.onnx --shape x=1,3,224,224 --profile --against
tvm-tensorrt bench model.so --streams 4
tvm-tensorrt bench model.so --rpc gpu-host:9090
"""


MEASURING = {
    "--batch N,N": "batch sizes to sweep",
    "--precision P,P": f"precisions to sweep, of {', '.join(PRECISIONS)} (default: fp32). For "
    "int8, fp8 or int4, give a compiled library",
    "-i --inputs FILE": "an .npz of inputs (default: noise)",
    "--warmup N": "calls before timing",
    "--repeat N": "calls to time (default: for 2 s)",
    "--streams N": "also time N callers at once, each with its own thread and stream",
    "--profile": "also time each region, TensorRT layer and operator left in TVM",
    "--against tvm,tensorrt": "also time plain TVM and TensorRT used directly, or the one named, "
    "if outputs agree",
    "--tolerance X": "how far outputs may differ, over the scale of the values (default: by "
    "precision)",
    "--rpc HOST:PORT": "measure through TVM's RPC server there",
}
# Those that are keywords of `bench` too.
_SAME_NAME = ("against", "profile", "streams", "target", "warmup", "repeat", "tolerance", "rpc")

REPORTING = {
    "-o --output FILE": "write the report as JSON",
    "--plot FILE": "draw it as a .png, .svg or .pdf",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser, f"{arguments.MODEL}; or a library that `compile` wrote")
    arguments.add_partitioning(parser, precision=False)
    flags.add(parser, flags.TARGET)  # No default: a library takes no target.
    flags.add(
        parser.add_argument_group("measuring"),
        MEASURING,
        batch=flags.many(lambda text: [*map(flags.positive, flags.names(text))]),
        precision=flags.many(lambda text: _among(text, list(PRECISIONS))),
        warmup={"type": flags.natural},
        streams={"default": 1},
        against={"nargs": "?", "const": RIVALS, "type": lambda text: _among(text, list(RIVALS))},
        tolerance={"type": float},
        rpc={"type": flags.checked(lambda text: parse_address(text) and text)},
    )
    flags.add(parser.add_argument_group("reporting"), REPORTING)


def run(args: argparse.Namespace) -> int:
    options = arguments.reading_options(args) | arguments.offloading_options(args)
    for path in filter(None, (args.output, args.plot)):
        check_output(path, args.model, args.inputs)
    if args.plot:
        check_plot(args.plot)
        if args.output and args.output.resolve() == args.plot.resolve():
            raise console.UsageError("--output and --plot name the same file")
    arguments.load_plugins(args.plugin)
    options |= {"arrays": args.inputs, "batch_sizes": args.batch, "precisions": args.precision}
    options |= {key: getattr(args, key) for key in _SAME_NAME}
    given = {key: value for key, value in options.items() if value is not None}
    result = bench(args.model, progress=console.step, **given)
    # Printed first, so that a full disk does not lose a long measurement.
    console.as_json(result.to_dict())
    console.say(str(result))
    if args.output:
        result.save(args.output)
    if args.plot:
        result.plot(args.plot)
    return 0 if result.agrees else 1


def _among(text: str, valid: list[str]) -> list[str]:
    chosen = flags.names(text.lower())
    if unknown := [name for name in chosen if name not in valid]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(valid)}")
    return chosen
