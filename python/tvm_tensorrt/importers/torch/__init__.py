"""PyTorch's programs and modules, through PyTorch's exporter to ONNX and then the ONNX importer."""

import dataclasses
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ...errors import ModelError
from ...ir.profiles import Profile
from ...ir.sizes import symbol_name
from ..model import Framework, Model, Shapes, TensorSpec
from ..onnx.importing import import_onnx
from ..onnx.signature import spec_of
from .exporter import to_onnx
from .modules import trace_module
from .saved import load_program
from .tracing import Trace


def import_torch(
    path: Path, source: Any, shapes: Shapes, examples: Any, ranges: Sequence[Profile]
) -> Model:
    """`source` is a module, an exported program, or None for the program that `path` holds."""
    with _quiet():
        if isinstance(source, torch.nn.Module):
            trace, named = trace_module(source, examples, shapes, ranges)
        else:
            trace, named = Trace(load_program(path) if source is None else source, shapes), {}
        exported = to_onnx(trace.functional, trace.inputs, trace.outputs)
    model = import_onnx(path, exported, trace.sizes.declared, assumed=trace.sizes.conditions)
    limits: dict[str, tuple[int, int | None]] = {}
    for condition in trace.sizes.conditions:
        if name := symbol_name(condition.size):
            low, high = limits.get(name, (0, None))
            limits[name] = (condition.low or low, condition.high or high)
    for spec, value in zip(model.outputs, exported.graph.outputs, strict=True):
        _check_type(spec, value)
    # An output may have an input's name, which ONNX does not allow.
    pairs = zip(model.outputs, trace.outputs, strict=True)
    outputs = [dataclasses.replace(spec, name=name) for spec, name in pairs]
    frameworks = [Framework("PyTorch", _quiet()(trace.run)), *model.frameworks]
    return dataclasses.replace(
        model, outputs=outputs, limits=limits, frameworks=frameworks, examples=named
    )


def _check_type(ours: TensorSpec, value: Any) -> None:
    """Holds an output to the type that PyTorch recorded for it, which shows a bad translation."""
    theirs = spec_of(value)
    pairs = list(zip(ours.shape or (), theirs.shape or (), strict=False))
    if (ours.dtype, len(ours.shape or ())) != (theirs.dtype, len(theirs.shape or ())) or any(
        isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs
    ):
        raise ModelError(f"PyTorch's exporter to ONNX makes {ours} of {theirs}")


@contextmanager
def _quiet() -> Iterator[None]:
    """torch logs a traceback for a damaged file, and warns of its own deprecated internals."""
    levels = {log: log.level for log in map(logging.getLogger, ("torch.export", "torch.onnx"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
