"""Groups a program's supported operators into as few regions as their dependencies allow."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from ..errors import Unsupported
from ..ir import sizes
from ..ir.context import setting
from ..ir.program import Operator, Program, Tree, Value, nested
from ..ir.tensor import Tensor
from .analysis import Analysis
from .keeping import is_named
from .options import Options

# What TVM's backend counts as multiply-accumulate work, and the products that it did not know.
_MAC_KINDS = frozenset({
    "conv1d", "conv2d", "conv3d", "conv1d_transpose", "conv2d_transpose", "conv3d_transpose",
    "dense", "matmul", "batch_matmul", "einsum", "attention", "sum", "prod", "max", "min", "mean",
})  # fmt: skip

# A computed constant above this size is not stored: regions keep the operators that make it,
# so that a transposed weight remains a view of the caller's.
_LITERAL_LIMIT = 1024

# Work moves to a later region if that divides the number of tensors that it passes on by this.
_WORTH_POSTPONING = 8

FEEDS_TVM = Unsupported("it computes a shape or a constant that is needed outside the regions")

Veto = Callable[[Operator], Unsupported | None]
_veto: ContextVar[Veto] = ContextVar("veto", default=lambda operator: None)


@dataclass(eq=False)
class Region:
    operators: list[Operator]
    inputs: list[Value]
    outputs: list[Value]

    @property
    def result(self) -> Tree:
        return self.outputs[0] if len(self.outputs) == 1 else tuple(self.outputs)


@dataclass
class Partition:
    """What replaces a program: regions and TVM's operators, in an order that can run."""

    analysis: Analysis
    steps: list[Operator | Region] = field(default_factory=list)
    reasons: dict[Operator, Unsupported] = field(default_factory=dict)

    def tensor(self, value: Value) -> Tensor:
        return self.analysis.tensor(value)

    @property
    def declined(self) -> dict[Operator, Unsupported]:
        """The operators with blocks that TVM must run. A host spells them out, and plans again."""
        return {op: reason for op, reason in self.reasons.items() if op.blocks}

    def constant(self, value: Value) -> np.ndarray:
        """The value of an operator's result that no step computes, because it was folded."""
        return np.asarray(self.tensor(value).data, order="C")


def unfit(operators: list[Operator], options: Options) -> Unsupported | None:
    """Why the options rule out a region of these operators."""
    operators = list(nested(operators))
    if len(operators) < options.min_region_size:
        return Unsupported(
            f"its region has {len(operators)} operator(s), fewer than min_region_size",
            f"set min_region_size to {len(operators)} or less",
        )
    if options.remove_no_mac_subgraphs and not any(op.kind in _MAC_KINDS for op in operators):
        return Unsupported(
            "its region has no multiply-accumulate work", "turn remove_no_mac_subgraphs off"
        )
    return None


def refusing(veto: Veto) -> contextlib.AbstractContextManager:
    """Plans made inside leave in TVM each operator for which `veto` gives a reason."""
    return setting(_veto, veto)


def plan(program: Program, options: Options) -> Partition:
    by_request = Unsupported("it is named in keep_in_tvm", "take it out of keep_in_tvm")
    operators = list(nested(program.operators))
    refused = {op: by_request for op in operators if is_named(op, *options.keep_in_tvm)}
    refused |= {op: reason for op in operators if (reason := _veto.get()(op))}
    while True:
        result = _Planner(program, Analysis(program, refused)).plan()
        reasons = [(x, unfit(x.operators, options)) for x in result.steps if isinstance(x, Region)]
        dropped = {op: reason for region, reason in reasons if reason for op in region.operators}
        if not dropped:
            return result
        refused.update(dropped)


