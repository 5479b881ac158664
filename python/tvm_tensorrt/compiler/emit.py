"""From a region's operators to its layer graph."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import Error
from ..ir import sizes
from ..ir.graph import FORMAT, VERSION, Graph
from ..ir.option_schema import QUANTIZED
from ..ir.program import Names, Program
from ..ir.tensor import Tensor
from . import keeping, precision, profiles, rewrites, work
from .analysis import Analysis
from .calibration.placing import quantized
from .guards import Guards
from .hidden import Hidden
from .layers.casting import narrowed, widened
from .layers.nesting import order_loops
from .layers.portable import cast_bool_constants
from .layers.requantizing import separate_quantized_types
from .layers.runtime_sizes import RuntimeSizes
from .layers.tensor import Layer, add_layer, attribute, identity, walk, walk_nested
from .region_spec import RegionSpec
from .rewrites.caches import update_in_place


def region_graph(name: str, program: Program, settings: RegionSpec) -> Graph:
    analysis = Analysis(program)
    for operator, refusal in analysis.refusals.items():
        raise Error(f"region {name} holds {operator.label} ({operator.name}), but {refusal}")
    inputs = {value.name: analysis.tensor(value) for value in program.inputs}
    outputs = [analysis.tensor(value) for value in program.outputs]
    guards = Guards([x.shape for x in inputs.values()], analysis)
    guards.check_profile(settings.profile or ())
    ranges = profiles.input_fields(
        [x.shape for x in inputs.values()], settings.profile, guards.conditions
    )
    sample = guards.sample()
    del analysis  # it holds every intermediate constant
    input_names = [*(settings.inputs or inputs)]
    output_names = [*(settings.outputs or (value.name for value in program.outputs))]
    sources = ((settings.sources or {}).get(name, [name]) for name in input_names)
    keeping.mark_float32(walk_nested(outputs), program.operators, settings.options.keep_in_fp32)
    hidden = Hidden(outputs, dict(zip(inputs.values(), sources, strict=True)))
    outputs = [*hidden.results, *hidden.outputs]
    usual = guards.usual(settings.profile, sample)
    before = work.count(outputs, usual)
    outputs = update_in_place(rewrites.fuse(outputs, settings.options.precision in QUANTIZED))
    after = work.count(outputs, usual)
    separate_quantized_types(outputs)
    order_loops(outputs)
    outputs = _distinct(RuntimeSizes(inputs.values()).compute_all(outputs))
    for block in (block for layer in walk_nested(outputs) for block in layer.blocks):
        block.outputs = _distinct(block.outputs)
    cast_bool_constants(outputs)
    ends = [*inputs.values(), *outputs[: len(output_names)]]
    hidden_ends = [*hidden.inputs, *outputs[len(output_names) :]]
    writer = _Writer(
        [*ends, *hidden_ends],
        [*input_names, *output_names, *hidden.inputs.values(), *hidden.outputs.values()],
    )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": name,
        "options": settings.options.for_runtime(),
        "inputs": [
            *(writer.input(x, ranges[index], sample) for index, x in enumerate(inputs.values())),
            *(writer.input(x, {}, None) for x in hidden.inputs),
        ],
        **guards.to_json(),
        **hidden.to_json([writer.names[x] for x in hidden_ends]),
        "constants": writer.constants,
        "layers": [writer.layer(layer) for layer in walk(outputs)],
        "outputs": [writer.names[tensor] for tensor in outputs],
    }
    graph = quantized(Graph(document, writer.arrays), settings.recipes or {})
    graph = work.with_work(graph, before, after, usual)
    return precision.with_products(graph, writer.sources, program)


def _distinct(outputs: list[Tensor]) -> list[Tensor]:
    """TensorRT writes an output only if it is a layer's, and only once."""
    scans = (layer for layer in walk(outputs) if layer.kind == "scan")
    stacks = [stack for scan in scans for stack in scan.outputs[scan.attrs["carried"] :]]
    result: dict[Tensor, None] = {}
    for tensor in outputs:
        if tensor.layer is None or tensor in result or any(_may_view(tensor, x) for x in stacks):
            wide = widened(tensor)
            tensor = narrowed(add_layer("identity", [wide], wide.dtype, wide.shape), tensor.dtype)
        result[tensor] = None
    attribute(result, "output")
    return list(result)


