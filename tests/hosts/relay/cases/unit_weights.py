"""Weights whose first dimension is 1, which must never be taken for a batch of one."""

from tvm.relay import nn

from tests.harness import Free, T

from .base import case, weight

B = Free("batch", 1, 4)
NHWC = {"data_layout": "NHWC", "kernel_layout": "HWOI"}


def kernel_and_operand(x):
    both = weight(1, 4, 1, 1)
    return nn.conv2d(x * both, both)


CASES = {
    "conv2d-32": case(
        lambda x: nn.conv2d(x, weight(1, 32, 3, 3), padding=1),
        T(B, 32, 6, 6),
        shapes=[(1, 1, 6, 6)],
    ),
    "conv2d-3": case(
        lambda x: nn.conv2d(x, weight(1, 3, 1, 1)), T(B, 3, 16, 16), shapes=[(1, 1, 16, 16)]
    ),
    "conv1d": case(
        lambda a, b: [nn.conv1d(a, weight(1, 32, 3)), nn.conv1d(b, weight(1, 3, 1))],
        T(B, 32, 6),
        T(B, 3, 6),
    ),
    "conv3d": case(
        lambda a, b: [nn.conv3d(a, weight(1, 32, 3, 3, 3)), nn.conv3d(b, weight(1, 3, 1, 1, 1))],
        T(B, 32, 4, 4, 4),
        T(B, 3, 2, 2, 2),
    ),
    "dense": case(
        lambda a, b: [nn.dense(a, weight(1, 128)), nn.dense(b, weight(1, 16))],
        T(B, 128),
        T(B, 16),
        shapes=[(1, 1), (1, 1)],
    ),
    "transposed": case(
        lambda a, b: [
            nn.conv2d_transpose(a, weight(1, 4, 3, 3), (2, 2)),
            nn.conv2d_transpose(b, weight(4, 1, 3, 3), (2, 2)),
        ],
        T(B, 1, 4, 4),
        T(B, 4, 4, 4),
    ),
    "transposed-NHWC": case(
        lambda a, b: [
            nn.conv2d_transpose(a, weight(3, 3, 4, 1), (2, 2), **NHWC),
            nn.conv2d_transpose(b, weight(3, 3, 1, 4), (2, 2), **NHWC),
        ],
        T(B, 4, 4, 1),
        T(B, 4, 4, 4),
    ),
    "bias": case(lambda x: nn.bias_add(nn.conv2d(x, weight(1, 3, 1, 1)), weight(1)), T(B, 3, 4, 4)),
    "operands": case(
        lambda a, b: [a * weight(1, 32, 1, 1), a + weight(1, 1), b - weight(1, 1)],
        T(B, 32, 3, 3),
        T(B, 5),
    ),
    "kernel-and-operand": case(kernel_and_operand, T(B, 4, 3, 3)),
}
