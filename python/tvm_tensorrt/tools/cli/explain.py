"""Show what goes to TensorRT, and why anything else stays in TVM.

Lists the regions, and each operator left in TVM with the reason and what would bring it in. It
builds no engine, unless --build.
"""

import argparse
from pathlib import Path

from ...hosts.api import explain
from ...library.building import build_offloaded
from ...library.files import atomic_write, check_output
from . import arguments, console, flags, page

EXAMPLES = """
tvm-tensorrt explain model.onnx --shape x=1,3,224,224
tvm-tensorrt explain model.onnx --html partition.html
tvm-tensorrt explain saved_model --keep-in-tvm softmax --json
"""


FLAGS = {
    "--html FILE": "also draw the partition as one self-contained page (default: the model's name "
    "with .html, in the current folder)",
    "--build": "also build the engines, to list the operators that TensorRT then cannot build",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    flags.add(parser, FLAGS, html={"nargs": "?", "const": True})
    arguments.add_partitioning(parser)


def run(args: argparse.Namespace) -> int:
    title = args.model.absolute().name
    path = Path(Path(title).stem + ".html") if args.html is True else args.html
    if path:
        check_output(path, args.model, *args.plugin)
    model = arguments.read_model(args)
    options = arguments.partition_options(args, model)
    if args.build:
        report = build_offloaded(model.module, "llvm", options, console.step)[1]
    else:
        with console.step("Partitioning"):
            report = explain(model.module, **options)
    if path:
        text = page.render(title, report, model.inputs, model.outputs)
        with atomic_write(path) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")
        console.note(f"Wrote {path}.")
    console.as_json(report.to_dict())
    console.say(str(report))
    return 0
