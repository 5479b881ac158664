"""The user's `shape_ranges`, checked against a model and completed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..compiler.options import parse
from ..errors import ModelError, naming
from ..importers import Model
from ..importers.model import Shapes
from ..ir.profiles import Profile, Profiles, as_list
from ..ir.sizes import symbol, symbols
from ..ir.specs import Bounds, TensorSpec, by_input_name, shape_text
from ..ir.sums import customary_sums, stated_sums, with_sums


def checked_options(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
    """The partitioner's options, with `shape_ranges` checked against the model and completed."""
    with naming(model.path):
        checked = [_checked(model, one) for one in as_list(parse(**options).shape_ranges)]
    if not checked:
        return dict(options)
    return {**options, "shape_ranges": checked if len(checked) > 1 else checked[0]}


def _checked(model: Model, profile: Profile) -> Profile:
    """Checks the ranges, and extends them to the inputs whose named dimensions they settle."""
    checked = by_input_name(profile, [spec.name for spec in model.inputs])
    ends: list[dict[str, int]] = [{}, {}, {}]
    for spec in model.inputs:
        own = spec.shape or ()
        for named, shape in zip(ends, checked.get(spec.name, ()), strict=False):
            if len(shape) != len(own) or any(
                isinstance(dim, int) and dim != size for dim, size in zip(own, shape, strict=True)
            ):
                raise ModelError(f"{shape_text(shape)} does not fit the input {spec}")
            for axis, (dim, size) in enumerate(zip(own, shape, strict=True)):
                if not isinstance(dim, str):
                    continue
                named[dim] = size
                for limit in model.conditions if dim in model.limits else ():
                    if limit.size == symbol(dim) and not limit.holds(named):
                        raise ModelError(
                            f"dimension {axis} of {spec.name!r} cannot be {size}: {limit.message}"
                        )
    # A sum's name suggests its range. That replaces one that was given only if the model cannot
    # run at the given ends, since TensorRT needs it to.
    sums = stated_sums(spec.shape for spec in model.inputs)
    if not all(_can_run(model, with_sums(named, list(sums))) for named in ends):
        for named in ends:
            named |= with_sums({dim: named[dim] for dim in named.keys() - sums}, list(sums))
    for spec in model.inputs:
        dims = spec.shape or ()
        if spec.name in checked:
            checked[spec.name] = tuple(
                tuple(named[str(d)] if d in sums else n for d, n in zip(dims, shape, strict=True))
                for named, shape in zip(ends, checked[spec.name], strict=True)
            )
        if spec.name in checked or all(isinstance(dim, int) for dim in dims):
            continue
        known = [with_sums(named, dims) for named in ends]
        if not all(isinstance(dim, int) or dim in known[0] for dim in dims):
            raise ModelError(f"other inputs have ranges, so {spec} needs one too")
        checked[spec.name] = tuple(
            tuple(named[dim] if isinstance(dim, str) else dim for dim in dims) for named in known
        )
    return checked


def _can_run(model: Model, sizes: Mapping[str, int]) -> bool:
    return all(one.holds(sizes) for one in model.conditions if symbols([one.size]) <= sizes.keys())


def bounds_of(model: Model, ranges: Profiles | None) -> dict[str, Bounds]:
    """Each dimension's smallest and largest size in any profile, else as the file limits it."""
    bounds: dict[str, Bounds] = {}
    for spec in model.inputs:
        if shapes := [shape for profile in as_list(ranges) for shape in profile.get(spec.name, ())]:
            bounds[spec.name] = tuple((min(n), max(n)) for n in zip(*shapes, strict=True))
        elif any(dim in model.limits for dim in spec.shape or ()):
            bounds[spec.name] = tuple(model.limits.get(str(d), (0, None)) for d in spec.shape or ())
    return bounds


def usual_shapes(
    specs: Sequence[TensorSpec], bounds: Mapping[str, Bounds], given: Shapes, batch: int
) -> dict[str, list[int]]:
    """An unknown first size is `batch` and any other 32, or the nearest that is allowed."""
    declared = [spec.shape or () for spec in specs]
    sums = [*stated_sums(declared), *customary_sums(declared)]
    shapes: dict[str, list[Any]] = {x.name: [*given.get(x.name, x.shape or ())] for x in specs}
    named: dict[str, int] = {}
    unknown = []
    for (name, shape), dims in zip(shapes.items(), declared, strict=True):
        for axis, size in enumerate(shape):
            dim = dict(enumerate(dims)).get(axis)
            if not isinstance(size, int | np.integer) or size < 0:
                unknown.append((name, axis, dim))
            elif isinstance(dim, str):
                named[dim] = int(size)
    for name, axis, dim in sorted(unknown, key=lambda one: one[2] in sums):  # after their terms
        least, most = dict(enumerate(bounds.get(name, ()))).get(axis, (0, None))
        usual = max(least, min(32 if axis else batch, 2**31 if most is None else most))
        if isinstance(dim, str):
            usual = named.setdefault(dim, with_sums(named, sums).get(dim, usual))
        shapes[name][axis] = usual
    return shapes
