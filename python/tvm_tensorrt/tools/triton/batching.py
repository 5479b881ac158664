"""Whether a model's first dimension is a batch, so that requests can be joined along it.

Shapes cannot tell: a softmax over the rows, or a recurrence along them, has the shapes of a batch.
Joining requests would then mix clients' data, so it takes a proof, which compiling makes.
"""

import json
from pathlib import Path

from ...compiler.rows import why_stored_rows_depend
from ...errors import Error
from ...hosts import loading
from ...library.calls import WholeModel
from ...library.metadata import Metadata
from ...runtime import region_modules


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


def against_by_proof(path: Path, metadata: Metadata) -> str:
    """Why a row's results may depend on more than that row, or ""."""
    why = metadata.why_no_batching
    if why is None and (graph := _whole_graph(path, metadata)):
        why = why_stored_rows_depend(json.loads(graph))
    if why is None:
        return (
            "an earlier release compiled it, with no proof that its rows are independent: "
            "compile it again"
        )
    return why


def _whole_graph(path: Path, metadata: Metadata) -> str:
    """The layer graph of a library that is one region and has one, else ""."""
    try:
        loading.check_generation(path, metadata.executor)
    except Error:
        return ""
    module = loading.load_module(path)
    whole = WholeModel.find(module, metadata, gpu=None)
    if not whole or len(whole.region.inputs) != len(metadata.inputs):
        return ""
    return str(region_modules(module)[0]["get_graph"]() or "")
