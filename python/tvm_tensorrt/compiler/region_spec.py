"""What a region's function carries beside its body, as JSON in one attribute."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..ir import sizes
from ..ir.program import Names, Program, Value
from ..ir.sizes import Shape
from . import profiles
from .analysis import Analysis
from .ceilings import with_counts
from .options import Options, Range, parse
from .partitioning import Partition, Region

ATTRIBUTE = "tensorrt.settings"
OUTPUT_NAMES = "tensorrt.output_names"  # on main: the model's name for each result, as JSON


@dataclass(frozen=True)
class RegionSpec:
    options: Options
    shapes: list[Shape] | None = None  # each input's, where TVM's types cannot name a size
    profile: list[Range] | None = None  # each input's three shapes, for each profile in turn
    inputs: list[str] | None = None  # the names of the plan's tensors
    outputs: list[str] | None = None
    recipes: Mapping[str, Any] | None = None  # from calibration
    sources: Mapping[str, list[str]] | None = None  # the model's inputs behind one of integers

    def to_json(self) -> str:
        shapes = [[sizes.to_json(size) for size in shape] for shape in self.shapes or ()]
        fields = vars(self) | {"options": self.options.changed(), "shapes": shapes}
        return json.dumps({name: value for name, value in fields.items() if value})

    @staticmethod
    def of(function: Any) -> RegionSpec:
        """A function that was annotated by hand has the defaults."""
        attrs = function.attrs
        fields = json.loads(str(attrs[ATTRIBUTE])) if attrs and ATTRIBUTE in attrs else {}
        shapes = [tuple(map(sizes.from_json, shape)) for shape in fields.get("shapes", ())]
        rest = map(fields.get, ("profile", "inputs", "outputs", "recipes", "sources"))
        return RegionSpec(parse(**fields.get("options", {})), shapes or None, *rest)


def output_names(function: Any, count: int) -> list[str]:
    """The model's names for a function's results. None hold once their number has changed."""
    attrs = function.attrs
    names = json.loads(str(attrs[OUTPUT_NAMES])) if attrs and OUTPUT_NAMES in attrs else []
    return names if len(names) == count else []


class RegionNamer:
    """Gives each region of one function its symbol and its settings."""

    def __init__(
        self, function: str, names: Names, options: Options, inputs: list[Value], outputs: list[str]
    ) -> None:
        self._tensor_names = Names([*(value.name for value in inputs), *outputs])
        self._tensors: dict[Value, str] = {}
        self._prefix = "tensorrt_" + re.sub(r"\W", "_", function, flags=re.ASCII)
        self._names, self.count = names, 0
        self._options = dataclasses.replace(options, shape_ranges={}, keep_in_tvm=[])
        shapes = Analysis(Program(inputs, [], [])).tensors
        by_name = {value.name: x.shape for value, x in shapes.items()}
        self._points = profiles.symbol_points(by_name, options.shape_ranges)

    def name_tensors(self, pairs: Iterable[tuple[Value, str]]) -> None:
        """Note the model's names for values. A value that has several keeps the first."""
        for value, name in pairs:
            self._tensors.setdefault(value, name)

    def _tensor_name(self, value: Value) -> str:
        if value not in self._tensors:
            self._tensors[value] = self._tensor_names.fresh(value.name)
        return self._tensors[value]

    def describe(self, plan: Partition, region: Region, name_sizes: bool) -> tuple[str, RegionSpec]:
        """A region has a profile if the user's ranges settle all of its inputs' sizes."""
        shapes = [plan.tensor(value).shape for value in region.inputs]
        unknown = sizes.symbols(size for shape in shapes for size in shape)
        profile = profiles.shapes_at(shapes, with_counts(plan, region, self._points))
        self.count += 1
        symbol = self._names.fresh(f"{self._prefix}_{self.count - 1}")
        inputs, outputs = ([*map(self._tensor_name, s)] for s in (region.inputs, region.outputs))
        named_shapes = shapes if unknown and name_sizes else None
        sources = {
            name: behind
            for name, value in zip(inputs, region.inputs, strict=True)
            if "int" in str(value.dtype) and (behind := self._inputs_behind(plan, value)) != [name]
        }
        spec = RegionSpec(self._options, named_shapes, profile, inputs, outputs, sources=sources)
        return symbol, spec

    def _inputs_behind(self, plan: Partition, value: Value) -> list[str]:
        """So that an error about an index can name what the caller gave."""
        needed = {value}
        for step in reversed(plan.steps):
            for operator in reversed(step.operators) if isinstance(step, Region) else [step]:
                if not needed.isdisjoint(operator.outputs):
                    needed.difference_update(operator.outputs)
                    needed.update(operator.inputs)
        given = (x for x in needed if x.data is None and x in self._tensors)
        return sorted(self._tensors[x] for x in given)
