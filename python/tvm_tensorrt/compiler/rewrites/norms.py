"""Layer and instance norms that arrive as arithmetic, and the gain and bias that follow a norm.

TensorRT's own layer keeps its statistics in float32, where the arithmetic overflows float16.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ..layers.casting import cast
from ..layers.movement import before_reshape
from ..layers.norm import standardize
from ..layers.tensor import Layer
from .matching import argument, as_affine, operands, scalar, uncast
from .rewriting import Uses, altered, rule

# Mixed precision takes a norm's result to fit float16.
_LARGEST_PARAMETER = 1024


@dataclass(frozen=True)
class _Statistics:
    x: Tensor
    axes: list[int]
    epsilon: float

    def is_mean(self, y: Tensor) -> bool:
        found = _averaged(y)
        return found is not None and found[0] is uncast(self.x) and found[1] == self.axes

    def is_centred(self, y: Tensor) -> bool:
        pairs = operands(uncast(y), "sub")
        return any(uncast(x) is uncast(self.x) and self.is_mean(mean) for x, mean in pairs)

    def normalized(self, dtype: str) -> Tensor:
        return cast(standardize(cast(self.x, "float32"), self.axes, self.epsilon), dtype)


def _averaged(y: Tensor) -> tuple[Tensor, list[int]] | None:
    layer = uncast(y).made_by("reduce", operation="avg", keep_dims=True)
    return (uncast(layer.inputs[0]), list(layer.attrs["axes"])) if layer else None


def _of_variance(y: Tensor) -> _Statistics | None:
    """Matches ``mean((x - mean(x)) ** 2) + epsilon``."""
    for variance, other in operands(uncast(y), "sum"):
        epsilon, found = scalar(other), _averaged(variance)
        if epsilon is None or not 0 <= epsilon < math.inf or not found:
            continue
        for a, b in operands(found[0], "prod")[:1]:
            for x, _ in operands(uncast(a), "sub"):
                statistics = _Statistics(x, found[1], epsilon)
                if x.data is None and statistics.is_centred(a) and statistics.is_centred(b):
                    return statistics
    return None


def _of_deviation(y: Tensor) -> _Statistics | None:
    variance = argument(uncast(y), "sqrt")
    return _of_variance(variance) if variance else None


def _of_reciprocal(y: Tensor) -> _Statistics | None:
    """Matches ``1 / deviation``."""
    y = uncast(y)
    if deviation := argument(y, "recip"):
        return _of_deviation(deviation)
    for one, deviation in operands(y, "div"):
        return _of_deviation(deviation) if scalar(one) == 1 else None
    for variance, exponent in operands(y, "pow"):
        return _of_variance(variance) if scalar(exponent) == -0.5 else None
    return None


@rule("elementwise")
def centred_over_deviation(layer: Layer, uses: Uses) -> Tensor | None:
    result = layer.outputs[0]
    for operation, match in (("div", _of_deviation), ("prod", _of_reciprocal)):
        for centred, spread in operands(result, operation):
            statistics = match(spread)
            if statistics and statistics.is_centred(centred):
                return statistics.normalized(result.dtype)
    return None


def _shifts(y: Tensor, factor: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Each ``(mean, bias)`` for which ``y = bias - mean * factor``."""

    def scaled(product: Tensor) -> list[Tensor]:
        return [a for a, b in operands(product, "prod") if b is factor]

    for bias, product in operands(y, "sub"):
        yield from ((mean, bias) for mean in scaled(product))
    for product, addend in [(y, None), *operands(y, "sum")]:
        for negated in scaled(product):
            if mean := argument(negated, "neg"):
                yield mean, addend


