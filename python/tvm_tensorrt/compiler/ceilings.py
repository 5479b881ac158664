"""Ranges for the sizes that TVM computes or that have a bound, so that no call waits."""

import contextlib
import math

from ..errors import Unsupported
from ..ir import conditions, sizes
from ..ir.sizes import Size
from .analysis import check_agreement
from .lowerings import registry
from .partitioning import Partition, Region
from .profiles import Point, shapes_at

_LARGEST_TENSOR = 2**27  # elements; an engine reserves memory for the top of its range
_LARGEST_MINIMUM = 64  # that guards may ask of a size, as a window does


def _ceilings(plan: Partition) -> dict[str, Size]:
    """A trimmed tensor is no longer than the one that it was cut from."""
    tensors, found = plan.analysis.tensors, {}
    for op in plan.analysis.refusals:
        if op.kind == "tensorrt.trim":
            pairs = zip(tensors[op.outputs[0]].shape, plan.tensor(op.inputs[0]).shape, strict=True)
            for size, most in pairs:
                if (name := sizes.symbol_name(size)) and size != most:
                    found[name] = most
    return found


def _with_results_of_tvm(plan: Partition, points: list[Point]) -> list[Point]:
    """Relay's types do not say how a result's sizes follow from the operands'. A lowering does."""
    points = [dict(point) for point in points]
    for op in plan.analysis.refusals:
        if op.blocks or not any(None in (value.shape or ()) for value in op.outputs):
            continue
        with contextlib.suppress(Unsupported), conditions.collecting():
            if not registry.find(op).is_ours:
                continue
            results = registry.apply(op, [*map(plan.tensor, op.inputs)])
            for value, result in zip(op.outputs, results, strict=True):
                check_agreement(value, result)
                for own, size in zip(plan.tensor(value).shape, result.shape, strict=True):
                    _settle(points, sizes.symbol_name(own), size)
    return points


def _settle(points: list[Point], name: str | None, size: Size) -> None:
    """Gives a symbol the values of a size, if those are known and grow within each profile."""
    if name and (found := shapes_at([(size,)], points)):
        values = [n for (n,) in found[0]]
        if all(values[i] <= values[i + 1] <= values[i + 2] for i in range(0, len(values), 3)):
            for point, value in zip(points, values, strict=True):
                point.setdefault(name, value)


def with_counts(plan: Partition, region: Region, points: list[Point]) -> list[Point]:
    """The user's points, with the region's bounded sizes from their least to their bound.

    They come back as they are if that settles too little, or gives a range that cannot be built.
    """
    unknown = sizes.symbols(size for value in region.inputs for size in plan.tensor(value).shape)
    if points and not unknown <= points[0].keys():
        points = _with_results_of_tvm(plan, points)
    given = points[0].keys() if points else set()
    counts = unknown - given
    ceilings = _ceilings(plan) if counts else {}
    if not counts or not counts <= ceilings.keys():
        return points
    if not sizes.symbols(ceilings[name] for name in counts) <= given:
        return points
    required = [one for op in region.operators for one in plan.analysis.conditions[op]]
    made = [plan.tensor(value).shape for op in region.operators for value in op.outputs]
    leasts = range(_LARGEST_MINIMUM if len(unknown) == 1 else 1)
    result = []
    for index, point in enumerate(points or [{}] * 3):
        top = point | {name: sizes.at([ceilings[name]], point)[0] for name in counts}
        tries = [top] if index % 3 else (point | dict.fromkeys(counts, n) for n in leasts)
        valid = next((one for one in tries if all(c.holds(one) for c in required)), None)
        if valid is None or any(
            math.prod(sizes.at(shape, valid)) > _LARGEST_TENSOR for shape in made
        ):
            return points
        result.append(valid)
    return result
