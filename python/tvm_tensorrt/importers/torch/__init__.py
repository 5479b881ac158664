"""PyTorch's programs and modules: through TVM's importer on Relax, and through ONNX on Relay."""

import dataclasses
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from ...errors import Error, ModelError
from ...hosts import installed_host
from ...hosts.detection import reads_torch_programs
from ..limits import check_ends, check_nodes
from ..model import (
    Dimension,
    Framework,
    Model,
    Shapes,
    TensorSpec,
    by_input_name,
    gist,
    module_types,
    shape_text,
)
from .decompositions import decompose
from .modules import any_example_size, export_module

Limits = dict[str, tuple[int, int | None]]


def import_torch(path: Path, source: Any, shapes: Shapes, examples: Any = None) -> Model:
    """`source` is a module, an exported program, or None for the program that `path` holds."""
    is_module = isinstance(source, torch.nn.Module)
    with _quiet(), any_example_size() if is_module else nullcontext():
        if is_module:
            source = export_module(source, examples, shapes)
        program = _load(path) if source is None else source
        check_nodes(len(program.graph.nodes))
        try:
            read = _directly if reads_torch_programs() else _through_onnx
            model = read(path, program, shapes)
        except Error:
            raise
        except Exception as error:
            raise ModelError(f"TVM cannot import the program: {gist(error)}") from error
    framework = Framework("PyTorch", lambda arrays: _run(program, arrays))
    return dataclasses.replace(model, frameworks=[framework, *model.frameworks])


def _load(path: Path) -> Any:
    try:
        with open(path, "rb") as file:  # Given a name, torch insists on the extension.
            return torch.export.load(file)
    except Exception as error:
        raise ModelError(f"torch {torch.__version__} cannot load it: {gist(error)}") from error


def _directly(path: Path, program: Any, shapes: Shapes) -> Model:
    module = installed_host().torch_frontend().from_exported_program(_stateless(decompose(program)))
    limits = _apply_shapes(module, shapes, _limits(program))
    inputs, types = module_types(module)
    check_ends(inputs, len(types))
    names = _output_names(program, len(types))
    outputs = [TensorSpec(name, t.shape, t.dtype) for name, t in zip(names, types, strict=True)]
    return Model(path, module, inputs, outputs, limits=limits)


def _through_onnx(path: Path, program: Any, shapes: Shapes) -> Model:
    from ..from_onnx import import_onnx

    functional = _stateless(program.run_decompositions({}))
    names = _output_names(program, program.call_spec.out_spec.num_leaves)
    try:
        exported = torch.onnx.export(
            functional, output_names=names, opset_version=23, dynamo=True, verbose=False
        )
    except Exception as error:
        cause = gist(error.__cause__ or error)
        raise ModelError(f"torch.onnx cannot export it for Relay: {cause}") from error
    assert exported is not None
    own = {x.name: x.shape or () for x in exported.model.graph.inputs}
    model = import_onnx(path, exported.model, shapes)
    limits, renamed = _limits(program), {}
    for spec in model.inputs:
        for before, size in zip(map(str, own[spec.name]), spec.shape or (), strict=True):
            low, high = limits.get(before, (0, None))
            if isinstance(size, str) and before in limits:
                renamed[size] = low, high
            elif isinstance(size, int) and not low <= size <= (high or size):
                raise ModelError(f"{spec}: {before} is from {low} to {high or 'any size'}")
    return dataclasses.replace(model, limits=renamed)


def _stateless(functional: Any) -> Any:
    for spec in functional.graph_signature.output_specs:
        if spec.kind == OutputKind.BUFFER_MUTATION:
            raise ModelError(
                f"the program updates its buffer {spec.target!r}, and a library keeps no state\n"
                "Call model.eval() before exporting, or make the state an input and an output."
            )
    return functional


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


def _limits(program: Any) -> Limits:
    # Like torch, this takes a lower bound of 2 for its own assumption and not the user's.
    return {
        str(symbol): (
            int(bounds.lower) if bounds.lower > 2 else 0,
            int(bounds.upper) if bounds.upper.is_Integer else None,
        )
        for symbol, bounds in program.range_constraints.items()
        if symbol.is_Symbol and bounds.lower.is_Integer
    }


def _apply_shapes(module: Any, shapes: Shapes, limits: Limits) -> Limits:
    """Gives the user's sizes and names to the symbols, and returns the limits of those left."""
    specs = {spec.name: spec for spec in module_types(module)[0]}
    shapes = by_input_name(shapes, list(specs))
    chosen: dict[str, Dimension] = {}
    for name, shape in shapes.items():
        own = specs[name].shape or ()
        problem = f"input {name!r} is {shape_text(own)} in the program, not {shape_text(shape)}"
        if len(own) != len(shape):
            raise ModelError(problem)
        for symbol, size in zip(own, shape, strict=True):
            if isinstance(symbol, int) and size != symbol:
                raise ModelError(f"{problem}\nExport it with dynamic_shapes to vary a dimension.")
            if isinstance(symbol, str) and size is not None:
                if chosen.setdefault(symbol, size) != size:
                    raise ModelError(f"{problem}: {symbol} is also given as {chosen[symbol]}")
                low, high = limits.get(symbol, (0, None))
                if isinstance(size, int) and not low <= size <= (high or size):
                    raise ModelError(f"{problem}: {symbol} is from {low} to {high or 'any size'}")

    installed_host().torch_frontend().bind_sizes(module, chosen)
    for spec in module_types(module)[0]:
        for size, wanted in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False):
            if isinstance(wanted, int) and size != wanted:
                raise ModelError(f"the other dimensions make {spec}, which is not as given")
    renamed = {chosen.get(symbol, symbol): bounds for symbol, bounds in limits.items()}
    return {name: bounds for name, bounds in renamed.items() if isinstance(name, str)}


def _output_names(program: Any, count: int) -> list[str]:
    """A dictionary's keys where the model returns one, else output, or output_0, output_1, ..."""
    structure = program.call_spec.out_spec
    keys = structure.context
    flat = isinstance(keys, list) and len(keys) == structure.num_leaves == count
    if flat and all(isinstance(key, str) for key in keys):
        return keys
    return ["output"] if count == 1 else [f"output_{index}" for index in range(count)]


def _run(program: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
    def to_torch(array: np.ndarray) -> Any:
        if array.dtype == ml_dtypes.bfloat16:
            return torch.tensor(array.astype(np.float32)).bfloat16()
        return torch.tensor(array)

    tensors = map(to_torch, arrays)
    flat = [
        next(tensors) if isinstance(spec.arg, TensorArgument) else spec.arg.value
        for spec in program.graph_signature.input_specs
        if spec.kind == InputKind.USER_INPUT
    ]
    arguments, keywords = pytree.tree_unflatten(flat, program.call_spec.in_spec)
    try:
        with torch.no_grad(), _quiet():
            results = pytree.tree_leaves(program.module()(*arguments, **keywords))
    except Exception as error:
        raise Error(gist(error)) from error
    return [(r.float() if r.dtype == torch.bfloat16 else r).detach().numpy() for r in results]
