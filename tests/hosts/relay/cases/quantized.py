"""Scales are powers of two, or far from any tie, so that a GPU rounds as TVM does."""

import ml_dtypes
import numpy as np
from tvm import relay
from tvm.relay import nn, qnn

from tests.harness import N, T, ints
from tvm_tensorrt.hosts.relay import operators
from tvm_tensorrt.ir.packed import PackedArray

from .base import case, weight

ZERO = relay.const(0)


def scale(value):
    return relay.const(np.float32(value))


def byte_weight(*shape, dtype="int8"):
    limits = np.iinfo(dtype)
    return weight(*shape, dtype=dtype, low=limits.min, high=limits.max + 1)


def octets(*shape):
    return ints(*shape, dtype="uint8", low=0, high=256)


def call(name, x, step, zero=0, dtype="float32", axis=0, block=0, packed="", shape=()):
    attrs = {"axis": axis, "dtype": dtype, "block": block, "packed": packed, "shape": list(shape)}
    return operators.call(f"tensorrt.{name}", x, scale(step), relay.const(zero), **attrs)


def packed_weight(dtype, step, block=0):
    values = T(32, 128, low=-6, high=6).array().astype(getattr(ml_dtypes, dtype))
    codes = relay.const(PackedArray.pack(values).bytes)
    return call("dequantize", codes, step, axis=1, block=block, packed=dtype, shape=values.shape)


def int8_convolution(x, zero):
    x = call("dequantize", call("quantize", x, 2**-6, zero, "int8"), 2**-6, zero)
    kernel = call("dequantize", byte_weight(32, 32, 3, 3), 2.0 ** -(np.arange(32) % 3 + 9))
    return nn.relu(nn.conv2d(x, kernel, padding=1))


def conv2d(x, kernel, zeros, channels, **attrs):
    zeros = map(relay.const, zeros)
    return qnn.conv2d(x, kernel, *zeros, scale(1), scale(1), (3, 3), channels, **attrs)


def dense(x, kernel, zeros):
    units = int(kernel.data.shape[0])
    return qnn.dense(x, kernel, *map(relay.const, zeros), scale(1), scale(1), units)


def requantize(x, step, zero=0, **attrs):
    return qnn.requantize(x, scale(step), relay.const(zero), scale(1), relay.const(100), **attrs)


NHWC = {"data_layout": "NHWC", "kernel_layout": "HWIO"}
BLOCKS = 2.0 ** -(np.arange(64).reshape(32, 2) % 3 + 3)

CASES = {
    "int8": case(lambda x: [int8_convolution(x, zero) for zero in (0, -20)], T(N, 32, 6, 6)),
    "fp8": case(
        lambda x: nn.dense(call("round_to_fp8", x, 2**-7), packed_weight("float8_e4m3fn", 2**-4)),
        T(N, 128, low=-4, high=4),
    ),
    "int4": case(lambda x: nn.dense(x, packed_weight("int4", BLOCKS, 64)), T(N, 128)),
    "qnn.conv2d": case(
        lambda x: [
            conv2d(x, byte_weight(4, 6, 3, 3, dtype="uint8"), (7, 120), 4, padding=1),
            conv2d(x, byte_weight(6, 1, 3, 3, dtype="uint8"), (7, 120), 6, groups=6, padding=1),
            conv2d(x, byte_weight(3, 3, 6, 4), (130, 0), 4, strides=(2, 2), padding=1, **NHWC),
        ],
        octets(2, 6, 6, 6),
    ),
    "qnn.dense": case(
        lambda x, y: [
            dense(x, byte_weight(3, 3000), (255, 0)),
            qnn.batch_matmul(y, y, relay.const(3), relay.const(200), scale(1), scale(1)),
        ],
        octets(2, 3000),
        octets(2, 3, 8),
    ),
    "qnn.requantize": case(
        lambda x, y: [
            requantize(x, 0.5, 3, out_dtype="uint8"),
            requantize(x, 0.25, 130, rounding="TONEAREST", out_dtype="int8"),
            requantize(y, [2**-3, 2**-4, 2**-5], axis=0, out_dtype="uint8"),
            nn.avg_pool2d(relay.cast(x, "int32"), (3, 3)),
        ],
        octets(2, 3, 6, 6),
        ints(3, 50, low=-4000, high=4000),
    ),
}
