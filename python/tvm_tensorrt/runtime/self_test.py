"""Builds, loads and runs a tiny engine, for `tvm-tensorrt doctor`. Exits with 1 and the cause."""

import sys
from typing import Any

import numpy as np

from ..ir.graph import FORMAT, VERSION, Graph
from .arrays import Region
from .modules import create_module


def tiny_graph(**options: Any) -> Graph:
    """The square of a 2 x 2 matrix."""
    matrix = {"dtype": "float32", "shape": [2, 2]}
    layer = {"kind": "matrix_multiply", "name": "square", "inputs": ["x", "x"]}
    attrs = {"op0": "none", "op1": "none"}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": "self_test",
        "options": {"fp16": True, **options},  # TensorRT-RTX has no fp32 product for sm_75.
        "inputs": [{"name": "x", **matrix}],
        "constants": [],
        "layers": [{**layer, "attrs": attrs, "outputs": [{"name": "y", **matrix}]}],
        "outputs": ["y"],
    }
    return Graph(document, [])


def check(module: Any) -> None:
    """Runs a module of `tiny_graph`."""
    x = np.array([[1, 2], [3, 4]], np.float32)
    y = Region(module)(x)
    if not np.array_equal(y, x @ x):
        raise RuntimeError(f"the engine gives {y.tolist()} for {(x @ x).tolist()}")


if __name__ == "__main__":
    try:
        check(create_module(tiny_graph()))
    except (RuntimeError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
