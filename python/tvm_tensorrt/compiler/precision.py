"""The precision in which each convolution and matrix product runs, and why one misses its own."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .. import runtime
from ..errors import PrecisionWarning
from ..ir import sizes
from ..ir.graph import Graph, Product, all_layers
from ..ir.layer_schema import KINDS
from ..ir.program import Program, nested
from ..ir.tensor import Tensor
from .layers.arithmetic import untransposed
from .layers.tensor import Layer
from .rewrites.quantized import CORRECTION, Dequantized, dequantized

_NAMES = {"float8_e4m3fn": "fp8", "float4_e2m1fn": "fp4"}
_DEPTH = 8


def _name(operand: Dequantized) -> str:
    return _NAMES.get(operand.steps.dtype, operand.steps.dtype)


def _noted(x: Tensor) -> str:
    """What the lowering of a dequantize has said against this operand."""
    for _ in range(_DEPTH):
        if (layer := x.layer) is None or layer.unfused:
            return layer.unfused if layer else ""
        if layer.kind not in ("shuffle", "cast") and not layer.origin.startswith("dequantize:"):
            break
        x = layer.inputs[0]
    return ""


def _scales_results(operand: Dequantized, axis: int) -> bool:
    """Whether the scales can wait until the sums are done."""
    return operand.axis is None or operand.source_axis(axis) == operand.axis


def _obstacle(layer: Layer, operands: Sequence[Tensor], a: Dequantized, b: Dequantized) -> str:
    if layer.kind == "deconvolution":
        return "TensorRT-RTX has no quantized transposed convolution"
    if a.offset or b.offset:
        return "its zero points cannot be taken out of its sums"
    axes = (0, 0) if layer.kind == "convolution" else (operands[0].rank - 2, operands[1].rank - 1)
    if not (_scales_results(a, axes[0]) and _scales_results(b, axes[1])):
        return "its weights have scales along the axis that is summed, not for each output"
    return ""


def _described(layer: Layer, name: str, node: str) -> Product:
    operands = untransposed(layer) if layer.kind == "matrix_multiply" else layer.inputs
    a, b = [*map(dequantized, operands), None][:2]
    floats = Product(node, layer.kind, name, layer.outputs[0].dtype)
    noted = next(filter(None, map(_noted, operands)), "")
    if a and b and not (noted := noted or _obstacle(layer, operands, a, b)):
        return replace(floats, precision=_name(b))
    weight = next((x for x in (b, a) if x and x.steps.is_constant), None)
    if weight:
        return replace(floats, weights=_name(weight), fallback=noted)
    if (a or b) and not noted and not layer.origin.startswith(CORRECTION):
        noted = "only one of its operands is quantized"
    return replace(floats, fallback=noted)


def _warn(products: Sequence[Product]) -> None:
    """One warning for each reason."""
    groups = defaultdict(list)
    for product in products:
        if product.fallback:
            groups[product.fallback].append(product.name)
    for reason, (first, *others) in groups.items():
        more = f", as do {len(others)} more" * bool(others)
        message = f"{first} is quantized but runs in floats{more}: {reason}"
        warnings.warn(message, PrecisionWarning, stacklevel=2)


def _read(graph: Graph, sources: Mapping[str, Layer]) -> dict[str, Layer]:
    """The layers of a finished graph, which calibration may have added to."""
    tensors: dict[str, Tensor] = {}

    def declare(entry: dict[str, Any], **fields: Any) -> Tensor:
        name, shape = entry["name"], enumerate(entry["shape"])
        known = tuple(n if n >= 0 else sizes.symbol(f"{name}.{axis}") for axis, n in shape)
        return tensors.setdefault(name, Tensor(entry["dtype"], known, **fields))

    for entry, array in zip(graph.document["constants"], graph.constants, strict=True):
        declare(entry, data=array)
    for entry in graph.document["inputs"]:
        declare(entry)
    layers = {}
    for entry in all_layers(graph.document):
        for value in (x for block in entry.get("blocks", ()) for x in block["inputs"]):
            declare(value)
        inputs = [name and tensors[name] for name in entry["inputs"]]
        layer = layers[entry["name"]] = Layer(entry["kind"], inputs, entry["attrs"])
        if source := sources.get(entry["name"]):
            layer.origin, layer.unfused = source.origin, source.unfused
        layer.outputs = [declare(output, layer=layer) for output in entry["outputs"]]
    return layers


def with_products(graph: Graph, sources: Mapping[str, Layer], program: Program) -> Graph:
    """Lists a graph's products, and warns of those that fall back to floats.

    ``sources`` has the layer that was written under each name.
    """
    nodes = {op.name: op.origin.name for op in nested(program.operators) if op.origin}
    products, named = [], {}
    for name, layer in _read(graph, sources).items():
        operator = layer.origin.partition(":")[2] or name
        node = named[name] = nodes.get(operator, operator)
        if "product" in KINDS[layer.kind].traits:
            node += " (for its zero points)" * layer.origin.startswith(CORRECTION)
            products.append(replace(_described(layer, name, node), region=graph.name))
    _warn(products)
    return replace(graph, products=products, nodes=named)


def products_of(graph: Graph) -> list[Product]:
    """A region's products, once the runtime has applied mixed precision."""
    options = graph.document["options"]
    if not graph.products or not (options.get("fp16") or options.get("bf16")):
        return graph.products
    halves, half = runtime.layers_in_half(graph), "bfloat16" if options.get("bf16") else "float16"
    return [
        replace(x, precision=half) if x.precision == "float32" and x.layer in halves else x
        for x in graph.products
    ]


def summary(products: Sequence[Product]) -> list[str]:
    """A line for each precision, with its products by name unless they all have the same."""
    groups = defaultdict(list)
    for product in products:
        groups[product.runs_in, product.fallback].append(product.name)
    lines = []
    for (precision, fallback), names in groups.items():
        which = "all" if len(groups) == 1 and not fallback else ", ".join(names)
        lines.append(f"Convolutions and products in {precision} ({len(names)}): {which}")
        lines += [f"  They are quantized, but {fallback}"] * bool(fallback)
    return lines
