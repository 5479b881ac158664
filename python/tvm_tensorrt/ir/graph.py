"""The layer graph: what the compiler hands to the runtime. See docs/internals/formats.md."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from .work import Work

FORMAT = "tvm-tensorrt"
VERSION = 4
LARGEST_K = 3840  # the most values that TensorRT selects in one layer
MAX_RANK = 8

FLOATS = ("float32", "float16", "bfloat16")
# Those that operators compute in. The schema's others hold only quantized values.
DTYPES = (*FLOATS, "int64", "int32", "int8", "uint8", "bool")


def numpy_dtype(name: str) -> np.dtype:
    """NumPy's type for a dtype's name, bfloat16 included."""
    return np.dtype(getattr(ml_dtypes, name, name))


def all_layers(block: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The layers of a document or a block, each followed by those in its own blocks."""
    for layer in block["layers"]:
        yield layer
        for inner in layer.get("blocks", ()):
            yield from all_layers(inner)


@dataclass(frozen=True)
class Product:
    """A convolution or a matrix product, and what TensorRT is asked to compute it in."""

    name: str  # of its node in the model
    kind: str
    layer: str
    precision: str  # int8 or fp8, or else the type of its floats
    weights: str = ""  # their type, where they alone are quantized
    fallback: str = ""  # why it runs in floats though it is quantized
    region: str = ""

    @property
    def runs_in(self) -> str:
        return self.precision + f" with {self.weights} weights" * bool(self.weights)


@dataclass(frozen=True)
class Graph:
    """One region: its JSON document, and an array for each entry of ``document["constants"]``.

    A constant of int4, float4_e2m1fn or float8_e4m3fn may be given as its flat uint8 bytes, already
    packed, and is then shared as it is.
    """

    document: dict[str, Any]
    constants: list[np.ndarray]
    products: list[Product] = field(default_factory=list)  # as they are before mixed precision
    nodes: dict[str, str] = field(default_factory=dict)  # the model's name for each layer
    work: Work = field(default_factory=Work)

    @property
    def name(self) -> str:
        return self.document["name"]

    @property
    def inputs(self) -> list[dict[str, Any]]:
        """Those that a caller gives, which the hidden key is not."""
        key = self.document.get("draws", {}).get("key")
        return [entry for entry in self.document["inputs"] if entry["name"] != key]

    @property
    def outputs(self) -> list[str]:
        """Those that a caller gets, which the next key and the fault are not."""
        document = self.document
        hidden = document.get("draws", {}).get("next_key"), document.get("checks", {}).get("fault")
        return [name for name in document["outputs"] if name not in hidden]

    def to_json(self) -> str:
        return json.dumps(self.document, separators=(",", ":"), allow_nan=False)