@rule("elementwise")
def scaled_then_shifted(layer: Layer, uses: Uses) -> Tensor | None:
    """TensorFlow's ``x * factor + (bias - mean * factor)``, with ``factor = gain / deviation``."""
    result = layer.outputs[0]
    for product, shift in operands(result, "sum"):
        for x, factor in operands(product, "prod"):
            for reciprocal, gain in [(factor, None), *operands(factor, "prod")]:
                statistics = _of_reciprocal(reciprocal)
                if not statistics or statistics.x is not x or x.shape != result.shape:
                    continue
                for mean, bias in _shifts(shift, factor):
                    if statistics.is_mean(mean):
                        return standardize(x, statistics.axes, statistics.epsilon, gain, bias)
    return None


@rule("elementwise")
def gain_and_bias(layer: Layer, uses: Uses) -> Tensor | None:
    if not (step := as_affine(layer)):
        return None
    narrowing = step.x.made_by("cast")
    normal = narrowing.inputs[0] if narrowing else step.x
    norm = normal.made_by("normalization")
    if not norm or normal.dtype != "float32" or uses.shared(step.x, normal):
        return None
    x, gain, bias = norm.inputs
    if not (gain.is_constant and bias.is_constant):
        return None
    if np.broadcast_shapes(gain.shape, bias.shape, step.gain.shape, step.bias.shape) != gain.shape:
        return None
    with np.errstate(all="ignore"):
        arrays = [gain.data * step.gain, bias.data * step.gain + step.bias]
    if not all((np.abs(array) <= _LARGEST_PARAMETER).all() for array in arrays):
        return None
    return cast(altered(norm, inputs=[x, *map(constant, arrays)]), step.x.dtype)


@rule("shuffle")
def group_norm(layer: Layer, uses: Uses) -> Tensor | None:
    """A norm of each group of channels, between reshapes that set the groups apart."""
    result = layer.outputs[0]
    chain = [before_reshape(result)]
    while len(chain) < 4 and (
        chain[-1].made_by("cast") or before_reshape(chain[-1]) is not chain[-1]
    ):
        chain.append(chain[-1].layer.inputs[0])
    norm = chain[-1].made_by("normalization", groups=1)
    if not norm or result.rank < 3 or uses.shared(*chain) or not all(x.is_float for x in chain):
        return None
    (grouped, *parameters), channels = norm.inputs, result.shape[1]
    batch, groups = grouped.shape[:2]
    if norm.attrs["axes"] != [*range(2, grouped.rank)] or result.shape[0] != batch:
        return None
    if not sizes.is_static((channels, groups)) or channels % groups or groups in (1, channels):
        return None
    if not all(p.is_constant for p in parameters):
        return None
    arrays = [p.data.reshape(p.shape[1], -1) for p in parameters]
    if any((array != array[:, :1]).any() for array in arrays):
        return None
    per_channel = (1, channels) + (1,) * (result.rank - 2)
    gain, bias = (
        constant(array[:, 0].repeat(channels // len(array))).reshape(per_channel)
        for array in arrays
    )
    source = before_reshape(grouped)
    if source.made_by("cast"):
        source = source.layer.inputs[0]
    x = cast(source.reshape(result.shape), grouped.dtype)
    attrs = {**norm.attrs, "axes": [*range(2, x.rank)], "groups": groups}
    return cast(altered(norm, x, inputs=[x, gain, bias], attrs=attrs), result.dtype)


@rule("cast")
def narrow_group_norm(layer: Layer, uses: Uses) -> Tensor | None:
    """TensorRT fuses it with its activation only in 16 bits. The statistics stay float32."""
    wide, result = layer.inputs[0], layer.outputs[0]
    norm = wide.made_by("normalization")
    if not norm or norm.attrs["groups"] == 1 or norm.precise or uses.shared(wide):
        return None
    widened, *parameters = norm.inputs
    if not widened.made_by("cast") or (x := widened.layer.inputs[0]).dtype != result.dtype:
        return None
    return altered(norm, result, inputs=[x, *(cast(p, x.dtype) for p in parameters)])


RULES = (centred_over_deviation, scaled_then_shifted, gain_and_bias, group_norm)
