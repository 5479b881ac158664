"""Reads one layer back from a network.

A kernel is a function of a `Layer` and of its input arrays. It sees every floating-point tensor as
float32, and `Program` rounds its results.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...ir.graph import FLOATS, numpy_dtype
from ..drivers import library
from ..drivers.layers import Constant

trt = library.load()

Kernel = Callable[..., Any]
Weights = Mapping[str, Mapping[str, Constant]]  # by layer name and role

# By the name of TensorRT's LayerType: the class that holds the attributes, and the kernel.
KERNELS: dict[str, tuple[str, Kernel]] = {}


def computes(layer_type: str, class_name: str = "") -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        KERNELS[layer_type] = (class_name, kernel)
        return kernel

    return register


class Layer:
    """An ILayer, with the attributes of its own class."""

    def __init__(self, layer: Any, weights: Weights) -> None:
        self._layer = layer
        self.name: str = layer.name
        self.kind: str = trt.ILayer.type.__get__(layer).name  # some classes shadow `type`
        self.inputs = [layer.get_input(slot) for slot in range(layer.num_inputs)]
        self.outputs = [layer.get_output(slot) for slot in range(layer.num_outputs)]
        self._weights = weights.get(self.name, {})

    def __getattr__(self, attribute: str) -> Any:
        """Read once, as a plain value: an enum's name, a list for Dims, or None for unset Dims."""
        value = getattr(self._layer, attribute)
        if isinstance(value, trt.Dims):
            value = None if value.__len__() < 0 else list(value)
        elif isinstance(value, trt.Permutation):
            value = [value[axis] for axis in range(trt.Dims.MAX_DIMS)]
        elif hasattr(value, "__members__"):
            value = value.name
        setattr(self, attribute, value)
        return value

    @functools.cached_property
    def input_shape(self) -> list[int]:
        """That of the first input as the builder knows it, with -1 for an unknown size."""
        return list(self.inputs[0].shape)

    def own(self, attribute: str) -> Any:
        """TensorRT's attribute, where this class has one of the same name."""
        return getattr(self._layer, attribute)

    def read(self) -> Kernel:
        if self.kind not in KERNELS:
            raise NotImplementedError(f"the simulator has no {self.kind.lower()} layer")
        class_name, kernel = KERNELS[self.kind]
        if class_name:
            self.cast(class_name)
        return functools.partial(kernel, self)

    def cast(self, class_name: str) -> None:
        self._layer.__class__ = getattr(trt, class_name)  # the bindings have no other cast

    def has_input(self, slot: int) -> bool:
        return slot < len(self.inputs) and self.inputs[slot] is not None

    def array(self, attribute: str, role: str = "") -> np.ndarray:
        """The flat weights in an attribute. The bindings give none of a dtype that NumPy lacks."""
        weights = getattr(self, attribute)
        if isinstance(weights, np.ndarray):
            return weights
        if weights is None or weights.size == 0:
            return np.empty(0, np.float32)
        if (role or attribute) not in self._weights:
            raise NotImplementedError(f"{weights.dtype.name.lower()} weights cannot be read back")
        setattr(self, attribute, _elements(self._weights[role or attribute]))
        return getattr(self, attribute)


def _elements(constant: Constant) -> np.ndarray:
    data = constant.data
    if constant.dtype in ("int4", "float4_e2m1fn"):  # the first of two is in the low half
        data = np.stack([data & 15, data >> 4], -1).ravel()[: math.prod(constant.shape)]
    return data.view(numpy_dtype(constant.dtype))


def widen(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32) if array.dtype.name in FLOATS[1:] else array


def axes_of(mask: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(mask.bit_length()) if mask >> axis & 1)


def along(values: np.ndarray, axis: int, rank: int) -> np.ndarray:
    """A vector, shaped to broadcast along one axis."""
    return values.reshape([values.size if i == axis else 1 for i in range(rank)])
