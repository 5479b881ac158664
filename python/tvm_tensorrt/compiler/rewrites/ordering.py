"""Operations that give the same in a cheaper order, or with one of them left out."""

import numpy as np

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ...operators.primitives import equal, maximum, minimum, where
from ..layers.intervals import is_arange
from ..layers.movement import before_reshape, broadcast_to, gather
from ..layers.tensor import Layer, attribute
from ..work import elements
from .convolutions import is_pointwise
from .matching import as_affine, operands, scalar, uncast
from .quantized import untransposed
from .rewriting import Rule, Uses, resized, rule

_DEPTH = 6


def _spreads(layer: Layer) -> bool:
    """Whether it only copies or mixes the pixels of each channel, with weights that add up to 1."""
    x, y = layer.inputs[0], layer.outputs[0]
    if min(x.rank, y.rank) < 3 or x.shape[:2] != y.shape[:2]:
        return False
    if layer.kind == "gather":
        return layer.attrs["mode"] == "default" and layer.attrs["axis"] > 1
    is_resize = layer.kind == "resize" and layer.attrs["mode"] != "cubic"
    return is_resize or layer.broadcasts or before_reshape(y) is x


def _spread(x: Tensor, layers: list[Layer]) -> Tensor:
    """What those layers do to their pixels, done to those of ``x``."""
    x = x.reshape(x.shape[:2] + layers[0].inputs[0].shape[2:])
    for layer in layers:
        shape = x.shape[:2] + layer.outputs[0].shape[2:]
        inputs = [x, *layer.inputs[1:]]
        x = broadcast_to(x, shape) if layer.broadcasts else resized(layer, inputs, shape)[0]
    return x


def _convolved(layer: Layer, x: Tensor) -> Tensor:
    """A 1x1 convolution of other pixels, which may have any number of axes."""
    result, kernel = layer.outputs[0], layer.weights.get("kernel")
    if kernel and layer.attrs["groups"] == sizes.product(x.shape[2:]) == 1:
        # Before a product, TensorRT-RTX narrows an average to 16 bits in the same kernel.
        y = x.reshape(x.shape[:2]) @ kernel.reshape(kernel.shape[:2]).transpose([1, 0])
        attribute([y], layer.origin, layer.precise)
        return (y + layer.weights.get("bias", 0)).reshape([*y.shape, *x.shape[2:]])
    if x.rank != result.rank:
        x = x.reshape([*x.shape[:2], *[1] * (result.rank - 3), sizes.product(x.shape[2:])])
    return resized(layer, [x, *layer.inputs[1:]], (x.shape[0], result.shape[1], *x.shape[2:]))[0]


def enlargement_rules() -> tuple[Rule, Rule]:
    """An enlargement moves past a 1x1 convolution, and then past what that would have fused."""
    moved: dict[Tensor, tuple[Tensor, list[Layer]]] = {}  # as a small tensor, and what enlarges it

    def enlarged(small: Tensor, layers: list[Layer]) -> Tensor:
        result = _spread(small, layers)
        if not any(one.made_by("resize", mode="linear") for x in layers for one in x.outputs):
            moved[result] = small, layers
        return result

    @rule("convolution")
    def convolve_first(layer: Layer, uses: Uses) -> Tensor | None:
        large, layers = layer.inputs[0], list[Layer]()
        x = large
        while x.layer and len(layers) < _DEPTH and _spreads(x.layer) and not uses.shared(x):
            x, layers = x.layer.inputs[0], [x.layer, *layers]
        # Beyond this, the enlargement of more channels costs more than the convolution saves.
        shape = (*layer.outputs[0].shape[:2], *x.shape[2:])
        if not is_pointwise(layer) or elements(large.shape) <= elements(x.shape):
            return None
        if elements(shape) > elements(large.shape):
            return None
        return enlarged(_convolved(layer, x), layers)

    @rule("activation", "elementwise", "parametric_relu", "unary")
    def activate_first(layer: Layer, uses: Uses) -> Tensor | None:
        found = [moved.get(x) for x in layer.inputs if not x.is_constant]
        if not found or not found[0] or any(not x or x[1] is not found[0][1] for x in found):
            return None
        (small, layers), y = found[0], layer.outputs[0]
        if any(x.is_constant and sizes.product(x.shape[2 - y.rank :]) != 1 for x in layer.inputs):
            return None
        if not y.is_float or small.rank != y.rank or small.shape[:2] != y.shape[:2]:
            return None
        inputs = [moved[x][0] if x in moved else x for x in layer.inputs]
        return enlarged(resized(layer, inputs, small.shape)[0], layers)

    return convolve_first, activate_first


def _averaged(layer: Layer, x: Tensor, channel: int) -> Tensor | None:
    """That average of ``x``, which has other channels, at its rank. None if it saves nothing."""
    y, axes = layer.inputs[0], layer.attrs.get("axes") or range(2, x.rank)
    shape = [*layer.outputs[0].shape]
    if len(shape) < y.rank:
        shape = [1 if axis in axes else size for axis, size in enumerate(y.shape)]
    shape[channel] = x.shape[channel]
    if channel in axes or elements(shape) >= elements(y.shape):
        return None
    attrs = layer.attrs | ({"keep_dims": True} if layer.kind == "reduce" else {})
    return resized(layer, [x.cast(y.dtype)], shape, attrs=attrs)[0].cast(x.dtype)


