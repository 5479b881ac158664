"""A graph's convolutions and matrix products, and which of them gain from a narrow type."""

import itertools
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.graph import FLOATS, Graph, all_layers
from ..rewrites.quantized import CORRECTION
from .formats import BLOCKS, block_size

_PRODUCTS = ("convolution", "deconvolution", "matrix_multiply")
_TILE = 16  # tensor cores take 8-bit operands in runs of this many


@dataclass(eq=False)
class Site:
    """One convolution or product. `weights` is None unless an operand is a constant."""

    key: str  # made from the weights, because TVM's passes may rename an operator
    layer: dict[str, Any]
    slot: int = 0  # of the other operand
    weights: np.ndarray | None = None  # a kernel, or a matrix
    axis: int = 0  # of the weights' output channels
    channels: int = 1  # the other operand's axis that is summed over
    residual: tuple[dict[str, Any], int] | None = None  # a sum of the result, and its other slot
    is_nested: bool = False

    @property
    def name(self) -> str:
        return self.layer["name"]

    @property
    def is_matrix(self) -> bool:
        return self.layer["kind"] == "matrix_multiply"

    @property
    def rows(self) -> np.ndarray:
        """A product's weights, with a row for each output."""
        assert self.weights is not None
        return np.moveaxis(self.weights, self.axis, 0)


def blocks_of(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [document, *(b for layer in all_layers(document) for b in layer.get("blocks", ()))]


def tensor_types(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    given = (x for block in blocks_of(document) for x in block["inputs"])
    made = (x for layer in all_layers(document) for x in layer["outputs"])
    return {entry["name"]: entry for entry in (*given, *document["constants"], *made)}


def readers(document: dict[str, Any]) -> Counter[str]:
    counts = Counter(name for block in blocks_of(document) for name in block["outputs"])
    for layer in all_layers(document):
        counts.update([*layer["inputs"], *layer.get("weights", {}).values()])
    return counts


def find_sites(graph: Graph) -> list[Site]:
    types, counts = tensor_types(graph.document), readers(graph.document)
    names = (entry["name"] for entry in graph.document["constants"])
    constants = dict(zip(names, graph.constants, strict=True))
    outermost = {layer["name"] for layer in graph.document["layers"]}
    by_result: dict[str, Site] = {}
    seen: Counter[int] = Counter()
    for layer in all_layers(graph.document):
        if layer["name"].startswith(CORRECTION):
            continue
        if layer["kind"] in _PRODUCTS and layer["outputs"][0]["dtype"] in FLOATS:
            site = by_result[layer["outputs"][0]["name"]] = _site(layer, constants)
            mark = 0 if site.weights is None else zlib.crc32(site.weights.flat[:1024].tobytes())
            site.key = f"{mark:08x}.{seen[mark]}"
            site.is_nested = layer["name"] not in outermost
            seen[mark] += 1
        elif layer["kind"] == "elementwise" and layer["attrs"]["operation"] == "sum":
            a, b = layer["inputs"]
            if types[a]["shape"] != types[b]["shape"] or constants.keys() & {a, b}:
                continue
            for slot, name in enumerate((a, b)):
                if name in by_result and counts[name] == 1 and not by_result[name].is_matrix:
                    by_result[name].residual = layer, 1 - slot
                    break
    return list(by_result.values())


def by_place(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Every layer, by a key that outlasts its operator's name, such as `pooling 2`."""
    counts = defaultdict[str, Iterator[int]](itertools.count)
    return {f"{x['kind']} {next(counts[x['kind']])}": x for x in all_layers(document)}


def _site(layer: dict[str, Any], constants: dict[str, np.ndarray]) -> Site:
    if layer["kind"] != "matrix_multiply":
        kernel = constants.get(layer.get("weights", {}).get("kernel"))
        return Site("", layer, weights=kernel)
    operations = layer["attrs"]["op0"], layer["attrs"]["op1"]
    for slot in () if "vector" in operations else (0, 1):
        weights = constants.get(layer["inputs"][1 - slot])
        if weights is not None and weights.ndim >= 2 and math.prod(weights.shape[:-2]) == 1:
            # Untransposed, the left operand is summed along its last axis, and the right is not.
            summed = [-1 if (operations[i] == "none") == (i == 0) else -2 for i in (0, 1)]
            matrix = weights.reshape(weights.shape[-2:])
            return Site("", layer, slot, matrix, -1 - summed[1 - slot], summed[slot])
    return Site("", layer)


def objection(site: Site, precision: str) -> str:
    """Why TensorRT would have no quicker kernel for this layer, if so."""
    if site.weights is None:
        return "neither operand is a matrix or kernel of float weights"
    if site.is_matrix:
        outputs, inputs = site.rows.shape
        if min(outputs, inputs) < _TILE:
            return f"it has fewer than {_TILE} inputs or outputs"
        if precision == "int4" and not block_size(inputs):
            return f"its {inputs} inputs are not several whole blocks of {BLOCKS[-1]}"
        if precision == "int4" and site.is_nested:
            return "inside a branch or a loop, TensorRT would expand int4 weights first"
        return ""
    if precision == "int4":
        return "int4 is for matrix products"
    if site.layer["kind"] == "deconvolution":
        return f"TensorRT-RTX has no {precision} kernel for a transposed convolution"
    groups = site.layer["attrs"]["groups"]
    first, second = site.weights.shape[:2]
    if precision == "fp8":
        if first // groups % _TILE or second % _TILE:
            return f"its channels are no multiple of {_TILE}"
        if site.weights[0, 0].size > 32:
            return "its window is too large for fp8"
    return ""
