"""Activations that arrive as arithmetic."""

import math

from ...ir.tensor import Tensor, limits
from ..layers.arithmetic import activation
from ..layers.tensor import Layer
from .matching import argument, close, lines, operands, polynomial, scalar
from .rewriting import Uses, rule

_ROOT = math.sqrt(2 / math.pi)

# GELU is x * (1 + f(p(x))) / 2. For each f: the activation, and p from the constant term up.
_GELUS = {
    "erf": ("gelu_erf", (0, math.sqrt(0.5))),
    "tanh": ("gelu_tanh", (0, _ROOT, 0, _ROOT * 0.044715)),
}


def _activation(type: str, x: Tensor, replaced: list[Tensor], *coefficients: float) -> Tensor:
    result = activation(type, x, *coefficients)
    result.layer.precise = any(y.layer and y.layer.precise for y in replaced)
    return result


def _gelu_of(x: Tensor, gate: Tensor, factor: float, uses: Uses) -> tuple[str, Tensor] | None:
    """The kind of GELU that ``x * gate * factor`` is, and its erf or tanh."""
    *_, (curve, slope, offset) = lines(gate)
    if uses.shared(gate, curve) or factor * offset != 0.5 or abs(slope) != abs(offset):
        return None
    for function, (type, wanted) in _GELUS.items():
        inner = argument(curve, function)
        found = polynomial(inner, x) if inner else None
        if found is not None and len(found) == len(wanted):
            # Both functions are odd, so 1 - f(-p) serves too. That is how erfc arrives.
            found = found * (slope / offset)
            if all(close(a, b, x.dtype) for a, b in zip(found, wanted, strict=True)):
                return type, curve
    return None


@rule("elementwise")
def gelu(layer: Layer, uses: Uses) -> Tensor | None:
    result = layer.outputs[0]
    if layer.attrs["operation"] not in ("prod", "div") or not result.is_float:
        return None
    *_, (product, outer, shift) = lines(result)
    if shift or (product is not result and uses.shared(product)):
        return None
    for left, gate in operands(product, "prod"):
        for x, inner, offset in lines(left):
            fits = not offset and x.shape == result.shape
            if fits and (found := _gelu_of(x, gate, outer * inner, uses)):
                return _activation(found[0], x, [product, found[1]])
    return None


def _bounds(y: Tensor) -> tuple[Tensor, float, float] | None:
    """``(x, low, high)`` where one layer makes ``y`` by limiting ``x``."""
    if x := argument(y, "relu"):
        return x, 0, math.inf
    if layer := y.made_by("activation", type="clip"):
        return layer.inputs[0], layer.attrs["alpha"], layer.attrs["beta"]
    for operation in ("max", "min"):
        for x, other in operands(y, operation):
            bound = scalar(other)
            if bound is not None and x.shape == y.shape and x.data is None:
                return (x, bound, math.inf) if operation == "max" else (x, -math.inf, bound)
    return None


@rule("elementwise", "activation")
def clip(layer: Layer, uses: Uses) -> Tensor | None:
    """Minima and maxima with constants, as ReLU, clip or hard sigmoid."""
    result = layer.outputs[0]
    if not result.is_float or not (outer := _bounds(result)):
        return None
    (x, low, high), replaced = outer, []
    if not low <= high:
        return None
    if not uses.shared(x) and (inner := _bounds(x)):
        overlap = inner[1] <= inner[2] and max(low, inner[1]) <= min(high, inner[2])
        if overlap:
            replaced, x, low, high = [x], inner[0], max(low, inner[1]), min(high, inner[2])
    if (low, high) == (-math.inf, math.inf):
        return x
    if (low, high) == (0, 1) and (sigmoid := _hard_sigmoid(x, replaced, uses)):
        return sigmoid
    if layer.kind == "activation" and not replaced:
        return None
    if (low, high) == (0, math.inf):
        return _activation("relu", x, replaced)
    return _activation("clip", x, replaced, low, high) if _fit(x, low, high) else None


def _fit(x: Tensor, *coefficients: float) -> bool:
    largest = limits(x.dtype)[1]
    return all(abs(value) <= largest for value in coefficients)


def _hard_sigmoid(y: Tensor, replaced: list[Tensor], uses: Uses) -> Tensor | None:
    steps = list(lines(y))[:3]
    x, slope, offset = steps[-1]
    passed = [step[0] for step in steps[:-1]]
    # Other lines, such as (x - 1000) * 4, would lose digits as 4 * x - 4000.
    if not close(offset, 0.5, y.dtype) or uses.shared(*passed) or not _fit(x, slope):
        return None
    return _activation("hard_sigmoid", x, replaced + passed, slope, offset)


@rule("select")
def elu(layer: Layer, uses: Uses) -> Tensor | None:
    """``x if x > 0 else alpha * (exp(x) - 1)``."""
    condition, x, otherwise = layer.inputs
    if not x.is_float or x.shape != layer.outputs[0].shape or x.data is not None:
        return None
    if not any(a is x and scalar(b) == 0 for a, b in operands(condition, "greater")):
        return None
    *_, (power, alpha, offset) = lines(otherwise)
    if not _fit(x, alpha) or offset != -alpha or argument(power, "exp") != x:
        return None
    return None if uses.shared(otherwise, power) else _activation("elu", x, [power], alpha)


RULES = (gelu, clip, elu)
