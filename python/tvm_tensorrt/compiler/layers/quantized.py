"""Quantize and dequantize layers, in the forms from which TensorRT makes low-precision kernels.

Those layers are symmetric. A byte ``q`` with the zero point ``z`` is held as the int8
``q - shift``, where the shift is 128 for uint8. So it stands for
``dequantize(q - shift) + (shift - z) * scale``. That last term is the *offset*, which
rewrites/quantized.py takes out of convolutions and products.
"""

import math
from typing import Any

import ml_dtypes
import numpy as np

from ...ir import sizes
from ...ir.graph import numpy_dtype
from ...ir.packed import BITS, PackedArray, less_128
from ...ir.tensor import Tensor, constant, limits
from .availability import require_feature
from .casting import BYTES
from .tensor import KernelForm, Layer, add_layer, walk

FP8 = "float8_e4m3fn"
LARGEST_BLOCK = 128
_DEPTH = 10  # how many layers may lie between a quantize and the dequantize that undoes it


def shift_of(dtype: str) -> int:
    return 128 if dtype == "uint8" else 0


def scaling(kind: str, x: Tensor, scale: Tensor, dtype: str, axis: int | None = None) -> Tensor:
    """A quantize or dequantize layer. No other takes or makes a packed dtype."""
    if sizes.product(scale.shape) == 1 and scale.is_constant:
        scale, axis = scale.reshape([]), None
    layer = Layer(kind, [x, scale], {} if axis is None else {"axis": axis})
    layer.outputs.append(Tensor(dtype, x.shape, layer=layer))
    return layer.outputs[0]


def in_float32(x: Tensor) -> Tensor:
    """Keeps the new layers behind ``x`` out of mixed precision."""
    for layer in walk([x], stop=lambda layer: layer.origin):
        layer.precise = True
    return x


def unfused(x: Tensor, reason: str) -> Tensor:
    """Notes why a product that reads ``x`` runs in floats."""
    if x.layer and not x.layer.origin:
        x.layer.unfused = reason
    return x


def holds(dtype: str, scale: Tensor) -> bool:
    """Whether a scale keeps its digits in this type."""
    if scale.dtype == dtype:
        return True
    magnitudes, info = np.abs(scale.data.astype("float32")), ml_dtypes.finfo(numpy_dtype(dtype))
    small = (magnitudes > 0) & (magnitudes < float(info.tiny))
    return not small.any() and bool(magnitudes.max() <= float(info.max))


def packed(weight: PackedArray, name: str = "") -> Tensor:
    """A constant whose ``data`` is its bytes. Only a dequantize layer may read it."""
    require_feature(weight.dtype)
    return Tensor(weight.dtype, weight.shape, weight.bytes, name=name)


def elements(weight: Tensor) -> np.ndarray:
    if weight.dtype not in BITS:
        return weight.data
    return PackedArray(weight.data, weight.dtype, weight.shape).unpack()  # type: ignore[arg-type]


def _weight(values: np.ndarray, name: str) -> Tensor:
    if values.dtype.name in BITS:
        return packed(PackedArray.pack(values), name)
    return constant(values, values.dtype.name, name)


def _viewed(weight: Tensor, shape: tuple[Any, ...]) -> Tensor:
    if weight.dtype not in BITS:
        return weight.reshape(shape)
    return Tensor(weight.dtype, shape, weight.data, name=weight.name)


def as_int8(weight: Tensor) -> Tensor:
    """int4 widened, or uint8 less its shift."""
    if weight.dtype == "uint8":
        return constant(less_128(weight.data), "int8", weight.name)
    return constant(elements(weight), "int8", weight.name)


def signed(x: Tensor, scale: Tensor) -> Tensor:
    """Bytes less their shift, as int8 for a dequantize layer with this float32 scale."""
    shift = shift_of(x.dtype)
    found = _quantized_before(x, shift, scale, _DEPTH)
    return found or scaling("quantize", x.cast("float32") - shift, constant(1, "float32"), "int8")


def converts(layer: Layer) -> bool:
    """Whether it only changes the type of whole numbers. casting.py does that with a scale of 1."""
    if layer.kind not in ("quantize", "dequantize"):
        return layer.kind == "cast" and layer.outputs[0].dtype != "bool"
    (x, scale), result = layer.inputs, layer.outputs[0]
    return "int8" in (x.dtype, result.dtype) and scale.is_constant and bool((scale.data == 1).all())


