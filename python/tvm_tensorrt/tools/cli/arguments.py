"""The arguments that several commands share."""

import argparse
import json
import re
import sys
import traceback
import types
from pathlib import Path
from typing import Any

import numpy as np

from ... import importers
from ...compiler.options import check_calibration, parse, parse_given
from ...errors import Error, OptionError
from ...importers.model import gist
from ...ir import option_schema
from ...library.data_sets import with_data_set
from ...library.ranges import checked_options
from ..bench.sweep import PRECISIONS as FLOAT_PRECISIONS
from . import console, flags
from .shapes import parse_shapes, shape_ranges

PRECISIONS: dict[str, dict[str, Any]] = {
    **FLOAT_PRECISIONS,
    **{name: {"precision": name} for name in option_schema.QUANTIZED},
}
# The partitioner's options that `add_partitioning` stores under their own names.
OPTIONS = [name for name, option in option_schema.OPTIONS.items() if option.flag]
CALIBRATION_OPTIONS = ("calibration_method", "max_error")
MODEL = "an .onnx, .pb, .keras, .h5, .tflite or .pt2 file, or a SavedModel folder"


_CUT = "the tensors where inference {}, to cut it out of a larger graph"
READING = {
    "--shape NAME=DIMS": "an input's shape, once for each input: x=1,3,224,224 or x:1x3x224x224. A "
    "model's only input needs no name. A size that varies is ?, a name, MIN..MAX or "
    "MIN..BEST..MAX. A / separates profiles: x=1,1/1,2..512",
    "--input-names A,B": _CUT.format("starts"),
    "--output-names A,B": _CUT.format("ends"),
    "--constant NAME=VALUE": "fix an input's value, such as keep_prob=1 or is_training=false",
    "--max-detections N": "the most boxes that a NonMaxSuppression has room for; a call that would "
    "keep more is an error (default: as many as the model allows)",
    "--plugin FILE": "a Python file to run first, which defines custom operators or lowerings",
}
PRECISION = {
    f"--precision {{{','.join(PRECISIONS)}}}": "what the engines compute an fp32 model in "
    "(default: fp32). Inputs and outputs keep their types. int8 and fp8 need --calibration, and "
    "with it fp16 does not overflow",
    "--calibration DATA": "sample inputs: an .npz with the samples stacked on the first axis, or a "
    "folder of them",
}


def add_model(parser: argparse.ArgumentParser, help: str = MODEL) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help=help)
    flags.add(
        parser.add_argument_group("reading the model"),
        READING,
        shape=flags.many(parse_shapes),
        input_names=flags.many(flags.names),
        output_names=flags.many(flags.names),
        constant=flags.many(_constant),
        max_detections={"type": flags.natural},
        plugin=flags.many(lambda text: [Path(text)]),
    )


def add_partitioning(parser: argparse.ArgumentParser, precision: bool = True) -> None:
    group = parser.add_argument_group("offloading")
    if precision:
        flags.add(group, PRECISION, precision={"type": str.lower, "default": None})
    for name in OPTIONS:
        if precision or name not in CALIBRATION_OPTIONS:
            _add_option(group, name)


def _add_option(group: Any, name: str) -> None:
    """The flag that the schema declares for one of the partitioner's options."""
    option, default = option_schema.OPTIONS[name], option_schema.DEFAULTS[name]
    flag, _, metavar = option.flag.partition(" ")
    text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", option.help).replace("%", "%%")  # without links
    text = ("do not " if default is True else "") + text[0].lower() + text[1:]
    if option.type is option_schema.SWITCH:
        group.add_argument(flag, dest=name, action="store_const", const=not default, help=text)
        return
    readers = {
        option_schema.NAMES: flags.names,
        option_schema.COUNT: flags.natural,
        option_schema.BYTES: _bytes,
    }
    read = readers.get(option.type, flags.checked(lambda x: parse_given({name: x.lower()})[name]))
    action = "extend" if default == [] else "store"
    group.add_argument(flag, dest=name, type=read, action=action, metavar=metavar, help=text)


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `load_model` that the arguments of `add_model` ask for."""
    given = [shape.name for shape in args.shape]
    if twice := [name for name in given if given.count(name) > 1]:
        raise console.UsageError(f"--shape is given twice for {twice[0] or 'the input'!r}")
    options = {"inputs": args.input_names, "outputs": args.output_names}
    options |= {"shapes": {shape.name: shape.shape for shape in args.shape}}
    options |= {"constants": dict(args.constant), "max_detections": args.max_detections}
    return {key: value for key, value in options.items() if value or value == 0}


def read_model(args: argparse.Namespace) -> importers.Model:
    """Runs the plugins and reads the model."""
    options = reading_options(args)
    given = {key: getattr(args, key) for key in ("precision", *CALIBRATION_OPTIONS)}
    try:
        check_calibration(parse(**given), args.calibration is not None)
    except OptionError as error:
        raise console.UsageError(str(error)) from None
    importers.formats.detect(args.model)
    load_plugins(args.plugin)
    with console.step(f"Reading {args.model}"):
        model = importers.read_model(args.model, **options)
    for spec in model.inputs if not args.shape else ():
        if 0 in (spec.shape or ()):
            console.warn(f"the input {spec} is empty; if 0 stands for any size, give --shape")
    return model


def offloading_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those of the partitioner's options that are given, but for the precision."""
    options = {key: getattr(args, key, None) for key in OPTIONS}
    options["shape_ranges"] = shape_ranges(args.shape)
    return {key: value for key, value in options.items() if value is not None}


def partition_options(args: argparse.Namespace, model: importers.Model) -> dict[str, Any]:
    """The keywords of `partition_for_tensorrt` that the arguments ask for."""
    options = offloading_options(args) | PRECISIONS.get(args.precision, {})
    options |= {"calibration": args.calibration} if args.calibration else {}
    return with_data_set(model, checked_options(model, options), console.step)


def load_plugins(paths: list[Path]) -> None:
    for index, path in enumerate(paths):
        if not path.is_file():
            raise Error(f"{path}: no such plugin file")
        try:
            # By its loader, Python would leave a __pycache__ beside the user's file.
            module = types.ModuleType(f"tvm_tensorrt_plugin_{index}")
            module.__file__ = str(path)
            sys.modules[module.__name__] = module
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(path)]
            where = f"{path}, line {lines[-1]}" if lines else path
            raise Error(f"{where}: {type(error).__name__}: {gist(error)}") from error


def _constant(text: str) -> list[tuple[str, Any]]:
    name, _, value = text.rpartition("=")
    try:
        parsed = json.loads(value.lower())
        if name and np.asarray(parsed).dtype.kind in "biuf":
            return [(name, parsed)]
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE with a number, true or false")


def _bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([KMG]?)(?:I?B)?", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 512M or 2G")
    return int(float(match[1]) * 1024 ** " KMG".index(match[2] or " "))
