"""Brings quantized convolutions and products into the forms that TensorRT has kernels for.

Both operands must come straight from dequantize layers. So an offset, which stands for a zero
point (see layers/quantized.py), is multiplied out: ``(x + a) w = x w + a sum(w)``.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...ir import sizes
from ...ir.tensor import Tensor, constant, limits
from ...operators.primitives import matmul, minimum
from ..layers.arithmetic import untransposed
from ..layers.casting import cast
from ..layers.movement import gather, permutation_of, shuffled_like, window
from ..layers.quantized import LARGEST_BLOCK, as_int8, elements, in_float32, scaling, unfused
from ..layers.tensor import Layer
from .matching import operands, scalar
from .rewriting import Uses, altered, rule

CORRECTION = "zero_points:"  # starts the origin of a product that only makes up for them
_DEPTH = 8


@dataclass(frozen=True)
class Dequantized:
    """An operand that is a dequantize layer's result, perhaps shuffled, cast and with an offset."""

    steps: Tensor
    scale: Tensor
    axis: int | None
    shuffles: tuple[Tensor, ...]  # their results, in order
    offset: Tensor | None = None  # a scalar, or a constant of the operand's shape

    @property
    def in_blocks(self) -> bool:
        return self.scale.rank > 1

    def moved(self, x: Tensor) -> Tensor:
        return functools.reduce(shuffled_like, self.shuffles, x)

    def symmetric(self, dtype: str) -> Tensor:
        """The operand without its offset."""
        scale = self.scale.cast(dtype)
        return self.moved(scaling("dequantize", self.steps, scale, dtype, self.axis))

    def values(self) -> np.ndarray:
        """The same for a weight with no blocks, as an array."""
        scale = self.scale.cast("float32")
        scale = scale if self.axis is None else scale.along(self.axis, self.steps.rank)
        return self.moved(constant(elements(self.steps).astype("float32") * scale.data)).data

    def source_axis(self, axis: int) -> int | None:
        """The axis of the dequantize layer that became this one of the operand."""
        for x in reversed(self.shuffles):
            if order := permutation_of(x):
                axis = order[axis]
                continue
            before, wanted = x.layer.inputs[0].shape, (sizes.product(x.shape[:axis]), x.shape[axis])
            places = [(sizes.product(before[:i]), size) for i, size in enumerate(before)]
            if wanted not in places:
                return None
            axis = places.index(wanted)
        return axis


def dequantized(x: Tensor) -> Dequantized | None:
    shuffles: list[Tensor] = []
    offset, later = None, 0
    for _ in range(_DEPTH):
        if (layer := x.layer) is None:
            break
        source = layer.inputs[0]
        if layer.kind == "dequantize":
            if offset and offset.rank:
                if not source.is_constant:
                    break
                for like in reversed(shuffles[:later]):
                    offset = shuffled_like(offset, like)
            axis = layer.attrs.get("axis")
            return Dequantized(source, layer.inputs[1], axis, tuple(shuffles[::-1]), offset)
        if layer.kind == "shuffle":
            shuffles.append(x)
        elif operands(x, "sum") and not offset and source.shape == x.shape:
            offset, later = layer.inputs[1], len(shuffles)
            if offset.is_constant and not np.isfinite(offset.data.astype("float32")).all():
                break
            if sizes.product(offset.shape) == 1:
                offset = offset.reshape([])
            elif offset.is_constant and sizes.is_static(x.shape):
                offset = constant(np.broadcast_to(offset.data, x.shape), offset.dtype)  # type: ignore[arg-type]
            else:
                break
        elif not (layer.kind == "cast" and source.is_float):
            break
        x = source
    return None


def _of_one_type(a: Dequantized, b: Dequantized) -> tuple[Dequantized, Dequantized] | None:
    """The operands for one 8-bit kernel. int4 weights of an int8 input are widened for it."""
    if a.in_blocks or b.in_blocks:
        return None
    if {a.steps.dtype, b.steps.dtype} == {"int8", "int4"}:
        a, b = (replace(x, steps=as_int8(x.steps)) if x.steps.is_constant else x for x in (a, b))
    return (a, b) if a.steps.dtype == b.steps.dtype else None


def _kept_apart(layer: Layer, a: Dequantized, b: Dequantized) -> Tensor:
    """TensorRT-RTX fails on a product of two quantized types, unless a layer hides one of them."""
    slot, inputs = int(a.steps.is_constant), list(layer.inputs)
    largest = limits(inputs[slot].dtype)[1]
    kinds = [x.steps.dtype + " in blocks" * x.in_blocks for x in (a, b)]
    reason = f"TensorRT has no kernel for {kinds[0]} with {kinds[1]}"
    inputs[slot] = unfused(minimum(inputs[slot], largest), reason)
    inputs[slot].layer.origin = layer.origin
    return altered(layer, inputs=inputs)


