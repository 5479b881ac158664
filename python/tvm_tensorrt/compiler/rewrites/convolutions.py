"""What a convolution can do itself: a bias and a scale after it, and zero padding before it."""

import ml_dtypes
import numpy as np

from ...ir import sizes
from ...ir.graph import numpy_dtype
from ...ir.tensor import Tensor, constant
from ..layers.movement import before_reshape, with_rank
from ..layers.quantized import holds, scaling
from ..layers.tensor import Layer
from .matching import as_affine, scalar
from .rewriting import Uses, altered, rule

_HALF = np.finfo("float16")


def convolution_behind(x: Tensor) -> Layer | None:
    """The convolution or deconvolution that made ``x``, perhaps with a reshape after it."""
    layer = before_reshape(x).layer
    return layer if layer and layer.kind in ("convolution", "deconvolution") else None


def is_pointwise(convolution: Layer) -> bool:
    """Whether each pixel of its result comes from the same pixel of its input."""
    attrs, kernel = convolution.attrs, convolution.weights.get("kernel") or convolution.inputs[1]
    is_padded = any(attrs["pre_padding"] + attrs["post_padding"])
    return {*kernel.shape[2:], *attrs["stride"]} == {1} and not is_padded


def _per_channel(values: np.ndarray, x: Tensor, convolved: Tensor) -> np.ndarray | None:
    """One value for each channel of ``convolved``, if that is how they apply to its reshape."""
    batch, channels = convolved.shape[:2]
    if not isinstance(channels, int):
        return None
    if values.size == 1:
        return np.full(channels, values.item(), "float32")
    if values.size != channels or channels not in values.shape:
        return None
    axis = x.rank - values.ndim + values.shape.index(channels)
    return values.ravel() if sizes.product(x.shape[:axis]) == batch else None


