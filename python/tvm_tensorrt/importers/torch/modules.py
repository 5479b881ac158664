"""Exports a torch.nn.Module, with the dimensions that `shapes` leaves open."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, TensorArgument
from torch.fx.experimental import _config
from torch.utils import _pytree as pytree

from ...errors import ModelError
from ..model import Shapes, by_input_name, gist, shape_text


def input_names(program: Any) -> list[str]:
    specs = program.graph_signature.input_specs
    arguments = (spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT)
    return [argument.name for argument in arguments if isinstance(argument, TensorArgument)]


def export_module(module: Any, examples: Any, shapes: Shapes) -> Any:
    """`examples` is one argument, a tuple or list of them, or a dictionary of keywords."""
    # torch takes one tensor that is passed twice for one input.
    examples = pytree.tree_map_only(torch.Tensor, torch.clone, examples)
    examples = pytree.tree_map_only(np.ndarray, torch.tensor, examples)
    if isinstance(examples, Mapping):
        arguments: tuple[Any, Any] = (), dict(examples)
    else:
        arguments = tuple(examples) if isinstance(examples, tuple | list) else (examples,), {}
    program = _export(module, arguments, None)

    leaves = [x for x in pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor)]
    tensors = dict(zip(input_names(program), leaves, strict=True))
    dynamic = torch.export.ShapesCollection()
    for name, shape in by_input_name(shapes, list(tensors)).items():
        own = tuple(tensors[name].shape)
        if len(own) != len(shape):
            raise ModelError(
                f"the example of {name!r} is {shape_text(own)}, not {shape_text(shape)}"
            )
        if axes := [axis for axis, size in enumerate(shape) if size != own[axis]]:
            dynamic[tensors[name]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    return _export(module, arguments, dynamic) if len(dynamic) else program


def any_example_size() -> Any:
    """While this context lasts, tracing does not fix an open dimension whose example is 0 or 1."""
    return _config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


def _export(module: Any, arguments: tuple[Any, Any], dynamic: Any) -> Any:
    try:
        return torch.export.export(module, *arguments, dynamic_shapes=dynamic, strict=False)
    except Exception as error:
        raise ModelError(f"torch.export cannot export it: {gist(error)}") from error