def _picked_from(layer: Layer) -> list[int]:
    """The slots of the inputs that each element of its result is taken from, if there are such."""
    if layer.kind == "concatenation" or layer.attrs.get("operation") in ("min", "max"):
        return [*range(len(layer.inputs))] * (layer.kind != "topk")
    if layer.kind == "slice":
        return [0, 4][: 1 + (layer.attrs["mode"] == "fill")]
    return [0] * (layer.kind == "shuffle" or layer.attrs.get("type") == "max")


def _quantized_before(x: Tensor, shift: int, scale: Tensor, depth: int) -> Tensor | None:
    """Finds the quantize behind whole numbers, and repeats on its result what has moved them."""
    layer = x.layer
    form = layer and layer.kernel_form
    if form and (form.tensor.dtype, form.shift) == ("int8", shift):
        return form.tensor
    own = x if x.dtype == "int8" and not shift and x.data is None else None
    if not layer or depth <= 0:
        return own
    if converts(layer):
        return _quantized_before(layer.inputs[0], shift, scale, depth - 1) or own
    slots, inputs = _picked_from(layer), list(layer.inputs)
    if not slots or slots[-1] >= len(inputs):
        return own
    for slot in slots:
        source = inputs[slot]
        if source.is_constant and not (source.data % 1).any():
            inputs[slot] = (source.cast("float32") - shift) * scale
        elif not (steps := _quantized_before(source, shift, scale, depth - 1)):
            return own
        elif layer.kind == "shuffle":
            return add_layer("shuffle", [steps, *inputs[1:]], "int8", x.shape, **layer.attrs)
        else:
            inputs[slot] = scaling("dequantize", steps, scale, "float32")
    moved = add_layer(layer.kind, inputs, "float32", x.shape, **layer.attrs)
    return scaling("quantize", moved, scale, "int8")


def bounds(x: Tensor, depth: int = _DEPTH) -> tuple[float, float]:
    """The least and the most that ``x`` is known to hold, which may be infinite."""
    if x.is_constant:
        return (float(x.data.min()), float(x.data.max())) if x.data.size else (0, 0)
    if own := x.dtype if x.dtype in BYTES else x.narrowed_to:
        return limits(own)
    low, high = -math.inf, math.inf
    if not (layer := x.layer) or not depth:
        return low, high
    operation = layer.attrs.get("operation")
    if converts(layer):
        first, last = bounds(layer.inputs[0], depth - 1)
        # Beyond these, a cast may round or wrap.
        return (math.floor(first), math.ceil(last)) if -256 <= first <= last <= 256 else (low, high)
    slots = [0, 1] if operation == "sub" else _picked_from(layer)
    if not slots or slots[-1] >= len(layer.inputs):
        return low, high
    lows, highs = zip(*(bounds(layer.inputs[slot], depth - 1) for slot in slots), strict=True)
    if operation == "sub":
        small = max(map(abs, lows + highs)) <= 256
        return (lows[0] - highs[1], highs[0] - lows[1]) if small else (low, high)
    return (max if operation == "max" else min)(lows), (min if operation == "min" else max)(highs)


def fits(x: Tensor, dtype: str) -> bool:
    """Whether these whole numbers are known to be in the range of a type."""
    low, high = bounds(x)
    return np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max


def with_kernel_form(x: Tensor, kernel_form: Tensor, shift: int = 0) -> Tensor:
    if x.layer:
        x.layer.kernel_form = KernelForm(kernel_form, shift)
    return x


def dequantized_bytes(x: Tensor, scale: Tensor, zero: Tensor, dtype: str) -> Tensor:
    """Computed bytes, with a constant scale above 0. The scale and the zero point are scalars."""
    wide = scale.cast("float32")
    steps, offset = signed(x, wide), (shift_of(x.dtype) - zero.cast("float32")) * wide
    if offset.is_constant and not offset.data:
        own = dtype if holds(dtype, scale) else "float32"
        return scaling("dequantize", steps, scale.cast(own), own).cast(dtype)
    if offset.layer and zero.dtype == x.dtype:
        offset.layer.zero_point = True
    return in_float32((scaling("dequantize", steps, wide, "float32") + offset).cast(dtype))


