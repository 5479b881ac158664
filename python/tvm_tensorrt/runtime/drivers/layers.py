"""Makes the calls that the layer schema describes, and adds the kinds that have no `add` there.

The native driver makes the same calls in the same order, so that the plans are equal.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ir.layer_schema import NETWORK_KINDS, python_name
from . import library

trt = library.load()

_LARGEST = {"float16": 65504.0, "bfloat16": float.fromhex("0x1.fep127")}


class Refused(Exception):
    """TensorRT returned no layer; the reason is in its error recorder."""


def added(layer: Any) -> Any:
    if layer is None:
        raise Refused
    return layer


class Constant(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: np.ndarray  # flat bytes, with two elements in each where the dtype has 4 bits


@dataclass
class Request:
    """One entry of ``layers``, with its names resolved."""

    network: Any
    kind: str
    inputs: list[Any]
    constants: dict[str, Constant]
    attrs: dict[str, Any]
    output: dict[str, Any]
    keep_alive: list[np.ndarray]

    def add(self, method: str, *arguments: Any) -> Any:
        return added(getattr(self.network, method)(*arguments))

    def weights(self, constant: Constant) -> Any:
        """A view of the bytes, which TensorRT reads as late as the end of the build."""
        self.keep_alive.append(constant.data)
        dtype = library.data_type(constant.dtype)
        if constant.data.size == 0:
            return trt.Weights(dtype)
        return trt.Weights(dtype, constant.data.ctypes.data, math.prod(constant.shape))

    def argument(self, name: str | int) -> Any:
        """An argument that the schema names, as TensorRT takes it."""
        if isinstance(name, int):
            return self.inputs[name]
        if name in ("inputs", "dtype"):
            return getattr(self, name)
        attribute, value = NETWORK_KINDS[self.kind].attributes[name], self.attrs[name]
        if not attribute.enum:
            return _CONVERSIONS.get(attribute.type, lambda same: same)(value)
        if value not in attribute.values:
            raise ValueError(f"{name} {value!r} is unknown")
        return getattr(getattr(trt, attribute.enum), value.upper())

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


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "number": float,  # also reads "inf" and "nan"
    "numbers": lambda numbers: [float(number) for number in numbers],
    "ints": trt.Dims,
    "axis_bit": lambda axis: 1 << axis,
    "axes": lambda axes: sum(1 << axis for axis in set(axes)),
    "permutation": lambda order: trt.Permutation([*order, *range(len(order), trt.Dims.MAX_DIMS)]),
}


def add_layer(r: Request) -> Any:
    kind = NETWORK_KINDS[r.kind]
    if r.kind == "attention":
        return _attention(r)
    if kind.add:
        layer = r.add(python_name(str(kind.add[0])), *map(r.argument, kind.add[1:]))
    else:
        layer = _IRREGULAR[r.kind](r)
    for name, attribute in kind.attributes.items():
        may_lack = attribute.optional or attribute.slot
        if attribute.setter and (name in r.attrs or not may_lack):
            setattr(layer, python_name(attribute.setter), r.argument(name))
    return layer if "inputs" in kind.add else r.connect(layer, kind.min_inputs)


def _activation(r: Request) -> Any:
    layer = r.add("add_activation", r.inputs[0], r.argument("type"))
    for name in ("alpha", "beta"):
        value = r.argument(name)
        if r.attrs["type"] == "clip" and math.isfinite(value):
            # TensorRT writes a warning straight to standard output for a bound out of range.
            limit = _LARGEST.get(r.output["dtype"], math.inf)
            value = min(max(value, -limit), limit)
        setattr(layer, name, value)
    return layer


def _constant(r: Request) -> Any:
    return r.add("add_constant", trt.Dims(r.output["shape"]), r.weights(r.constants["values"]))


def _convolution(r: Request) -> Any:
    if r.has_input(1):
        shape, kernel = tuple(r.inputs[1].shape), trt.Weights(r.dtype)
    else:
        shape, kernel = r.constants["kernel"].shape, r.weights(r.constants["kernel"])
    bias = r.weights(r.constants["bias"]) if "bias" in r.constants else trt.Weights(r.dtype)
    channels = shape[0] if r.kind == "convolution" else shape[1] * r.attrs["groups"]
    return r.add(f"add_{r.kind}_nd", r.inputs[0], channels, trt.Dims(shape[2:]), kernel, bias)


def _fill(r: Request) -> Any:
    placeholder = trt.Dims([1] * len(r.output["shape"]))
    return r.connect(r.add("add_fill", placeholder, r.argument("operation"), r.dtype), 0)


def _gather(r: Request) -> Any:
    method = "add_gather_v2" if r.kind == "gather" else "add_scatter"
    layer = r.add(method, *r.inputs, r.argument("mode"))
    if r.attrs["mode"] != "nd":
        layer.axis = r.attrs["axis"]
    return layer


def _normalization(r: Request) -> Any:
    if hasattr(r.network, "add_normalization_v2"):
        return _normalize(r, "add_normalization_v2", r.inputs)
    if r.attrs["groups"] == 1:
        return _normalize(r, "add_normalization", r.inputs)
    # Before TensorRT 10.15 the layer takes one scale for each group, so scale and shift after it.
    x, scale, bias = r.inputs
    shape = (1, r.attrs["groups"], *[1] * (len(r.output["shape"]) - 2))
    neutral = []
    for value in (1, 0):
        data = np.full(r.attrs["groups"], value, np.float32).view(np.uint8)
        weights = r.weights(Constant("float32", shape, data))
        constant = r.add("add_constant", trt.Dims(shape), weights).get_output(0)
        neutral.append(r.add("add_cast", constant, r.dtype).get_output(0))
    layer = _normalize(r, "add_normalization", [x, *neutral])
    layer = r.add("add_elementwise", layer.get_output(0), scale, trt.ElementWiseOperation.PROD)
    return r.add("add_elementwise", layer.get_output(0), bias, trt.ElementWiseOperation.SUM)


def _normalize(r: Request, method: str, inputs: list[Any]) -> Any:
    layer = r.add(method, *inputs, r.argument("axes"))
    layer.epsilon = r.argument("epsilon")
    layer.num_groups = r.attrs["groups"]
    return layer


def _resize(r: Request) -> Any:
    layer = r.add("add_resize", r.inputs[0])
    if "scales" in r.attrs:
        layer.scales = r.argument("scales")
    return layer


def _shuffle(r: Request) -> Any:
    layer = r.add("add_shuffle", r.inputs[0])
    layer.zero_is_placeholder = False
    return layer


def _slice(r: Request) -> Any:
    window = [
        trt.Dims([1] * len(r.output["shape"])) if r.has_input(slot) else r.argument(name)
        for slot, name in enumerate(("start", "size", "stride"), 1)
    ]
    return r.add("add_slice", r.inputs[0], *window)


def _attention(r: Request) -> Any:
    """An IAttention is no layer. It adds two, of which the second has the result."""
    softmax = trt.AttentionNormalizationOp.SOFTMAX
    if hasattr(r.network, "add_attention_v2"):
        corner = "LOWER_RIGHT" if r.attrs["lower_right"] else "UPPER_LEFT"
        causal = getattr(trt.CausalMaskKind, corner if r.attrs["causal"] else "NONE")
        attention = r.add("add_attention_v2", *r.inputs[:3], softmax, causal)
    else:
        attention = r.add("add_attention", *r.inputs[:3], softmax, r.attrs["causal"])
    attention.decomposable = True  # or it would fail where it has no fused kernel
    if r.has_input(3):
        attention.mask = r.inputs[3]
    return r.network.get_layer(r.network.num_layers - 1)


# By the kinds that the schema gives no `add`.
_IRREGULAR = {
    "activation": _activation, "constant": _constant, "convolution": _convolution,
    "deconvolution": _convolution, "fill": _fill, "gather": _gather, "scatter": _gather,
    "normalization": _normalization, "resize": _resize, "shuffle": _shuffle, "slice": _slice,
}  # fmt: skip
