"""How each primitive works on padded tensors.

A rule takes the result's true shape, the operands and the attributes. It returns a tensor whose
axes start with the true result, whatever the operands' padding holds, NaN included. Nor may the
padding cause an error. Where a rule cannot promise both, it returns None.
"""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir import sizes
from ...ir.sizes import LARGEST, Shape, Size, product
from ...ir.tensor import Tensor, current, extreme
from ..primitives import arange, concat, minimum, sizes_of, where, wrapped
from .counts import Padded, counts
from .layout import filled, fitted, inside, room_of, true_first, whole, with_a_row

# Up to here a concat skips its parts' padding one by one. That runs as one kernel, but TensorRT's
# time to build it grows faster than the square of their number.
_FEW_GAPS = 4


@dataclass(frozen=True)
class Call:
    name: str
    shape: Shape
    dtype: str
    attrs: dict[str, Any]

    @property
    def padded_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if counts().among([size])]

    def on(self, *operands: Tensor) -> Tensor:
        """The same primitive on whole tensors."""
        given = list(map(whole, operands))
        return current().call(self.name, given, room_of(self.shape), self.dtype, **self.attrs)


Rule = Callable[..., Tensor | None]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


@rule("""abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isinf isnan
    log logical_not negative round sigmoid sign sin sinh sqrt tan tanh relu leaky_relu gelu
    gelu_tanh clip cast add subtract multiply power maximum minimum equal not_equal less less_equal
    greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    left_shift right_shift where transpose slice scramble""")
def _keeps_elements_apart(call: Call, *operands: Tensor) -> Tensor:
    """A `slice` cuts only axes of a fixed size."""
    return call.on(*operands)


