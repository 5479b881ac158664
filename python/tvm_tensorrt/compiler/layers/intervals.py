"""The values that a tensor of integers can have, as far as the layers behind it show."""

import functools
from collections.abc import Callable
from typing import TypeAlias

from ...ir import conditions, sizes
from ...ir.sizes import Size
from ...ir.tensor import Tensor, limits
from .tensor import Layer

End: TypeAlias = Size | None  # None is no limit
Interval: TypeAlias = tuple[End, End]

INDICES = ("int32", "int64")
_DEEPEST = 24  # layers
_SMALL = 8  # what outgrows its type at sizes this small is a hash or the like
_ANY: Interval = (None, None)
_FALSE, _TRUE = (0, 0), (1, 1)


def is_between(x: Tensor, low: Size | None, high: Size | None) -> bool:
    """True where it is certain that no element is outside these limits, which are inclusive."""
    least, most = Intervals().of(x)
    return (low is None or _at_most(low, least)) and (high is None or _at_most(most, high))


def is_arange(layer: Layer) -> bool:
    """Whether it makes 0, 1, 2 and so on."""
    if layer.kind != "fill" or layer.attrs["operation"] != "linspace":
        return False
    start, step = (x.data.ravel().tolist() if x.is_constant else None for x in layer.inputs[1:])
    return (start, step) == ([0], [1])


def moves_first_input(layer: Layer) -> bool:
    """Whether each element of its result is an element of that input."""
    if layer.kind == "cast":
        return layer.inputs[0].dtype in INDICES and layer.outputs[0].dtype in INDICES
    return layer.kind in ("identity", "shuffle", "slice") and layer.attrs.get("mode") != "fill"


def _at_most(a: End, b: End) -> bool:
    return a is not None and b is not None and conditions.at_most(a, b)


def _union(a: Interval, b: Interval) -> Interval:
    return (
        None if a[0] is None or b[0] is None else conditions.minimum(a[0], b[0]),
        None if a[1] is None or b[1] is None else conditions.maximum(a[1], b[1]),
    )


def _add(a: End, b: End, sign: int = 1) -> End:
    return None if a is None or b is None else a + sign * b


def _negated(x: Interval) -> Interval:
    return _add(0, x[1], -1), _add(0, x[0], -1)


def _smaller(a: Interval, b: Interval) -> Interval:
    highs = [high for high in (a[1], b[1]) if high is not None]
    return _union(a, b)[0], functools.reduce(conditions.minimum, highs) if highs else None


