"""Ranges for the sizes that depend on data but have a bound, so that no call waits for a build."""

import math

from ..ir import sizes
from ..ir.sizes import Size
from .partitioning import Partition, Region
from .profiles import Point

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


def with_counts(plan: Partition, region: Region, points: list[Point]) -> list[Point]:
    """The user's points, with the region's bounded sizes from their least to their bound.

    They come back as they are if that settles too little, or gives a range that cannot be built.
    """
    given = points[0].keys() if points else set()
    unknown = sizes.symbols(size for value in region.inputs for size in plan.tensor(value).shape)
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