def _scaled_kernel(layer: Layer, gain: np.ndarray) -> Tensor | None:
    """None where the kernel's type cannot hold the result."""
    kernel = layer.weights["kernel"]
    data = np.asarray(kernel.data)
    # Both kinds as (groups, inputs, outputs, rest), where a convolution's inputs are in the rest.
    groups = layer.attrs["groups"]
    inputs = data.shape[0] // groups if layer.kind == "deconvolution" else 1
    scaled = np.array(data, "float32", order="C").reshape(groups, inputs, gain.size // groups, -1)
    largest = np.maximum(scaled.max(axis=(1, 3)), -scaled.min(axis=(1, 3))).ravel()
    limits = ml_dtypes.finfo(numpy_dtype(kernel.dtype))
    tiny, after = float(limits.tiny), largest * np.abs(gain)
    underflows = (after < tiny) & (largest >= tiny) & (np.abs(gain) >= tiny)
    if underflows.any() or not (after <= float(limits.max)).all():
        return None
    scaled *= gain.reshape(groups, 1, -1, 1)
    return constant(scaled.reshape(data.shape), kernel.dtype, kernel.name)


def _scaled_steps(layer: Layer, gain: np.ndarray, uses: Uses) -> Tensor | None:
    """A quantized kernel takes a gain above 0 into its scales."""
    kernel = layer.inputs[1]
    dequantize = kernel.made_by("dequantize")
    if not dequantize or layer.kind != "convolution" or dequantize.attrs.get("axis", 0):
        return None
    steps, scale = dequantize.inputs
    if not (steps.is_constant and scale.is_constant) or scale.rank > 1 or uses.shared(kernel):
        return None
    scale = constant(scale.data.astype("float32") * gain, "float32")
    if not (scale.data > 0).all() or not holds(kernel.dtype, scale):
        return None
    result = scaling("dequantize", steps, constant(scale.data, kernel.dtype), kernel.dtype, 0)
    result.layer.origin, result.layer.precise = dequantize.origin, dequantize.precise
    return result


@rule("elementwise")
def bias_and_scale(layer: Layer, uses: Uses) -> Tensor | None:
    producers = [x for x in layer.inputs if convolution_behind(x)]
    if len(producers) != 1 or not (step := as_affine(layer)):
        return None
    convolved = before_reshape(step.x)
    convolution = convolved.layer
    assert convolution
    if uses.shared(step.x, convolved) or (layer.precise and not convolution.precise):
        return None
    gain, bias = (_per_channel(values, step.x, convolved) for values in (step.gain, step.bias))
    if gain is None or bias is None:
        return None
    if not _HALF.tiny <= np.abs(gain).max() <= _HALF.max:
        return None  # mixed precision leaves such a product in float32
    inputs, weights = convolution.inputs, dict(convolution.weights)
    with np.errstate(all="ignore"):
        if "bias" in weights:
            bias = np.asarray(weights["bias"].data, "float32") * gain + bias
        if bias.any() or "bias" in weights:
            weights["bias"] = constant(bias, convolved.dtype)
            if not np.isfinite(np.asarray(weights["bias"].data)).all():
                return None
        if (gain != 1).any() and "kernel" not in weights:
            if not (kernel := _scaled_steps(convolution, gain, uses)):
                return None
            inputs = [inputs[0], kernel]
        elif (gain != 1).any():
            # A shared kernel would be stored again.
            if uses.shared_weight(weights["kernel"]):
                return None
            if not (kernel := _scaled_kernel(convolution, gain)):
                return None
            weights["kernel"] = kernel
    return altered(convolution, inputs=inputs, weights=weights).reshape(step.x.shape)


@rule("activation")
def activation_before_reshape(layer: Layer, uses: Uses) -> Tensor | None:
    """Lets the reshapes between two 1-D convolutions meet and cancel."""
    (x,) = layer.inputs
    convolved = before_reshape(x)
    if convolved is x or not convolution_behind(x) or uses.shared(x, convolved):
        return None
    return altered(layer, convolved, inputs=[convolved]).reshape(x.shape)


@rule("elementwise")
def constant_before_reshape(layer: Layer, uses: Uses) -> Tensor | None:
    """TensorRT-RTX takes such a constant for a bias, and fails unless it has the kernel's rank."""
    result = layer.outputs[0]
    for x, other in (layer.inputs, layer.inputs[::-1]):
        convolved = before_reshape(x)
        maker = convolved.layer
        if convolved is x or not maker or not other.is_constant or x.shape != result.shape:
            continue
        while maker and maker.kind == "elementwise":
            maker = next((y.layer for y in maker.inputs if y.layer), None)
        is_line = x.rank == 3 and convolved.shape == (*x.shape[:2], 1, x.shape[2])
        if is_line and maker and maker.kind in ("convolution", "deconvolution"):
            sizes_ = with_rank(other, 3).shape
            operand = other.reshape((*sizes_[:2], 1, sizes_[2]))
            inputs = [convolved if y is x else operand for y in layer.inputs]
            like = Tensor(result.dtype, convolved.shape)
            return altered(layer, like, inputs=inputs).reshape(result.shape)
    return None


@rule("convolution")
def zero_padding(layer: Layer, uses: Uses) -> Tensor | None:
    x = layer.inputs[0]
    padded = before_reshape(x)
    pad = padded.made_by("slice", mode="fill", stride=[1] * padded.rank)
    if not pad or "start" not in pad.attrs:
        return None
    source, fill = pad.inputs[0], pad.inputs[4] if len(pad.inputs) > 4 else None
    before = [-start for start in pad.attrs["start"]]
    after = [m - n - a for m, n, a in zip(padded.shape, source.shape, before, strict=True)]
    if (fill and scalar(fill) != 0) or not all(isinstance(n, int) for n in after):
        return None
    if any(before[:2] + after[:2]) or not all(n >= 0 for n in before + after):
        return None
    if padded is not x:
        if padded.rank != 3 or x.shape != (*padded.shape[:2], 1, padded.shape[2]):
            return None
        source = source.reshape([*source.shape[:2], 1, source.shape[2]])
        before, after = [0, *before], [0, *after]
    attrs = dict(layer.attrs)
    for name, widths in (("pre_padding", before), ("post_padding", after)):
        attrs[name] = [a + b for a, b in zip(attrs[name], widths[2:], strict=True)]
    return altered(layer, inputs=[source, *layer.inputs[1:]], attrs=attrs)


RULES = (bias_and_scale, constant_before_reshape, activation_before_reshape, zero_padding)
