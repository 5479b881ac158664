"""Reading and writing at indices."""

from collections.abc import Sequence
from typing import Any

from ...errors import Unsupported
from ...ir import sizes
from ...ir.conditions import require, require_same_shape
from ...ir.sizes import Shape, Size, static
from ...ir.tensor import Tensor, constant
from ...operators import movement, primitives
from ..layers.arithmetic import elementwise, reduce
from ..layers.casting import cast, narrowed, widened
from ..layers.intervals import is_between
from ..layers.movement import arange, as_indices, gather
from ..layers.tensor import Check, add_layer
from .arguments import int_list, size_list
from .registry import register_lowering


def _checked(indices: Tensor, size: Size, message: str = "") -> Tensor:
    """Indices with the negative ones counted from the end. One that is out of range fails the call.

    The engine goes on to its end even so, and must not reach outside the tensor.
    """
    indices = as_indices(indices)
    if indices.data is not None:
        return primitives.checked(indices, size)
    is_positive = is_between(indices, 0, None)
    places = indices if is_positive else primitives.wrapped(indices, size)
    if is_between(indices, -size, size - 1):
        return places
    places = _clipped(places, size)
    places.layer.check = Check(indices, size, message)
    return places


def _clipped(indices: Tensor, size: Size) -> Tensor:
    return primitives.maximum(primitives.minimum(indices, size - 1), 0)


@register_lowering("tensorrt.index")
def index(indices: Tensor, size: Tensor, message: str) -> Tensor:
    """The ONNX importer's indices. One that is out of range is an error."""
    (count,) = size_list(size, "size")
    return _checked(indices, count, message).cast(indices.dtype)


@register_lowering("take")
def take(x: Tensor, indices: Tensor, axis: int | None, mode: str, batch_dims: int = 0) -> Tensor:
    """Modes clip, wrap and fast. In the last, an index that is out of range is an error."""
    if axis is None:
        x, axis = x.flatten(), 0
    axis, indices = x.axis(axis), as_indices(indices)
    size = x.shape[axis]
    if mode not in ("clip", "wrap", "fast"):
        raise Unsupported(f"TensorRT has no mode {mode!r} for indices out of range", "use clip")
    if is_between(indices, 0, size - 1):
        pass
    elif mode == "clip":
        indices = _clipped(indices, size)
    elif mode == "wrap":
        indices = indices - indices // sizes.maximum(size, 1) * size
    else:
        indices = _checked(indices, size)
    if not batch_dims:
        return gather(x, indices, axis)
    batch_dims = batch_dims % indices.rank
    # Each batch's rows follow those of the batch before, so one flat gather serves them all.
    result = gather(*movement.flat_places(x.move_axis(axis, batch_dims), [indices], batch_dims), 0)
    for i in range(axis - batch_dims):
        result = result.move_axis(indices.rank + i, batch_dims + i)
    return result


@register_lowering("gather", "gather_elements")
def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = x.axis(axis)
    return x.gather_elements(_checked(indices, x.shape[axis]), axis)


def _in_range(shape: Shape, coordinates: Sequence[Tensor]) -> list[Tensor]:
    return [_checked(x, size).cast("int32") for x, size in zip(coordinates, shape, strict=False)]


@register_lowering("adv_index", "index_tensor")
def advanced_index(x: Tensor, *indices: Tensor, batch_dims: int = 0) -> Tensor:
    if any(index.dtype == "bool" for index in indices):
        raise Unsupported("a mask as an index gives a shape that depends on data", "use where")
    coordinates = _in_range(x.shape[batch_dims:], indices)
    return gather(*movement.flat_places(x, coordinates, batch_dims), 0)


def _coordinates(indices: Tensor, axis: int) -> list[Tensor]:
    count = static(indices.shape[axis], "number of coordinates")
    return [gather(indices, constant(i, "int32"), axis) for i in range(count)]


@register_lowering("gather_nd")
def gather_nd(x: Tensor, indices: Tensor, batch_dims: int, coordinate_axis: int) -> Tensor:
    return advanced_index(x, *_coordinates(indices, coordinate_axis), batch_dims=batch_dims)


_MOST_PAIRS = 2**22


def _combined(x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    """TensorRT's scatter only overwrites, so each place is compared with each update's index."""
    operation = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}.get(reduction)
    pairs = sizes.product([*updates.shape, x.shape[axis]])
    fits = all(
        a == b for i, (a, b) in enumerate(zip(x.shape, updates.shape, strict=True)) if i != axis
    )
    if not operation or not fits or x.dtype == "bool" or not sizes.at_most(pairs, _MOST_PAIRS):
        raise Unsupported(f"TensorRT's scatter cannot combine values by {reduction!r}")

    places = arange(x.shape[axis]).cast(indices.dtype).along(axis, x.rank + 1)
    neutral: Tensor | int = {"sum": 0, "prod": 1}.get(operation, x.unsqueeze(axis + 1))
    arriving = primitives.where(
        primitives.equal(indices.unsqueeze(axis), places), updates.unsqueeze(axis), neutral
    )
    return elementwise(operation, x, reduce(operation, arriving, [axis + 1]))


