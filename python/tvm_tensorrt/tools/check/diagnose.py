"""Says where a mismatch comes from, and saves what shows it."""

import contextlib
import math
import shlex
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import Error
from ...hosts import api
from ...importers import Model
from ...ir.option_schema import QUANTIZED
from ...library.data_sets import open_data_set
from ...messages import gist
from . import reproducer
from .compare import Comparison, Outcome
from .locate import Culprit, locate
from .runners import TVM, Runners
from .tolerance import uses_fp16

_LARGEST_FP16 = 65504

# What is said for each stage, where no operator can be named.
_WITH_NO_OPERATOR = {
    "quantization": "Check the model without --precision {precision}. If it passes, lower the "
    "error with --max-error, or with calibration data that is more like this.",
    "library": "Offloaded afresh, the model agrees with plain TVM. If you gave --library, it may "
    "come from another version of the model.",
    "unknown": "Plain TVM cannot run the model, so no operator can be named.",
    "import": "Plain TVM agrees with TensorRT, so its importer differs from {reference}. Export "
    "the model as ONNX to have the operator named.",
    "conversion": "TensorRT, plain TVM and onnxruntime agree on the ONNX model, so converting the "
    "file from {reference} changed its meaning.",
}


@dataclass
class Diagnosis:
    stage: str  # "offload", "overflow", "import", or a key of _WITH_NO_OPERATOR
    explanation: str
    reproducer: str
    command: str = ""
    operator: str | None = None
    name: str | None = None


def diagnose(runners: Runners, outcome: Outcome, folder: Path, plugins: list[Path]) -> Diagnosis:
    model, options, tolerance = runners.model, runners.options, runners.tolerance
    folder, failure = reproducer.unused_name(folder), outcome.failures[0]
    try:
        if peaks := _peaks(model, failure, options):
            options = {**options, "keep_in_fp32": [*options.get("keep_in_fp32", ()), *peaks]}
        # Calibration may have kept these in fp32 already.
        is_suspect = "calibration" not in options or failure.difference == math.inf
        if is_suspect and (over := [name for name in peaks if peaks[name] > _LARGEST_FP16]):
            reproducer.save_inputs(folder, failure.inputs)
            cure = shlex.quote(",".join(x.replace(",", "\\,") for x in options["keep_in_fp32"]))
            text = (
                f"A value overflowed fp16, whose largest is {_LARGEST_FP16}: it reaches "
                f"{peaks[over[0]]:.3g} in {over[0]}.\n--keep-in-fp32 {cure} cures that. With "
                "--calibration DATA such layers are found while compiling."
            )
            return Diagnosis("overflow", text, str(folder), name=over[0])
        if options.get("precision") in QUANTIZED:
            stage = "quantization"
        elif failure.reference == TVM:
            stage = "library"
            if culprit := locate(model.module, [*failure.inputs.values()], options, tolerance):
                reproducer.save_part(folder, culprit.part, tolerance, plugins)
                return _in_offload(culprit, outcome, folder)
        elif TVM in outcome.skipped or model.onnx is None:
            stage = "unknown" if TVM in outcome.skipped else "import"
        else:
            from .locate_onnx import locate_in_onnx

            stage = "conversion"
            if culprit := locate_in_onnx(model, failure.inputs, tolerance):
                reproducer.save_inputs(folder, culprit.part.inputs, culprit.part.module)
                return _in_import(culprit, folder)
        text = _WITH_NO_OPERATOR[stage].format(reference=failure.reference, **options)
    except Exception as error:  # The mismatch stands even if the search cannot finish.
        stage, text = "unknown", f"The search for the operator failed: {gist(error)}"
    reproducer.save_inputs(folder, failure.inputs)
    return Diagnosis(stage, text, str(folder))


def _peaks(model: Model, failure: Comparison, options: Mapping[str, Any]) -> dict[str, float]:
    """The nodes whose values come near fp16's limit on the inputs that failed."""
    if not uses_fp16(options) and options.get("precision") not in QUANTIZED:
        return {}
    own = {**options, "precision": "fp16", "use_fp16": True}
    own |= {"max_error": None, "calibration_method": None}
    with contextlib.suppress(Error), warnings.catch_warnings():  # such as for inputs with NaN
        warnings.simplefilter("ignore")
        own["calibration"] = open_data_set(model, [failure.inputs], {}, contextlib.nullcontext)
        report = api.outline(api.partition_for_tensorrt(model.module, **own)).calibration
        return report.overflows if report else {}
    return {}


def _in_offload(culprit: Culprit, outcome: Outcome, folder: Path) -> Diagnosis:
    text = str(culprit)
    if culprit.part.operators > 1:
        text += f" It takes {culprit.part.operators} operators to show it."
    others = {c.reference for c in outcome.comparisons} - {c.reference for c in outcome.failures}
    if others:
        text += f"\nThe offloaded result agrees with {min(others)}, so plain TVM may be at fault."
    else:
        text += f"\n--keep-in-tvm {shlex.quote(culprit.operator)} would leave it to TVM."
    command = shlex.join(["python", str(folder / "reproduce.py")])
    return Diagnosis("offload", text, str(folder), command, culprit.operator, culprit.name)


def _in_import(culprit: Culprit, folder: Path) -> Diagnosis:
    text = (
        f"{culprit}\nPlain TVM differs from onnxruntime there, so the cause is in importing the "
        "model and not in offloading it."
    )
    files = [str(folder / "model.onnx"), "--inputs", str(folder / "inputs.npz")]
    command = shlex.join(["tvm-tensorrt", "check", *files])
    return Diagnosis("import", text, str(folder), command, culprit.operator, culprit.name)
