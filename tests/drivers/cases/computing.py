"""Layers that combine elements."""

import itertools

import numpy as np

from tests.drivers.cases.registry import case
from tests.drivers.onnx_parser import reference
from tvm_tensorrt.ir.graph import DTYPES, numpy_dtype


@case(
    *itertools.product(["convolution", "deconvolution"], ["2d", "3d", "depthwise", "kernel input"]),
    ("convolution", "bfloat16"),
    ("deconvolution", "float16"),
)
def window(c, kind, form):
    rank, groups = 3 if form == "3d" else 2, 4 if form == "depthwise" else 2
    forward, dtype = kind == "convolution", numpy_dtype(form if form in DTYPES else "float32")
    channels = (8, 4 // groups) if forward else (4, 8 // groups)
    shapes = [(2, 4, 7, 6, 5)[: rank + 2], (*channels, 3, 2, 2)[: rank + 2], (8,)]
    x, kernel, bias = (c.rng.integers(-2, 3, shape).astype(np.float32) for shape in shapes)
    stride, dilation = [2, 1, 2][:rank], [1, 2 if forward else 1, 1][:rank]
    pre, post = [1, 0, 1][:rank], [0, 2, 1][:rank]
    onnx = {"strides": stride, "dilations": dilation, "pads": pre + post, "group": groups}
    y = reference("Conv" if forward else "ConvTranspose", x, kernel, bias, **onnx)
    x, kernel, bias, y = (array.astype(dtype) for array in (x, kernel, bias, y))
    operands, weights = [x], {"kernel": kernel, "bias": bias}
    if form == "kernel input":
        operands.append(weights.pop("kernel"))
    attrs = {"stride": stride, "dilation": dilation, "pre_padding": pre, "post_padding": post}
    return c.apply(kind, operands, y, weights=weights, groups=groups, **attrs)


@case(*itertools.product(["max", "average"], ["2d", "3d"], ["excluding", "counting"]))
def pooling(c, kind, form, padding):
    rank = int(form[0])
    x = c.random(*(2, 3, 7, 6, 5)[: rank + 2]) - 1
    size, stride, pre, post = (v[:rank] for v in ([3, 2, 2], [2, 1, 2], [2, 0, 1], [0, 1, 1]))
    onnx = {"count_include_pad": int(padding == "counting")} if kind == "average" else {}
    y = reference(
        f"{kind.title()}Pool", x, kernel_shape=size, strides=stride, pads=pre + post, **onnx
    )
    attrs = {"window": size, "stride": stride, "pre_padding": pre, "post_padding": post}
    excludes = padding == "excluding"
    return c.apply("pooling", [x], y, type=kind, average_count_excludes_padding=excludes, **attrs)


@case()
def lrn(c):
    x = c.random(2, 5, 3, 2)
    y = reference("LRN", x, size=3, alpha=0.6, beta=0.7, bias=2.0)
    return c.apply("lrn", [x], y, window_size=3, alpha=0.6, beta=0.7, k=2)


@case(*itertools.product([False, True], repeat=2))
def cumulative(c, exclusive, reverse):
    x = c.random(2, 4, 3)
    y = reference("CumSum", x, 1, exclusive=int(exclusive), reverse=int(reverse))
    attrs = {"operation": "sum", "exclusive": exclusive, "reverse": reverse}
    return c.apply("cumulative", [x, c.constant(1, "int32")], y, **attrs)


@case()
def einsum(c):
    a, b = c.random(2, 3, 4), c.random(4, 2, 5)
    y = (a @ b.transpose(1, 0, 2)).transpose(2, 0, 1)
    return c.apply("einsum", [a, b], y, equation="bij,jbk->kbi")


@case(*itertools.product(["none", "transpose"], ["none", "transpose"], ["dense", "batched"]))
def matrix_multiply(c, op0, op1, form):
    a, b = c.random(2, 1, 3, 4), c.random(1, 1 if form == "dense" else 3, 4, 5)
    operands = [x.mT if op == "transpose" else x for x, op in ((a, op0), (b, op1))]
    return c.apply("matrix_multiply", operands, a @ b, op0=op0, op1=op1)


@case(("layer", 1), ("instance", 1), ("group", 2))
def normalization(c, form, groups):
    x = c.random(2, 6, 3, 6) + 4
    scale, bias = c.random(6), c.random(6)
    onnx = {"num_groups": groups} if form == "group" else {}
    y = reference(f"{form.title()}Normalization", x, scale, bias, epsilon=0.01, **onnx)
    shape, axes = ((1, 1, 1, 6), [3]) if form == "layer" else ((1, 6, 1, 1), [2, 3])
    operands = [x, c.constant(scale.reshape(shape)), c.constant(bias.reshape(shape))]
    return c.apply("normalization", operands, y, axes=axes, epsilon=0.01, groups=groups)


@case(("sum", True), ("prod", False), ("max", True), ("min", False), ("avg", False))
def reduce(c, operation, keep):
    x = c.random(2, 3, 4)
    y = getattr(x, operation.replace("avg", "mean"))((0, 2), keepdims=keep)
    return c.apply("reduce", [x], y, operation=operation, axes=[0, 2], keep_dims=keep)


@case(
    ("nearest", "asymmetric", "floor", "scales"),
    ("nearest", "asymmetric", "ceil", "shape"),
    ("nearest", "half_pixel", "half_up", "input"),
    ("nearest", "align_corners", "half_down", "shape"),
    ("linear", "half_pixel", "floor", "input"),
    ("linear", "pytorch_half_pixel", "floor", "shape"),
    ("cubic", "half_pixel", "floor", "scales"),
)
def resize(c, mode, transformation, rounding, source):
    x, upper = c.random(1, 2, 4, 3), transformation.startswith("pytorch")
    shape = [1, 2, 2, 6] if source == "scales" else [1, 2, 1 if upper else 2, 5]
    onnx = {"mode": mode, "coordinate_transformation_mode": transformation, "cubic_coeff_a": -0.5}
    onnx["nearest_mode"] = rounding.replace("half_up", "half_ceil").replace("down", "floor")
    onnx["nearest_mode"] = onnx["nearest_mode"].replace("half", "round_prefer")
    y = reference("Resize", x, None, None, shape, exclude_outside=int(mode == "cubic"), **onnx)
    size = {"scales": {"scales": [1, 1, 0.5, 2]}, "shape": {"shape": shape}, "input": {}}[source]
    return c.apply(
        "resize",
        [x] if size else [x, c.constant(shape)],
        y,
        mode=mode,
        coordinate_transformation=transformation.removeprefix("pytorch_"),
        nearest_rounding=rounding,
        selector_for_single_pixel="upper" if upper else "formula",
        cubic_coeff=-0.5,
        exclude_outside=mode == "cubic",
        **size,
    )


@case()
def softmax(c):
    x = 50 * c.random(2, 3, 4)
    return c.apply("softmax", [x], reference("Softmax", x, axis=1), axis=1)


@case("max", "min")
def topk(c, operation):
    x = c.random(2, 6, 3)
    order = x.argsort(1)[:, :: -1 if operation == "max" else 1][:, :2].astype(np.int32)
    values = np.take_along_axis(x, order, 1)
    return c.apply("topk", [x], values, operation=operation, k=2, axis=1), order
