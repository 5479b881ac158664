"""Writes a lowering's layers as primitives, whose padding rules then serve TVM's operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.sizes import Size, product
from ...ir.tensor import Tensor, constant, current
from ...operators import padded, primitives
from ..layers.arithmetic import NUMPY_NAMES, elementwise, untransposed
from ..layers.tensor import Layer, walk
from ..rows.axes import kept_axes

_PADDING_MODES = {"fill": "constant", "clamp": "edge", "reflect": "reflect", "wrap": "wrap"}


def _unary(layer: Layer, x: Tensor) -> Tensor:
    name = layer.attrs.get("operation") or layer.attrs["type"]
    if name == "recip":
        return 1 / x
    if name == "round":
        return x.round()
    if layer.kind == "activation" and name not in ("relu", "sigmoid", "tanh"):
        raise Unsupported(f"no primitive is a {name}")
    return primitives.unary(NUMPY_NAMES.get(name, name), x)


def _shuffle(layer: Layer, x: Tensor, *_: Tensor) -> Tensor:
    if "second_transpose" in layer.attrs:
        raise Unsupported("no primitive transposes after a reshape")
    x = x.transpose(layer.attrs.get("first_transpose", range(x.rank)))
    return x.reshape(layer.outputs[0].shape)


def _slice(layer: Layer, x: Tensor, *given: Any) -> Tensor:
    shape, mode = layer.outputs[0].shape, layer.attrs["mode"]
    if layer.broadcasts:
        return x.broadcast_to(shape)
    start, _, stride, fill = (*given, None, None, None, None)[:4]
    starts = primitives.sizes_of(start) if start else layer.attrs["start"]
    if stride or 0 in (steps := layer.attrs["stride"]):
        raise Unsupported("no primitive has such a stride")
    if mode == "strict_bounds":
        return primitives.slices(x, dict(enumerate(zip(starts, shape, steps, strict=True))))
    if set(steps) != {1}:
        raise Unsupported("no primitive pads with a stride")
    widths = [(-a, a + new - old) for a, new, old in zip(starts, shape, x.shape, strict=True)]
    return x.pad(widths, _PADDING_MODES[mode], fill or 0)


def _gather(layer: Layer, x: Tensor, indices: Tensor) -> Tensor:
    if layer.attrs["mode"] == "nd" or layer.attrs["elementwise_dims"]:
        raise Unsupported("no primitive gathers along several axes")
    pick = primitives.take if layer.attrs["mode"] == "default" else primitives.gather_elements
    return pick(x, indices, layer.attrs["axis"])


def _scatter(layer: Layer, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    if layer.attrs["mode"] == "nd":
        raise Unsupported("no primitive scatters along several axes")
    return x.scatter_elements(indices, updates, layer.attrs["axis"], "update")


def _reduce(layer: Layer, x: Tensor) -> Tensor:
    name, axes, keep = (layer.attrs[key] for key in ("operation", "axes", "keep_dims"))
    if name != "avg":
        return primitives.reduce(name, x, axes, keep)
    count = constant(product(x.shape[axis] for axis in axes), "int64")  # TVM's mean of none is NaN
    return x.sum(axes, keep) / count.cast(x.dtype)


def _fill(layer: Layer, _: Tensor, start: Tensor, step: Tensor) -> Tensor:
    result = layer.outputs[0]
    if layer.attrs["operation"] != "linspace" or result.rank != 1:
        raise Unsupported("no primitive fills so")
    return primitives.arange(*result.shape).cast(result.dtype) * step + start


def _cumulative(layer: Layer, x: Tensor, axis: Tensor) -> Tensor:
    if layer.attrs["reverse"]:
        raise Unsupported("no primitive sums backward")
    attrs = {"axis": int(axis.data), "exclusive": layer.attrs["exclusive"]}
    return primitives.same_type("cumsum", x, **attrs)


_PRIMITIVES: dict[str, Callable[..., Tensor]] = {
    "activation": _unary,
    "cast": lambda layer, x: x.cast(layer.outputs[0].dtype),
    "concatenation": lambda layer, *parts: primitives.concat(parts, layer.attrs["axis"]),
    "cumulative": _cumulative,
    "elementwise": lambda layer, a, b: elementwise(layer.attrs["operation"], a, b),
    "fill": _fill,
    "gather": _gather,
    "matrix_multiply": lambda layer, a, b: primitives.matmul(*untransposed(layer, a, b)),
    "reduce": _reduce,
    "scatter": _scatter,
    "select": lambda _, condition, a, b: primitives.where(condition, a, b),
    "shuffle": _shuffle,
    "slice": _slice,
    "softmax": lambda layer, x: primitives.same_type("softmax", x, axis=layer.attrs["axis"]),
    "unary": _unary,
}


def _simplest(size: Size) -> Size:
    """``n * min(n, 1)`` is ``n``. Relay clamps a slice's start so, which would widen its room."""

    def times(a: Size, b: Size) -> Size:
        pairs = [(a, b), (b, a)]
        return next(
            (n for n, m in pairs if sizes.at_most(0, n) and m == sizes.minimum(n, 1)), a * b
        )

    return sizes.evaluate(size, sizes.symbol, {"mul": times})


