"""A model's inputs and outputs, and the shapes that a user gives for them."""

import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx
import onnx_ir as ir

from ...errors import ModelError
from ...ir import sizes as dims
from ...ir.specs import Dimension, TensorSpec
from ...ir.sums import customary_sums, stated_sums
from .graphs import as_model

Shapes = Mapping[str, Sequence[Dimension]]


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
    declared, shapes = signature(model)[0], shapes or {}
    names = [spec.name for spec in declared]
    for name in shapes:
        if name not in names:
            known = ", ".join(map(repr, names)) or "none"
            raise ModelError(f"the model has no input {name!r}; its inputs are: {known}")
    inputs = [_apply(spec, shapes[spec.name]) if spec.name in shapes else spec for spec in declared]
    for spec in inputs:
        if spec.shape is None:
            raise ModelError(
                f"input {spec.name!r} has an unknown rank: give its shape, with "
                f"shapes={{{spec.name!r}: (...)}} or --shape {spec.name}=..."
            )
    return _spell_sums(_spread_sizes(inputs, declared, shapes), declared, _past_may_idle(model))


def spec_of(value: ir.Value) -> TensorSpec:
    if value.type is not None and not isinstance(value.type, ir.TensorType):
        kind = type(value.type).__name__.removesuffix("Type").replace("eTensor", "e_tensor")
        return TensorSpec(value.name, (), kind.lower())
    shape = None if value.shape is None else tuple(map(_size, value.shape))
    return TensorSpec(value.name, shape, dtype_name(value.dtype or 0))


def _size(dim: int | ir.SymbolicDim) -> Dimension:
    if isinstance(dim, int):
        return dim if dim >= 0 else None
    # Some exporters give every unknown dimension one of these names, equal or not.
    return None if dim.value in ("", "?", "None", "-1") else dim.value


def _apply(spec: TensorSpec, shape: Sequence[Dimension]) -> TensorSpec:
    if isinstance(shape, str | bytes) or not hasattr(shape, "__len__"):
        raise ModelError(f"the shape of input {spec.name!r} must be a sequence, not {shape!r}")
    given = tuple(shape)
    declared = (None,) * len(given) if spec.shape is None else spec.shape
    problem = f"input {spec.name!r} has the shape {declared} in the model, so it cannot be {given}"
    if len(given) != len(declared):
        raise ModelError(f"{problem}: its rank is {len(declared)}")
    sizes: list[Dimension] = []
    for axis, (size, own) in enumerate(zip(given, declared, strict=True)):
        if isinstance(size, numbers.Integral) and not isinstance(size, bool) and int(size) >= 0:
            sizes.append(int(size))
        elif size is None or size == -1 or isinstance(size, str):
            sizes.append(size if isinstance(size, str) and size else own)
        else:
            raise ModelError(f"input {spec.name!r}: {size!r} is not a size, a name, None or -1")
        if isinstance(own, int) and size != own:
            raise ModelError(f"{problem}: dimension {axis} is fixed at {own}")
    return replace(spec, shape=tuple(sizes))


def resized(spec: TensorSpec, new: Callable[[int, Dimension], Dimension]) -> TensorSpec:
    """With each dimension replaced by what `new` makes of its axis and itself."""
    return replace(spec, shape=tuple(itertools.starmap(new, enumerate(spec.shape or ()))))


def _spread_sizes(
    inputs: list[TensorSpec], declared: list[TensorSpec], shapes: Shapes
) -> list[TensorSpec]:
    """What was given for a named dimension also holds in the inputs that were not given."""
    given: dict[Dimension, set[Dimension]] = {}
    for spec, own in zip(inputs, declared, strict=True):
        if spec.name in shapes:
            for size, name in zip(spec.shape or (), own.shape or (), strict=False):
                if isinstance(name, str):
                    given.setdefault(name, set()).add(size)
    agreed = {name: sizes.pop() for name, sizes in given.items() if len(sizes) == 1}
    return [
        spec if spec.name in shapes else resized(spec, lambda _, size: agreed.get(size, size))
        for spec in inputs
    ]


def _past_may_idle(model: ir.Model) -> bool:
    """Whether the past may be longer than the tokens that it holds: a buffer, or a dummy."""
    return any(value.name == "use_cache_branch" for value in model.graph.inputs) or any(
        node.op_type == "GroupQueryAttention" for node in model.graph
    )


def _spell_sums(
    inputs: list[TensorSpec], declared: list[TensorSpec], past_may_idle: bool
) -> list[TensorSpec]:
    """Writes each of the file's sums in the sizes and names that its terms have now.

    It is still a dimension of its own, so it never becomes a number or another's name.
    """
    shapes = [spec.shape for spec in declared]
    customary = customary_sums(shapes)
    now: dict[Dimension, Dimension] = {}
    for spec, shape in zip(inputs, shapes, strict=True):
        for size, name in zip(spec.shape or (), shape or (), strict=False):
            now.setdefault(name, size)

    def term(name: str) -> dims.Size:
        size = now[name]
        return size if isinstance(size, int) else dims.symbol(size or name)

    spelled: dict[Dimension, Dimension] = {}
    taken = {size for spec in inputs for size in spec.shape or ()}
    for name, written in sorted({**stated_sums(shapes), **customary}.items()):
        size = dims.evaluate(written, term)
        if name in customary and past_may_idle:
            text = name if name.isidentifier() else f"total_{name[5:].partition('+')[0]}".strip()
        elif (name in customary or size != written) and dims.bounds(size)[1] >= 0:
            text = f"{size} + 0" if isinstance(size, int) else _text(size)
        else:
            continue
        while text != name and text in taken:
            text += " + 0"
        taken.add(text)
        spelled[name] = text

    def respelled(spec: TensorSpec, own: Any) -> TensorSpec:
        return resized(spec, lambda i, n: spelled.get(n, n) if own and n == own[i] else n)

    return [*map(respelled, inputs, shapes)]


def _text(size: dims.Dim) -> str:
    """With its terms in alphabetical order, and then its number."""
    terms = [dims.Dim({factors: count}) for factors, count in size.terms.items() if factors]
    return " + ".join(map(str, filter(None, [*terms, dims.offset(size)]))).replace("+ -", "- ")
