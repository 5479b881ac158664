"""Attention that arrives as a product, a mask, a softmax and a product.

TensorRT fuses that form by itself. Its own layer is better where attention is causal, since it
needs no mask, and where heads are shared, which it then finds whatever else the model does.
"""

import functools
import math
import operator
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ...operators.primitives import reshape, transpose
from ..layers.arithmetic import reduce, select, swap_last_axes
from ..layers.availability import require_feature
from ..layers.movement import before_reshape, permutation_of, with_rank
from ..layers.tensor import Layer, add_layer
from .masks import as_step
from .matching import argument, as_affine, operands, scalar, uncast
from .quantized import dequantized, untransposed
from .rewriting import Uses, rule


@dataclass
class _Scores:
    """What happens between the first product and the softmax."""

    path: list[Tensor]  # from the product on
    scale: float = 1
    biases: list[Tensor] = field(default_factory=list)
    choice: Layer | None = None  # a select of the scores

    def masks(self) -> list[Tensor]:
        """The biases, and the select as one more: 0 where it keeps a score."""
        if not self.choice:
            return self.biases
        test, *sides = self.choice.inputs
        sides = [constant(0, y.dtype) if y in self.path else y for y in sides]
        return [*self.biases, select(test, *sides)]

    def only_adds(self) -> bool:
        """Whether what the select puts in a score's place would also swallow it in a sum."""
        others = [y for y in self.choice.inputs[1:] if y not in self.path] if self.choice else []
        return all((scalar(y) or 0) < -1e30 for y in others)


def _scaled(x: Tensor) -> tuple[Tensor, float]:
    """``x`` as a tensor and a positive factor."""
    step = x.layer and as_affine(x.layer)
    if step and step.gain.size == 1 and not step.bias.any() and 0 < step.gain.item() < math.inf:
        return step.x, step.gain.item()
    return x, 1


def _scores(x: Tensor, depth: int = 8) -> _Scores | None:
    if not depth or not (layer := x.layer):
        return None
    if layer.kind == "matrix_multiply":
        return _Scores([x])
    unscaled, scale = _scaled(x)
    sources: list[tuple[Tensor, Tensor | None]] = [*operands(x, "sum")]
    if unscaled is not x:
        sources = [(unscaled, None)]
    elif layer.kind in ("cast", "select"):
        sources = [(y, None) for y in layer.inputs if y.is_float]
    for source, bias in sources:
        if source.shape != x.shape or not (found := _scores(source, depth - 1)):
            continue
        if (found.biases or found.choice) and (scale != 1 or layer.kind == "select"):
            return None
        choice = layer if layer.kind == "select" else found.choice
        biases = [*found.biases, bias] if bias else found.biases
        return _Scores([*found.path, x], found.scale * scale, biases, choice)
    return None


def _reach(scores: _Scores) -> sizes.Size | None:
    """How far ahead of its own place each query sees, if the masks say no more than that."""
    x, reaches = scores.path[-1], set()
    hiding = max(0.9 * float(ml_dtypes.finfo(scores.path[0].dtype).min), -1e9)  # outweighs a score
    for mask in scores.masks():
        if not (step := as_step(mask, x)) or step.values.data[0] != 0:
            return None
        if step.reach is not None and not float(step.values.data[1]) <= hiding:
            return None
        reaches.add(step.reach)
    reaches = reaches - {None} or {x.shape[-1]}
    return reaches.pop() if len(reaches) == 1 else None


