"""Whether a model's first dimension is a batch, so that requests can be joined along it.

Shapes cannot tell: a softmax over the rows, or a recurrence along them, has the shapes of a batch.
Joining requests would then give wrong results, so the library is tried as well.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...errors import ModelError
from ...library.inputs import sample_inputs
from ...library.metadata import Metadata

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], Arrays]

# Of an output's largest value. An engine may choose other kernels at another batch size.
_TOLERANCE = 0.01


def largest_batch(metadata: Metadata) -> int | None:
    """None where no range limits it."""
    return min((b[0][1] for b in metadata.bounds.values() if b and b[0][1]), default=None)


def against_by_shapes(metadata: Metadata) -> str:
    """Why the first dimension cannot be a batch, or ""."""
    if not metadata.inputs:
        return "the model has no input"
    for spec in (*metadata.inputs, *metadata.outputs):
        if not spec.shape or isinstance(spec.shape[0], int):
            return f"{spec} has no unknown first dimension"
    batches = {spec.shape[0] for spec in metadata.inputs if spec.shape} - {None}
    for spec in metadata.inputs:
        if batches & {*(spec.shape or ())[1:]}:
            return f"{spec} has that size in another dimension too"
        if spec.name in metadata.bounds and (smallest := metadata.bounds[spec.name][0][0]) > 1:
            return f"{spec} takes no fewer than {smallest} rows"
    return "the library takes one row at most" if largest_batch(metadata) == 1 else ""


def against_by_trial(metadata: Metadata, run: Run) -> str:
    """What shows that a row's results depend on more than that row, or ""."""
    count = min(3, largest_batch(metadata) or 3)
    pool = _sample(metadata, 5)

    def rows(*indices: int) -> Arrays:
        return {name: array[list(indices)] for name, array in pool.items()}

    batch = rows(*range(count))
    together = run(batch)
    for name, array in together.items():
        if array.shape[:1] != (count,):
            return f"output {name!r} does not have a row for each row of the inputs"
    if all(_same(array[:-1], array[1:]) for array in together.values()):
        return "every row of the trial gave the same results, which shows nothing"

    # The shapes stay, so even a slight effect counts, such as that of a quantization's range.
    replaced = rows(*(3, 1, 4)[:count])
    for array in replaced.values():
        if array.dtype.kind not in "iub":
            array[::2] *= 4
    for name, array in run(replaced).items():
        if not _same(array[1:2], together[name][1:2]):
            return f"a row of output {name!r} changes with the other rows"

    for index in (0, count - 1):
        for name, array in run(rows(index)).items():
            if not _same(array, together[name][index : index + 1], _TOLERANCE):
                return f"a row of output {name!r} depends on its place in the batch"

    # Triton gives all inputs one number of rows. Exporters often name that size anew in each.
    firsts = {spec.name: (spec.shape and spec.shape[0]) or spec for spec in metadata.inputs}
    for first in dict.fromkeys(firsts.values()) if len({*firsts.values()}) > 1 else ():
        shorter = {name: batch[name][:-1] for name in firsts if firsts[name] == first}
        try:
            run(batch | shorter)
        except (ModelError, RuntimeError):
            continue
        return f"input {next(iter(shorter))!r} may have another number of rows than the rest"
    return ""


def _sample(metadata: Metadata, count: int) -> Arrays:
    """Made-up rows, of the sizes that the engine is tuned for if there are any."""
    widest: Mapping[str, Any] = max(
        metadata.profiles,
        key=lambda ranges: min(largest[0] for *_, largest in ranges.values()),
        default={},
    )
    shapes = {}
    for name, usual in sample_inputs(metadata.inputs).items():
        shape = widest[name][1] if name in widest else usual.shape
        bounds = metadata.bounds.get(name, [(0, None)] * len(shape))
        sizes = [max(low, min(n, high or n)) for n, (low, high) in zip(shape, bounds, strict=True)]
        shapes[name] = (count, *sizes[1:])
    arrays = sample_inputs(metadata.inputs, shapes)
    for array in arrays.values():
        if array.dtype.kind in "iub" and array.size == count:  # They would all be 1.
            array.flat[:] = [1, 0, 1, 0, 0]
    return arrays


def _same(a: np.ndarray, b: np.ndarray, tolerance: float = 0) -> bool:
    if a.shape != b.shape:
        return False
    if a.dtype.kind in "iub":
        return np.array_equal(a, b)
    a, b = a.astype(float), b.astype(float)
    scale = np.abs(b[np.isfinite(b)]).max(initial=0)
    return np.allclose(a, b, 0, tolerance * scale, equal_nan=True)