@rule("divide mod floor_mod")
def _divides(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if a.is_float or b.is_constant:
        return call.on(a, b)
    # A processor stops at an integer division by 0.
    return call.on(a, where(inside(call.shape, call.padded_axes), whole(b), 1))


def _along(free: Callable[[Call], Collection[int]], call: Call, x: Tensor, *rest: Tensor) -> Any:
    """Only the first operand has padding, and only on axes whose rows do not meet."""
    if any(isinstance(other, Padded) for other in rest):
        return None
    axes = call.padded_axes
    return call.on(x, *rest) if axes == counts().axes(x) and {*axes} <= {*free(call)} else None


for _names, _free in {
    "conv conv_transpose instance_norm": lambda call: [0],
    "max_pool avg_pool resize": lambda call: [0, 1],
    "batch_norm prelu": lambda call: range(len(call.shape)),
    "layer_norm rms_norm": lambda call: range(min(n % len(call.shape) for n in call.attrs["axes"])),
}.items():
    rule(_names)(functools.partial(_along, _free))


@rule("quantize dequantize tensorrt.quantize tensorrt.dequantize tensorrt.round_to_fp8")
def _scales(call: Call, x: Tensor, *parameters: Tensor) -> Any:
    """An axis that has a scale for each element has no scales for its padding."""
    scaled = [call.attrs["axis"]] * any(parameter.rank for parameter in parameters)
    return _along(lambda _: {*range(x.rank)} - {*scaled}, call, x, *parameters)


@rule("sum prod max min argmax argmin softmax log_softmax cumsum cumprod argsort")
def _combines(call: Call, x: Tensor) -> Tensor:
    """Padding becomes a value that changes nothing. Of equal elements, the first wins."""
    axes = np.ravel(call.attrs["axis"]).tolist()
    if call.name == "argsort" and x.is_float:  # a sort may put anything on either side of a NaN
        x = where(x.isnan(), np.inf, x)
    if call.name.endswith(("sum", "prod")):
        return call.on(filled(x, int(call.name.endswith("prod")), axes))
    seeks_largest = call.name.endswith("max") or call.attrs.get("descending")
    return call.on(filled(x, extreme(x.dtype, largest=not seeks_largest), axes))


@rule("mean")
def _mean(call: Call, x: Tensor) -> Tensor:
    axes, keep = call.attrs["axis"], call.attrs["keepdims"]
    if not {*axes} & {*counts().axes(x)}:
        return call.on(x)
    total = filled(x, 0, axes).widened().sum(axes, keep)
    count = counts().value(sizes.maximum(product(x.shape[axis] for axis in axes), 1))
    return (total / count.cast(total.dtype)).cast(x.dtype)


@rule("matmul dense batch_matmul")
def _product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.on(filled(a, 0, [-1]), filled(b, 0, [-2 if call.name == "matmul" else -1]))


@rule("arange")
def _arange(call: Call) -> Tensor:
    return arange(*room_of(call.shape))


@rule("expand")
def _expand(call: Call, x: Tensor) -> Tensor:
    result, room = whole(x), room_of(call.shape)
    for axis, (own, size) in enumerate(zip(x.shape, call.shape, strict=True)):
        if own not in (1, size) and counts().among([own, size]):  # it is 1 or that, at run time
            places = minimum(arange(room[axis]), counts().value(own - 1))
            result = with_a_row(result, axis).take(places, axis)
    return result.broadcast_to(room)


@rule("pad")
def _pad(call: Call, x: Tensor) -> Tensor:
    """An axis that is reflected has a fixed size."""
    widths, mode, value = (call.attrs[name] for name in ("widths", "mode", "value"))
    axes = [axis for axis in counts().axes(x) if widths[axis][1]]
    if mode == "constant":
        return filled(x, value, axes).pad(widths, mode, value)
    result = whole(x)
    for axis in axes:
        last = counts().value(x.shape[axis] - 1)
        places = minimum(arange(result.shape[axis]), last)
        result = result.take(places, axis)
    return result.pad(widths, mode)


@rule("concat")
def _concat(call: Call, *parts: Tensor) -> Tensor:
    axis = call.attrs["axis"]
    joined = concat([whole(x) for x in parts], axis)
    own = [x.shape[axis] for x in parts[:-1]]
    if not counts().among(own):
        return joined
    if sum(counts().among([size]) for size in own) > _FEW_GAPS:
        mask = concat([inside((x.shape[axis],), [0]) for x in parts], 0)
        return joined.take(true_first(mask)[0], axis)
    places = order = arange(counts().room(call.shape[axis]))
    end = counts().value(0)
    for size in own:
        end = end + counts().value(size)
        if counts().among([size]):  # what follows this part lies beyond its padding
            gap = counts().room(size) - counts().value(size)
            places = places + where(order >= end, gap, 0)
    return joined.take(places, axis)


@rule("reshape")
def _reshape(call: Call, x: Tensor) -> Tensor:
    """Axes that stay as they are, at either end, need no attention."""
    source, target = ([n for n in shape if n != 1] for shape in (x.shape, call.shape))
    before: list[Size] = []
    after: list[Size] = []
    while source and target and source[0] == target[0]:
        before.append(source.pop(0))
        del target[0]
    while source and target and source[-1] == target[-1]:
        after.append(source.pop())
        del target[-1]
    outer, length, inner = (product(room_of(part)) for part in (before, source, after))
    room = product(room_of(target))
    if counts().among([*source[1:], *target[1:]]):
        rows = with_a_row(whole(x).reshape((outer, length, inner)), 1)
        result = rows.take(_sources(source, target), 1)
    elif length != room:
        result = fitted(whole(x).reshape((outer, length, inner)), (outer, room, inner))
    else:
        result = whole(x)
    return result.reshape(room_of(call.shape))


def _sources(source: list[Size], target: list[Size]) -> Tensor:
    """For each place in the whole target, the place of its element in the whole source."""
    value, room = counts().value, counts().room
    rank = value(0)  # of the element, among those that are no padding
    for axis, size in enumerate(target):
        rank = rank * value(size) + arange(room(size)).along(axis, len(target))
    places, stride = value(0), value(1)
    for size in source[:0:-1]:
        divisor = value(sizes.maximum(size, 1))
        above = rank / divisor
        places += (rank - above * divisor) * stride
        rank, stride = above, stride * room(size)
    return (places + rank * stride).reshape([product(room_of(target))])


@rule("index")
def _index(call: Call, indices: Tensor, size: Tensor) -> Tensor:
    """Padding picks the first element. An index out of range stays so, however long the axis is."""
    (own,) = sizes_of(size)
    count = counts().value(own).cast(indices.dtype)
    places = wrapped(whole(indices), count)
    places = where((places >= 0) & (places < count), places, LARGEST)
    if axes := counts().axes(indices):
        places = where(inside(indices.shape, axes), places, 0)
    room = counts().value(sizes.maximum(counts().room(own), 1))
    return call.on(places, room.reshape([1]))


def _to_pick_from(call: Call, x: Tensor) -> Tensor:
    """Padding picks something even where the true result is empty."""
    axis = call.attrs["axis"]
    picks = sizes.minimum(*room_of(call.shape), 1)
    return whole(x) if sizes.at_most(picks, whole(x).shape[axis]) else with_a_row(whole(x), axis)


@rule("take")
def _take(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    axis, places = call.attrs["axis"], whole(indices)
    rows = _to_pick_from(call, x)
    if indices not in counts().in_range and (axis in counts().axes(x) or rows is not whole(x)):
        last = counts().value(x.shape[axis] - 1).cast(places.dtype)
        places = minimum(places, last)
    return rows.take(places, axis)


@rule("gather_elements")
def _gather_elements(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    places = whole(indices) if indices in counts().in_range else filled(indices, 0)
    return _to_pick_from(call, x).gather_elements(places, call.attrs["axis"])


@rule("scatter_elements")
def _scatter(call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Each update that is padding goes to a spare place of its own, past the end."""
    axis, places = call.attrs["axis"], whole(indices)
    room = [sizes.maximum(*pair) for pair in zip(whole(x).shape, places.shape, strict=True)]
    if isinstance(indices, Padded):
        size, count = whole(x).shape[axis], places.shape[axis]
        spare = (arange(count) + size).along(axis, x.rank)
        places, room[axis] = filled(indices, spare.cast(places.dtype)), size + count
    return fitted(whole(x), room).scatter_elements(
        places, whole(updates), axis, call.attrs["reduction"]
    )
