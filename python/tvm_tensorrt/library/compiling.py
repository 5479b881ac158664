"""Compiles a model into one self-contained library."""

import contextlib
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..compiler.options import parse
from ..compiler.rows import why_rows_depend
from ..errors import BugWarning, OptionError
from ..hosts import api, installed_host
from ..hosts.installation import tvm_version
from ..hosts.target import device_kind
from ..importers import Model, Source, formats, read_model
from ..importers.model import Shapes
from ..ir import weights
from ..ir.graph import Product
from ..ir.profiles import as_list
from ..runtime import region_modules
from ..runtime.status import own_version
from .building import Progress, build_offloaded
from .data_sets import with_data_set
from .exporting import export
from .files import atomic_write, check_folder, check_output
from .metadata import Metadata
from .ranges import bounds_of, checked_options

# The keywords of `read_model`.
READING = ("inputs", "outputs", "constants", "example_inputs", "max_detections")


@weights.mapping()
def compile_model(
    model: Source | Model,
    out: str | os.PathLike,
    shapes: Shapes | None = None,
    *,
    target: Any = "llvm",
    offload: bool = True,
    save_plans: str | os.PathLike | None = None,
    progress: Progress = contextlib.nullcontext,
    **options: Any,
) -> Any:
    """Writes the library `out` for a model, and returns the partitioner's report.

    `options` are those of `partition_for_tensorrt`, and the keywords of `load_model`.
    `save_plans` is a folder that receives each region's plain TensorRT plan.
    With ``offload=False`` TVM compiles the whole model, and there is no report.
    An operator that TensorRT cannot build stays in TVM, with a warning and a reason in the report.
    If anything fails, `out` stays as it was.
    """
    path = model.path if isinstance(model, Model) else formats.name_of(model)
    check_output(out, path)
    if save_plans is not None:
        check_folder(save_plans)
    cuts = {key: options.pop(key) for key in READING if key in options}
    if not isinstance(model, Model):
        with progress(f"Reading {path}"):
            model = read_model(model, shapes, **cuts, ranges=as_list(parse(**options).shape_ranges))
    elif shapes or cuts:
        raise TypeError(f"shapes, {', '.join(READING)} are given when a model is read")
    if not offload and options.get("require_full_offload"):
        raise OptionError("require_full_offload contradicts offload=False")
    device = device_kind(target)
    options = checked_options(model, options)

    why_no_batching = _why_no_batching(model)
    report = None
    if offload:
        options = with_data_set(model, options, progress)
        built, report = build_offloaded(model.module, target, options, progress)
    else:
        with progress("Compiling"):
            built = api.build(model.module, target)
    executor, module = installed_host().runtime_module(built)
    plans = {} if save_plans is None else api.plans_of(region_modules(module))
    metadata = Metadata(
        executor,
        str(target),
        device,
        len(report.regions) if report else 0,
        parse(**options).changed() if offload else {},
        model.inputs,
        model.outputs,
        bounds_of(model, options.get("shape_ranges")),
        list(model.custom_operators),
        why_no_batching=why_no_batching,
        built_with={"tvm-tensorrt": own_version(), "tvm": tvm_version()},
        left_in_tvm=[asdict(left) for left in report.left_in_tvm] if report else None,
        products=_count_products(report.products if report else []),
    )
    with progress(f"Writing {out}"), contextlib.ExitStack() as files:
        export(built, metadata, files.enter_context(atomic_write(out)))
        if save_plans is not None:
            Path(save_plans).mkdir(parents=True, exist_ok=True)
            for symbol, plan in plans.items():
                partial = files.enter_context(atomic_write(Path(save_plans, f"{symbol}.plan")))
                partial.write_bytes(plan)
        weights.check_mapped()
    return report


def _count_products(products: list[Product]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(Counter)
    for product in products:
        counts[product.region][product.runs_in] += 1
    return counts


def _why_no_batching(model: Model) -> str:
    """A library keeps the answer, since it keeps too little of the model to work it out again."""
    for spec in model.inputs:
        if not spec.shape or isinstance(spec.shape[0], int):
            return f"{spec} has no unknown first dimension"
    inputs, outputs = ([spec.name for spec in specs] for specs in (model.inputs, model.outputs))
    if not inputs:
        return "the model has no input"
    program = installed_host().read_main(model.module)[1]
    try:
        return why_rows_depend(program, inputs, outputs)
    except MemoryError:
        raise
    except Exception as error:
        reason = f"the proof that rows are independent failed with {error!r}"
        warnings.warn(f"{reason}, which is a bug in tvm-tensorrt", BugWarning, stacklevel=4)
        return reason