@rule("pooling", "reduce")
def average_first(layer: Layer, uses: Uses) -> Tensor | None:
    """The average of a 1x1 convolution's pixels, or of a product's rows."""
    y, result, attrs = uncast(layer.inputs[0]), layer.outputs[0], layer.attrs
    if not {attrs.get("operation"), attrs.get("type")} & {"avg", "average"} or not y.layer:
        return None
    step = as_affine(y.layer)
    mixed = before_reshape(step.x if step else y)
    product = mixed.made_by("convolution") or mixed.made_by("matrix_multiply")
    if not product or uses.shared(layer.inputs[0], y, mixed, step.x if step else y):
        return None
    x, weights = product.inputs[0], product.inputs[1:]
    if not all(w.is_constant and sizes.product(w.shape[:-2]) == 1 for w in weights):
        return None
    if product.kind == "convolution" and is_pointwise(product) and y.shape[:2] == mixed.shape[:2]:
        # Padding that counts would get the bias too.
        is_padded = any(attrs.get("pre_padding", []) + attrs.get("post_padding", []))
        if step or (
            is_padded and not attrs["average_count_excludes_padding"] and "bias" in product.weights
        ):
            return None
        small = _averaged(layer, x.reshape(x.shape[:2] + y.shape[2:]), 1)
        return (
            _convolved(product, small).cast(result.dtype).reshape(result.shape) if small else None
        )
    if (
        not mixed.made_by("matrix_multiply", op0="none")
        or y.shape != mixed.shape
        or x.rank != y.rank
    ):
        return None
    if step and any(sizes.product(c.shape[:-1]) != 1 for c in (step.gain, step.bias)):
        return None
    if not (small := _averaged(layer, x, y.rank - 1)):
        return None
    shape = (*small.shape[:-1], y.shape[-1])
    (small,) = resized(product, [small, *weights], shape)
    if step:
        (small,) = resized(y.layer, [small if c is step.x else c for c in y.layer.inputs], shape)
    return small.cast(result.dtype).reshape(result.shape)


def _counts(x: Tensor) -> bool:
    """Whether it is 0, 1, 2 and so on along its last axis, and nothing more."""
    if sizes.product(x.shape[:-1]) != 1:
        return False
    while x.made_by("cast") or before_reshape(x) is not x:
        x = x.layer.inputs[0]
    if x.layer:
        return is_arange(x.layer)
    return x.is_constant and np.array_equal(x.data.ravel(), np.arange(x.data.size))


def _one_hot(x: Tensor, depth: int = _DEPTH) -> tuple[Tensor, Tensor] | None:
    """The indices, and two values: where the last axis is at the index, and elsewhere."""
    if not (depth and (layer := x.layer) and x.rank):
        return None
    for pair in operands(x, "equal"):
        for indices, classes in (pair, pair[::-1]):
            is_column = indices.shape == (*x.shape[:-1], 1) and indices.dtype in ("int32", "int64")
            if is_column and classes.shape[-1:] == x.shape[-1:] and _counts(classes):
                return indices, constant([True, False])
    source = layer.inputs[0]
    if layer.kind == "select":
        if source.shape != x.shape or any(scalar(y) is None for y in layer.inputs[1:]):
            return None
    elif layer.kind != "cast" and (before_reshape(x) is x or source.shape[-1:] != x.shape[-1:]):
        return None
    if not (found := _one_hot(source, depth - 1)):
        return None
    if layer.kind == "select":
        return found[0], where(found[1], *(y.reshape([]) for y in layer.inputs[1:]))
    return found[0], found[1].cast(x.dtype)


@rule("matrix_multiply")
def look_up(layer: Layer, uses: Uses) -> Tensor | None:
    """A one-hot times a table is a row of the table. An index outside it marks no row."""
    weight, result = layer.inputs[1], layer.outputs[0]
    is_table = weight.is_constant and sizes.product(weight.shape[:-2]) == 1
    if not is_table or layer.attrs["op0"] != "none":
        return None
    if not (found := _one_hot(layer.inputs[0])):
        return None
    indices, (on, off) = found[0], map(float, found[1].data)
    table = untransposed(layer)[1]
    table = table.reshape(table.shape[-2:])
    with np.errstate(all="ignore"):
        total = off and table.data.sum(0, "float64") * off
        rest = constant(total, table.dtype)
        if (on, off) != (1, 0):
            rows = table.data.astype("float64") * (on - off) + total
            table = constant(rows, table.dtype, table.name)
        if not np.isfinite(table.data).all():
            return None  # 0 times such a value is NaN in every row
    indices = indices.reshape([*result.shape[:-1], 1])
    inside = maximum(minimum(indices, table.shape[0] - 1), 0)
    return where(equal(inside, indices), gather(table, inside.reshape(result.shape[:-1]), 0), rest)


@rule("gather")
def gather_whole_rows(layer: Layer, uses: Uses) -> Tensor | None:
    """A gather of single elements, whose indices differ only along its axis."""
    (x, indices), axis = layer.inputs, layer.attrs["axis"]
    if layer.attrs["mode"] != "element" or not indices.is_constant:
        return None
    lines = np.moveaxis(indices.data, axis, -1).reshape(-1, indices.shape[axis])
    return gather(x, constant(lines[0], "int32"), axis) if (lines == lines[0]).all() else None


RULES = (average_first, look_up, gather_whole_rows)
