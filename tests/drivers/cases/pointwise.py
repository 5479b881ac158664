"""Layers that work element by element."""

import itertools

import numpy as np

from tests.drivers.cases.registry import case
from tests.drivers.onnx_parser import reference
from tvm_tensorrt.ir.graph import DTYPES, numpy_dtype


@case(
    ("relu", "Relu", {}),
    ("sigmoid", "Sigmoid", {}),
    ("tanh", "Tanh", {}),
    ("leaky_relu", "LeakyRelu", {"alpha": 0.3}),
    ("elu", "Elu", {"alpha": 0.3}),
    ("selu", "Selu", {"alpha": 0.3, "gamma": 0.8}),
    ("softsign", "Softsign", {}),
    ("hard_sigmoid", "HardSigmoid", {"alpha": 0.3, "beta": 0.8}),
    ("thresholded_relu", "ThresholdedRelu", {"alpha": 0.3}),
    ("gelu_erf", "Gelu", {}),
    ("gelu_tanh", "Gelu", {"approximate": b"tanh"}),
    ("softplus", lambda x: 0.3 * np.log1p(np.exp(0.8 * x)), {}),
    ("clip", lambda x: x.clip(0.3, 0.8), {}),
    ("scaled_tanh", lambda x: 0.3 * np.tanh(0.8 * x), {}),
)
def activation(c, kind, operator, attributes):
    x = 3 * c.random(4, 9)
    y = operator(x) if callable(operator) else reference(operator, x, **attributes)
    return c.apply("activation", [x], y, type=kind, alpha=0.3, beta=0.8)


@case(
    *("exp", "log", "sqrt", "recip", "abs", "neg", "sin", "cos", "tan", "sinh", "cosh", "asin"),
    *("acos", "atan", "asinh", "acosh", "atanh", "ceil", "floor", "erf", "not", "sign", "round"),
    *("isinf", "isnan"),
)
def unary(c, operation):
    x = np.array([-2.5, -0.5, -1e-6, 0, 0.3, 0.5, 1.5, 3.7, 9, np.inf, np.nan], np.float32)
    x = x > 0 if operation == "not" else x if operation.startswith("is") else x[:-2]
    operator = {"recip": "Reciprocal", "isinf": "IsInf", "isnan": "IsNaN"}.get(operation)
    y = reference(operator or operation.title(), x)
    return c.apply("unary", [x], y, operation=operation)


_BINARY = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "sub": np.subtract,
    "div": lambda a, b: (a / b).astype(a.dtype),
    "pow": np.power,
    "floor_div": np.floor_divide,
    "equal": np.equal,
    "greater": np.greater,
    "less": np.less,
}
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


@case(*itertools.product(_BINARY, ["float32", "int64"]), *itertools.product(_LOGIC, ["bool"]))
def elementwise(c, operation, dtype):
    a = np.array([[-7], [0], [2], [7]], dtype)
    b = np.array([[2, 3, 0 if operation in (*_LOGIC, "pow") else -2]], dtype)
    return c.apply("elementwise", [a, b], (_BINARY | _LOGIC)[operation](a, b), operation=operation)


@case(*DTYPES)
def cast(c, dtype):
    x = np.array([0, 1.7, 100.3], np.float32)
    return c.apply("cast", [x], x.astype(numpy_dtype(dtype)))


@case("float16", "bfloat16", "int32", "int64", "bool")
def constant(c, dtype):
    x, values = np.array([[0, 3, 0], [2, 0, 1]]).astype(numpy_dtype(dtype))
    expected = np.concatenate([values, x])
    return c.apply("concatenation", [c.constant(values), x], expected, axis=0)


@case()
def scalars_and_an_unused_input(c):
    c.given(c.random(3))
    x = np.array(1.5, np.float32)
    return c.apply("elementwise", [c.constant(2, "float32"), x], 2 - x, operation="sub")


@case()
def identity(c):
    x = c.random(2, 3)
    return c.apply("identity", [x], x)


@case("tensor", "channel")
def quantize(c, scope):
    x = np.array([[0.25, 0.75, -1.25], [900, -900, 3.1]], np.float32)
    scale, attrs = (0.5, {}) if scope == "tensor" else ([0.5, 0.25, 2], {"axis": 1})
    scale = np.array(scale, np.float32)
    q = c.layer("quantize", [c.given(x), c.constant(scale)], x.shape, "int8", **attrs)
    y = np.clip(np.rint(x / scale), -128, 127) * scale
    return c.apply("dequantize", [q, c.constant(scale)], y, **attrs)


@case()
def parametric_relu(c):
    x, slope = c.random(2, 3, 4), c.random(1, 3, 1)
    return c.apply("parametric_relu", [x, c.constant(slope)], reference("PRelu", x, slope))


@case()
def select(c):
    operands = [c.random(3, 1) > 0, c.random(3, 4), c.random(1, 4)]
    return c.apply("select", operands, np.where(*operands))