def _along_one_axis(offset: Tensor, axis: int) -> Tensor | None:
    """A weight's offset with size 1 on the other axes, if it does not vary along them."""
    if not offset.rank:
        return offset
    line = offset.data[tuple(slice(None if i == axis else 1) for i in range(offset.rank))]
    return constant(line, offset.dtype) if (offset.data == line).all() else None


def _correcting(x: Tensor, layer: Layer) -> Tensor:
    x.layer.origin = CORRECTION + layer.origin.partition(":")[2]
    return x


def _sums(operand: Dequantized, x: Tensor, axis: int) -> Tensor:
    if operand.steps.is_constant and operand.scale.is_constant:
        return constant(operand.values().sum(axis, "float64", keepdims=True), x.dtype)
    return x.sum([axis])


def _multiplied_out(a: Dequantized, b: Dequantized) -> Tensor | None:
    x, y = a.symmetric("float32"), b.symmetric("float32")
    result = x @ y
    left = a.offset and _along_one_axis(a.offset.cast("float32"), x.rank - 2)
    right = b.offset and _along_one_axis(b.offset.cast("float32"), y.rank - 1)
    if (a.offset and not left) or (b.offset and not right):
        return None
    if left:
        result += left * _sums(b, y, -2)
    if right:
        rows = _sums(a, x, -1)
        result += (rows + left * x.shape[-1] if left else rows) * right
    return in_float32(result)


def _for_weight_kernel(weight: Dequantized, y: Tensor) -> Dequantized:
    """TensorRT widens int4 inside a product's kernel only with blocks along the summed axis."""
    depth, axis = y.shape[-2], weight.source_axis(y.rank - 2)
    blocks = [n for n in (LARGEST_BLOCK, 64, 32) if depth % n == 0 and depth > n]  # type: ignore[operator]
    if weight.steps.dtype != "int4" or weight.steps.rank != 2 or weight.in_blocks:
        return weight
    if axis is None or axis == weight.axis or not blocks or not weight.scale.is_constant:
        return weight
    shape: list[Any] = [*weight.steps.shape]
    shape[axis] //= blocks[0]
    scale = np.broadcast_to(np.expand_dims(weight.scale.data.ravel(), axis), shape)
    return replace(weight, scale=constant(scale.copy(), weight.scale.dtype), axis=axis)


