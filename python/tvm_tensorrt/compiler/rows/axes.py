"""The axes along which a layer works on each element, or each slice, by itself."""

from collections.abc import Callable, Collection

from ...ir.tensor import Tensor
from ..layers.tensor import Layer

# For each axis of an operand, the axis of the result that it becomes. With None, an element of the
# result may read any place along it.
Axes = list[int | None]

_POINTWISE = ("activation", "cast", "elementwise", "identity", "parametric_relu", "select", "unary")


def kept_axes(layer: Layer, slot: int) -> Axes:
    """Of a layer's input. A kind with no rule keeps none."""
    x, rank = layer.inputs[slot], layer.outputs[0].rank
    if layer.kind in _POINTWISE:
        return _aligned(x, rank)
    if layer.kind in _ANY_INPUT:
        return _ANY_INPUT[layer.kind](layer, slot)
    if layer.kind in _FIRST_INPUT and not slot:
        return _FIRST_INPUT[layer.kind](layer, x)
    return [None] * x.rank


def _aligned(x: Tensor, rank: int, but: Collection[int] = ()) -> Axes:
    return [None if axis in but else axis for axis in range(rank - x.rank, rank)]


def _leading(x: Tensor, count: int) -> Axes:
    return _aligned(x, x.rank, range(count, x.rank))


def _beside_axis(layer: Layer, slot: int) -> Axes:
    return _aligned(layer.inputs[slot], layer.outputs[0].rank, [layer.attrs["axis"]])


def _reduce(layer: Layer, x: Tensor) -> Axes:
    kept = _aligned(x, x.rank, layer.attrs["axes"])
    if layer.attrs["keep_dims"]:
        return kept
    return [None if axis is None else axis - kept[:axis].count(None) for axis in kept]


def _cumulative(layer: Layer, x: Tensor) -> Axes:
    axis = layer.inputs[1]
    return _aligned(x, x.rank, [axis.data.item()] if axis.is_constant else range(x.rank))


def _normalization(layer: Layer, slot: int) -> Axes:
    channels = [1] * (layer.attrs["groups"] != 1)
    return _aligned(layer.inputs[slot], layer.outputs[0].rank, [*layer.attrs["axes"], *channels])


def _scaling(layer: Layer, slot: int) -> Axes:
    x = layer.inputs[slot]
    if slot and x.rank == 1 and "axis" in layer.attrs:
        return [layer.attrs["axis"]]
    return _aligned(x, layer.outputs[0].rank)


def _product(layer: Layer, slot: int) -> Axes:
    x, rank = layer.inputs[slot], layer.outputs[0].rank
    forms = [layer.attrs["op0"], layer.attrs["op1"]]
    batches = rank - 2 + forms.count("vector")
    own: Axes = [None, rank - 1] if slot else [batches, None]
    if forms[slot] != "none":
        own = own[::-1] if forms[slot] == "transpose" else [None]
    return [*range(batches - x.rank + len(own), batches), *own]


def _einsum(layer: Layer, slot: int) -> Axes:
    operands, _, result = layer.attrs["equation"].replace(" ", "").partition("->")
    own = operands.split(",")[slot]
    if "." in own + result:
        return [None] * layer.inputs[slot].rank
    return [result.index(c) if c in result and own.count(c) == 1 else None for c in own]


def _resize(layer: Layer, x: Tensor) -> Axes:
    scales = layer.attrs.get("scales") or [1] * x.rank
    triples = enumerate(zip(x.shape, layer.outputs[0].shape, scales, strict=True))
    return [axis if old == new and scale == 1 else None for axis, (old, new, scale) in triples]


def _gather(layer: Layer, slot: int) -> Axes:
    x, indices = layer.inputs
    axis, mode = layer.attrs["axis"], layer.attrs["mode"]
    if mode == "nd" or layer.attrs["elementwise_dims"]:
        return [None] * layer.inputs[slot].rank
    if mode == "element":
        return _aligned(indices, indices.rank) if slot else _beside_axis(layer, 0)
    if slot:
        return [*range(axis, axis + indices.rank)]
    return [*range(axis), None, *range(axis + indices.rank, x.rank + indices.rank - 1)]


def _scatter(layer: Layer, slot: int) -> Axes:
    if layer.attrs["mode"] != "element":
        return [None] * layer.inputs[slot].rank
    return _beside_axis(layer, slot)


def _attention(layer: Layer, slot: int) -> Axes:
    x, query = layer.inputs[slot], layer.inputs[0]
    if slot in (1, 2):
        return [0, 1 if x.shape[1] == query.shape[1] else None, None, 3 if slot == 2 else None]
    return _aligned(x, 4, [2, 3] if layer.attrs["causal"] else [3])


_ANY_INPUT: dict[str, Callable[[Layer, int], Axes]] = {
    "attention": _attention,
    "concatenation": _beside_axis,
    "dequantize": _scaling,
    "einsum": _einsum,
    "gather": _gather,
    "kv_cache_update": lambda layer, slot: [0] if slot == 2 else [0, 1, None, 3],
    "matrix_multiply": _product,
    "normalization": _normalization,
    "quantize": _scaling,
    "scatter": _scatter,
}
_FIRST_INPUT: dict[str, Callable[[Layer, Tensor], Axes]] = {
    "convolution": lambda layer, x: _leading(x, 1),
    "cumulative": _cumulative,
    "deconvolution": lambda layer, x: _leading(x, 1),
    "lrn": lambda layer, x: _leading(x, x.rank - 3),
    "pooling": lambda layer, x: _leading(x, x.rank - len(layer.attrs["window"])),
    "reduce": _reduce,
    "resize": _resize,
    "softmax": lambda layer, x: _beside_axis(layer, 0),
    "topk": lambda layer, x: _beside_axis(layer, 0),
}
