"""Compare the offloaded model with plain TVM and with its own framework.

Compiles the model into a library, loads that, and runs it on seeded or given inputs, or on a
data set. On a mismatch it names the first operator that differs, saves a small reproducer, and
exits with 1. It exits with 1 too if the inputs leave an output with nothing to compare.
"""

import argparse
import dataclasses
import math
from pathlib import Path
from typing import Any

from ...errors import Error, ModelError
from ...importers.model import find_name, shape_text
from ...ir.option_schema import QUANTIZED
from ...library import compile_model, load_library
from ...library.data_sets import open_data_set
from ...library.files import check_folder
from ...library.inputs import read_arrays, sample_inputs
from ...library.metadata import read_metadata
from ...messages import count_of
from ...scratch import scratch_folder
from ..check.compare import compare, compare_all
from ..check.diagnose import diagnose
from ..check.runners import Runners
from ..check.samples import sample_cases
from . import arguments, console, engines, flags
from .shapes import ShapeArgument, parse_value_range

EXAMPLES = """
tvm-tensorrt check model.onnx --shape x=1,3,224,224
tvm-tensorrt check model.onnx --library model.so --simulate
tvm-tensorrt check model.keras --inputs in.npz --precision fp16 --rtol 0.005
tvm-tensorrt check model.onnx --value-range input_ids=0..30521
tvm-tensorrt check model.onnx --library int8.so --data test.npz
"""


FLAGS = {
    "--library FILE": "check this library, which `compile` made of MODEL, with its shapes and "
    "options",
    "-i --inputs FILE": "an .npz of inputs (default: seeded ones)",
    "--data DATA": "a data set in place of one call's inputs: an .npz with the samples stacked on "
    "the first axis, or a folder of them (default: that of --calibration)",
    "--seed SEED": "for those inputs",
    "--value-range NAME=LOW..HIGH": "draw an input's seeded values from this range, such as "
    "pixels=0..255",
    "--rtol --tolerance T": "the largest difference allowed, over the scale of the values "
    "(default: 1e-4 in fp32, 1e-2 in tf32, 2e-2 in fp16, 0.1 in bf16, 0.2 in int8 and fp8, 0.4 in "
    "int4; or --max-error)",
    "--atol T": "a difference that is allowed however small the output is (default: 1e-5 in fp32, "
    "1e-3 in tf32 and fp16, 1e-2 in the others)",
    "--reproducer DIR": "the folder for a reproducer (default: the model's name with -mismatch)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    flags.add(
        parser,
        FLAGS | flags.SIMULATE | flags.TARGET,
        seed={"type": flags.natural, "default": 0},
        value_range=flags.many(parse_value_range),
        rtol={"type": _tolerance},
        atol={"type": _tolerance},
        target={"default": "llvm"},
    )
    arguments.add_partitioning(parser)


def run(args: argparse.Namespace) -> int:
    values = dict(args.value_range)
    if values and args.inputs:
        raise console.UsageError("--value-range is for seeded inputs, and --inputs replaces those")
    if args.data and (values or args.inputs):
        raise console.UsageError("--data replaces --inputs and --value-range")
    if len(values) != len(args.value_range):
        raise console.UsageError("--value-range is given twice for one input")
    if args.reproducer:
        check_folder(args.reproducer)
    stored = read_metadata(args.library) if args.library else None
    if stored and not args.shape:
        args.shape = [ShapeArgument(spec.name, spec.shape or ()) for spec in stored.inputs]
    model = arguments.read_model(args)
    options = arguments.partition_options(args, model)
    if stored:
        if options.keys() - {"shape_ranges"}:
            raise console.UsageError("a --library has its own options, such as its precision")
        options = stored.options
        for ours, theirs in ((model.inputs, stored.inputs), (model.outputs, stored.outputs)):
            names = [spec.name for spec in theirs]
            if [find_name(spec.name, names) for spec in ours] != names:
                raise Error(f"{args.library}: its inputs or outputs are not those of {args.model}")
    given = args.inputs and _read_inputs(args.inputs, model)
    data = None if given or values else options.get("calibration")
    if args.data:
        data = open_data_set(model, args.data, options, console.step)
    # A mistake in the ranges shows before the long work.
    sample_inputs([dataclasses.replace(s, shape=()) for s in model.inputs], value_ranges=values)

    with engines.running(args.simulate) as ran_on, scratch_folder() as folder:
        path = args.library or Path(folder, "model.so")
        if not stored:
            compile_model(model, path, target=args.target, progress=_compiling, **options)
        runners = Runners(model, load_library(path), options)
        runners.tolerance = runners.tolerance.replaced(args.rtol, args.atol)
        if data:
            outcome = suspect = compare_all(runners, data)
            if outcome.failures and options.get("precision") not in QUANTIZED:
                worst = [outcome.failures[0].inputs]  # Only both references tell the stage.
                suspect = compare(runners, worst, console.step, strict=True, made_up=False)
            if not args.data:
                outcome.warnings.append("these are the samples of calibration; --data gives others")
        else:
            cases, untried = [given], list[str]()
            if not given:
                with console.step("Making up inputs"):
                    cases, untried = sample_cases(runners, args.seed, values)
                if options.get("precision") in ("int8", "fp8"):
                    untried.append("seeded inputs are unlike those of calibration; give --data")
            strict = args.rtol is not None
            outcome = suspect = compare(runners, cases, console.step, strict, made_up=not given)
            outcome.warnings += untried
        if not runners.library.regions:
            ran_on = "tvm"
            outcome.warnings.append("nothing is offloaded, so TensorRT was not checked")
        diagnosis = None
        if outcome.failures:
            failed = suspect if suspect.failures else outcome
            place = args.reproducer or Path(f"{args.model.absolute().stem}-mismatch")
            with console.step("Looking for the first operator that differs"):
                diagnosis = diagnose(runners, failed, place, args.plugin)
            if diagnosis.command and ran_on == "simulator":
                diagnosis.command = f"TVM_TENSORRT_SIMULATE=1 {diagnosis.command}"
    for warning in outcome.warnings:
        console.warn(warning)
    console.as_json(_as_data(outcome, diagnosis, runners.tolerance, ran_on))
    _print(outcome, diagnosis, runners.tolerance, ran_on)
    return 1 if diagnosis or outcome.unproven else 0


