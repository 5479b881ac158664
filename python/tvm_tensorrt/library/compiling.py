"""Compiles a model into one self-contained library."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..compiler.options import parse
from ..errors import ModelError
from ..hosts import api, installed_host
from ..hosts.target import device_kind
from ..importers import Model, read_model
from ..importers.model import Shapes, by_input_name, shape_text
from ..ir import weights
from ..runtime import region_modules
from .building import Progress, build_offloaded
from .exporting import export
from .files import atomic_write, check_folder, check_output
from .metadata import Bounds, Metadata

Ranges = Mapping[str, Sequence[Sequence[int]]]


@weights.mapping()
def compile_model(
    model: str | os.PathLike | Model,
    out: str | os.PathLike,
    shapes: Shapes | None = None,
    *,
    target: Any = "llvm",
    offload: bool = True,
    save_plans: str | os.PathLike | None = None,
    progress: Progress = contextlib.nullcontext,
    **options: Any,
) -> Any:
    """Writes the library `out` for a model file, and returns the partitioner's report.

    `options` are those of `partition_for_tensorrt`, and `inputs`, `outputs` and `constants` as
    for `load_model`. `save_plans` is a folder that receives each region's plain TensorRT plan.
    With ``offload=False`` TVM compiles the whole model, and there is no report.
    An operator that TensorRT cannot build stays in TVM, with a warning and a reason in the report.
    If anything fails, `out` stays as it was.
    """
    check_output(out, model.path if isinstance(model, Model) else model)
    if save_plans is not None:
        check_folder(save_plans)
    cuts = {key: options.pop(key) for key in ("inputs", "outputs", "constants") if key in options}
    if not isinstance(model, Model):
        with progress(f"Reading {model}"):
            model = read_model(model, shapes, **cuts)
    elif shapes or cuts:
        raise TypeError("shapes, inputs, outputs and constants are given when a model is read")
    device = device_kind(target)
    options = checked_options(model, options)

    report = None
    if offload:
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
        _bounds(model, options.get("shape_ranges") or {}),
        list(model.custom_operators),
    )
    with progress(f"Writing {out}"), contextlib.ExitStack() as files:
        export(built, metadata, files.enter_context(atomic_write(out)))
        if save_plans is not None:
            Path(save_plans).mkdir(parents=True, exist_ok=True)
            for symbol, plan in plans.items():
                files.enter_context(atomic_write(Path(save_plans, f"{symbol}.plan"))).write_bytes(
                    plan
                )
        weights.check_mapped()
    return report


def checked_options(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
    """The partitioner's options, with `shape_ranges` checked against the model and completed."""
    ranges = parse(**options).shape_ranges
    return {**options, "shape_ranges": _checked_ranges(model, ranges)} if ranges else dict(options)


def _checked_ranges(model: Model, ranges: Ranges) -> Ranges:
    """Checks the ranges, and extends them to the inputs whose named dimensions they settle."""
    try:
        checked = by_input_name(ranges, [spec.name for spec in model.inputs])
    except ModelError as error:
        raise ModelError(f"{model.path}: {error}") from None
    named = {}
    for spec in model.inputs:
        for shape in checked.get(spec.name, ()):
            own = spec.shape or ()
            if len(shape) != len(own) or any(
                isinstance(dim, int) and dim != size for dim, size in zip(own, shape, strict=True)
            ):
                raise ModelError(f"{model.path}: {shape_text(shape)} does not fit the input {spec}")
        for axis, dim in enumerate(spec.shape or ()):
            if isinstance(dim, str) and spec.name in checked:
                sizes = named[dim] = [shape[axis] for shape in checked[spec.name]]
                low, high = model.limits.get(dim, (0, None))
                if min(sizes) < low or (high is not None and max(sizes) > high):
                    raise ModelError(
                        f"{model.path}: dimension {axis} of {spec.name!r} was exported for sizes "
                        f"from {low} to {high or 'any'}"
                    )
    for spec in model.inputs if checked else ():
        dims = spec.shape or ()
        if spec.name in checked or all(isinstance(dim, int) for dim in dims):
            continue
        if not all(isinstance(dim, int) or dim in named for dim in dims):
            raise ModelError(f"{model.path}: other inputs have ranges, so {spec} needs one too")
        columns = [named[dim] if isinstance(dim, str) else [dim] * 3 for dim in dims]
        checked[spec.name] = tuple(zip(*columns, strict=True))
    return checked


def _bounds(model: Model, ranges: Ranges) -> dict[str, Bounds]:
    bounds: dict[str, Bounds] = {}
    for spec in model.inputs:
        if spec.name in ranges:
            bounds[spec.name] = tuple(zip(ranges[spec.name][0], ranges[spec.name][-1], strict=True))
        elif any(dim in model.limits for dim in spec.shape or ()):
            bounds[spec.name] = tuple(model.limits.get(str(d), (0, None)) for d in spec.shape or ())
    return bounds