def replay(outputs: Sequence[Tensor], operands: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """The outputs of a lowering, computed from ``operands`` in the place of its inputs."""
    done = dict(operands)

    def computed(x: Tensor) -> Tensor:
        data = np.frompyfunc(_simplest, 1, 1)(x.data) if x.is_symbolic else x.data
        return done.get(x) or constant(data, x.dtype, x.name)

    for layer in walk(outputs):
        current().precise = layer.precise
        if check := layer.check:
            result = primitives.checked(computed(check.indices), check.size, check.message)
        elif layer.kind in _PRIMITIVES:
            result = _PRIMITIVES[layer.kind](layer, *(x and computed(x) for x in layer.inputs))
        else:
            raise Unsupported(f"no primitive is a {layer.kind}")
        done[layer.outputs[0]] = result
    return [computed(x) for x in outputs]


_SHAPE_SLOTS = {"shuffle": 1, "resize": 1, "slice": 2}


def _may_fail(layer: Layer) -> bool:
    """On what padding may hold: an index out of range, or an integer divisor of 0."""
    if "div" in layer.attrs.get("operation", ""):
        return not (layer.inputs[1].is_float or layer.inputs[1].is_constant)
    return bool(layer.check) or layer.kind in ("gather", "scatter", "topk")


def works_by_rows(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
    """Whether an operator with these lowered inputs and outputs may run on their padding too.

    Its *rows* are the leading axes of an input, up to the last that has a count.
    """
    among = padded.counts().among
    shape = next((x.shape for x in inputs if among(x.shape)), ())
    axes = max((axis + 1 for axis, size in enumerate(shape) if among([size])), default=0)

    def has_rows(x: Tensor) -> bool:
        return x.shape[:axes] == shape[:axes] and not among(x.shape[axes:])

    def is_free(x: Tensor | None) -> bool:
        return x is None or not (among(x.shape) or (x.is_symbolic and among(x.data.flat)))

    def keeps_rows(layer: Layer, slot: int) -> bool:
        return has_rows(layer.inputs[slot]) and (
            layer.kind in ("shuffle", "slice") or kept_axes(layer, slot)[:axes] == [*range(axes)]
        )

    def is_apart(layer: Layer) -> bool:
        if all(map(is_free, (*layer.inputs, *layer.outputs))):
            return True
        slots = [i for i, x in enumerate(layer.inputs) if not is_free(x)]
        return (
            all(keeps_rows(layer, slot) for slot in slots if slot != _SHAPE_SLOTS.get(layer.kind))
            and all(map(has_rows, layer.outputs))
            and not _may_fail(layer)
        )

    return (
        axes > 0
        and all(is_free(x) or has_rows(x) for x in inputs)
        and all(map(has_rows, outputs))
        and all(map(is_apart, walk(outputs)))
    )