def _block_sums(x: Tensor, count: int, block: int, layer: Layer) -> Tensor:
    """Eight at a time by a product, since a reduction puts 140 kB of its source into the plan."""
    if count % 8:
        return x.reshape((*x.shape[:-1], count, block)).sum([-1], keep=False)
    rows = x.reshape((sizes.product(x.shape[:-1]) * (count // 8), 8 * block))
    sums = _correcting(rows @ constant(np.eye(8).repeat(block, 0), x.dtype), layer)
    return sums.reshape((*x.shape[:-1], count))


def _with_weights_only(layer: Layer, x: Tensor, weight: Dequantized, y: Tensor) -> Tensor | None:
    """Each offset of the weights multiplies the sum of those inputs that it applies to."""
    if weight.scale.dtype != y.dtype or sizes.product(y.shape[:-2]) != 1:
        return None
    depth: Any = y.shape[-2]
    fitted = _for_weight_kernel(weight, y)
    if not weight.offset:
        return None if fitted is weight else x @ fitted.symmetric(y.dtype)
    if not weight.offset.is_constant:
        return None
    offsets = np.broadcast_to(weight.offset.data, y.shape).reshape(depth, -1)  # type: ignore[arg-type]
    changes = np.flatnonzero((offsets[1:] != offsets[:-1]).any(1)) + 1
    block = int(np.gcd.reduce([depth, *changes]))
    if block == 1:
        return None
    # In float32, since the sum of a whole row may be more than a 16-bit float holds.
    dtype = x.dtype if block <= LARGEST_BLOCK else "float32"
    totals = _block_sums(cast(x, dtype), depth // block, block, layer)
    rows = constant(np.ascontiguousarray(offsets[::block]), dtype)
    correction = totals * rows if block == depth else _correcting(totals @ rows, layer)
    return x @ fitted.symmetric(y.dtype) + correction.cast(x.dtype)


@rule("matrix_multiply")
def product(layer: Layer, uses: Uses) -> Tensor | None:
    if "vector" in layer.attrs.values() or not dequantized(layer.inputs[1]):
        return None
    x, y = untransposed(layer)
    a, b = dequantized(x), dequantized(y)
    if not b:
        return None
    if not a:
        return _with_weights_only(layer, x, b, y) if b.steps.is_constant else None
    if not (pair := _of_one_type(a, b)):
        apart = _kept_apart(layer, a, b)
        return product.apply(apart.layer, uses) or apart
    if a.offset or b.offset:
        result = _multiplied_out(*pair)
        return result and result.cast(x.dtype)
    if pair == (a, b) and a.scale.dtype == b.scale.dtype == x.dtype:
        return None
    dtype = a.scale.dtype if a.scale.dtype == b.scale.dtype else "float32"
    return matmul(*(operand.symmetric(dtype) for operand in pair)).cast(x.dtype)


@rule("matrix_multiply")
def scale_last(layer: Layer, uses: Uses) -> Tensor | None:
    """A scale that is computed at run time multiplies the result in place of the input."""
    x = layer.inputs[0]
    shuffles: list[Tensor] = []
    while (maker := x.made_by("shuffle")) and len(shuffles) < _DEPTH:
        x, shuffles = maker.inputs[0], [x, *shuffles]
    for steps, scale in operands(x, "prod")[:1]:
        found = dequantized(steps) and dequantized(layer.inputs[1]) and steps.shape == x.shape
        if found and sizes.product(scale.shape) == 1 and x.layer and x.layer.unfused:
            steps = functools.reduce(shuffled_like, shuffles, steps)
            result = altered(layer, inputs=[steps, layer.inputs[1]], precise=True)
            return in_float32(result * scale.reshape([]))
    return None


def _padded(layer: Layer, x: Tensor, operand: Dequantized) -> Tensor:
    """The convolution's padding, as the steps that stand for zero."""
    assert operand.offset
    before, after = layer.attrs["pre_padding"], layer.attrs["post_padding"]
    shape = [*x.shape[:2], *(n + a + b for n, a, b in zip(x.shape[2:], before, after, strict=True))]
    zero, scale = 0 - operand.offset.cast("float32"), operand.scale.cast("float32")
    padded = window(x, [0, 0, *(-n for n in before)], shape, None, "fill", zero)
    return scaling("dequantize", scaling("quantize", padded, scale, "int8"), scale, "float32")


def _is_whole_steps(operand: Dequantized) -> bool:
    """Whether some int8 stands for zero."""
    assert operand.offset
    if not operand.offset.is_constant:
        return bool(operand.offset.layer and operand.offset.layer.zero_point)
    steps = -float(operand.offset.data) / float(operand.scale.data)
    return abs(steps - round(steps)) < 1e-4 and -128 <= round(steps) <= 127


def _convolved(like: Layer, x: Tensor, kernel: Tensor, **weights: Tensor) -> Tensor:
    """The convolution ``like`` on other operands. An ``x`` that has grown holds the padding."""
    attrs, shape = dict(like.attrs), list(like.outputs[0].shape)
    if x.shape != like.inputs[0].shape:
        attrs["pre_padding"] = attrs["post_padding"] = [0] * (x.rank - 2)
    if like.kind == "convolution":
        shape[1] = kernel.shape[0]
    weights = {role: cast(values, x.dtype) for role, values in weights.items()}
    result = Tensor(x.dtype, tuple(shape))
    return altered(like, result, inputs=[x, kernel], attrs=attrs, weights=weights, origin="")


def _window_sums(like: Layer, x: Tensor) -> Tensor:
    """What the inputs of each output element add up to."""
    kernel: Any = like.inputs[1].shape
    groups = like.attrs["groups"]
    ones = constant(np.ones((groups, *kernel[1:]), "int8"))
    sums = _convolved(like, x, scaling("dequantize", ones, constant(1, x.dtype), x.dtype))
    _correcting(in_float32(sums), like)
    if not 1 < groups < kernel[0]:
        return sums
    return gather(sums, constant(np.arange(kernel[0]) * groups // kernel[0], "int32"), 1)


def _convolved_out(layer: Layer, a: Dequantized, b: Dequantized) -> Tensor | None:
    x, kernel = a.symmetric("float32"), b.symmetric("float32")
    right = b.offset and _along_one_axis(b.offset.cast("float32"), 0)
    if a.steps.is_constant or not b.steps.is_constant or (b.offset and not right):
        return None
    if a.offset and any(layer.attrs["pre_padding"] + layer.attrs["post_padding"]):
        if not _is_whole_steps(a):
            return None
        x = _padded(layer, x, a)

    def per_channel(values: Tensor) -> Tensor:
        return values.flatten().along(1, x.rank) if values.rank else values

    result, left = _convolved(layer, x, kernel, **layer.weights), a.offset
    if left := left and left.cast("float32"):
        sums = b.values().sum(tuple(range(1, x.rank)), "float64")
        result += left * per_channel(constant(sums, "float32"))
    if right:
        totals = _window_sums(layer, x)
        totals = totals + left * sizes.product(kernel.shape[1:]) if left else totals
        result += totals * per_channel(right)
    return in_float32(result)


@rule("convolution", "deconvolution")
def convolution(layer: Layer, uses: Uses) -> Tensor | None:
    found = [dequantized(x) for x in layer.inputs]
    if len(found) < 2 or not (a := found[0]) or not (b := found[1]):
        return None
    if not (pair := _of_one_type(a, b)):
        return _kept_apart(layer, a, b)
    own = layer.outputs[0].dtype
    if a.offset or b.offset:
        result = _convolved_out(layer, *pair) if layer.kind == "convolution" else None
        return result and result.cast(own)
    if pair == (a, b) and a.scale.dtype == b.scale.dtype == own:
        return None
    dtype = a.scale.dtype if a.scale.dtype == b.scale.dtype else "float32"
    x, kernel = (operand.symmetric(dtype) for operand in pair)
    return _convolved(layer, x, kernel, **layer.weights).cast(own)


def _picks(layer: Layer) -> bool:
    """Whether each element of its result is one of its first input's."""
    return layer.attrs.get("type") == "max" or layer.attrs.get("mode") == "strict_bounds"


@rule("convolution", "matrix_multiply")
def quantized_again(layer: Layer, uses: Uses) -> Tensor | None:
    """A max pool or a slice of dequantized values gives values that the same scale holds."""
    x, offset = _offset_of(layer.inputs[0]) or (layer.inputs[0], 0)
    source, picked = x, False
    for _ in range(_DEPTH):
        if not (maker := source.layer) or not (_picks(maker) or maker.kind == "shuffle"):
            break
        source, picked = maker.inputs[0], picked or _picks(maker)
    if not (picked and (maker := source.made_by("dequantize")) and x.dtype != "bfloat16"):
        return None
    steps, scale = maker.inputs
    if steps.is_constant or len(layer.inputs) < 2 or not dequantized(layer.inputs[1]):
        return None
    x = scaling("dequantize", scaling("quantize", x, scale, steps.dtype), scale, x.dtype)
    return altered(layer, inputs=[in_float32(x + offset) if offset else x, *layer.inputs[1:]])


def _keeps_offset(layer: Layer) -> bool:
    """Whether a constant that is added to its first input is added to its result."""
    if layer.kind == "pooling":
        return layer.attrs["average_count_excludes_padding"]
    if layer.kind == "elementwise":
        return layer.attrs["operation"] == "sum"
    return layer.kind == "shuffle" or _picks(layer)


def _offset_of(x: Tensor, depth: int = 4) -> tuple[Tensor, float] | None:
    """``x`` as dequantized values, or a pool or sum of such, and the constant added to them."""
    layer = x.made_by("elementwise", operation="sum")
    if not layer or (value := scalar(layer.inputs[1])) is None or x.dtype != "float32":
        return None
    source = layer.inputs[0]
    for _ in range(depth):
        if source.made_by("dequantize"):
            return (layer.inputs[0], value) if layer.inputs[0].shape == x.shape else None
        if not (source.layer and _keeps_offset(source.layer)):
            break
        source = source.layer.inputs[0]
    return None


@rule("shuffle", "slice", "pooling", "elementwise")
def offset_last(layer: Layer, uses: Uses) -> Tensor | None:
    """Moves an offset towards the next quantize, whose own often cancels it."""
    if not (_keeps_offset(layer) and (first := _offset_of(layer.inputs[0]))):
        return None
    x, offset = first
    if layer.kind != "elementwise":
        return in_float32(altered(layer, inputs=[x, *layer.inputs[1:]], origin="") + offset)
    if (value := scalar(layer.inputs[1])) is not None:
        return in_float32(x + (offset + value))
    second = _offset_of(layer.inputs[1])
    return second and in_float32(x + second[0] + (offset + second[1]))


@rule("quantize")
def saturation(layer: Layer, uses: Uses) -> Tensor | None:
    """Drops a ReLU or clip that the quantize implies, and a dequantize that it undoes."""
    (x, scale), result = layer.inputs, layer.outputs[0]
    if (step := scalar(scale)) is None or result.dtype != "int8":
        return None
    if (before := x.made_by("dequantize")) and scalar(before.inputs[1]) == step:
        steps = before.inputs[0]
        return steps if x.dtype == "float32" and steps.made_by("quantize") else None
    for y, offset in [*operands(x, "sum")[:1], (x, constant(0, x.dtype))]:
        limiter, added = y.made_by("activation"), scalar(offset)
        if limiter and added is not None and limiter.attrs["type"] in ("relu", "clip"):
            attrs = limiter.attrs
            low, high = (attrs["alpha"], attrs["beta"]) if attrs["type"] == "clip" else (0, np.inf)
            if (low + added) / step < -127.6 and (high + added) / step > 126.6:
                source = in_float32(limiter.inputs[0] + offset)
                return altered(layer, inputs=[source, scale])
    return None


INPUT_RULES = (offset_last, saturation, quantized_again, scale_last)
PRODUCT_RULES = (product, convolution)
