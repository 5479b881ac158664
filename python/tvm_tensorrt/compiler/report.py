"""What went into which region, and why the rest stayed in TVM."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import Unsupported
from ..ir.graph import Product
from ..ir.program import Names, Operator, Origin, Program, Value, nested, type_text
from ..ir.work import Work
from ..messages import count_of
from . import partitioning, precision
from .analysis import Analysis
from .calibration.report import CalibrationReport
from .options import Options

_OUTSIDE = Unsupported("it is supported, but was taken out of its region", "partition again")


@dataclass(frozen=True)
class RegionReport:
    name: str
    operators: list[str]
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class LeftInTvm:
    operator: str
    name: str
    reason: str
    remedy: str

    def __str__(self) -> str:
        remedy = f"\n  To offload it, {self.remedy}" if self.remedy else ""
        return f"In TVM: {self.operator} ({self.name}): {self.reason}{remedy}"


@dataclass(frozen=True)
class Node:
    name: str
    operator: str
    inputs: list[str]
    type: str
    region: str | None


@dataclass(frozen=True)
class Report:
    regions: list[RegionReport] = field(default_factory=list)
    left_in_tvm: list[LeftInTvm] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    calibration: CalibrationReport | None = None
    work: dict[str, Work] = field(default_factory=dict)  # by region

    def add(self, region: str, products: list[Product], work: Work) -> None:
        """What only a region's layer graph shows."""
        self.products.extend(products)
        self.work[region] = work

    @property
    def advice(self) -> str:
        is_plain = {x.precision for x in self.products} == {"float32"}
        if not is_plain or any(work.may_round for work in self.work.values()):
            return ""
        return "Tensor cores are unused in fp32: the option precision=tf32 or fp16 uses them"

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        offloaded = sum(len(region.operators) for region in self.regions)
        lines = [
            f"{count_of(len(self.regions), 'region')} with {offloaded} of "
            f"{count_of(len(self.nodes), 'operator')}; {len(self.left_in_tvm)} left in TVM"
        ]
        for region in self.regions:
            lines.append(
                f"{region.name}: {count_of(len(region.operators), 'operator')}, "
                f"({', '.join(region.inputs)}) -> ({', '.join(region.outputs)})"
            )
            if work := self.work.get(region.name):
                lines += (f"  {line}" for line in work.lines())
        lines += precision.summary(self.products)
        lines += filter(None, [self.advice])
        lines += map(str, self.left_in_tvm)
        if self.calibration:
            lines.append(str(self.calibration))
        return "\n".join(lines)


class Reporter:
    """Fills `report` from the programs that call these regions."""

    def __init__(self, regions: Mapping[str, Program]) -> None:
        self.report = Report()
        self.origins: dict[str, Origin] = {}  # by the name of a call in the report
        self.functions: list[list[Node]] = []  # the calls of each
        self._regions = regions
        self._names = Names()
        self._sources: dict[Value, str] = {}

    def _node(self, operator: Operator, types: list[str], region: str | None) -> str:
        name = self._names.fresh(operator.name)
        inputs = [self._sources.get(v, v.name) for v in operator.inputs if v.data is None]
        self.report.nodes.append(Node(name, operator.label, inputs, ", ".join(types), region))
        self._sources.update(dict.fromkeys(operator.outputs, name))
        if operator.origin:
            self.origins[name] = operator.origin
        return name

    def _region(self, symbol: str, call: Operator) -> None:
        program = self._regions[symbol]
        tensors = Analysis(program).tensors

        def types(values: list[Value]) -> list[str]:
            known = [tensors.get(value, value) for value in values]
            return [type_text(x.dtype, x.shape) for x in known]

        for inner, outer in zip(program.inputs, call.inputs, strict=False):
            self._sources[inner] = self._sources.get(outer, outer.name)
        for operator in nested(program.operators):
            for block in operator.blocks:
                count = len(block.inputs)
                # The last inputs are captured, and the first of a loop are carried.
                places = [
                    *range(operator.attrs.get("carried", 0) + operator.attrs.get("scanned", 0))
                ]
                for index in [*places, *range(len(places) - count, 0)]:
                    outer = operator.inputs[index]
                    self._sources[block.inputs[index]] = self._sources.get(outer, outer.name)
            self._node(operator, types(operator.outputs), symbol)
        for inner, outer in zip(program.outputs, call.outputs, strict=False):
            self._sources[outer] = self._sources.get(inner, inner.name)
        labels = [operator.label for operator in nested(program.operators)]
        self.report.regions.append(
            RegionReport(symbol, labels, types(program.inputs), types(program.outputs))
        )

    def add_function(self, programs: Iterable[Program], options: Options) -> None:
        first = len(self.report.nodes)
        for program in programs:
            self._add(program, options)
        self.functions.append(self.report.nodes[first:])

    def _add(self, program: Program, options: Options) -> None:
        self._names.reserve(value.name for value in program.inputs)
        plan = partitioning.plan(program, options)
        reasons = plan.analysis.refusals | plan.reasons
        for operator in program.operators:
            if operator.region:
                self._region(operator.region, operator)
                continue
            name = self._node(operator, [value.type_text() for value in operator.outputs], None)
            why = reasons.get(operator, _OUTSIDE)
            self.report.left_in_tvm.append(LeftInTvm(operator.label, name, why.reason, why.remedy))
