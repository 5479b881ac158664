"""A model's inputs and outputs, and whether arrays fit them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ModelError
from ..messages import quoted
from .graph import numpy_dtype

# A size, or an unknown dimension: None, or a name that it shares with the dimensions it equals.
Dimension = int | str | None
Bounds = tuple[tuple[int, int | None], ...]  # the smallest and largest size of each dimension
ONLY_INPUT = ""  # stands for the name of a model's only input


@dataclass(frozen=True)
class TensorSpec:
    """An input or output, under its name in the model file. `shape` is None for an unknown rank."""

    name: str
    shape: tuple[Dimension, ...] | None
    dtype: str

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{shape_text(self.shape)}"


def shape_text(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def find_name(given: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `given` means. TensorFlow spells one tensor in several ways."""

    def bare(name: str) -> str:
        return name.removeprefix("serving_default_").removesuffix(":0")

    names = list(names)
    if given in names:
        return given
    matches = [name for name in names if bare(name) == bare(given)]
    return matches[0] if len(matches) == 1 else None


def by_input_name(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """`given` under the model's own spelling of each input's name."""
    renamed, exact = {}, set(names)
    for key, value in given.items():
        if key == ONLY_INPUT and len(names) != 1:
            raise ModelError(
                f"give the input's name too, as in x=...; the inputs are {quoted(names)}"
            )
        name = names[0] if key == ONLY_INPUT else key if key in exact else find_name(key, names)
        if name is None:
            raise ModelError(f"no input is named {key!r}; the inputs are {quoted(names)}")
        if name in renamed:
            raise ModelError(f"input {name!r} is given twice")
        renamed[name] = value
    return renamed


def typed_array(array: Any, spec: TensorSpec) -> np.ndarray:
    array, wanted = np.asarray(array), numpy_dtype(spec.dtype)
    if spec.dtype == "bfloat16" and array.dtype == "V2":  # as a .npy file stores it
        array = array.view(wanted)
    if array.dtype.name != wanted.name:
        raise ModelError(
            f"input {spec.name!r} must be {spec.dtype}, not {array.dtype.name}\n"
            f"Convert it with .astype({spec.dtype!r})."
        )
    return np.asarray(array, wanted, order="C")


def order_inputs(
    given: Mapping[str, Any],
    specs: Sequence[TensorSpec],
    bounds: Mapping[str, Bounds] | None = None,
    typed: Callable[[Any, TensorSpec], Any] = typed_array,
) -> list[np.ndarray]:
    """The arrays in the inputs' order. Nothing is cast or reshaped to make it fit."""
    named = by_input_name(given, [spec.name for spec in specs])
    if missing := [spec for spec in specs if spec.name not in named]:
        raise ModelError(f"no array is given for the input {', '.join(map(str, missing))}")
    sizes: dict[str, tuple[int, str]] = {}
    arrays = []
    for spec in specs:
        array = typed(named[spec.name], spec)
        _check_shape(array.shape, spec, sizes)
        for axis, (low, high) in enumerate((bounds or {}).get(spec.name, ())):
            if not low <= array.shape[axis] <= (array.shape[axis] if high is None else high):
                raise ModelError(
                    f"input {spec.name!r} has the shape {shape_text(array.shape)}, but dimension "
                    f"{axis} must be from {low} to {'any size' if high is None else high}"
                )
        arrays.append(array)
    return arrays


def _check_shape(
    shape: tuple[int, ...], spec: TensorSpec, sizes: dict[str, tuple[int, str]]
) -> None:
    if spec.shape is None:
        return
    problem = (
        f"input {spec.name!r} must have the shape {shape_text(spec.shape)}, not {shape_text(shape)}"
    )
    if len(shape) != len(spec.shape):
        raise ModelError(problem)
    for size, wanted in zip(shape, spec.shape, strict=True):
        if isinstance(wanted, int) and size != wanted:
            raise ModelError(problem)
        if isinstance(wanted, str):
            first, where = sizes.setdefault(wanted, (size, spec.name))
            if size != first:
                raise ModelError(f"{problem}: {wanted} is {first} in input {where!r}")
