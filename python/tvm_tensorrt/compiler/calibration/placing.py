"""Puts quantize and dequantize layers into a graph, as its recipes say."""

import copy
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from ...errors import Error
from ...ir.graph import Graph, all_layers, numpy_dtype
from ...ir.program import Names
from . import formats
from .sites import Site, blocks_of, by_place, find_sites, readers, tensor_types


class Recipe(TypedDict, total=False):
    """What to do to one site."""

    precision: str  # int8, fp8, int4, or fp32 for a layer that would overflow in fp16
    range: float  # the largest magnitude of its input, after smoothing
    residual: float  # the same for what is added to its result
    smoothing: list[int]  # see `gains`
    shift: list[float]  # is added to a convolution's bias


Recipes = Mapping[str, Recipe]  # by the key of a site, or by a layer's place
FP32: Recipe = {"precision": "fp32"}


def gains(smoothing: Any) -> np.ndarray:
    """What each input channel is multiplied by, and its weights divided by. Exact in bfloat16."""
    powers = np.exp2(np.asarray(smoothing) / 4)
    return powers.astype(numpy_dtype("bfloat16")).astype("float32")


def quantized(graph: Graph, recipes: Recipes) -> Graph:
    if not recipes:
        return graph
    graph = Graph(copy.deepcopy(graph.document), graph.constants)
    sites = {site.key: site for site in find_sites(graph)}
    layers = by_place(graph.document) | {key: site.layer for key, site in sites.items()}
    if recipes.keys() - layers.keys():
        raise Error(f"region {graph.name} has changed since it was calibrated: partition again")
    editor = _Editor(graph)
    for key in (key for key, recipe in recipes.items() if recipe == FP32):
        layers[key]["precise"] = True
    for key, site in sites.items():
        if recipes.get(key, FP32) != FP32:
            editor.apply(site, recipes[key])
    return editor.finished()


class _Editor:
    def __init__(self, graph: Graph) -> None:
        self._document = graph.document
        self._types = tensor_types(graph.document)
        self._names = Names([*self._types, *(x["name"] for x in all_layers(graph.document))])
        declared = (entry["name"] for entry in graph.document["constants"])
        self._arrays = dict(zip(declared, graph.constants, strict=True))
        blocks = enumerate(blocks_of(graph.document))
        self._blocks = {x["name"]: number for number, block in blocks for x in block["layers"]}
        self._before: dict[str, list[dict[str, Any]]] = {}  # new layers, by their reader's name
        self._layers: dict[tuple, dict[str, Any]] = {}  # by what they compute
        self._made: dict[tuple, str] = {}  # new constants

    def apply(self, site: Site, recipe: Recipe) -> None:
        layer, precision = site.layer, recipe["precision"]
        x, smoothing = layer["inputs"][site.slot], tuple(recipe.get("smoothing", ()))
        weights = self._weights(site, precision, smoothing)
        if smoothing:
            factors = gains(smoothing).reshape(-1, *[1] * (-1 - site.channels))
            operand = self._constant(f"{x}_gains", factors.astype(self._dtype(x)))
            x = self._add(layer, "elementwise", [x, operand], operation="prod")
        if "range" in recipe:
            x = self._narrowed(layer, x, recipe["range"], precision)
        layer["inputs"] = [x, weights] if site.slot == 0 else [weights, x]
        layer.get("weights", {}).pop("kernel", None)
        if "shift" in recipe:
            own = self._arrays.get(layer["weights"].get("bias"), 0)
            bias = np.array(recipe["shift"], "f4") + own
            layer["weights"]["bias"] = self._constant("bias", bias.astype(self._dtype(x)))
        if site.residual and "residual" in recipe:
            add, slot = site.residual
            add["inputs"][slot] = self._narrowed(
                add, add["inputs"][slot], recipe["residual"], precision
            )

    def finished(self) -> Graph:
        for block in blocks_of(self._document):
            block["layers"] = self._in_order(block["layers"])
        used = readers(self._document)
        kept = {name: array for name, array in self._arrays.items() if name in used}
        self._document["constants"] = [self._types[name] for name in kept]
        return Graph(self._document, list(kept.values()))

    def _in_order(self, layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Each new layer stands once, before its first reader."""
        ordered = {}
        for layer in layers:
            for one in (*self._before.get(layer["name"], ()), layer):
                ordered[one["name"]] = one
        return list(ordered.values())

    def _narrowed(self, reader: dict[str, Any], x: str, largest: float, precision: str) -> str:
        dtype = self._types[x]["dtype"]
        value = formats.as_scale(largest / formats.LARGEST[precision], precision, dtype)
        scale = self._constant(f"{x}_scale", value)
        steps = self._add(reader, "quantize", [x, scale], formats.DTYPES[precision])
        return self._add(reader, "dequantize", [steps, scale], dtype)

    def _weights(self, site: Site, precision: str, smoothing: tuple[int, ...]) -> str:
        layer, weights = site.layer, site.weights
        assert weights is not None
        name = layer["inputs"][1 - site.slot] if site.is_matrix else layer["weights"]["kernel"]
        dtype, rank = self._types[name]["dtype"], len(layer["outputs"][0]["shape"])
        key = (name, site.axis, smoothing)
        if (*key, "values") not in self._made:
            if smoothing:
                weights = weights / np.expand_dims(gains(smoothing), site.axis)
            values, scale = formats.quantize(weights, site.axis, precision, dtype)
            self._constant(f"{name}_{precision}", values, (*key, "values"))
            self._constant(f"{name}_scale", scale, (*key, "scale"))
        operands = [self._made[(*key, part)] for part in ("values", "scale")]
        axis = 1 - site.axis if precision == "int4" else site.axis
        result = self._add(layer, "dequantize", operands, dtype, axis=axis)
        if site.is_matrix and rank > 2:
            shape = [*[1] * (rank - 2), *weights.shape]
            result = self._add(layer, "shuffle", [result], reshape=shape)
        return result

    def _dtype(self, name: str) -> np.dtype:
        return numpy_dtype(self._types[name]["dtype"])

    def _declare(self, hint: str, dtype: str, shape: Any) -> str:
        name = self._names.fresh(hint[-120:])
        self._types[name] = {"name": name, "dtype": dtype, "shape": list(shape)}
        return name

    def _constant(self, hint: str, array: np.ndarray, key: tuple = ()) -> str:
        key = key or (array.dtype.name, array.shape, array.tobytes())
        if key not in self._made:
            self._made[key] = self._declare(hint, array.dtype.name, array.shape)
            self._arrays[self._made[key]] = array
        return self._made[key]

    def _add(
        self, reader: dict[str, Any], kind: str, inputs: list[str], dtype: str = "", **attrs: Any
    ) -> str:
        """Readers of one tensor share its layers, and so TensorRT can merge those readers."""
        key = (self._blocks[reader["name"]], kind, *inputs, repr(attrs))
        if key not in self._layers:
            first = self._types[inputs[0]]
            shape = attrs.get("reshape", first["shape"])
            result = self._declare(f"t{len(self._types)}", dtype or first["dtype"], shape)
            self._layers[key] = {
                "kind": kind,
                "name": self._names.fresh(reader["name"]),
                "inputs": inputs,
                "attrs": attrs,
                "outputs": [self._types[result]],
            }
        self._before.setdefault(reader["name"], []).append(self._layers[key])
        return self._layers[key]["outputs"][0]["name"]
