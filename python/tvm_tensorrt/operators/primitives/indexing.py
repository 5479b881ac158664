"""Primitives that pick, place and pad elements."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ...ir.conditions import at_most, require
from ...ir.folding import arrays, foldable
from ...ir.shapes import require_elements, require_index
from ...ir.sizes import Size, product, static
from ...ir.tensor import Operand, Tensor, constant, current
from ...messages import index_from
from .elementwise import binary, cast, clip, maximum, minimum, unary, where
from .layout import along, assume, concat, full, reshape

# Names the model's inputs behind the indices of the operator that is being written.
index_sources: ContextVar[Callable[[], list[str]]] = ContextVar("index_sources", default=list)
# In the body of a loop that may take no step: a 0 that is known only once a step runs.
late_zero: ContextVar[Callable[[], Tensor] | None] = ContextVar("late_zero", default=None)


def sizes_of(x: Tensor) -> list[Size]:
    """The elements of an integer tensor as sizes. Any computed from data must not be negative."""
    x = cast(x, "int64")
    if x.data is not None:
        return list(x.data.reshape(-1).tolist())
    return current().read_sizes(reshape(x, [static(product(x.shape), "result's rank")]))


def arange(size: Size) -> Tensor:
    if isinstance(size, int) and foldable((size,)):
        return constant(np.arange(size, dtype="int64"))
    return current().call("arange", [], (size,), "int64", size=size)


def wrapped(indices: Tensor, size: Operand) -> Tensor:
    """Indices that count from the end, made to count from the start."""
    return where(indices < 0, indices + size, indices)


def checked(indices: Tensor, size: Size, message: str = "") -> Tensor:
    """A model's own indices, counted from the start. One that is out of range is an error."""
    values, zero = indices.data, late_zero.get()
    if values is not None:
        has_ends = indices.is_constant and values.size
        ends = [int(values.min()), int(values.max())] if has_ends else list(values.flat)
        if not zero or all(
            n in (0, -1) or (at_most(-size, n) and at_most(n, size - 1)) for n in ends
        ):
            for index in ends:
                require_index(index, size)
            return wrapped(indices, size)
        indices = indices + cast(zero(), indices.dtype)
    subject = index_from(index_sources.get()())
    usual = f"{subject} is out of range for a size of {size}, in {current().label}"
    operands = [indices, constant([size], "int64")]
    return current().call("index", operands, indices.shape, indices.dtype, message=message or usual)


def take(x: Tensor, indices: Tensor | int, axis: int) -> Tensor:
    """Picks along an axis. An index past either end picks that end."""
    indices = indices if isinstance(indices, Tensor) else constant(indices, "int64")
    axis, size = x.axis(axis), x.shape[axis]
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    if indices.is_constant and isinstance(size, int):
        if foldable(shape, x, indices):
            return constant(np.take(x.data, indices.data, axis, mode="clip"), x.dtype)
        if indices.shape == (size,) and (indices.data == np.arange(size)).all():
            return x
    return current().call("take", [x, indices], shape, x.dtype, axis=axis)