def _may_view(output: Tensor, stack: Tensor) -> bool:
    """TensorRT-RTX fails to build an output that is a loop's stack in another shape of its rank."""
    if output.rank != stack.rank or output.shape == stack.shape or sizes.is_static(stack.shape):
        return False
    return sizes.product(output.shape) == sizes.product(stack.shape)


def _json_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class _Writer:
    def __init__(self, ends: list[Tensor], names: list[str]) -> None:
        """``names`` are those of the inputs and outputs, which no other tensor may take."""
        self.constants: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self.sources: dict[str, Layer] = {}
        self._stored: dict[Any, str] = {}
        self._tensor_names, self._layer_names = Names(), Names()
        self.names = {
            tensor: self._tensor_names.fresh(name if _is_valid(name) else _label(name))
            for tensor, name in zip(ends, names, strict=True)
        }

    def _declare(self, hint: str, tensor: Tensor) -> dict[str, Any]:
        if tensor not in self.names:
            self.names[tensor] = self._tensor_names.fresh(hint)
        shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
        return {"name": self.names[tensor], "dtype": tensor.dtype, "shape": shape}

    def input(
        self, tensor: Tensor, ranges: dict[str, Any], sample: Mapping[str, int] | None
    ) -> dict[str, Any]:
        entry = self._declare("input", tensor)
        if sizes.symbols(tensor.shape):
            entry["dim_names"] = [
                "" if isinstance(n, int) else _label(str(n)) for n in tensor.shape
            ]
            if ranges:
                entry |= ranges
            elif sample:
                entry["sample"] = sizes.at(tensor.shape, sample)
        return entry

    def _reference(self, tensor: Tensor) -> str:
        if tensor.data is None:
            return self.names[tensor]
        if (key := identity(tensor)) not in self._stored:
            self.constants.append(self._declare(_label(tensor.name or "constant"), tensor))
            self.arrays.append(np.asarray(tensor.data, order="C"))
            self._stored[key] = self.names[tensor]
        return self._stored[key]

    def layer(self, layer: Layer) -> dict[str, Any]:
        entry: dict[str, Any] = {
            "kind": layer.kind,
            "name": self._layer_names.fresh(_label(layer.origin)),
            "inputs": [tensor and self._reference(tensor) for tensor in layer.inputs],
            "attrs": {name: _json_value(value) for name, value in layer.attrs.items()},
            "outputs": [self._declare(f"t{len(self.names)}", tensor) for tensor in layer.outputs],
        }
        self.sources[entry["name"]] = layer
        if layer.weights:
            entry["weights"] = {role: self._reference(x) for role, x in layer.weights.items()}
        if layer.blocks:
            entry["blocks"] = [
                {
                    "inputs": [self._declare(f"t{len(self.names)}", x) for x in block.inputs],
                    "layers": [self.layer(inner) for inner in walk(block.outputs)],
                    "outputs": [self.names[x] for x in block.outputs],
                }
                for block in layer.blocks
            ]
        if layer.precise:
            entry["precise"] = True
        if layer.exact_operands:
            entry["exact_operands"] = True
        return entry


def _is_valid(name: str) -> bool:
    """Whether TensorRT takes this name for a tensor."""
    return 0 < len(name.encode()) < 4096 and "\0" not in name


def _label(text: str) -> str:
    """A model's name for something, made short and printable for TensorRT, and still its own."""
    plain = "".join(c if c.isascii() and c.isprintable() else "_" for c in text) or "_"
    if plain == text and len(text) <= 120:
        return text
    return f"{plain[:100]}~{zlib.crc32(text.encode()):08x}"
