"""Relay's qnn operators. TVM computes them in fixed point, so results may be a step apart."""

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.relay import nn, qnn

from tests.harness import offloaded, run
from tvm_tensorrt import explain
from tvm_tensorrt.hosts import api

from .cases.quantized import NHWC, byte_weight, conv2d, dense, octets, scale

pytestmark = pytest.mark.usefixtures("simulate")

IN, OUT = (scale(0.031), relay.const(117)), (scale(0.043), relay.const(90))


def agree(build, *shape, steps=1):
    x, array = relay.var("x", shape=shape, dtype="uint8"), octets(*shape).array()
    mod = tvm.IRModule.from_expr(relay.Tuple(build(x)))
    partitioned = offloaded(mod)
    for ours, theirs in zip(run(partitioned, [array]), run(mod, [array]), strict=True):
        assert ours.dtype == theirs.dtype and len(np.unique(theirs)) > 3
        np.testing.assert_allclose(ours.astype(int), theirs, rtol=0, atol=steps)
    return partitioned


def test_a_network_as_the_tflite_frontend_writes_it_runs_in_int8():
    def network(x):
        y = conv2d(x, byte_weight(3, 3, 8, 8), (117, 0), 8, padding=1, **NHWC)
        y = nn.bias_add(y, relay.const(np.arange(8, dtype="int32") * 999), 3)
        steps = scale(np.linspace(3e-5, 6e-5, 8))
        y = qnn.requantize(y, steps, relay.const(0), *OUT, axis=3, out_dtype="uint8")
        y = nn.max_pool2d(relay.clip(y, 90, 255), (2, 2), (2, 2), layout="NHWC")
        y = dense(relay.reshape(y, (2, -1)), byte_weight(16, 32, dtype="uint8"), (90, 131))
        return [qnn.requantize(y, scale(5e-5), relay.const(0), *OUT, out_dtype="uint8")]

    partitioned = agree(network, 2, 4, 4, 8)
    assert [x.precision for x in explain(partitioned).products] == ["int8", "int8"]
    (graph,) = api.region_graphs(partitioned).values()
    layers = graph.document["layers"]
    kinds = [layer["kind"] for layer in layers]
    between = layers[kinds.index("convolution") : kinds.index("matrix_multiply")]
    assert "int32" not in {layer["outputs"][0]["dtype"] for layer in between}


def test_elementwise_operators():
    def operators(x):
        other = relay.reverse(x, 1)
        positive = (scale(0.02), relay.const(-1))
        return [
            *(f(x, other, *IN, *OUT, scale(0.09), IN[1]) for f in (qnn.add, qnn.subtract, qnn.mul)),
            *(f(x, *IN, *OUT) for f in (qnn.abs, qnn.erf, qnn.hardswish, qnn.sigmoid, qnn.tanh)),
            *(f(x, *positive, *OUT) for f in (qnn.exp, qnn.log, qnn.sqrt, qnn.rsqrt)),
            qnn.leaky_relu(x, 0.2, *IN, *OUT),
            qnn.concatenate([x, other], [IN[0], OUT[0]], [IN[1], OUT[1]], *OUT, axis=1),
            qnn.avg_pool2d(x, *IN, *OUT, (2, 2), (1, 1), (0, 0), (1, 1)),
        ]

    agree(operators, 2, 4, 4, 4)


@pytest.mark.filterwarnings("ignore::tvm_tensorrt.PrecisionWarning")
def test_transposed_convolution_and_softmax():
    def operators(x):
        kernel, zeros = byte_weight(4, 2, 3, 3), (IN[1], relay.const(0))
        attrs = {"strides": (2, 2), "channels": 2, "kernel_size": (3, 3)}
        signed = relay.cast(x, "int8")
        return [
            qnn.conv2d_transpose(x, kernel, *zeros, scale(1), scale(1), **attrs),
            qnn.softmax(signed, scale(1 / 64), relay.const(0), scale(1 / 256), relay.const(-128)),
        ]

    agree(operators, 1, 4, 4, 4, steps=6)  # TVM's softmax approximates exp with shifts
