"""Runs a function of layers with and without fusion, on real builds in the simulator."""

import os
from unittest import mock

import numpy as np
import tvm_ffi

from tvm_tensorrt import runtime
from tvm_tensorrt.compiler import emit
from tvm_tensorrt.compiler.layers.tensor import attribute
from tvm_tensorrt.compiler.lowerings import convolution, registry
from tvm_tensorrt.compiler.options import Options
from tvm_tensorrt.compiler.region_spec import RegionSpec
from tvm_tensorrt.ir import sizes
from tvm_tensorrt.ir.graph import numpy_dtype
from tvm_tensorrt.ir.program import Operator, Program, Value
from tvm_tensorrt.layers import Tensor, constant

N = sizes.symbol("n")
_SIZES = {"n": 3}
_TOLERANCES = {"float32": 1e-5, "float16": 4e-3}


def noise(*shape, seed=1):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def weight(*shape, dtype="float32", seed=1):
    return constant(noise(*shape, seed=seed), dtype)


def named(x, origin, precise=False):
    attribute([x], origin, precise)
    return x


def conv(x, channels=4, layout=None, groups=1, kernel=None, transposed=False, padding=1):
    """A convolution with a window of 3, channels first unless `layout` says otherwise."""
    space = "DHW"[5 - x.rank :]
    layout = layout or "NC" + space
    own = x.shape[layout.index("C")]
    ends = (own, channels // groups) if transposed else (channels, own // groups)
    kernel = kernel or weight(*ends, *[3] * len(space), dtype=x.dtype) * 0.25
    common = {
        "strides": [1], "padding": [padding], "dilation": [1], "groups": groups,
        "data_layout": layout, "out_layout": "", "out_dtype": None,
    }  # fmt: skip
    if transposed:
        return convolution.transposed_convolution(
            x, kernel, output_padding=[0], kernel_layout="IO" + space, **common
        )
    return convolution.convolution(x, kernel, kernel_layout="OI" + space, **common)


def _as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def graph_of(model, shapes, dtype="float32", fused=True, **options):
    count = len(_as_list(model(*(Tensor(dtype, tuple(shape)) for shape in shapes))))
    inputs = [Value(f"x{i}", dtype, tuple(shape)) for i, shape in enumerate(shapes)]
    outputs = [Value(f"y{i}", None, None) for i in range(count)]
    program = Program(inputs, [Operator("m", "model", "model", inputs, outputs)], outputs)
    with (
        mock.patch.dict(registry.LOWERINGS, model=registry.Lowering(model, False, {})),
        mock.patch.object(emit.rewrites, "fuse", emit.rewrites.fuse if fused else lambda xs, _: xs),
    ):
        return emit.region_graph("region", program, RegionSpec(Options(**options)))


def run(graph, arrays):
    with mock.patch.dict(os.environ, TVM_TENSORRT_SIMULATE="1"):
        module = runtime.create_module(graph)
        layers = graph.document["layers"]
        types = {y["name"]: y["dtype"] for layer in layers for y in layer["outputs"]}
        shapes = module["output_shapes"]([array.shape for array in arrays])
        results = [
            np.empty(tuple(shape), numpy_dtype(types[name]))
            for name, shape in zip(graph.document["outputs"], shapes, strict=True)
        ]
        module[graph.name](*map(tvm_ffi.from_dlpack, [*arrays, *results]))
    return results


def describe(layer):
    """A layer's operation or type where it has one, else its kind."""
    attrs = layer["attrs"]
    if layer["kind"] == "shuffle":
        return "transpose" if "first_transpose" in attrs else "reshape"
    if layer["kind"] in ("elementwise", "unary", "activation"):
        return attrs.get("operation") or attrs["type"]
    return layer["kind"]


def kinds(graph):
    return [describe(layer) for layer in graph.document["layers"]]


def check(model, *shapes, dtype="float32", tolerance=None, **options):
    """Asserts that fusion keeps the model's values, and returns the fused graph."""
    arrays = [
        noise(*sizes.at(shape, _SIZES), seed=7 + i).astype(dtype) for i, shape in enumerate(shapes)
    ]
    fused = graph_of(model, shapes, dtype, **options)
    expected = run(graph_of(model, shapes, dtype, fused=False), arrays)
    for actual, wanted in zip(run(fused, arrays), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        actual, wanted = actual.astype("float64"), wanted.astype("float64")
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        limit = scale * (tolerance or _TOLERANCES[dtype])
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=limit)
    return fused


def fuses(model, *shapes, **options):
    """The fused layers as one string, having checked the values."""
    return " ".join(kinds(check(model, *shapes, **options)))
