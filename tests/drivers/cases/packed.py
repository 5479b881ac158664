"""Quantized values of 4 bits, and floats of 8."""

import ml_dtypes
import numpy as np

from tests.drivers.cases.registry import case
from tvm_tensorrt.ir.graph import numpy_dtype


@case(("int4", 64), ("float4_e2m1fn", 16), ("float8_e4m3fn", 0))
def packed_weights(c, dtype, block):
    """A product with weights that have a scale for each block, or else one for all."""
    weights = np.clip(3 * c.random(128, 32), -6, 6).astype(numpy_dtype(dtype))
    scale = np.float32(2) ** c.rng.integers(-6, -3, (128 // block, 32) if block else ())
    scale = np.asarray(scale, np.float32)
    operands = [c.constant(weights), c.constant(scale)]
    wide = c.layer("dequantize", operands, weights.shape, "float32", **{"axis": 0} if block else {})
    x = np.rint(c.random(4, 128))
    expected = x @ (weights.astype(np.float32) * (scale.repeat(block, 0) if block else scale))
    return c.apply("matrix_multiply", [x, wide], expected, op0="none", op1="none")


@case()
def fp8_tensors(c):
    x, scale = np.float32([[-1000, -3.1, 0, 0.53], [1.0625, 17, 223, 1000]]), np.float32(0.5)
    steps = c.layer("quantize", [c.given(x), c.constant(scale)], x.shape, "float8_e4m3fn")
    expected = np.clip(x / scale, -448, 448).astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
    return c.apply("dequantize", [steps, c.constant(scale)], expected * scale)
