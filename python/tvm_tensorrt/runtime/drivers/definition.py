"""A network's JSON as a strongly typed INetworkDefinition."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import library
from .control import add_conditional, add_loop
from .diagnostics import LOGGER, Errors
from .layers import Constant, Refused, Request, add_layer

trt = library.load()


class Definition:
    """Owns the builder, the network and the memory that the network's weights point into.

    `input_shapes` replaces the declared ones, so that TensorRT infers every size for one call.
    """

    def __init__(
        self,
        document: dict[str, Any],
        constants: Sequence[Any],
        input_shapes: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.constants = {
            entry["name"]: _view(entry, data)
            for entry, data in zip(document["constants"], constants, strict=True)
        }
        self.tensors: dict[str, Any] = {}
        self.weights: dict[str, dict[str, Constant]] = {}  # by layer name and role
        self._keep_alive: list[np.ndarray] = []
        self.errors = Errors()
        with self.errors:
            try:
                self.builder = trt.Builder(LOGGER)
            except TypeError:  # how the bindings report a null builder
                self.errors.check(False, "TensorRT cannot create a builder")
            self.builder.error_recorder = self.errors
            flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
            self.network = self.builder.create_network(flags)
            self.errors.check(self.network, "TensorRT cannot create a network")
            self.network.name = document["name"]
            for index, entry in enumerate(document["inputs"]):
                self._add_input(entry, None if input_shapes is None else input_shapes[index])
            for entry in document["layers"]:
                self._add_layer(entry)
            for name in document["outputs"]:
                self.network.mark_output(self.tensors[name])
                self.errors.check(True, f"TensorRT refuses output {name}")

    def _add_input(self, entry: dict[str, Any], shape: Sequence[int] | None) -> None:
        name = entry["name"]
        dims = trt.Dims(list(entry["shape"] if shape is None else shape))
        tensor = self.network.add_input(name, library.data_type(entry["dtype"]), dims)
        self.errors.check(tensor, f"TensorRT refuses input {name}")
        for axis, dim_name in enumerate(entry.get("dim_names", ())):
            if dim_name and dims[axis] < 0:
                tensor.set_dimension_name(axis, dim_name)
        self.errors.check(True, f"TensorRT refuses input {name}")
        self.tensors[name] = tensor

    def _add_layer(self, entry: dict[str, Any]) -> None:
        failure = f"TensorRT refuses layer {entry['name']} ({entry['kind']})"
        request = Request(
            network=self.network,
            inputs=[None if n is None else self.tensors[n] for n in entry.get("inputs", ())],
            kind=entry["kind"],
            constants={role: self.constants[n] for role, n in entry.get("weights", {}).items()},
            attrs=entry.get("attrs", {}),
            output=entry["outputs"][0],
            keep_alive=self._keep_alive,
        )
        self.weights[entry["name"]] = request.constants
        try:
            if "blocks" in entry:
                add = add_conditional if request.kind == "conditional" else add_loop
                results = add(request, entry, self._add_block)
            else:
                layer = add_layer(request)
                layer.name = entry["name"]
                results = [layer.get_output(index) for index in range(len(entry["outputs"]))]
            for tensor, declared in zip(results, entry["outputs"], strict=True):
                self.tensors[declared["name"]] = tensor
                tensor.name = declared["name"]
                _check_type(tensor, declared)
        except Refused:
            self.errors.check(False, failure)
        except _RefusedInside as error:
            raise RuntimeError(str(error)) from None
        except (RuntimeError, TypeError, ValueError) as error:
            self.errors.check(True, failure)  # TensorRT's own account, if any, is the cause
            raise RuntimeError(f"{failure}: {error}") from None
        self.errors.check(True, failure)

    def _add_block(self, block: dict[str, Any], inputs: list[Any]) -> list[Any]:
        for tensor, declared in zip(inputs, block["inputs"], strict=True):
            _check_type(tensor, declared)
            self.tensors[declared["name"]] = tensor
        if self.errors.messages:
            raise Refused
        try:
            for entry in block["layers"]:
                self._add_layer(entry)
        except RuntimeError as error:
            raise _RefusedInside(error) from None
        return [self.tensors[name] for name in block["outputs"]]


class _RefusedInside(Exception):
    """The message already names the layer at fault, which is in a block."""


def _view(entry: dict[str, Any], data: Any) -> Constant:
    array = data if isinstance(data, np.ndarray) else np.from_dlpack(data)
    return Constant(entry["dtype"], tuple(entry["shape"]), array.ravel().view(np.uint8))


def _check_type(tensor: Any, declared: dict[str, Any]) -> None:
    shape, dtype = list(tensor.shape), library.dtype_name(tensor.dtype)
    if (
        dtype != declared["dtype"]
        or len(shape) != len(declared["shape"])
        or any(a != b and min(a, b) >= 0 for a, b in zip(shape, declared["shape"], strict=True))
    ):
        raise ValueError(
            f"it infers {dtype}{shape} for {declared['name']}, "
            f"and the graph declares {declared['dtype']}{declared['shape']}"
        )
