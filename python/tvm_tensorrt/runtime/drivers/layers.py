"""Adds each layer kind of docs/graph-format.md to an INetworkDefinition.

The native driver makes the same calls in the same order, so that the plans are equal.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import library

trt = library.load()

_LARGEST = {"float16": 65504.0, "bfloat16": float.fromhex("0x1.fep127")}


class Refused(Exception):
    """TensorRT returned no layer; the reason is in its error recorder."""


@dataclass
class Request:
    """One entry of ``layers``, with its names resolved."""

    network: Any
    inputs: list[Any]
    arrays: dict[str, np.ndarray]
    attrs: dict[str, Any]
    output: dict[str, Any]
    keep_alive: list[np.ndarray]

    def add(self, method: str, *arguments: Any) -> Any:
        layer = getattr(self.network, f"add_{method}")(*arguments)
        if layer is None:
            raise Refused
        return layer

    def weights(self, array: np.ndarray) -> Any:
        """A view of the array, which TensorRT reads as late as the end of the build."""
        self.keep_alive.append(array)
        dtype = library.data_type(array.dtype.name)
        if array.size == 0:
            return trt.Weights(dtype)
        return trt.Weights(dtype, array.ctypes.data, array.size)

    def enum(self, enumeration: Any, attribute: str) -> Any:
        value = self.attrs[attribute]
        if value.upper() not in enumeration.__members__:
            raise ValueError(f"{attribute} {value!r} is unknown")
        return enumeration.__members__[value.upper()]

    def number(self, attribute: str) -> float:
        return float(self.attrs[attribute])  # also reads "inf" and "nan"

    def has_input(self, slot: int) -> bool:
        return slot < len(self.inputs) and self.inputs[slot] is not None

    def connect(self, layer: Any, first: int) -> Any:
        """Sets the optional inputs from slot `first` on."""
        for slot in range(first, len(self.inputs)):
            if self.has_input(slot):
                layer.set_input(slot, self.inputs[slot])
        return layer

    @property
    def dtype(self) -> Any:
        return library.data_type(self.output["dtype"])


KINDS: dict[str, Callable[[Request], Any]] = {}


def _kind(add: Callable[[Request], Any]) -> Callable[[Request], Any]:
    KINDS[add.__name__.lstrip("_")] = add
    return add


def _mask(axes: list[int]) -> int:
    return sum(1 << axis for axis in set(axes))


@_kind
def _activation(r: Request) -> Any:
    layer = r.add("activation", r.inputs[0], r.enum(trt.ActivationType, "type"))
    for name in ("alpha", "beta"):
        value = r.number(name)
        if r.attrs["type"] == "clip" and math.isfinite(value):
            # TensorRT writes a warning straight to standard output for a bound out of range.
            limit = _LARGEST.get(r.output["dtype"], math.inf)
            value = min(max(value, -limit), limit)
        setattr(layer, name, value)
    return layer


@_kind
def _cast(r: Request) -> Any:
    return r.add("cast", r.inputs[0], r.dtype)


@_kind
def _concatenation(r: Request) -> Any:
    layer = r.add("concatenation", r.inputs)
    layer.axis = r.attrs["axis"]
    return layer


@_kind
def _constant(r: Request) -> Any:
    return r.add("constant", trt.Dims(r.output["shape"]), r.weights(r.arrays["values"]))


def _any_convolution(r: Request, method: str) -> Any:
    if r.has_input(1):
        shape, kernel = tuple(r.inputs[1].shape), trt.Weights(r.dtype)
    else:
        shape, kernel = r.arrays["kernel"].shape, r.weights(r.arrays["kernel"])
    bias = r.weights(r.arrays["bias"]) if "bias" in r.arrays else trt.Weights(r.dtype)
    channels = shape[0] if method == "convolution_nd" else shape[1] * r.attrs["groups"]
    layer = r.add(method, r.inputs[0], channels, trt.Dims(shape[2:]), kernel, bias)
    layer.stride_nd = trt.Dims(r.attrs["stride"])
    layer.dilation_nd = trt.Dims(r.attrs["dilation"])
    layer.pre_padding = trt.Dims(r.attrs["pre_padding"])
    layer.post_padding = trt.Dims(r.attrs["post_padding"])
    layer.num_groups = r.attrs["groups"]
    return r.connect(layer, 1)


@_kind
def _convolution(r: Request) -> Any:
    return _any_convolution(r, "convolution_nd")


@_kind
def _deconvolution(r: Request) -> Any:
    return _any_convolution(r, "deconvolution_nd")


@_kind
def _cumulative(r: Request) -> Any:
    operation = r.enum(trt.CumulativeOperation, "operation")
    return r.add("cumulative", *r.inputs, operation, r.attrs["exclusive"], r.attrs["reverse"])


def _any_quantize(r: Request, method: str) -> Any:
    layer = r.add(method, *r.inputs, r.dtype)
    if "axis" in r.attrs:
        layer.axis = r.attrs["axis"]
    return layer


@_kind
def _dequantize(r: Request) -> Any:
    return _any_quantize(r, "dequantize")


@_kind
def _quantize(r: Request) -> Any:
    return _any_quantize(r, "quantize")


@_kind
def _einsum(r: Request) -> Any:
    return r.add("einsum", r.inputs, r.attrs["equation"])


@_kind
def _elementwise(r: Request) -> Any:
    return r.add("elementwise", *r.inputs, r.enum(trt.ElementWiseOperation, "operation"))


@_kind
def _fill(r: Request) -> Any:
    placeholder = trt.Dims([1] * len(r.output["shape"]))
    layer = r.add("fill", placeholder, r.enum(trt.FillOperation, "operation"), r.dtype)
    return r.connect(layer, 0)


@_kind
def _gather(r: Request) -> Any:
    layer = r.add("gather_v2", *r.inputs, r.enum(trt.GatherMode, "mode"))
    if r.attrs["mode"] != "nd":
        layer.axis = r.attrs["axis"]
    layer.num_elementwise_dims = r.attrs["elementwise_dims"]
    return layer


@_kind
def _identity(r: Request) -> Any:
    return r.add("identity", r.inputs[0])


@_kind
def _lrn(r: Request) -> Any:
    numbers = [r.number(name) for name in ("alpha", "beta", "k")]
    return r.add("lrn", r.inputs[0], r.attrs["window_size"], *numbers)


@_kind
def _matrix_multiply(r: Request) -> Any:
    op0, op1 = (r.enum(trt.MatrixOperation, name) for name in ("op0", "op1"))
    return r.add("matrix_multiply", r.inputs[0], op0, r.inputs[1], op1)


@_kind
def _normalization(r: Request) -> Any:
    if hasattr(r.network, "add_normalization_v2"):
        return _normalize(r, "normalization_v2", r.inputs)
    if r.attrs["groups"] == 1:
        return _normalize(r, "normalization", r.inputs)
    # Before TensorRT 10.15 the layer takes one scale for each group, so scale and shift after it.
    x, scale, bias = r.inputs
    shape = [1, r.attrs["groups"]] + [1] * (len(r.output["shape"]) - 2)
    neutral = []
    for value in (1, 0):
        values = r.weights(np.full(shape, value, np.float32))
        constant = r.add("constant", trt.Dims(shape), values).get_output(0)
        neutral.append(r.add("cast", constant, r.dtype).get_output(0))
    layer = _normalize(r, "normalization", [x, *neutral])
    layer = r.add("elementwise", layer.get_output(0), scale, trt.ElementWiseOperation.PROD)
    return r.add("elementwise", layer.get_output(0), bias, trt.ElementWiseOperation.SUM)


def _normalize(r: Request, method: str, inputs: list[Any]) -> Any:
    layer = r.add(method, *inputs, _mask(r.attrs["axes"]))
    layer.epsilon = r.number("epsilon")
    layer.num_groups = r.attrs["groups"]
    return layer


@_kind
def _parametric_relu(r: Request) -> Any:
    return r.add("parametric_relu", *r.inputs)


@_kind
def _pooling(r: Request) -> Any:
    window = trt.Dims(r.attrs["window"])
    layer = r.add("pooling_nd", r.inputs[0], r.enum(trt.PoolingType, "type"), window)
    layer.stride_nd = trt.Dims(r.attrs["stride"])
    layer.pre_padding = trt.Dims(r.attrs["pre_padding"])
    layer.post_padding = trt.Dims(r.attrs["post_padding"])
    layer.average_count_excludes_padding = r.attrs["average_count_excludes_padding"]
    return layer


@_kind
def _reduce(r: Request) -> Any:
    operation = r.enum(trt.ReduceOperation, "operation")
    return r.add("reduce", r.inputs[0], operation, _mask(r.attrs["axes"]), r.attrs["keep_dims"])


@_kind
def _resize(r: Request) -> Any:
    layer = r.add("resize", r.inputs[0])
    if "shape" in r.attrs:
        layer.shape = trt.Dims(r.attrs["shape"])
    if "scales" in r.attrs:
        layer.scales = [float(scale) for scale in r.attrs["scales"]]
    layer.resize_mode = r.enum(trt.InterpolationMode, "mode")
    layer.coordinate_transformation = r.enum(
        trt.ResizeCoordinateTransformation, "coordinate_transformation"
    )
    layer.nearest_rounding = r.enum(trt.ResizeRoundMode, "nearest_rounding")
    layer.selector_for_single_pixel = r.enum(trt.ResizeSelector, "selector_for_single_pixel")
    layer.cubic_coeff = r.number("cubic_coeff")
    layer.exclude_outside = r.attrs["exclude_outside"]
    return r.connect(layer, 1)


@_kind
def _scatter(r: Request) -> Any:
    layer = r.add("scatter", *r.inputs, r.enum(trt.ScatterMode, "mode"))
    if r.attrs["mode"] != "nd":
        layer.axis = r.attrs["axis"]
    return layer


@_kind
def _select(r: Request) -> Any:
    return r.add("select", *r.inputs)


@_kind
def _shape(r: Request) -> Any:
    return r.add("shape", r.inputs[0])


@_kind
def _shuffle(r: Request) -> Any:
    layer = r.add("shuffle", r.inputs[0])
    layer.zero_is_placeholder = False
    if "first_transpose" in r.attrs:
        layer.first_transpose = _permutation(r.attrs["first_transpose"])
    if "reshape" in r.attrs:
        layer.reshape_dims = trt.Dims(r.attrs["reshape"])
    if "second_transpose" in r.attrs:
        layer.second_transpose = _permutation(r.attrs["second_transpose"])
    return r.connect(layer, 1)


def _permutation(order: list[int]) -> Any:
    return trt.Permutation([*order, *range(len(order), trt.Dims.MAX_DIMS)])


@_kind
def _slice(r: Request) -> Any:
    placeholder = [1] * len(r.output["shape"])
    window = [
        trt.Dims(placeholder if r.has_input(slot) else r.attrs[name])
        for slot, name in enumerate(("start", "size", "stride"), 1)
    ]
    layer = r.add("slice", r.inputs[0], *window)
    layer.mode = r.enum(trt.SampleMode, "mode")
    return r.connect(layer, 1)


@_kind
def _softmax(r: Request) -> Any:
    layer = r.add("softmax", r.inputs[0])
    layer.axes = _mask([r.attrs["axis"]])
    return layer


@_kind
def _topk(r: Request) -> Any:
    operation = r.enum(trt.TopKOperation, "operation")
    return r.add("topk", r.inputs[0], operation, r.attrs["k"], _mask([r.attrs["axis"]]))


@_kind
def _unary(r: Request) -> Any:
    return r.add("unary", r.inputs[0], r.enum(trt.UnaryOperation, "operation"))
