"""Finds the first operator whose offloaded result differs from plain TVM's."""

import bisect
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...hosts import api, installed_host
from ...hosts.slicing import sliced
from ...ir.program import SHAPE, Operator, Program, Value
from ...library.building import build_offloaded
from .tolerance import Tolerance


@dataclass(frozen=True)
class Part:
    """A piece of the model that shows the difference by itself."""

    module: Any
    inputs: dict[str, np.ndarray]
    options: dict[str, Any]
    operators: int


@dataclass(frozen=True)
class Culprit:
    operator: str
    name: str
    difference: float
    part: Part

    def __str__(self) -> str:
        name = f"{self.operator} ({self.name})"
        return f"The first operator that differs is {name}, by {self.difference:.3g}."


class _Search:
    def __init__(
        self, module: Any, arrays: list[np.ndarray], options: Mapping, tolerance: Tolerance
    ) -> None:
        self.module, self.program = installed_host().read_main(module)
        self.tolerance = tolerance
        self.inputs = dict(zip(self.program.inputs, arrays, strict=True))
        # A piece of a region must be offloaded as the region was.
        self.options = {**options, "min_region_size": 1, "remove_no_mac_subgraphs": False}
        varying = set(self.inputs)
        self.operators: list[Operator] = []
        for operator in self.program.operators:
            if varying.intersection(operator.inputs):
                varying.update(operator.outputs)
                self.operators.append(operator)
        used = {value for operator in self.operators for value in operator.inputs}
        used.update(self.program.outputs)
        made = (value for operator in self.operators for value in operator.outputs)
        self.values = [v for v in made if v in used and v.dtype not in (None, SHAPE)]
        plain = api.run(api.build(self.part(self.values).module), arrays)
        self.expected = self.inputs | dict(zip(self.values, plain, strict=True))

    def part(self, outputs: Sequence[Value], start: int | None = None) -> Part:
        """What computes `outputs`: from the model's inputs, or from the operator at `start`."""
        given, options = self.inputs, dict(self.options)
        if start is not None:
            later = {value for operator in self.operators[start:] for value in operator.outputs}
            given = {value: array for value, array in self.expected.items() if value not in later}
            options.pop("shape_ranges", None)
        needed = set(outputs)
        operators: list[Operator] = []
        for operator in reversed(self.program.operators):
            if any(value in needed and value not in given for value in operator.outputs):
                operators.insert(0, operator)
                needed.update(operator.inputs)
        inputs = [value for value in given if start is None or value in needed]
        piece, arrays = Program(inputs, operators, list(outputs)), [given[x] for x in inputs]
        module = sliced(self.module, self.program, piece, None if start is None else arrays)
        named = {f"input_{index}": array for index, array in enumerate(arrays)}
        options = api.options_for_part(module, options)
        return Part(module, named, options, len({*operators} & {*self.operators}))

    def gaps(self, outputs: Sequence[Value], part: Part | None = None) -> dict[Value, float]:
        """The outputs that differ when they are offloaded, and by how much."""
        if not outputs:
            return {}
        part = part or self.part(outputs)
        built = build_offloaded(part.module, "llvm", part.options, contextlib.nullcontext)[0]
        results = api.run(built, [*part.inputs.values()])
        return {
            value: self.tolerance.difference(result, self.expected[value])
            for value, result in zip(outputs, results, strict=True)
            if not self.tolerance.accepts(result, self.expected[value])
        }

    def frontier(self, index: int) -> list[Value]:
        """What the operators up to `index` hand on to the rest."""
        made = {value for operator in self.operators[: index + 1] for value in operator.outputs}
        read = {value for operator in self.operators[index + 1 :] for value in operator.inputs}
        read.update(self.program.outputs)
        return [value for value in self.values if value in made and value in read]

    def first(self) -> tuple[int, dict[Value, float]] | None:
        gaps = self.gaps(self.values)
        for index, operator in enumerate(self.operators):
            if own := {value: gaps[value] for value in operator.outputs if value in gaps}:
                return index, own
        # Making every tensor an output keeps operators from fusing, which may hide the fault.
        indices = range(len(self.operators))
        index = bisect.bisect(indices, False, key=lambda i: bool(self.gaps(self.frontier(i))))
        return (index, self.gaps(self.frontier(index))) if index in indices else None

    def smallest_part(self, index: int, outputs: list[Value]) -> Part:
        count = 1
        while count < 2 * (index + 1):
            with contextlib.suppress(Exception):  # Not every piece stands alone; a larger may.
                part = self.part(outputs, max(index + 1 - count, 0))
                if self.gaps(outputs, part):
                    return part
            count *= 2
        return self.part(outputs)


def locate(
    module: Any, arrays: list[np.ndarray], options: Mapping[str, Any], tolerance: Tolerance
) -> Culprit | None:
    """None where the module, offloaded afresh with these options, agrees with plain TVM."""
    search = _Search(module, arrays, options, tolerance)
    if (found := search.first()) is None:
        return None
    index, gaps = found
    operator = search.operators[index]
    part = search.smallest_part(index, list(gaps))
    return Culprit(operator.label, (operator.origin or operator).name, max(gaps.values()), part)