def scatter_layer(x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str) -> Tensor:
    if reduction != "update":
        return _combined(x, indices, updates, axis, reduction)
    for size, count in zip(x.shape, indices.shape, strict=True):
        require(size - count, 0, None, "TensorRT takes no more updates than there are places")
    wide = widened(x)
    inputs = [wide, indices, widened(updates)]
    result = add_layer("scatter", inputs, wide.dtype, x.shape, mode="element", axis=axis)
    return narrowed(result, x.dtype)


@register_lowering("scatter_elements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str
) -> Tensor:
    """With a reduction, only up to 4 million pairs of an update and a place along the axis.

    Without one, which of two updates to one place wins is not defined.
    """
    axis = x.axis(axis)
    require_same_shape(indices.shape, updates.shape)
    return x.scatter_elements(_checked(indices, x.shape[axis]), updates, axis, reduction)


@register_lowering("scatter_nd")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, reduction: str, coordinate_axis: int
) -> Tensor:
    """With a reduction, only up to 4 million pairs of an update and a place along the axis.

    Without one, which of two updates to one place wins is not defined.
    """
    coordinates = _in_range(x.shape, _coordinates(indices, coordinate_axis))
    return movement.scatter_nd(x, coordinates, updates, reduction)


@register_lowering("slice_scatter")
def slice_scatter(x: Tensor, part: Tensor, start: Size, step: Size, axis: int) -> Tensor:
    axis = x.axis(axis)
    if not sizes.at_most(0, start) or not sizes.at_most(1, step):
        raise Unsupported("its start or step may be negative")
    places = (arange(part.shape[axis]) * step + start).along(axis, x.rank)
    return x.scatter_elements(places.broadcast_to(part.shape), part, axis, "update")


@register_lowering("one_hot")
def one_hot(indices: Tensor, on: Any, off: Any, depth: Any, axis: int, result_dtype: str) -> Tensor:
    on, off = (cast(v if isinstance(v, Tensor) else constant(v), result_dtype) for v in (on, off))
    return movement.one_hot(indices, int_list(depth, "depth")[0], axis, on, off)


@register_lowering("index_put")
def index_put(x: Tensor, *rest: Tensor, accumulate: bool) -> Tensor:
    """Adding is limited as for ``scatter_elements``."""
    *indices, values = rest
    how = "add" if accumulate else "update"
    rows, places = movement.flat_places(x, _in_range(x.shape, indices))
    return rows.scatter_elements(places.flatten(), values.flatten(), 0, how).reshape(x.shape)


@register_lowering("reverse_sequence")
def reverse_sequence(x: Tensor, lengths: Tensor, seq_axis: int, batch_axis: int) -> Tensor:
    lengths = primitives.minimum(lengths.cast("int64"), x.shape[seq_axis])
    return movement.reverse_sequence(x, lengths, seq_axis, batch_axis)


@register_lowering("sequence_mask")
def sequence_mask(x: Tensor, lengths: Tensor, mask_value: float, axis: int) -> Tensor:
    steps = arange(x.shape[axis]).cast(lengths.dtype).along(axis, x.rank)
    return primitives.where(steps < lengths.along(1 - axis, x.rank), x, mask_value)


@register_lowering("searchsorted", precise=True)
def searchsorted(ordered: Tensor, values: Tensor, right: bool, result_dtype: str) -> Tensor:
    size = ordered.shape[-1]
    low, high = (primitives.full(values.shape, n, "int32") for n in (0, size))
    for _ in range(min(sizes.bounds(size)[1], sizes.LARGEST).bit_length()):
        middle = low + (high - low) / 2
        places = primitives.minimum(middle, size - 1)
        pick = gather if ordered.rank == 1 else primitives.gather_elements
        seen = pick(ordered, places, ordered.rank - 1)
        is_beyond = (seen <= values if right else seen < values) & (low < high)
        low, high = (
            primitives.where(is_beyond, middle + 1, low),
            primitives.where(is_beyond, high, middle),
        )
    return low.cast(result_dtype)


@register_lowering("bucketize", precise=True)
def bucketize(x: Tensor, boundaries: Tensor, right: bool, result_dtype: str) -> Tensor:
    return searchsorted(boundaries, x, right, result_dtype)


@register_lowering("multinomial_from_uniform", precise=True)
def multinomial(chances: Tensor, draws: Tensor, rows: Tensor, result_dtype: str) -> Tensor:
    totals = primitives.same_type("cumsum", chances, axis=1, exclusive=False)
    totals = gather(totals, _checked(rows.flatten(), chances.shape[0]), 0)
    passed = (totals <= draws.cast(totals.dtype)).cast("int32").sum([1])
    return primitives.minimum(passed, chances.shape[1] - 1).cast(result_dtype)
