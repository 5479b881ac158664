"""What every importer returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..hosts.signature import module_types as module_types
from ..ir.conditions import Condition
from ..ir.specs import ONLY_INPUT as ONLY_INPUT
from ..ir.specs import Dimension as Dimension
from ..ir.specs import TensorSpec as TensorSpec
from ..ir.specs import by_input_name as by_input_name
from ..ir.specs import find_name as find_name
from ..ir.specs import shape_text as shape_text
from ..messages import gist as gist
from ..messages import quoted as quoted

Shapes = Mapping[str, Sequence[Dimension]]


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

    path: Path  # for a model that was given in memory, only a name for messages
    module: Any = field(repr=False)
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    onnx: Any = field(default=None, repr=False)
    # The model's own framework first, then any that can stand in for it.
    frameworks: Sequence[Framework] = ()
    custom_operators: Sequence[CustomCall] = ()
    # The smallest and largest size that the file allows, by the dimension's name.
    limits: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)
    conditions: Sequence[Condition] = field(default=(), repr=False)  # on the named dimensions
    examples: Mapping[str, Any] = field(default_factory=dict, repr=False)  # a module's, by input
