"""A model's inputs and outputs, and the shapes that a user gives for them."""

import numbers
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx
import onnx_ir as ir

from ...errors import ModelError
from .graphs import as_model

Size = int | str | None
Shapes = Mapping[str, Sequence[Size]]


class TensorSpec(NamedTuple):
    """An input or output. A dimension is a size, a name, or None; an unknown rank is None."""

    name: str
    shape: tuple[Size, ...] | None
    dtype: str


def signature(model: onnx.ModelProto | ir.Model) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """The inputs and the outputs, in the file's order. Inputs that have a value are weights."""
    graph = as_model(model).graph
    return [spec_of(value) for value in graph.inputs], [spec_of(value) for value in graph.outputs]


def dtype_name(element_type: int) -> str:
    """NumPy's name for an ONNX element type."""
    if element_type == onnx.TensorProto.STRING:
        return "string"
    try:
        return str(onnx.helper.tensor_dtype_to_np_dtype(element_type).name)
    except KeyError:
        return "undefined"


def shaped_inputs(model: ir.Model, shapes: Shapes | None) -> list[TensorSpec]:
    """The inputs with the user's shapes applied. Each has a known rank."""
    inputs = signature(model)[0]
    shapes = shapes or {}
    names = [spec.name for spec in inputs]
    for name in shapes:
        if name not in names:
            known = ", ".join(map(repr, names)) or "none"
            raise ModelError(f"the model has no input {name!r}; its inputs are: {known}")
    inputs = [_apply(spec, shapes[spec.name]) if spec.name in shapes else spec for spec in inputs]
    for spec in inputs:
        if spec.shape is None:
            raise ModelError(
                f"input {spec.name!r} has an unknown rank: give its shape, with "
                f"shapes={{{spec.name!r}: (...)}} or --shape {spec.name}=..."
            )
    return _spread_sizes(inputs, signature(model)[0], shapes)


def spec_of(value: ir.Value) -> TensorSpec:
    if value.type is not None and not isinstance(value.type, ir.TensorType):
        kind = type(value.type).__name__.removesuffix("Type").replace("eTensor", "e_tensor")
        return TensorSpec(value.name, (), kind.lower())
    shape = None if value.shape is None else tuple(map(_size, value.shape))
    return TensorSpec(value.name, shape, dtype_name(value.dtype or 0))


def _size(dim: int | ir.SymbolicDim) -> Size:
    if isinstance(dim, int):
        return dim if dim >= 0 else None
    # Some exporters give every unknown dimension one of these names, equal or not.
    return None if dim.value in ("", "?", "None", "-1") else dim.value


def _apply(spec: TensorSpec, shape: Sequence[Size]) -> TensorSpec:
    if isinstance(shape, str | bytes) or not hasattr(shape, "__len__"):
        raise ModelError(f"the shape of input {spec.name!r} must be a sequence, not {shape!r}")
    given = tuple(shape)
    declared = (None,) * len(given) if spec.shape is None else spec.shape
    problem = f"input {spec.name!r} has the shape {declared} in the model, so it cannot be {given}"
    if len(given) != len(declared):
        raise ModelError(f"{problem}: its rank is {len(declared)}")
    sizes: list[Size] = []
    for axis, (size, own) in enumerate(zip(given, declared, strict=True)):
        if isinstance(size, numbers.Integral) and not isinstance(size, bool) and int(size) >= 0:
            if isinstance(own, int) and size != own:
                raise ModelError(f"{problem}: dimension {axis} is fixed at {own}")
            sizes.append(int(size))
        elif size is None or size == -1 or isinstance(size, str):
            if isinstance(own, int):
                raise ModelError(f"{problem}: dimension {axis} is fixed at {own}")
            sizes.append(size if isinstance(size, str) and size else own)
        else:
            raise ModelError(f"input {spec.name!r}: {size!r} is not a size, a name, None or -1")
    return spec._replace(shape=tuple(sizes))


def _spread_sizes(
    inputs: list[TensorSpec], declared: list[TensorSpec], shapes: Shapes
) -> list[TensorSpec]:
    """What was given for a named dimension also holds in the inputs that were not given."""
    given: dict[Size, set[Size]] = {}
    for spec, own in zip(inputs, declared, strict=True):
        if spec.name in shapes:
            for size, name in zip(spec.shape or (), own.shape or (), strict=False):
                if isinstance(name, str):
                    given.setdefault(name, set()).add(size)
    agreed = {name: sizes.pop() for name, sizes in given.items() if len(sizes) == 1}
    return [
        spec
        if spec.name in shapes
        else spec._replace(shape=tuple(agreed.get(size, size) for size in spec.shape or ()))
        for spec in inputs
    ]