class Intervals:
    """`simplified` puts a size in the form that the caller compares."""

    def __init__(self, simplified: Callable[[Size], Size] = lambda size: size) -> None:
        self._simplified = simplified
        self._found: dict[Tensor, Interval] = {}

    def of(self, x: Tensor, depth: int = _DEEPEST) -> Interval:
        if x not in self._found:
            self._found[x] = self._computed(x, depth)
        return self._found[x]

    def same_as(self, layer: Layer, depth: int = _DEEPEST) -> Tensor | None:
        """An earlier tensor that is certain to equal the layer's result."""
        if not (found := self._chosen(layer, depth)):
            return None
        shapes = ([*map(self._simplified, x.shape)] for x in (found, layer.outputs[0]))
        return found if next(shapes) == next(shapes) else None

    def _chosen(self, layer: Layer, depth: int) -> Tensor | None:
        if layer.kind == "select":
            test = self.of(layer.inputs[0], depth)
            return layer.inputs[1 if test == _TRUE else 2] if test in (_TRUE, _FALSE) else None
        if layer.kind == "elementwise" and layer.attrs["operation"] in ("min", "max"):
            for a, b in (layer.inputs, layer.inputs[::-1]):
                if _at_most(self.of(a, depth)[1], self.of(b, depth)[0]):
                    return a if layer.attrs["operation"] == "min" else b
        if layer.kind == "slice" and (joined := layer.inputs[0].made_by("concatenation")):
            return _part(joined, layer)
        return None

    def _computed(self, x: Tensor, depth: int) -> Interval:
        if x.dtype not in (*INDICES, "bool"):
            return limits(x.dtype) if x.dtype in ("int8", "uint8") else _ANY
        interval = _ANY
        if x.data is not None and x.data.size:
            values = map(int, (x.data.min(), x.data.max())) if x.is_constant else x.data.flat
            points: list[Interval] = [(n, n) for n in map(self._simplified, values)]
            interval = functools.reduce(_union, points)
        elif x.layer and depth:
            same = self.same_as(x.layer, depth - 1)
            interval = self.of(same, depth - 1) if same else self._of_layer(x, depth - 1)
        # Where it may have wrapped around, the other end says nothing either.
        low, high = limits(x.dtype)
        ends = (end for n in interval if n is not None for end in sizes.bounds(n, _SMALL))
        if x.dtype == "bool":
            return interval if interval in (_TRUE, _FALSE) else (low, high)
        return interval if all(low <= end <= high for end in ends) else _ANY

    def _of_layer(self, x: Tensor, depth: int) -> Interval:
        def operand(slot: int) -> Interval:
            return self.of(layer.inputs[slot], depth)

        layer, size = x.layer, self._simplified
        kind, operation = layer.kind, layer.attrs.get("operation")
        if layer.check:
            return 0, size(layer.check.size) - 1
        if kind == "topk" and x is layer.outputs[1]:
            return 0, size(layer.inputs[0].shape[layer.attrs["axis"]]) - 1
        if is_arange(layer):
            return 0, size(x.shape[0]) - 1
        if kind == "cast" and x.dtype != "bool":
            source = layer.inputs[0]
            if source.is_float and (floats := source.made_by("cast")):
                return (0, 255) if floats.inputs[0].dtype == "uint8" else _ANY
            return operand(0) if x.dtype == "int64" else _bounded(operand(0))
        if moves_first_input(layer) or kind == "gather":
            return operand(0)
        if kind == "reduce" and operation in ("min", "max"):
            counts = (size(layer.inputs[0].shape[axis]) for axis in layer.attrs["axes"])
            return operand(0) if all(_at_most(1, count) for count in counts) else _ANY
        if kind in ("select", "concatenation"):
            slots = range(kind == "select", len(layer.inputs))
            return functools.reduce(_union, map(operand, slots))
        return _combined(operation, operand(0), operand(1)) if kind == "elementwise" else _ANY


def _bounded(interval: Interval) -> Interval:
    return _ANY if None in interval else interval


def _combined(operation: str, a: Interval, b: Interval) -> Interval:
    if operation in ("min", "and"):
        return _smaller(a, b)
    if operation in ("max", "or"):
        return _negated(_smaller(_negated(a), _negated(b)))
    if operation in ("sum", "sub"):
        b = b if operation == "sum" else _negated(b)
        return _bounded((_add(a[0], b[0]), _add(a[1], b[1])))
    if operation == "prod" and _at_most(0, a[0]) and _at_most(0, b[0]) and None not in (*a, *b):
        return a[0] * b[0], a[1] * b[1]  # type: ignore[operator, arg-type]
    if operation in ("less", "greater"):
        a, b = (a, b) if operation == "less" else (b, a)
        return _TRUE if _at_most(_add(a[1], 1), b[0]) else _FALSE if _at_most(b[1], a[0]) else _ANY
    return _ANY


def _part(joined: Layer, window: Layer) -> Tensor | None:
    """The part of a concatenation that starts where a slice of it does."""
    axis, start = joined.attrs["axis"], window.attrs.get("start")
    if start is None or {*window.attrs.get("stride", ())} != {1}:
        return None
    offset: Size = 0
    for part in joined.inputs:
        if start == [offset if i == axis else 0 for i in range(part.rank)]:
            return part
        offset += part.shape[axis]
    return None