def _unrepeated(x: Tensor, axis: int = 1) -> Tensor:
    """The heads before each was repeated, or else ``x``."""
    layer, wide = x.layer, before_reshape(x)
    if order := permutation_of(x):
        source = _unrepeated(layer.inputs[0], order[axis])
        return x if source is layer.inputs[0] else transpose(source, order)
    if x.made_by("gather", mode="default", axis=axis) and layer.inputs[1].is_constant:
        source, picks = layer.inputs
        if picks.rank == 1 and isinstance(groups := source.shape[axis], int):
            repeats = np.arange(groups).repeat(picks.data.size // groups)
            return source if np.array_equal(picks.data, repeats) else x
    if wide.shape[:axis] + wide.shape[axis + 2 :] != x.shape[:axis] + x.shape[axis + 1 :]:
        return x
    if wide.rank != 5 or not (layer := wide.layer) or not layer.inputs:
        return x
    source, single = layer.inputs[0], (*wide.shape[: axis + 1], 1, *wide.shape[axis + 2 :])
    is_tiled = wide.made_by("slice", mode="wrap", start=[0] * 5, stride=[1] * 5)
    is_joined = layer.kind == "concatenation" and {*layer.inputs} == {source}
    if source.shape == single and (layer.broadcasts or is_tiled or is_joined):
        return reshape(source, (*single[: axis + 1], *single[axis + 2 :]))
    return x


def _key(flipped: Tensor) -> tuple[Tensor, float]:
    """From the first product's right operand. Either side of its transpose may be scaled."""
    flipped, scale = _scaled(flipped)
    flat = before_reshape(flipped)  # PyTorch transposes at rank 3
    if permutation_of(flat) == [0, 2, 1] and flat.shape[1:] == flipped.shape[-2:]:
        key = reshape(swap_last_axes(flat), (*flipped.shape[:-2], *flat.shape[:0:-1]))
    else:
        key = swap_last_axes(flipped)
    key, more = _scaled(key)
    return key, scale * more


def _guarded(shares: Tensor) -> Tensor | None:
    """What goes into PyTorch's guard, which gives zeros for a row that is masked throughout."""
    if not (guard := shares.made_by("select")):
        return None
    test, zero, source = guard.inputs
    return source if argument(test, "isnan") is source and zero.is_all(0) else None


@rule("matrix_multiply")
def attention(layer: Layer, uses: Uses) -> Tensor | None:
    result, outer = layer.outputs[0], uncast(layer.inputs[0])
    guarded = _guarded(outer)
    shares = uncast(guarded or outer)
    softmax = shares.made_by("softmax", axis=result.rank - 1)
    if not softmax or layer.attrs["op0"] != "none" or not (scores := _scores(softmax.inputs[0])):
        return None
    read_once = {*scores.path, layer.inputs[0], outer, shares} - {guarded}
    if uses.shared(*read_once) or (guarded and uses.shared(guarded, readers=2)) or result.rank > 4:
        return None
    (query, flipped), value = untransposed(scores.path[0].layer), untransposed(layer)[1]
    (query, scale), (key, more) = _scaled(query), _key(flipped)
    if any(x.rank != result.rank or dequantized(x) for x in (query, key, value)):
        return None
    query, key, value = (_with_heads(x) for x in (query, key, value))
    if (groups := [*map(_unrepeated, (key, value))])[0].shape == groups[1].shape:
        key, value = groups
    (batch, heads, rows, size), columns = query.shape, key.shape[2]
    if (key.dtype, key.shape) != (value.dtype, value.shape) or key.shape[0] != batch:
        return None
    if not sizes.is_static((heads, key.shape[1], size)) or heads % key.shape[1]:
        return None

    reach, masks = _reach(scores), []
    is_open = reach is not None and sizes.at_most(columns - 1, reach)
    is_late = reach == columns - rows and sizes.at_most(rows, columns)
    causal = not is_open and (reach == 0 or is_late)
    if not (causal or is_open):
        biases = [x if x.dtype == query.dtype else uncast(x) for x in scores.masks()]
        if not scores.only_adds() or any(x.dtype != query.dtype for x in biases):
            return None
        mask = functools.reduce(operator.add, biases)
        masks = [_with_heads(with_rank(mask, result.rank))]
    if not causal and key.shape[1] == heads:
        return None
    lower_right = causal and reach != 0
    require_feature("lower_right" if lower_right else "attention")

    scale *= more * scores.scale
    if query.dtype == "float16" and not 2**-8 <= scale <= 1:  # the query could not hold it
        return None
    query = query * scale
    if sizes.at_most(2, rows) and not causal and all(m.shape[1:3] == (1, 1) for m in masks):
        # TensorRT repeats shared heads for several queries, unless those come as rows of one head.
        query = reshape(query, (batch, key.shape[1], heads // key.shape[1] * rows, size))
    inputs = [query, key, value, *masks]
    y = add_layer(
        "attention", inputs, query.dtype, query.shape, causal=causal, lower_right=lower_right
    )
    y.layer.precise = any(x.layer.precise for x in (*scores.path, shares))
    if guarded and masks:
        y = select(reduce("max", masks[0], [3], keep_dims=True) > -math.inf, y, 0)
    return reshape(y, result.shape)


def _with_heads(x: Tensor) -> Tensor:
    return reshape(x, (*x.shape[:-2], *[1] * (4 - x.rank), *x.shape[-2:]))
