"""Programs saved by torch.export, on Relax."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from ...errors import Error, ModelError
from ...hosts import installed_host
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

Limits = dict[str, tuple[int, int | None]]


def import_pt2(path: Path, shapes: Shapes) -> Model:
    with _quiet():
        try:
            with open(path, "rb") as file:  # Given a name, torch insists on the extension.
                program = torch.export.load(file)
        except Exception as error:
            raise ModelError(f"torch {torch.__version__} cannot load it: {gist(error)}") from error
        check_nodes(len(program.graph.nodes))
        try:
            module = _to_module(program)
        except Error:
            raise
        except Exception as error:
            raise ModelError(f"TVM cannot import the program: {gist(error)}") from error
    limits = _apply_shapes(module, shapes, _limits(program))
    inputs, types = module_types(module)
    check_ends(inputs, len(types))
    names = _output_names(program, len(types))
    outputs = [TensorSpec(name, t.shape, t.dtype) for name, t in zip(names, types, strict=True)]
    framework = Framework("PyTorch", lambda arrays: _run(program, arrays))
    return Model(path, module, inputs, outputs, frameworks=[framework], limits=limits)


def _to_module(program: Any) -> Any:
    core = decompose(program)
    for spec in core.graph_signature.output_specs:
        if spec.kind == OutputKind.BUFFER_MUTATION:
            raise ModelError(
                f"the program updates its buffer {spec.target!r}, and a library keeps no state\n"
                "Call model.eval() before exporting, or make the state an input and an output."
            )
    return installed_host().torch_frontend().from_exported_program(core)


@contextmanager
def _quiet() -> Iterator[None]:
    """torch logs a traceback for a damaged file, and warns of its own deprecated internals."""
    logger = logging.getLogger("torch.export")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            yield
    finally:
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