def dequantized_weight(
    weight: Tensor, scale: Tensor, zero: Tensor, axis: int, block: int, dtype: str
) -> Tensor:
    """A constant of bytes or of a packed type, with a constant zero point."""
    zero = zero.cast("float32") - shift_of(weight.dtype)
    if weight.dtype == "uint8" or (weight.dtype == "int4" and weight.shape[-1] % 2):
        weight = as_int8(weight)
    own = dtype if not scale.is_constant or holds(dtype, scale) else "float32"
    if block:
        return _in_blocks(weight, scale, zero, axis, block, own).cast(dtype)

    def spread(x: Tensor) -> Tensor:
        return x.along(axis, weight.rank) if x.rank else x

    if weight.dtype == "int8" and zero.data.any():
        centered = weight.data - spread(zero).data.astype("int16")
        if (zero.data % 1 == 0).all() and centered.min() >= -128 and centered.max() <= 127:
            weight, zero = constant(centered, "int8", weight.name), constant(0, "float32")
    if scale.is_constant and (scale.data > 0).all():
        result = scaling("dequantize", weight, scale.cast(own), own, axis)
    else:
        result = scaling("dequantize", weight, constant(1, own), own) * spread(scale.cast(own))
        unfused(result, "a scale of its weights is not a constant above 0")
    if zero.data.any():
        result += (0 - spread(zero) * spread(scale.cast("float32"))).cast(own)
    return result.cast(dtype)


def _is_positive(scale: Tensor) -> bool:
    """As TensorRT's headers require. Scales may themselves be quantized."""
    while layer := scale.made_by("cast") or scale.made_by("shuffle"):
        scale = layer.inputs[0]
    if layer := scale.made_by("dequantize"):
        scale = layer.inputs[0]
    return scale.is_constant and bool((elements(scale).astype("float32") > 0).all())


def _with_positive_scales(
    weight: Tensor, scale: Tensor, zero: Tensor, block: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The same values. A block with a scale below 0 is mirrored, and one with 0 is emptied."""
    steps = elements(weight).reshape(len(elements(scale)), block, -1)
    signs = np.sign(scale.data).astype("int8")
    # int4 has -8 and no 8, so a block that holds it is mirrored about -1/2, and its zero point too.
    shifts = (signs < 0) & (steps.astype("int8").min(1, keepdims=True) == -8)
    mirrored = (steps.astype("float16") * signs - shifts).astype(steps.dtype)
    return (
        _weight(mirrored.reshape(weight.shape), weight.name),  # type: ignore[arg-type]
        constant(np.where(signs, np.abs(scale.data), 1), scale.dtype, scale.name),
        constant(zero.data * signs - shifts, "float32"),
    )


def _in_blocks(
    weight: Tensor, scale: Tensor, zero: Tensor, axis: int, block: int, dtype: str
) -> Tensor:
    shape: tuple[Any, ...] = weight.shape
    if missing := -shape[axis] % block:
        widths = [(0, missing * (own == axis)) for own in range(weight.rank)]
        whole = _weight(np.pad(elements(weight), widths), weight.name)
        result = _in_blocks(whole, scale, zero, axis, block, dtype).narrow(axis, 0, shape[axis])
        return unfused(result, f"its weights end in part of a block of {block}")
    count, rest = math.prod(shape[: axis + 1]) // block, math.prod(shape[axis + 1 :])

    def by_block(x: Tensor) -> Tensor:
        return x.reshape((count, 1, rest)) if x.rank else x

    is_narrow = weight.dtype not in (*BYTES, FP8)
    if is_narrow and scale.is_constant and not _is_positive(scale):
        weight, scale, zero = _with_positive_scales(weight, by_block(scale), by_block(zero), block)
    if not (is_narrow and _is_positive(scale)):
        steps = scaling("dequantize", weight, constant(1, dtype), dtype)
        result = steps.reshape((count, block, rest)) * by_block(scale.cast(dtype))
        unfused(result, "TensorRT takes blocks only of 4-bit weights, with constant scales")
    else:
        # TensorRT takes blocks only of a matrix.
        matrix = (count * block, rest) if rest > 1 else (count * block // shape[axis], shape[axis])
        own_axis, scales = int(rest == 1), scale.cast(dtype)
        scales = scales.reshape((count, rest) if rest > 1 else (matrix[0], -1))
        if scales.is_constant and block % LARGEST_BLOCK == 0 and block > LARGEST_BLOCK:
            scales = constant(
                scales.data.repeat(block // LARGEST_BLOCK, own_axis), dtype, scale.name
            )
        result = scaling("dequantize", _viewed(weight, matrix), scales, dtype, own_axis)
    if zero.data.any():
        offset = (0 - by_block(zero) * by_block(scale.cast("float32"))).cast(dtype)
        result = result.reshape((count, block, rest)) + offset
    return result.reshape(shape)