def look_up(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Picks along an axis at a model's own indices, which are `checked`."""
    return take(x, checked(indices, x.shape[x.axis(axis)]), axis)


def slices(x: Tensor, ranges: Mapping[int, tuple[Operand, Size, int]]) -> Tensor:
    """For each axis given, `count` elements from `start` on, `step` apart, all within bounds."""
    ranges = {axis: cut for axis, cut in ranges.items() if cut[1:] != (x.shape[axis], 1)}
    cuts = [ranges.get(axis, (0, size, 1)) for axis, size in enumerate(x.shape)]
    shape = tuple(count for _, count, _ in cuts)
    if not ranges or 0 in shape:
        return full(shape, 0, x.dtype) if ranges else x
    if "window" in current().emitters and not any(isinstance(cut[0], Tensor) for cut in cuts):
        return current().call("window", [x], shape, x.dtype, cuts=cuts)
    fixed: dict[int, tuple[int, int, int]] = {}
    for axis, (start, count, step) in ranges.items():
        size = x.shape[axis]
        if isinstance(start, Tensor) and start.data is not None:
            start = sizes_of(start)[0]
        if isinstance(start, int) and isinstance(count, int) and isinstance(size, int):
            step = step if count > 1 else 1
            stop = start + (count - 1) * step + (1 if step > 0 else -1)
            fixed[axis] = (start, stop if stop >= 0 else -size - 1, step)
        else:
            x = take(x, arange(count) * step + start, axis)
    if not fixed:
        return x
    if x.data is not None:
        index = tuple(slice(*fixed.get(axis, (None,))) for axis in range(x.rank))
        return constant(x.data[index], x.dtype)
    begin, end, strides = map(list, zip(*fixed.values(), strict=True))
    return current().call(
        "slice", [x], shape, x.dtype, axes=list(fixed), begin=begin, end=end, strides=strides
    )


def narrow(x: Tensor, axis: int, start: Operand, count: Size, step: int = 1) -> Tensor:
    return slices(x, {x.axis(axis): (start, count, step)})


def _within(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The part of x that indices cover: ONNX lets them be smaller on the other axes."""
    pairs = list(enumerate(zip(x.shape, indices.shape, strict=True)))
    for i, (size, count) in pairs:
        require(0 if i == axis else size - count, 0, None, f"its indices {indices} exceed {x}")
    return slices(x, {i: (0, count, 1) for i, (_, count) in pairs if i != axis})


def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    x = _within(x, indices, axis)
    if indices.is_constant and foldable(indices.shape, x, indices):
        return constant(np.take_along_axis(x.data, np.asarray(indices.data), axis), x.dtype)
    return current().call("gather_elements", [x, indices], indices.shape, x.dtype, axis=axis)


def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, axis: int, how: str) -> Tensor:
    """`how` is `update`, `add`, `mul`, `min` or `max`."""
    if 0 in indices.shape:
        return x
    if how == "update" and indices.is_constant and (known := arrays(x.shape, x, updates)):
        places, result = list(np.indices(indices.shape)), np.array(known[0])  # type: ignore[arg-type]
        places[axis] = indices.data
        result[tuple(places)] = known[1]
        return constant(result, x.dtype)
    operands = [x, indices, assume(updates, indices.shape)]
    return current().call("scatter_elements", operands, x.shape, x.dtype, axis=axis, reduction=how)


def pad(
    x: Tensor,
    widths: Sequence[tuple[Operand, Operand]],
    mode: str = "constant",
    value: Tensor | float = 0,
) -> Tensor:
    """Pads each axis before and after; a negative width crops. The modes are ONNX's."""
    number: Any = value
    if isinstance(value, Tensor):
        number = value.data.item() if value.is_constant else None
    plain: list[tuple[int, int]] = []
    for axis, (before, after) in enumerate(widths):
        plain.append((0, 0))
        if not (isinstance(before, int) and isinstance(after, int)):
            x = _pad_by_index(x, axis, before, after, mode, value)
            continue
        x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
        before, after, size = max(before, 0), max(after, 0), x.shape[axis]
        if mode == "constant":  # TVM holds the value as a finite double, at best
            fits = number is not None and abs(number) < (np.inf if x.is_float else 2**24)
        else:
            mirrors = mode == "reflect" and isinstance(size, int) and max(before, after) < size
            fits = mode == "edge" or mirrors
            if before or after:
                require(size, 1, None, "there is nothing to pad with")
        if fits and x.data is None and 0 not in x.shape:
            plain[-1] = (before, after)
        elif before or after:
            x = _pad_by_index(x, axis, before, after, mode, value)
    if not any(map(any, plain)):
        return x
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, plain, strict=True))
    number = float(number or 0) if mode == "constant" else 0.0
    return current().call("pad", [x], shape, x.dtype, widths=plain, mode=mode, value=number)


def _pad_by_index(
    x: Tensor, axis: int, before: Operand, after: Operand, mode: str, value: Tensor | float
) -> Tensor:
    size = x.shape[axis]
    (padded,) = sizes_of(binary("add", before, after) + size)
    # Cropping comes first, so the modes repeat what is left.
    first = maximum(binary("subtract", 0, before), 0)
    kept = minimum(after, 0) + size - first
    places = arange(padded) - maximum(before, 0)
    if mode == "constant":
        inside = along((places >= 0) & (places < kept), axis, x.rank)
        if not at_most(1, size):  # the places outside need an element to read, too
            x = concat([x, full(x.shape_with(axis, 1), 0, x.dtype)], axis)
        return where(inside, take(x, places + first, axis), value)
    require_elements(size, [padded])
    if mode == "wrap":
        indices = places % maximum(kept, 1)
    elif mode == "reflect":
        indices = (kept - 1) - unary("abs", places % maximum(2 * kept - 2, 1) - (kept - 1))
    else:
        indices = clip(places, 0, kept - 1)
    return take(x, indices + first, axis)
