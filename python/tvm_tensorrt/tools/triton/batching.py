"""Whether a model's first dimension is a batch, so that requests can be joined along it.

Shapes cannot tell: a softmax over the rows, or a recurrence along them, has the shapes of a batch.
Joining requests would then mix clients' data, so it takes a proof, which compiling makes.
"""

from pathlib import Path

from ...compiler.rows import why_stored_rows_depend
from ...ir.graph import Graph
from ...library.metadata import Metadata, reading_library
from ...library.stored_regions import stored_regions


def largest_batch(metadata: Metadata) -> int | None:
    """None where no range limits it."""
    return min((b[0][1] for b in metadata.bounds.values() if b and b[0][1]), default=None)


def against_by_shapes(metadata: Metadata) -> str:
    """Why the first dimension cannot be a batch, or ""."""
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
    # From version 2 on, a region's tensor has a name of the model's only if it is that tensor.
    if why is None and metadata.regions == 1 and metadata.checksum is not None:
        with reading_library(path):
            (region,) = stored_regions(path)
        if region.graph and _is_whole(Graph(region.graph, []), metadata):
            why = why_stored_rows_depend(region.graph)
    if why is None:
        return (
            "an earlier release compiled it, with no proof that its rows are independent: "
            "compile it again"
        )
    return why


def _is_whole(graph: Graph, metadata: Metadata) -> bool:
    inputs, outputs = ({x.name for x in specs} for specs in (metadata.inputs, metadata.outputs))
    return {entry["name"] for entry in graph.inputs} == inputs and {*graph.outputs} == outputs
