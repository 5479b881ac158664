"""Brings quantized convolutions and products into the forms that TensorRT has kernels for.

Both operands must come straight from dequantize layers. So an offset, which stands for a zero
point (see layers/quantized.py), is multiplied out: ``(x + a) w = x w + a sum(w)``.
"""

from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from ...ir import sizes
from ...ir.graph import numpy_dtype
from ..layers.arithmetic import matmul, minimum, reduce, swap_last_axes
from ..layers.casting import cast
from ..layers.movement import along, gather, permutation_of, reshape, transpose, window
from ..layers.quantized import LARGEST_BLOCK, as_int8, elements, in_float32, scaling, unfused
from ..layers.tensor import Layer, Tensor, constant, known
from .matching import operands, scalar
from .rewriting import Uses, altered, rule

_DEPTH = 8


def _shuffled(x: Tensor, like: Tensor) -> Tensor:
    """``x`` under the reshape or transpose that made ``like``."""
    order = permutation_of(like)
    return transpose(x, order) if order else reshape(x, like.shape)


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
        for like in self.shuffles:
            x = _shuffled(x, like)
        return x

    def symmetric(self, dtype: str) -> Tensor:
        """The operand without its offset."""
        scale = cast(self.scale, dtype)
        return self.moved(scaling("dequantize", self.steps, scale, dtype, self.axis))

    def values(self) -> np.ndarray:
        """The same for a weight with no blocks, as an array."""
        scale = cast(self.scale, "float32")
        scale = scale if self.axis is None else along(scale, [self.axis], self.steps.rank)
        return self.moved(constant(elements(self.steps).astype("float32") * scale.data)).data

    def source_axis(self, axis: int) -> int | None:
        """The axis of the dequantize layer that became this one of the operand."""
        for x in reversed(self.shuffles):
            assert x.layer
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
                    offset = _shuffled(offset, like)
            axis = layer.attrs.get("axis")
            return Dequantized(source, layer.inputs[1], axis, tuple(shuffles[::-1]), offset)
        if layer.kind == "shuffle":
            shuffles.append(x)
        elif operands(x, "sum") and not offset and source.shape == x.shape:
            offset, later = layer.inputs[1], len(shuffles)
            if offset.is_constant and not np.isfinite(offset.data.astype("float32")).all():
                break
            if sizes.product(offset.shape) == 1:
                offset = reshape(offset, [])
            elif offset.is_constant and sizes.is_static(x.shape):
                offset = known(np.broadcast_to(offset.data, x.shape), offset.dtype)  # type: ignore[arg-type]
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
    largest = float(ml_dtypes.finfo(numpy_dtype(inputs[slot].dtype)).max)
    kinds = [x.steps.dtype + " in blocks" * x.in_blocks for x in (a, b)]
    reason = f"TensorRT has no kernel for {kinds[0]} with {kinds[1]}"
    inputs[slot] = unfused(minimum(inputs[slot], largest), reason)
    assert inputs[slot].layer
    inputs[slot].layer.origin = layer.origin
    return altered(layer, inputs=inputs)


def _along_one_axis(offset: Tensor, axis: int) -> Tensor | None:
    """A weight's offset with size 1 on the other axes, if it does not vary along them."""
    if not offset.rank:
        return offset
    line = offset.data[tuple(slice(None if i == axis else 1) for i in range(offset.rank))]
    return known(line, offset.dtype) if (offset.data == line).all() else None


def _untransposed(layer: Layer) -> list[Tensor]:
    pairs = zip(layer.inputs, (layer.attrs["op0"], layer.attrs["op1"]), strict=True)
    return [swap_last_axes(x) if operation == "transpose" else x for x, operation in pairs]


def _sums(operand: Dequantized, x: Tensor, axis: int) -> Tensor:
    if operand.steps.is_constant and operand.scale.is_constant:
        return known(operand.values().sum(axis, "float64", keepdims=True), x.dtype)
    return reduce("sum", x, [axis], keep_dims=True)


def _multiplied_out(a: Dequantized, b: Dequantized) -> Tensor | None:
    x, y = a.symmetric("float32"), b.symmetric("float32")
    result = matmul(x, y)
    if a.offset:
        if not (offset := _along_one_axis(a.offset, x.rank - 2)):
            return None
        offset = cast(offset, "float32")
        result += offset * _sums(b, y, -2)
    if b.offset:
        if not (other := _along_one_axis(b.offset, y.rank - 1)):
            return None
        rows = _sums(a, x, -1)
        result += (rows + offset * x.shape[-1] if a.offset else rows) * cast(other, "float32")
    return in_float32(result)