class _Planner:
    """An operator's stage counts the trips through TVM before it. Each stage is one region.

    An operator that works only on constants and shapes is *stageless*: it is folded away, or copied
    to wherever its result is used. So is a check, which belongs with what it protects.
    """

    def __init__(self, program: Program, analysis: Analysis) -> None:
        self.program, self.analysis = program, analysis
        self.producer = {value: op for op in program.operators for value in op.outputs}
        self.position = {op: index for index, op in enumerate(program.operators)}
        self.stageless: set[Operator] = set()
        self.without_data: set[Operator] = set()  # descends from constants and shapes alone
        self.on_weights: set[Operator] = set()  # from constants alone
        self.on_sizes: set[Operator] = set()  # from an unknown size, among other things
        self.conditional: set[Value] = set()  # known only as long as some condition holds
        self._results = set(program.outputs)
        for op in program.operators:
            if op not in analysis.refusals:
                self._classify(op)

    def _classify(self, op: Operator) -> None:
        def all_from(group: set[Operator]) -> bool:
            return all(v.data is not None or self.producer.get(v) in group for v in op.inputs)

        if all_from(self.on_weights):
            self.on_weights.add(op)
        known = all(self.analysis.tensors[value].data is not None for value in op.outputs)
        if known and (self.analysis.conditions[op] or not self.conditional.isdisjoint(op.inputs)):
            self.conditional.update(op.outputs)
        if self.analysis.symbols[op] or any(
            self.producer.get(v) in self.on_sizes for v in op.inputs
        ):
            self.on_sizes.add(op)
        # What has to be computed for the caller at each call is an engine's work like any other.
        computed = op in self.on_sizes and self._results.intersection(op.outputs)
        if known or (all_from(self.without_data) and not computed):
            self.without_data.add(op)
        if op in self.without_data or self._follows_its_reader(op):
            self.stageless.add(op)

    def _follows_its_reader(self, op: Operator) -> bool:
        if op.kind != "tensorrt.check_size":
            return op.kind == "tensorrt.index"
        maker = self.producer.get(op.inputs[0])
        return maker is None or maker in self.analysis.refusals or maker in self.stageless

    def _is_literal(self, value: Value, in_region: bool) -> bool:
        """Whether the value is written as a constant, rather than computed or passed in."""
        if value.data is not None:
            return True
        tensor = self.analysis.tensors.get(value)
        if tensor is None or not tensor.is_constant or value in self.conditional:
            return False
        size = np.asarray(tensor.data).size
        if not in_region:
            return size > 0  # neither VM can load an empty constant
        return size <= _LITERAL_LIMIT or self.producer[value] not in self.on_weights

    def _needs(self, op: Operator, in_region: bool) -> list[Value]:
        """The values that must exist before an operator, with the tensors that give its sizes."""
        names = sorted(self.analysis.symbols.get(op, ())) if in_region else []
        anchors = [self.analysis.anchors[name] for name in names]
        return [value for value in op.inputs + anchors if not self._is_literal(value, in_region)]

    def _uses(self) -> tuple[set[Operator], set[Operator]]:
        """The operators that TVM runs, and those that regions run. A stageless one may be both."""
        outside = {v for v in self.program.outputs if not self._is_literal(v, in_region=False)}
        inside: set[Value] = set()
        in_tvm, offloaded = set(), set()
        for op in reversed(self.program.operators):
            for_tvm = op.defines_sizes or not outside.isdisjoint(op.outputs)
            for_region = not inside.isdisjoint(op.outputs)
            if op not in self.stageless:
                used = for_tvm or for_region
                for_tvm = used and op in self.analysis.refusals
                for_region = used and not for_tvm
            if for_tvm:
                in_tvm.add(op)
                outside.update(self._needs(op, in_region=False))
            if for_region:
                offloaded.add(op)
                inside.update(self._needs(op, in_region=True))
        return in_tvm, offloaded

    def plan(self) -> Partition:
        in_tvm, offloaded = self._uses()
        # Time 2k is TVM's work before region k, and time 2k + 1 is that region.
        schedule: dict[int, list[Operator]] = defaultdict(list)
        ready: dict[bool, dict[Value, int]] = {False: {}, True: {}}
        earliest = 0
        for op in self.program.operators:
            for in_region in (True, False):
                if op not in (offloaded if in_region else in_tvm):
                    continue
                time = max(
                    (ready[in_region].get(v, 0) for v in self._needs(op, in_region)), default=0
                )
                time = time | 1 if in_region else max(time + time % 2, earliest)
                if op.defines_sizes:
                    earliest = time
                for side in [in_region] if op in self.stageless else [False, True]:
                    ready[side].update(dict.fromkeys(op.outputs, time))
                if not (in_region and op in self.stageless):
                    schedule[time].append(op)
        for time in sorted(schedule):
            if time % 2 and time + 2 in schedule:
                self._postpone(schedule, time)
        return self._assemble(schedule)

    def _with_copies(self, members: list[Operator]) -> set[Operator]:
        """These operators of a region, and the stageless ones that it copies for them."""
        operators, pending = set(members), list(members)
        while pending:
            makers = {self.producer.get(v) for v in self._needs(pending.pop(), in_region=True)}
            copies = self.stageless.intersection(makers) - operators
            operators |= copies
            pending += copies
        return operators

    def _reads(self, members: list[Operator]) -> set[Value]:
        """What these operators of a region need from outside it, or from each other."""
        needed = (v for op in self._with_copies(members) for v in self._needs(op, in_region=True))
        return {value for value in needed if self.producer.get(value) not in self.stageless}

    def _postpone(self, schedule: dict[int, list[Operator]], time: int) -> None:
        """Moves the work that TVM does not wait for to the next region, if far fewer tensors then
        pass between them. A speech model may derive a hundred scales from one style vector."""
        awaited = self._results.union(*(op.inputs for op in schedule.get(time + 1, ())))
        now: list[Operator] = []
        later: list[Operator] = []
        for op in reversed(schedule[time]):
            if awaited.isdisjoint(op.outputs):
                later.append(op)
            else:
                now.append(op)
                awaited |= self._reads([op])
        made = {value for op in later for value in op.outputs}
        spared, added = made & self._reads(schedule[time + 2]), self._reads(later) - made
        if now and len(spared) >= _WORTH_POSTPONING * max(len(added), 1):
            schedule[time], schedule[time + 2] = now[::-1], later[::-1] + schedule[time + 2]

    def _assemble(self, schedule: dict[int, list[Operator]]) -> Partition:
        result = Partition(self.analysis)
        wanted = set(self.program.outputs)
        for time in sorted(schedule, reverse=True):
            if time % 2:
                region = self._region(schedule[time], wanted)
                result.steps.append(region)
                wanted.update(region.inputs)
                continue
            for op in reversed(schedule[time]):
                result.steps.append(op)
                result.reasons[op] = self.analysis.refusals.get(op, FEEDS_TVM)
                wanted.update(op.inputs)
        result.steps.reverse()
        return result

    def _region(self, members: list[Operator], wanted: set[Value]) -> Region:
        operators = self._with_copies(members)
        ordered = sorted(operators, key=self.position.__getitem__)
        inputs: dict[Value, None] = {}
        for value in (value for op in ordered for value in op.inputs):
            if self.producer.get(value) not in operators and not self._is_literal(value, True):
                inputs[value] = None
        given = {sizes.symbol_name(n) for v in inputs for n in self.analysis.tensors[v].shape}
        for name in sorted(set().union(*(self.analysis.symbols[op] for op in ordered)) - given):
            inputs[self.analysis.anchors[name]] = None
        # The model's own inputs come first and in its order, as a direct caller would expect.
        first = [value for value in self.program.inputs if value in inputs]
        place = {value: index for index, value in enumerate(self.program.outputs)}
        made = (value for op in members for value in op.outputs if value in wanted)
        outputs = [value for value in made if not self._is_literal(value, in_region=False)]
        outputs.sort(key=lambda value: place.get(value, len(place)))
        return Region(ordered, list(dict.fromkeys([*first, *inputs])), outputs)