def _read_inputs(path: Path, model: Any) -> dict[str, Any]:
    try:
        return read_arrays(path, model.inputs, warn=console.warn)
    except ModelError as error:
        if path.is_dir() or "must have the shape" in str(error):
            raise ModelError(f"{error}\nFor a data set of many samples, use --data.") from None
        raise


def _compiling(title: str) -> Any:
    return console.step("Exporting" if title.startswith("Writing") else title)


def _print(outcome: Any, diagnosis: Any, tolerance: Any, ran_on: str) -> None:
    rows = [
        (
            c.output,
            shape_text(c.shape),
            c.reference,
            f"{c.difference:.1e}" if math.isfinite(c.difference) else "shape, NaN or inf",
            "-" if c.cosine_similarity is None else f"{c.cosine_similarity:.5f}",
            "-" if c.top1_agreement is None else f"{c.top1_agreement:.1%}",
            "DIFFERS" if not c.passed else "UNPROVEN" if c.output in outcome.unproven else "ok",
        )
        for c in outcome.comparisons
    ]
    header = "Output", "Shape", "Against", "Difference", "Cosine", "Top-1", ""
    console.say(console.table(rows, header))
    for reference, why in outcome.skipped.items():
        console.say(f"Not compared with {reference}: {why}")
    verdict = "Failed" if diagnosis else "Inconclusive" if outcome.unproven else "Passed"
    samples = f" for {count_of(outcome.samples, 'sample')}" if outcome.samples else ""
    console.say(
        f"{verdict}{samples} on {engines.PLACES[ran_on]}, with a tolerance of "
        f"{tolerance.relative:g} relative or {tolerance.absolute:g} absolute."
    )
    for name, why in outcome.unproven.items():
        console.say(f"On these inputs {name!r} {why}, so a wrong library would pass too.")
    if outcome.unproven:
        console.say(
            "Give inputs for which it has values, such as an image in which something is detected: "
            "--inputs FILE.npz, --data DATA or --value-range NAME=LOW..HIGH."
        )
    if diagnosis:
        console.say(diagnosis.explanation)
        saved = "A reproducer is" if diagnosis.command else "The inputs are"
        console.say(f"{saved} in {diagnosis.reproducer}")
        if diagnosis.command:
            console.say(f"  {diagnosis.command}")


def _as_data(outcome: Any, diagnosis: Any, tolerance: Any, ran_on: str) -> dict[str, Any]:
    comparisons = [
        {key: value for key, value in vars(c).items() if key != "inputs"}
        | {"difference": c.difference if math.isfinite(c.difference) else None}
        for c in outcome.comparisons
    ]
    return {
        "passed": diagnosis is None and not outcome.unproven,
        "ran_on": ran_on,
        "samples": outcome.samples,
        "tolerance": tolerance.relative,
        "absolute_tolerance": tolerance.absolute,
        "comparisons": comparisons,
        "skipped": outcome.skipped,
        "unproven": outcome.unproven,
        "mismatch": diagnosis and dataclasses.asdict(diagnosis),
    }


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a tolerance such as 1e-3")