def _for_weight_kernel(weight: Dequantized, y: Tensor) -> Dequantized:
    """TensorRT widens int4 inside a product's kernel only if it has blocks along the summed axis."""
    depth, axis = y.shape[-2], weight.source_axis(y.rank - 2)
    blocks = [n for n in (LARGEST_BLOCK, 64, 32) if depth % n == 0 and depth > n]  # type: ignore[operator]
    if weight.steps.dtype != "int4" or weight.steps.rank != 2 or weight.in_blocks:
        return weight
    if axis is None or axis == weight.axis or not blocks or not weight.scale.is_constant:
        return weight
    shape: list[Any] = [*weight.steps.shape]
    shape[axis] //= blocks[0]
    scale = np.broadcast_to(np.expand_dims(weight.scale.data.ravel(), axis), shape)
    return replace(weight, scale=known(scale.copy(), weight.scale.dtype), axis=axis)


def _with_weights_only(x: Tensor, weight: Dequantized, y: Tensor) -> Tensor | None:
    """Each offset of the weights multiplies the sum of those inputs that it applies to."""
    if weight.scale.dtype != y.dtype or sizes.product(y.shape[:-2]) != 1:
        return None
    depth: Any = y.shape[-2]
    fitted = _for_weight_kernel(weight, y)
    if not weight.offset:
        return None if fitted is weight else matmul(x, fitted.symmetric(y.dtype))
    if not weight.offset.is_constant:
        return None
    offsets = np.broadcast_to(weight.offset.data, y.shape).reshape(depth, -1)  # type: ignore[arg-type]
    changes = np.flatnonzero((offsets[1:] != offsets[:-1]).any(1)) + 1
    block = int(np.gcd.reduce([depth, *changes]))
    if block == 1:
        return None
    # In float32, since the sum of a whole row may be more than a 16-bit float holds.
    dtype = x.dtype if block <= LARGEST_BLOCK else "float32"
    totals = reduce("sum", reshape(cast(x, dtype), (*x.shape[:-1], depth // block, block)), [-1])
    rows = known(np.ascontiguousarray(offsets[::block]), dtype)
    correction = totals * rows if block == depth else matmul(totals, rows)
    return matmul(x, fitted.symmetric(y.dtype)) + cast(correction, x.dtype)


@rule("matrix_multiply")
def product(layer: Layer, uses: Uses) -> Tensor | None:
    if "vector" in layer.attrs.values() or not dequantized(layer.inputs[1]):
        return None
    x, y = _untransposed(layer)
    a, b = dequantized(x), dequantized(y)
    if not b:
        return None
    if not a:
        return _with_weights_only(x, b, y) if b.steps.is_constant else None
    if not (pair := _of_one_type(a, b)):
        apart = _kept_apart(layer, a, b)
        assert apart.layer
        return product(apart.layer, uses) or apart
    if a.offset or b.offset:
        result = _multiplied_out(*pair)
        return result and cast(result, x.dtype)
    if pair == (a, b) and a.scale.dtype == b.scale.dtype == x.dtype:
        return None
    dtype = a.scale.dtype if a.scale.dtype == b.scale.dtype else "float32"
    return cast(matmul(*(operand.symmetric(dtype) for operand in pair)), x.dtype)


def _padded(layer: Layer, x: Tensor, operand: Dequantized) -> Tensor:
    """The convolution's padding, as the steps that stand for zero."""
    assert operand.offset
    before, after = layer.attrs["pre_padding"], layer.attrs["post_padding"]
    shape = [*x.shape[:2], *(n + a + b for n, a, b in zip(x.shape[2:], before, after, strict=True))]
    zero, scale = 0 - cast(operand.offset, "float32"), cast(operand.scale, "float32")
    padded = window(x, [0, 0, *(-n for n in before)], shape, None, "fill", zero)
    return scaling("dequantize", scaling("quantize", padded, scale, "int8"), scale, "float32")


def _is_whole_steps(operand: Dequantized) -> bool:
    """Whether some int8 stands for zero."""
    assert operand.offset
    if not operand.offset.is_constant:
        return bool(operand.offset.layer and operand.offset.layer.zero_point)
    steps = -float(operand.offset.data) / float(operand.scale.data)
    return abs(steps - round(steps)) < 1e-4 and -128 <= round(steps) <= 127


@rule("convolution", "deconvolution")
def convolution(layer: Layer, uses: Uses) -> Tensor | None:
    found = [dequantized(x) for x in layer.inputs]
    if len(found) < 2 or not (a := found[0]) or not (b := found[1]):
        return None
    if not (pair := _of_one_type(a, b)):
        return _kept_apart(layer, a, b)
    result, offsets = layer.outputs[0], a.offset or b.offset
    if not offsets and pair == (a, b) and a.scale.dtype == b.scale.dtype == result.dtype:
        return None
    a, b = pair
    dtype = a.scale.dtype if a.scale.dtype == b.scale.dtype and not offsets else "float32"
    x, kernel, attrs = a.symmetric(dtype), b.symmetric(dtype), dict(layer.attrs)
    if offsets and (layer.kind != "convolution" or a.steps.dtype != "int8" or a.axis is not None):
        return None
    if a.offset and any(attrs["pre_padding"] + attrs["post_padding"]):
        if not _is_whole_steps(a):
            return None
        x = _padded(layer, x, a)
        attrs["pre_padding"] = attrs["post_padding"] = [0] * (x.rank - 2)

    def convolved(kernel: Tensor, **weights: Tensor) -> Tensor:
        like = Tensor(dtype, (result.shape[0], kernel.shape[0], *result.shape[2:]))
        if layer.kind == "deconvolution":
            like.shape = result.shape
        return altered(layer, like, inputs=[x, kernel], attrs=attrs, weights=weights, origin="")

    def per_channel(values: Tensor) -> Tensor:
        return along(reshape(values, [-1]), [1], x.rank) if values.rank else values

    y = convolved(kernel, **{role: cast(w, dtype) for role, w in layer.weights.items()})
    if a.offset:
        if not b.steps.is_constant:
            return None
        sums = b.values().reshape(kernel.shape[0], -1).sum(1, "float64")  # type: ignore[arg-type]
        y += cast(a.offset, dtype) * per_channel(known(sums, dtype))
    if b.offset:
        if not (offset := _along_one_axis(b.offset, 0)):
            return None
        # What each window adds up to, for each group.
        groups, size = attrs["groups"], kernel.shape[1:]
        ones = known(np.ones((groups, *size), "int8"), "int8")
        totals = convolved(scaling("dequantize", ones, constant(1, dtype), dtype))
        if a.offset:
            totals += cast(a.offset, dtype) * sizes.product(size)
        if 1 < groups < kernel.shape[0]:
            each = constant(np.arange(kernel.shape[0]) * groups // kernel.shape[0], "int32")
            totals = gather(totals, each, 1)
        y += totals * per_channel(cast(offset, dtype))
    return cast(in_float32(y) if offsets else y, result.dtype)


def _offset_of(x: Tensor, depth: int = 4) -> tuple[Tensor, float] | None:
    """``x`` as dequantized values, or a pool or sum of such, and the constant added to them."""
    layer = x.made_by("elementwise", operation="sum")
    if not layer or (value := scalar(layer.inputs[1])) is None or x.dtype != "float32":
        return None
    source = layer.inputs[0]
    for _ in range(depth):
        if source.made_by("dequantize"):
            return (layer.inputs[0], value) if layer.inputs[0].shape == x.shape else None
        if not (source.made_by("shuffle") or source.made_by("pooling") or operands(source, "sum")):
            break
        assert source.layer
        source = source.layer.inputs[0]
    return None


@rule("shuffle", "pooling", "elementwise")
def offset_last(layer: Layer, uses: Uses) -> Tensor | None:
    """Moves an offset towards the next quantize, whose own often cancels it."""
    if not (first := _offset_of(layer.inputs[0])):
        return None
    x, offset = first
    if layer.kind != "elementwise":
        if layer.kind == "pooling" and not layer.attrs["average_count_excludes_padding"]:
            return None
        return in_float32(altered(layer, inputs=[x, *layer.inputs[1:]], origin="") + offset)
    if layer.attrs["operation"] != "sum":
        return None
    if (value := scalar(layer.inputs[1])) is not None:
        return in_float32(x + (offset + value))
    second = _offset_of(layer.inputs[1])
    return second and in_float32(x + second[0] + (offset + second[1]))


@rule("quantize")
def saturation(layer: Layer, uses: Uses) -> Tensor | None:
    """Drops a ReLU or clip whose limits the quantize has anyway, and a dequantize that it undoes."""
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
                return in_float32(altered(layer, inputs=[limiter.inputs[0] + offset, scale]))
    return None


PRODUCT_RULES = (product, convolution)
OFFSET_RULES = (offset_last, saturation)
