"""Linear branches of one tensor that are added up: they become one convolution or product.

That covers parallel convolutions with their batch norms, skip paths and low-rank adapters. One
branch must have room for all the others in its weights, so the result costs what that one did.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.graph import numpy_dtype
from ...ir.tensor import Tensor, constant
from ..layers.movement import before_reshape
from ..layers.tensor import Layer
from .matching import as_affine
from .rewriting import Rule, Uses, altered

_DEPTH = 12  # layers in a branch
_NESTING = 4  # sums within sums
_PRODUCTS = ("convolution", "matrix_multiply")


@dataclass(frozen=True)
class _Map:
    """Output ``p`` is the bias plus, for each tap, its weights times input ``p * stride + tap``."""

    kernel: np.ndarray  # (outputs, inputs of a group, taps)
    bias: np.ndarray
    groups: int
    taps: tuple[tuple[int, ...], ...] = ((),)  # () is the centre
    stride: tuple[int, ...] = ()  # () is 1 on each axis
    is_padded: bool = False

    @property
    def is_pointwise(self) -> bool:
        return (self.taps, self.stride, self.is_padded) == (((),), (), False)

    @property
    def is_gain(self) -> bool:
        return self.is_pointwise and self.groups == len(self.kernel) and self.kernel.shape[1] == 1

    def _by_input(self, values: np.ndarray) -> np.ndarray:
        """A value for each input channel, placed as the kernel's weights are."""
        return np.repeat(values.reshape(self.groups, -1, 1), len(self.kernel) // self.groups, 0)

    def then(self, later: _Map) -> _Map:
        bias = later.bias
        if self.bias.any():
            _need(not later.is_padded)
            bias = bias + (later.kernel * later._by_input(self.bias)).sum((1, 2))
        if later.is_gain:
            return replace(self, kernel=self.kernel * later.kernel, bias=bias)
        if self.is_gain:
            return replace(later, kernel=later.kernel * later._by_input(self.kernel), bias=bias)
        _need(self.groups == later.groups == 1 and (self.is_pointwise or later.is_pointwise))
        kernel = np.tensordot(later.kernel, self.kernel, (1, 0)).swapaxes(1, 2)
        windowed = later if self.is_pointwise else self
        return replace(windowed, kernel=kernel.reshape(*kernel.shape[:2], -1), bias=bias)

    def has_room_for(self, other: _Map) -> bool:
        fits = other.groups % self.groups == 0 and {*other.taps} <= {*self.taps}
        return fits and other.stride == self.stride

    def add(self, other: _Map) -> None:
        self.bias[:] += other.bias
        taps = [self.taps.index(tap) for tap in other.taps]
        count, depth = len(self.kernel) // other.groups, other.kernel.shape[1]
        for group in range(other.groups):
            rows, first = slice(group * count, (group + 1) * count), group * depth
            first %= self.kernel.shape[1]
            self.kernel[rows, first : first + depth, taps] += other.kernel[rows]


def _need(condition: Any) -> None:
    if not condition:
        raise Unsupported("the branches are no single layer")


def _gain(gain: np.ndarray, bias: np.ndarray, x: Tensor, axis: int) -> _Map:
    count: Any = x.shape[axis]
    for values in (gain, bias):
        sizes_ = (1,) * (x.rank - values.ndim) + values.shape
        _need(values.size == sizes_[axis] and isinstance(count, int))
    gain, bias = (np.resize(values, count).astype("float32") for values in (gain, bias))
    return _Map(gain.reshape(-1, 1, 1), bias, count)


def _weight_slot(product: Layer) -> int:
    return int(not product.inputs[0].is_constant)


def _weight(layer: Layer) -> Tensor:
    return layer.weights.get("kernel") or layer.inputs[_weight_slot(layer)]


def _channel_axis(layer: Layer) -> int:
    return _weight_slot(layer) - 2 if layer.kind == "matrix_multiply" else 1


def _is_flipped(product: Layer) -> bool:
    """Whether its weights have a row for each input."""
    slot = _weight_slot(product)
    return (product.attrs[f"op{slot}"] == "none") == bool(slot)


def _map(layer: Layer, axis: int) -> _Map:
    if step := as_affine(layer):
        return _gain(step.gain, step.bias, step.x, axis)
    _need(_channel_axis(layer) == axis)
    attrs, count = layer.attrs, layer.outputs[0].shape[axis]
    _need(isinstance(count, int))
    bias = np.asarray(layer.weights["bias"].data if "bias" in layer.weights else [0] * count, "f4")  # type: ignore[operator]
    if layer.kind == "pooling":
        window = attrs["window"]
        kernel = np.full((len(bias), 1, *window), 1 / np.prod(window), "float32")
    else:
        kernel = np.asarray(_weight(layer).data, "float32")
    if layer.kind == "matrix_multiply":
        matrix = kernel.reshape(*kernel.shape[-2:], 1)
        return _Map(matrix.swapaxes(0, 1) if _is_flipped(layer) else matrix, bias, 1)
    steps = attrs.get("dilation", [1] * len(attrs["stride"]))
    spans = zip(kernel.shape[2:], steps, attrs["pre_padding"], strict=True)
    taps = itertools.product(
        *(range(-before, n * step - before, step) for n, step, before in spans)
    )
    is_padded = any(attrs["pre_padding"] + attrs["post_padding"])
    _need(not (is_padded and attrs.get("average_count_excludes_padding")))
    return _Map(
        kernel.reshape(*kernel.shape[:2], -1), bias, attrs.get("groups", count),
        tuple(tap if any(tap) else () for tap in taps),
        tuple(attrs["stride"]) if max(attrs["stride"]) > 1 else (), is_padded,
    )  # fmt: skip


def _linear_input(y: Tensor) -> Tensor | None:
    """What ``y`` is a linear function of, by one layer with constant weights."""
    if not (layer := y.layer) or all(x is None or x.data is not None for x in layer.inputs):
        return None
    x = layer.inputs[0]
    if layer.kind == "matrix_multiply":
        slot = 1 - _weight_slot(layer)
        weight = _weight(layer)
        is_matrix = weight.is_constant and weight.rank > 1 and sizes.product(weight.shape[:-2]) == 1
        return layer.inputs[slot] if is_matrix and layer.attrs[f"op{slot}"] == "none" else None
    if layer.kind in ("elementwise", "unary"):
        return step.x if (step := as_affine(layer)) else None
    is_windowed = layer.kind == "convolution" and layer.weights.get("kernel")
    is_average = y.made_by("pooling", type="average")
    return x if is_windowed or is_average or _is_copy(layer) else None


def _is_copy(layer: Layer) -> bool:
    x, y = layer.inputs[0], layer.outputs[0]
    return x.is_float if layer.kind == "cast" else before_reshape(y) is x


@dataclass
class _Branch:
    """A term of a sum, and the layers that make it from ``source`` for that sum alone."""

    term: Tensor
    sign: int
    source: Tensor
    layers: list[Layer]

    @staticmethod
    def of(term: Tensor, sign: int, uses: Uses) -> _Branch:
        x, layers = term, list[Layer]()
        while len(layers) < _DEPTH and x.layer and (y := _linear_input(x)):
            if uses.shared(x) and not _is_copy(x.layer):
                break
            x, layers = y, [x.layer, *layers]
            if uses.shared(layers[0].outputs[0]):  # past a shared copy, only further copies
                while x.layer and _is_copy(x.layer):
                    x, layers = x.layer.inputs[0], [x.layer, *layers]
                break
        return _Branch(term, sign, x, layers)

    @property
    def products(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.kind in _PRODUCTS]

    def as_map(self, main: Layer) -> _Map:
        """From the main branch's operand to its result, however this branch shapes them."""
        axis, x = _channel_axis(main), main.inputs[1 - _weight_slot(main)]
        one = np.ones((), "float32")
        result = _gain(one * self.sign, one * 0, x, axis)
        for layer in self.layers:
            if _is_copy(layer):
                continue
            y = _linear_input(layer.outputs[0])
            assert y
            _need(
                _same_channels(x, y, axis) and (as_affine(layer) or axis < 0 or x.shape == y.shape)
            )
            step = _map(layer, axis)
            result = result.then(replace(step, bias=step.bias * self.sign))
            x = x if as_affine(layer) else layer.outputs[0]
        _need(
            _same_channels(x, main.outputs[0], axis)
            and (axis < 0 or x.shape == main.outputs[0].shape)
        )
        return result


def _same_channels(a: Tensor, b: Tensor, axis: int) -> bool:
    """Whether a reshape of one to the other leaves each element in its channel."""
    if min(a.rank, b.rank) < (2 if axis > 0 else -axis):
        return False
    return a.shape[:2] == b.shape[:2] if axis > 0 else a.shape[axis:] == b.shape[axis:]


def _terms(layer: Layer, sign: int, uses: Uses, depth: int) -> Iterator[tuple[Tensor, int]]:
    signs = (sign, sign if layer.attrs["operation"] == "sum" else -sign)
    for x, own in zip(layer.inputs, signs, strict=True):
        if depth and x.layer and _is_sum(x.layer) and not (uses.shared(x) or x.layer.precise):
            yield from _terms(x.layer, own, uses, depth - 1)
        else:
            yield x, own


def _is_sum(layer: Layer) -> bool:
    y = layer.outputs[0]
    is_sum = layer.kind == "elementwise" and layer.attrs["operation"] in ("sum", "sub")
    return (
        is_sum and y.is_float and all(x.data is None and x.shape == y.shape for x in layer.inputs)
    )


def _with_map(layer: Layer, whole: _Map) -> Tensor:
    """The convolution or product with these weights in the place of its own."""
    old, axis = _weight(layer), _channel_axis(layer)
    limits = ml_dtypes.finfo(numpy_dtype(old.dtype))
    _need(float(limits.tiny) <= np.abs(whole.kernel).max() <= float(limits.max))
    _need(np.abs(whole.bias).max() <= float(limits.max))
    bias = constant(whole.bias, old.dtype)
    if layer.kind == "convolution":
        kernel = constant(whole.kernel.reshape(old.shape), old.dtype, old.name)  # type: ignore[arg-type]
        return altered(
            layer, weights={"kernel": kernel} | ({"bias": bias} if whole.bias.any() else {})
        )
    matrix = whole.kernel[..., 0].T if _is_flipped(layer) else whole.kernel[..., 0]
    new = constant(np.ascontiguousarray(matrix).reshape(old.shape), old.dtype, old.name)  # type: ignore[arg-type]
    product = altered(layer, inputs=[new if x is old else x for x in layer.inputs])
    return product + bias.reshape([-1, *[1] * (-1 - axis)])


def _merged(branches: list[_Branch], is_precise: bool, uses: Uses) -> tuple[Tensor, list[_Branch]]:
    """The sum of those branches that the largest one has room for, and which they are."""
    single = [one for one in branches if len(one.products) == 1]
    _need(single)
    main = max(single, key=lambda one: _weight(one.products[0]).data.size)
    (product,), dtype = main.products, main.term.dtype
    _need(not uses.shared_weight(_weight(product)) and (product.precise or not is_precise))
    _need(not any(layer.kind == "pooling" for layer in main.layers))

    def as_map(one: _Branch) -> _Map:
        _need(product.precise or not any(layer.precise for layer in one.layers))
        # A skip path in a wider type than the product's keeps digits that the weights would lose.
        _need(one.products or product.outputs[0].dtype == dtype)
        return one.as_map(product)

    whole, merged = None, [main]
    for one in (one for one in branches if one is not main):
        try:
            other = as_map(one)
        except Unsupported:
            continue
        whole = whole or as_map(main)
        if whole.has_room_for(other):
            whole.add(other)
            merged.append(one)
    _need(len(merged) > 1)
    assert whole
    inputs, slot = list(product.inputs), 1 - _weight_slot(product)
    x = inputs[slot]
    if not all(map(_is_copy, main.layers[: main.layers.index(product)])):
        inputs[slot] = main.source.cast(x.dtype).reshape(x.shape)
    result = _with_map(replace(product, inputs=inputs), whole)
    return result.cast(dtype).reshape(main.term.shape), merged


def _merge(is_calibrated: bool, layer: Layer, uses: Uses) -> Tensor | None:
    if not _is_sum(layer):
        return None
    branches = [_Branch.of(x, sign, uses) for x, sign in _terms(layer, 1, uses, _NESTING)]
    is_bare = any(all(map(_is_copy, one.layers)) for one in branches)
    convolves = any(x.kind == "convolution" for one in branches for x in one.layers)
    if is_bare and convolves and [one.sign for one in branches] == [1, 1]:
        return None  # TensorRT adds a tensor as it is within the convolution's kernel
    by_source = defaultdict(list)
    for one in branches:
        if not is_calibrated or any(x.kind == "matrix_multiply" for x in one.layers):
            by_source[one.source].append(one)
    for group in (group for group in by_source.values() if len(group) > 1):
        try:
            with np.errstate(all="ignore"):
                result, merged = _merged(group, layer.precise, uses)
        except Unsupported:
            continue
        for one in (one for one in branches if not any(one is other for other in merged)):
            result = result + one.term if one.sign > 0 else result - one.term
        return result
    return None


def merging(is_calibrated: bool) -> Rule:
    """Calibration gets skip paths and convolutions apart. Merged, the centre of a kernel is so much
    larger than the rest that 8 bits lose those."""
    return Rule(("elementwise",), functools.partial(_merge, is_calibrated))
