"""Recognizes a causal mask, whether it is stored or computed from positions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...ir.sizes import Size
from ...ir.tensor import Tensor, constant
from ..layers.arithmetic import elementwise, select, unary
from ..layers.casting import cast
from ..layers.intervals import is_arange
from ..layers.movement import before_reshape, permutation_of
from ..layers.tensor import Layer

_DEPTH = 32
Axes = tuple[int | None, int | None]  # of the rows and of the columns, where a tensor has them


@dataclass(frozen=True)
class Step:
    """The first of two values where ``column - row <= reach``, and else the second."""

    values: Tensor
    reach: Size | None = None  # None where the two are equal


@dataclass(frozen=True)
class _Line:
    """The integers ``down * row + across * column + offset``."""

    down: int
    across: int
    offset: Size


Form = Step | _Line | None


def as_step(mask: Tensor, scores: Tensor) -> Step | None:
    """The mask as it broadcasts to the scores, if it changes only at one diagonal."""

    @functools.cache
    def form(x: Tensor, axes: Axes, depth: int) -> Form:
        return _form(x, axes, functools.partial(form, depth=depth - 1)) if depth else None

    axes = _broadcast(mask, scores, (scores.rank - 2, scores.rank - 1))
    return _stepped(form(mask, axes, _DEPTH)) if axes else None


def _broadcast(x: Tensor, result: Tensor, axes: Axes) -> Axes | None:
    """Those of an operand. None if it has a size that may or may not be 1."""
    shift = result.rank - x.rank
    own: list[int | None] = []
    for axis in axes:
        if axis is None or axis < shift or x.shape[axis - shift] == 1:
            own.append(None)
        elif x.shape[axis - shift] == result.shape[axis]:
            own.append(axis - shift)
        else:
            return None
    return own[0], own[1]


def _stepped(form: Form) -> Step | None:
    if not isinstance(form, _Line):
        return form
    is_number = not (form.down or form.across) and isinstance(form.offset, int)
    return Step(constant([form.offset] * 2, "int64")) if is_number else None


def _form(x: Tensor, axes: Axes, of: Callable[..., Form]) -> Form:
    """``x`` must be the same along every other axis. ``of`` gives the form of an operand."""
    if x.data is not None:
        return _of_data(x, axes)
    if not (layer := x.layer):
        return None
    source = layer.inputs[0]
    if is_arange(layer) and 0 in axes and not x.is_float:
        return _Line(axes[0] == 0, axes[1] == 0, 0)
    if order := permutation_of(x):
        return of(source, tuple(None if axis is None else order[axis] for axis in axes))
    if before_reshape(x) is source:
        new, old = ([i for i, n in enumerate(y.shape) if n != 1] for y in (x, source))
        if [x.shape[i] for i in new] != [source.shape[i] for i in old]:
            return None
        return of(source, tuple(old[new.index(axis)] if axis in new else None for axis in axes))
    if layer.kind == "slice" and not layer.broadcasts:
        return _of_window(layer, axes, of(source, axes))
    if layer.kind not in ("slice", "cast", "elementwise", "select", "unary"):
        return None
    operands = layer.inputs[:1] if layer.broadcasts else layer.inputs
    forms = []
    for operand in operands:
        if not (own := _broadcast(operand, x, axes)) or not (form := of(operand, own)):
            return None
        forms.append(form)
    keeps_lines = layer.kind == "cast" and x.dtype in ("int32", "int64")
    if layer.broadcasts or (keeps_lines and isinstance(forms[0], _Line)):
        return forms[0]
    return _of_lines(layer, *forms) or _of_steps(layer, [*map(_stepped, forms)])


def _of_data(x: Tensor, axes: Axes) -> Form:
    is_index = x.dtype in ("int32", "int64")
    if x.is_symbolic:
        return _Line(0, 0, x.data.item()) if is_index and x.data.size == 1 else None
    data = x.data[..., None, None]
    places = [x.rank + i if axis is None else axis for i, axis in enumerate(axes)]
    data = np.moveaxis(data, places, (-2, -1))
    plane = data[(0,) * x.rank]
    if is_index and 1 in plane.shape and (np.diff(plane.ravel()) == 1).all():
        form: Form = _Line(len(plane) > 1, plane.shape[1] > 1, int(plane[0, 0]))
    else:
        diagonals = np.concatenate([plane[:0:-1, 0], plane[0]])
        changes = np.flatnonzero(diagonals[1:] != diagonals[:-1])
        if len(changes) > (None not in axes):
            return None
        bits = plane.view(f"u{plane.itemsize}")  # which compare faster than 16-bit floats
        if not (bits[1:, 1:] == bits[:-1, :-1]).all():
            return None
        reach = int(changes[0]) + 1 - len(plane) if len(changes) else None
        form = Step(constant(diagonals[[0, -1]], x.dtype), reach)
    return form if data.size == plane.size or (data == plane).all() else None


def _of_window(layer: Layer, axes: Axes, form: Form) -> Form:
    start = layer.attrs.get("start") or layer.inputs[1].data
    if start is None or {*layer.attrs.get("stride", ())} != {1}:
        return None
    if layer.attrs["mode"] != "strict_bounds" or not form:
        return None
    row, column = (0 if axis is None else start[axis] for axis in axes)
    if isinstance(form, _Line):
        return replace(form, offset=form.offset + form.down * row + form.across * column)
    return form if form.reach is None else replace(form, reach=form.reach + row - column)


def _of_lines(layer: Layer, a: Form, b: Form = None, _: Form = None) -> Form:
    operation = layer.attrs.get("operation")
    if not (isinstance(a, _Line) and isinstance(b, _Line)):
        return None
    a, b = (b, a) if operation == "less" else (a, b)
    sign = 1 if operation == "sum" else -1
    line = _Line(a.down + sign * b.down, a.across + sign * b.across, a.offset + sign * b.offset)
    if operation in ("sum", "sub"):
        return line
    if operation in ("less", "greater") and (line.down, line.across) == (-1, 1):
        return Step(constant([False, True]), 0 - line.offset)
    if operation in ("less", "greater") and (line.down, line.across) == (1, -1):
        return Step(constant([True, False]), line.offset - 1)
    return None


def _of_steps(layer: Layer, steps: list[Step | None]) -> Step | None:
    reaches = {step.reach for step in steps if step} - {None}
    if None in steps or len(reaches) > 1:
        return None
    values = [
        cast(step.values, x.dtype) for step, x in zip(steps, layer.inputs, strict=True) if step
    ]
    if layer.kind == "cast":
        result = cast(values[0], layer.outputs[0].dtype)
    elif layer.kind == "select":
        result = select(*values)
    else:
        result = (unary if layer.kind == "unary" else elementwise)(
            layer.attrs["operation"], *values
        )
    if not result.is_constant:
        return None
    return Step(result, reaches.pop() if reaches and result.data[0] != result.data[1] else None)
