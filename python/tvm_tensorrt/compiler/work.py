"""Counts the arithmetic and the weights of layers."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, replace

from ..ir import sizes
from ..ir.graph import Graph
from ..ir.layer_schema import DTYPES
from ..ir.sizes import Size
from ..ir.tensor import Tensor
from ..ir.work import Counts, Work
from .layers.tensor import Layer, walk, walk_nested

_USUAL = 256


@functools.lru_cache(maxsize=4096)
def usual(size: Size) -> int:
    """A size with a usual length in the place of each symbol, to compare the costs of two forms."""
    return max(sizes.at([size], dict.fromkeys(sizes.symbols([size]), _USUAL))[0], 0)


def elements(shape: Iterable[Size]) -> int:
    return usual(sizes.product(shape))


def multiply_adds(layer: Layer) -> Size:
    """Those of a convolution or a product, and 0 for any other layer."""
    x, result = layer.inputs[0], layer.outputs[0]
    if layer.kind == "matrix_multiply":
        return sizes.product(result.shape) * x.shape[-1 - (layer.attrs["op0"] == "transpose")]
    if layer.kind == "attention":
        return 2 * sizes.product(result.shape) * layer.inputs[1].shape[2]
    if layer.kind in ("convolution", "deconvolution"):
        kernel = layer.weights.get("kernel") or layer.inputs[1]
        return sizes.product(
            (result if layer.kind == "convolution" else x).shape + kernel.shape[1:]
        )
    if layer.kind == "einsum" and len(layer.inputs) > 1:
        letters = filter(str.isalpha, layer.attrs["equation"])
        pairs = zip(letters, (size for x in layer.inputs for size in x.shape), strict=False)
        return sizes.product(dict(pairs).values())
    return 0


def _operations(outputs: list[Tensor], values: Mapping[str, int]) -> int:
    """Two for each multiply-add. A loop whose length depends on data counts as one step."""
    total = 0
    for layer in walk(outputs):
        count = 2 * multiply_adds(layer)
        if layer.blocks:
            steps = layer.inputs[0].data.item() if layer.kind == "scan" else 1
            count = steps * max(_operations(block.outputs, values) for block in layer.blocks)
        if not isinstance(count, int):
            (count,) = sizes.at([count], defaultdict(lambda: 1, values))
        total += count
    return total


def count(outputs: list[Tensor], values: Mapping[str, int]) -> Counts:
    """The work behind ``outputs``, where the symbols have these values."""
    layers = list(walk_nested(outputs))
    read = (x for layer in layers for x in (*layer.inputs, *layer.weights.values()))
    stored = {x.data.ctypes.data: x for x in read if x and x.is_constant}
    weights = _bytes((x.dtype, x.shape) for x in stored.values())
    return Counts(_operations(outputs, values), weights, len(layers))


def _bytes(types: Iterable[tuple[str, Iterable[Size]]]) -> int:
    counts = ((dtype, elements(shape)) for dtype, shape in types)
    return sum(count * DTYPES[dtype].bits // 8 for dtype, count in counts if count > 1)


def with_work(graph: Graph, before: Counts, after: Counts, values: Mapping[str, int]) -> Graph:
    """The counts are from before and after the rewrites. Calibration may have followed those."""
    saved = Counts(*(a - b for a, b in zip(astuple(before), astuple(after), strict=True)))
    weights = _bytes((entry["dtype"], entry["shape"]) for entry in graph.document["constants"])
    may_round = any(map(graph.document["options"].get, ("tf32", "fp16", "bf16")))
    work = Work(after.operations, weights, after.layers, saved, dict(values), may_round)
    return replace(graph, work=work)
