"""What every importer returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError
from ..hosts import installed_host
from ..messages import gist as gist
from ..messages import quoted

# A size, or an unknown dimension: None, or a name that it shares with the dimensions it equals.
Dimension = int | str | None
Shapes = Mapping[str, Sequence[Dimension]]
ONLY_INPUT = ""  # stands for the name of a model's only input


@dataclass(frozen=True)
class TensorSpec:
    """An input or output, under its name in the model file. `shape` is None for an unknown rank."""

    name: str
    shape: tuple[Dimension, ...] | None
    dtype: str

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{shape_text(self.shape)}"


@dataclass(frozen=True)
class CustomCall:
    """One use of a custom operator, kept as an ONNX model of its own so that it can be timed."""

    operator: str
    name: str
    serialized: bytes = field(repr=False)


@dataclass(frozen=True)
class Framework:
    """Runs the model without TVM. `run` raises `errors.Error` where it cannot."""

    name: str
    run: Callable[[list[np.ndarray]], list[np.ndarray]]


@dataclass(frozen=True)
class Model:
    """A model file as TVM's module, whose `main` takes `inputs` and returns `outputs` in order."""

    path: Path
    module: Any = field(repr=False)
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    onnx: Any = field(default=None, repr=False)
    # The model's own framework first, then any that can stand in for it.
    frameworks: Sequence[Framework] = ()
    custom_operators: Sequence[CustomCall] = ()
    # The smallest and largest size that the file allows, by the dimension's name.
    limits: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)


def module_types(module: Any) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """The parameters and results of a module's `main`, under TVM's names. Results have none."""
    host = installed_host()
    parameters, result = host.signature(module)

    def leaves(name: str, kind: Any) -> list[TensorSpec]:
        if hasattr(kind, "fields"):
            return [leaf for part in kind.fields for leaf in leaves(name, part)]
        if type(kind).__name__ != "TensorType":
            raise ModelError(f"{f'input {name!r}' if name else 'an output'} is not a tensor")
        return [TensorSpec(name, host.shape_of(kind), str(kind.dtype))]

    return [leaf for name, kind in parameters for leaf in leaves(name, kind)], leaves("", result)


def shape_text(shape: Sequence[Dimension] | None) -> str:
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
