"""Slices, pads, gathers and scatters."""

from ....errors import Unsupported
from ....ir.shapes import sliced
from ....ir.sizes import LARGEST, Shape, Size, static
from ....ir.tensor import Operand, Tensor, constant
from ....operators import movement, padded
from ....operators.primitives import arange, checked, look_up, maximum, sizes_of, slices, wrapped
from ..node import Node, converts, converts_to


def _range(
    start: Tensor, end: Tensor, step: int, size: Size, is_trimmed: bool
) -> tuple[Operand, Size]:
    """The first index and the length of a slice."""
    if start.data is not None and end.data is not None:
        return sliced(size, sizes_of(start)[0], sizes_of(end)[0], step, least=0)
    # With both bounds from data it is usually a window, far shorter than the axis.
    is_open = start.data is not None or end.data is not None
    # The bounds are clamped first, since an exporter's largest one would overflow.
    start, end = (wrapped(x.clip(-(2**31), 2**31), size) for x in (start, end))
    start, end = (start.clip(0, size - (step < 0)), end.clip(-(step < 0), size - (step < 0)))
    length = maximum(end - start if step > 0 else start - end, 0)
    count = (length + (abs(step) - 1)) / abs(step)
    if not is_open or is_trimmed:
        return start, sizes_of(count)[0]
    return start, padded.counted(count, (padded.counts().room(size) + abs(step) - 1) // abs(step))


@converts("Slice")
def _slice(
    node: Node,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    given_axes: Tensor | None = None,
    given_steps: Tensor | None = None,
) -> Tensor:
    if starts is None or ends is None:
        starts, ends = constant(node["starts"], "int64"), constant(node["ends"], "int64")
    axes = node.integers("axes", given_axes) or range(starts.shape[0])  # type: ignore[arg-type]
    steps = node.integers("steps", given_steps) or [1] * len(axes)
    ranges: dict[int, tuple[Operand, Size, int]] = {}
    for index, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        axis = x.axis(axis)
        size = x.shape[axis]
        if step == 0:
            raise Unsupported("a step is 0")
        step = max(-LARGEST, min(step, LARGEST))
        first, last = (y.cast("int64").take(index, 0) for y in (starts, ends))
        start, count = _range(first, last, step, size, padded.counts().is_trimmed(x))
        ranges[axis] = (start, 0 if size == 0 else count, step)
    return slices(x, ranges)


@converts("Pad")
def _pad(
    node: Node,
    x: Tensor,
    pads: Tensor | None = None,
    value: Tensor | None = None,
    given_axes: Tensor | None = None,
) -> Tensor:
    if pads is None:
        pads = constant(node.get("paddings") or node["pads"], "int64")
    axes = node.integers("axes", given_axes) or range(x.rank)
    modes = ("constant", "reflect", "edge", "wrap")
    if pads.shape != (2 * len(axes),) or node["mode"] not in modes:
        raise Unsupported(f"{pads} and the mode {node['mode']!r} do not fit {x}")
    amounts: list[Operand] = [pads.cast("int64").take(index, 0) for index in range(2 * len(axes))]
    if pads.data is not None:
        amounts = list(sizes_of(pads))
    widths: list[tuple[Operand, Operand]] = [(0, 0)] * x.rank
    for index, axis in enumerate(axes):
        widths[x.axis(axis)] = (amounts[index], amounts[index + len(axes)])
    fill = node.get("value", 0) if value is None or 0 in value.shape else value.reshape(())
    return x.pad(widths, node["mode"], fill)


@converts("GatherElements")
def _gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = x.axis(node["axis"])
    return x.gather_elements(checked(indices, x.shape[axis]), axis)


def _coordinates(indices: Tensor, sizes: Shape) -> list[Tensor]:
    depth = static(indices.shape[-1], "number of coordinates")
    return [checked(indices.cast("int64").at(-1, i), sizes[i]) for i in range(depth)]


@converts("GatherND")
def _gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    batch = node.get("batch_dims", 0)
    rows, places = movement.flat_places(x, _coordinates(indices, x.shape[batch:]), batch)
    return rows.take(places, 0)


def _reduction(node: Node) -> str:
    return str(node.get("reduction", "none")).replace("none", "update")


@converts("ScatterElements", "Scatter")
def _scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = x.axis(node["axis"])
    indices = checked(indices, x.shape[axis])
    return x.scatter_elements(indices, updates, axis, _reduction(node))


@converts("ScatterND")
def _scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return movement.scatter_nd(x, _coordinates(indices, x.shape), updates, _reduction(node))


@converts("TensorScatter")
def _tensor_scatter(node: Node, cache: Tensor, update: Tensor, at: Tensor | None = None) -> Tensor:
    axis = cache.axis(node["axis"])
    places = arange(update.shape[axis]).along(axis, cache.rank)
    if at is not None:
        places = places + at.along(0, cache.rank)
    if node["mode"] == "circular":
        places = places % cache.shape[axis]
    else:
        places = checked(places, cache.shape[axis])
    return cache.scatter_elements(places.broadcast_to(update.shape), update, axis, "update")


@converts("OneHot")
def _one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    (size,) = sizes_of(depth)
    indices = wrapped(indices.cast("int64"), size)
    off, on = (values.take(index, 0) for index in (0, 1))
    return movement.one_hot(indices, size, node["axis"], on, off)


converts_to("Gather", look_up, "axis")
converts_to("Trilu", movement.triangular, upper=1)
converts_to("ReverseSequence", movement.reverse_sequence, "time_axis", "batch_axis")
