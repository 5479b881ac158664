"""A model's inputs and outputs, and the shapes that a user gives for them."""

import numbers
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx

from ...errors import ModelError

Size = int | str | None
Shapes = Mapping[str, Sequence[Size]]


class TensorSpec(NamedTuple):
    """An input or output. A dimension is a size, a name, or None; an unknown rank is None."""

    name: str
    shape: tuple[Size, ...] | None
    dtype: str


def signature(model: onnx.ModelProto) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """The inputs and the outputs, in the file's order. Inputs that have a value are weights."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    weights.update(tensor.values.name for tensor in graph.sparse_initializer)
    inputs = [_spec(value) for value in graph.input if value.name not in weights]
    return inputs, [_spec(value) for value in graph.output]


def dtype_name(element_type: int) -> str:
    """NumPy's name for an ONNX element type."""
    if element_type == onnx.TensorProto.STRING:
        return "string"
    try:
        return str(onnx.helper.tensor_dtype_to_np_dtype(element_type).name)
    except KeyError:
        return "undefined"


def shaped_inputs(model: onnx.ModelProto, shapes: Shapes | None) -> list[TensorSpec]:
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


def _spec(value: onnx.ValueInfoProto) -> TensorSpec:
    kind = value.type.WhichOneof("value") or "tensor_type"
    if kind != "tensor_type":
        return TensorSpec(value.name, (), kind.removesuffix("_type"))
    tensor = value.type.tensor_type
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorSpec(value.name, shape, dtype_name(tensor.elem_type))


def _size(dim: onnx.TensorShapeProto.Dimension) -> Size:
    if dim.HasField("dim_value"):
        return int(dim.dim_value) if dim.dim_value >= 0 else None
    # Some exporters give every unknown dimension one of these names, equal or not.
    return None if dim.dim_param in ("", "?", "None", "-1") else str(dim.dim_param)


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
