"""Restates a report of TVM's calls in the nodes of the file that they were imported from."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ..ir.program import Names, Origin
from .partitioning import FEEDS_TVM
from .report import LeftInTvm, Node, Report


def _for_every_call(report: Report, known: Mapping[str, Origin]) -> dict[str, Origin]:
    """A call that no node wrote, such as one that names a size, belongs to a neighbour's node."""
    origins = dict(known)
    calls = {call.name: call for call in report.nodes}
    for call in reversed(report.nodes):
        for name in call.inputs:
            if call.name in origins and name in calls and calls[name].region == call.region:
                origins.setdefault(name, origins[call.name])
    for call in report.nodes:
        sources = (origins[name] for name in call.inputs if name in origins)
        origins.setdefault(call.name, next(sources, Origin(call.operator, call.name)))
    return origins


def _is_work(left: LeftInTvm, known: Mapping[str, Origin]) -> bool:
    """As opposed to TVM's own bookkeeping of sizes."""
    return left.name in known or (left.operator != "match_cast" and left.reason != FEEDS_TVM.reason)


def by_node(report: Report, known: Mapping[str, Origin]) -> Report:
    """A node is left in TVM if any of its calls is. Else it is in the region of its last call."""
    if not known:
        return report
    origins = _for_every_call(report, known)
    refusals = {left.name: left for left in report.left_in_tvm if _is_work(left, known)}
    parts: dict[Origin, list[Node]] = defaultdict(list)
    for call in report.nodes:
        if call.region or call.name in refusals:
            parts[origins[call.name]].append(call)
    lasts = {
        next((c for c in reversed(calls) if c.region is None), calls[-1]).name: origin
        for origin, calls in parts.items()
    }
    taken = Names(name for call in report.nodes for name in call.inputs if name not in origins)
    names: dict[Origin, str] = {}
    result = Report(products=report.products, calibration=report.calibration, work=report.work)
    for call in (call for call in report.nodes if call.name in lasts):
        origin = lasts[call.name]
        sources = (name for part in parts[origin] for name in part.inputs)
        inputs = dict.fromkeys(names.get(origins[x]) if x in origins else x for x in sources)
        name = names[origin] = taken.fresh(origin.name)
        type_ = parts[origin][-1].type
        result.nodes.append(Node(name, origin.op, [x for x in inputs if x], type_, call.region))
        if left := [refusals[part.name] for part in parts[origin] if part.name in refusals]:
            left.sort(key=lambda one: one.operator != "tensorrt.trim")  # it explains the others
            why = next((one for one in left if one.reason != FEEDS_TVM.reason), left[0])
            result.left_in_tvm.append(LeftInTvm(origin.op, name, why.reason, why.remedy))
    for region in report.regions:
        own = [node.operator for node in result.nodes if node.region == region.name]
        result.regions.append(replace(region, operators=own))
    return result
