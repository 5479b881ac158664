"""Compile a model file into one library.

The library holds the TensorRT engines, the operators left in TVM, the weights, and the names of
the inputs and outputs. Compiling needs no GPU.
"""

import argparse
from dataclasses import asdict

from ...ir import weights
from ...library import compile_model
from ...library.building import UNBUILDABLE
from ...library.files import check_folder, check_output
from . import arguments, console, flags

EXAMPLES = """
tvm-tensorrt compile model.onnx -o model.so --shape x=1,3,224,224
tvm-tensorrt compile model.onnx -o model.so --shape x=1..8..32,3,224,224 --precision fp16
tvm-tensorrt compile model.onnx -o model.so --precision int8 --calibration samples.npz
tvm-tensorrt compile graph.pb -o model.so --input-names batch:0 --output-names y:0
tvm-tensorrt compile model.tflite -o model.so --plugin operators.py --save-plans plans
"""


FLAGS = {
    "-o --output FILE": "the library to write",
    **flags.TARGET,
    "--save-plans DIR": "also write each region's plain TensorRT plan into this folder",
    "--export {both,graph,plan}": "what the library keeps of a region: the plan starts quickly, "
    "the graph is rebuilt for any GPU, and both (the default) share the weights that the plan "
    "holds unchanged",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    flags.add(parser, FLAGS, output={"required": True}, target={"default": "llvm"})
    arguments.add_partitioning(parser)


@weights.mapping()
def run(args: argparse.Namespace) -> int:
    check_output(args.output, args.model, *args.plugin, *filter(None, [args.calibration]))
    if args.save_plans:
        check_folder(args.save_plans)
    model = arguments.read_model(args)
    options = arguments.partition_options(args, model)
    options |= {key: getattr(args, key) for key in ("target", "save_plans", "export")}
    report = compile_model(model, args.output, progress=console.step, **options)
    size = args.output.stat().st_size
    plans = [str(args.save_plans / f"{r.name}.plan") for r in report.regions if args.save_plans]
    if not report.regions:
        console.warn("nothing is offloaded, so the library does not use TensorRT")
    console.as_json(
        {
            "library": str(args.output),
            "bytes": size,
            "target": args.target,
            "inputs": [asdict(spec) for spec in model.inputs],
            "outputs": [asdict(spec) for spec in model.outputs],
            "regions": len(report.regions),
            "offloaded": sum(len(region.operators) for region in report.regions),
            "left_in_tvm": len(report.left_in_tvm),
            "plans": plans,
            "calibration": report.calibration and asdict(report.calibration),
        }
    )
    console.say(f"Wrote {args.output} ({size / 1e6:.2f} MB): {console.summary(report)}.")
    rows = [("input", spec) for spec in model.inputs] + [("output", s) for s in model.outputs]
    console.say(console.table([("", *row) for row in rows + [("plan", plan) for plan in plans]]))
    if report.calibration:
        console.say(str(report.calibration))
    if report.left_in_tvm:
        flag = " --build" * any(left.reason.startswith(UNBUILDABLE) for left in report.left_in_tvm)
        console.say(f"`tvm-tensorrt explain{flag}` says why operators are left in TVM.")
    return 0
