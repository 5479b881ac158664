import numpy as np
from tvm import relay
from tvm.relay import nn

from tests.harness import H, N, S, T, W

from .base import case, weight


def transposed_by_definition(x, kernel, stride, dilation):
    """Each input pixel adds a dilated copy of the kernel."""
    extent = [
        (n - 1) * stride + (k - 1) * dilation + 1
        for n, k in zip(x.shape[2:], kernel.shape[2:], strict=True)
    ]
    y = np.zeros([len(x), kernel.shape[1], *extent], "float32")
    for i, j in np.ndindex(kernel.shape[2:]):
        rows, columns = (
            np.arange(n) * stride + k * dilation for n, k in zip(x.shape[2:], (i, j), strict=True)
        )
        y[..., rows[:, None], columns] += np.einsum("nchw,co->nohw", x, kernel[:, :, i, j])
    return y


def pools(pool, x, **common):
    return [
        pool(x, 2, 2, **common),
        pool(x, 3, 2, padding=1, ceil_mode=False, **common),
        pool(x, 3, 1, padding=1, **common),
    ]


CASES = {
    "conv1d": case(
        lambda x: nn.conv1d(
            x,
            weight(6, 2, 3),
            strides=2,
            padding=(1, 2),
            dilation=1,
            groups=2,
            channels=6,
            kernel_size=3,
        ),
        T(N, 4, S),
    ),
    "conv1d-dilated": case(lambda x: nn.conv1d(x, weight(3, 4, 3), dilation=2), T(2, 4, 11)),
    "conv1d-NWC": case(
        lambda x: nn.conv1d(x, weight(3, 4, 5), data_layout="NWC", kernel_layout="WIO"), T(2, 9, 4)
    ),
    "conv2d": case(
        lambda x: nn.conv2d(
            x, weight(5, 3, 3, 2), strides=(2, 1), padding=(1, 0, 2, 1), dilation=(1, 2)
        ),
        T(N, 3, H, W),
    ),
    "conv2d-groups": case(
        lambda x: nn.conv2d(x, weight(6, 2, 3, 3), groups=2, channels=6, kernel_size=(3, 3)),
        T(2, 4, 7, 7),
    ),
    "conv2d-depthwise": case(
        lambda x: nn.conv2d(x, weight(4, 1, 3, 3), groups=4, padding=1), T(2, 4, 7, 7)
    ),
    "conv2d-depthwise-multiplier": case(
        lambda x: nn.conv2d(x, weight(4, 2, 3, 3), groups=4, channels=8, kernel_size=(3, 3)),
        T(2, 4, 7, 7),
    ),
    "conv2d-NHWC": case(
        lambda x: nn.conv2d(
            x, weight(3, 2, 3, 5), padding=(1, 0), data_layout="NHWC", kernel_layout="HWIO"
        ),
        T(N, 7, 6, 3),
    ),
    "conv2d-NHWC-depthwise": case(
        lambda x: nn.conv2d(
            x,
            weight(3, 3, 4, 2),
            groups=4,
            channels=8,
            kernel_size=(3, 3),
            data_layout="NHWC",
            kernel_layout="HWOI",
        ),
        T(1, 7, 6, 4),
    ),
    "conv2d-kernel-is-input": case(
        lambda x, k: nn.conv2d(x, k, padding=1), T(2, 3, 6, 6), T(1, 3, 3, 3)
    ),
    "conv2d-fp16": case(
        lambda x: nn.conv2d(x, weight(4, 2, 1, 1, dtype="float16")), T(1, 2, 6, 6, dtype="float16")
    ),
    "conv2d-fp16-to-fp32": case(
        lambda x: nn.conv2d(x, weight(4, 2, 3, 3, dtype="float16"), out_dtype="float32"),
        T(1, 2, 6, 6, dtype="float16"),
    ),
    "conv2d-int8": case(
        lambda x: nn.conv2d(
            x,
            weight(4, 2, 3, 3, dtype="int8"),
            out_dtype="int32",
            data_layout="NCHW",
            groups=1,
            kernel_size=(3, 3),
            channels=4,
        ),
        T(1, 2, 6, 6, dtype="int8"),
    ),
    "conv3d": case(
        lambda x: nn.conv3d(
            x,
            weight(4, 2, 2, 3, 1),
            strides=(1, 2, 1),
            padding=(1, 0, 0, 0, 1, 1),
            dilation=(2, 1, 1),
        ),
        T(N, 2, 5, 6, 4),
    ),
    "conv3d-NDHWC": case(
        lambda x: nn.conv3d(x, weight(2, 3, 1, 2, 4), data_layout="NDHWC", kernel_layout="DHWIO"),
        T(1, 5, 6, 4, 2),
    ),
    "conv1d_transpose": case(
        lambda x: nn.conv1d_transpose(
            x, weight(3, 2, 3), strides=(2,), padding=(1, 0), output_padding=(1,)
        ),
        T(2, 3, 5),
    ),
    "conv1d_transpose-ambiguous": case(
        lambda x: nn.conv1d_transpose(x, weight(2, 2, 2), kernel_layout="OIW"),
        T(1, 2, 4),
        left={"nn.conv1d_transpose": "computes with it as IO"},
    ),
    "conv2d_transpose-OIHW": case(
        lambda x: nn.conv2d_transpose(
            x, weight(2, 2, 2, 2), (3, 3), (2, 1), kernel_layout="OIHW", output_padding=(2, 2)
        ),
        T(1, 2, 4, 4),
    ),
    "conv2d_transpose": case(
        lambda x: nn.conv2d_transpose(
            x, weight(3, 4, 3, 2), strides=(2, 3), padding=(1, 0, 0, 1), output_padding=(1, 2)
        ),
        T(N, 3, H, W),
    ),
    "conv2d_transpose-negative-padding": case(
        lambda x: nn.conv2d_transpose(
            x, weight(2, 3, 3, 3), (2, 1), (-1, 1, 0, -2), output_padding=(1, 0)
        ),
        T(1, 2, 3, 4),
    ),
    "conv2d_transpose-groups": case(
        lambda x: nn.conv2d_transpose(
            x, weight(4, 3, 3, 3), strides=(2, 2), groups=2, channels=6, kernel_size=(3, 3)
        ),
        T(1, 4, 4, 4),
    ),
    "conv2d_transpose-strided-dilated": case(
        lambda x: nn.conv2d_transpose(x, weight(2, 3, 3, 2), strides=(2, 2), dilation=(3, 3)),
        T(1, 2, 4, 4),
        expected=lambda x: transposed_by_definition(x, weight(2, 3, 3, 2).data.numpy(), 2, 3),
    ),
    "conv3d_transpose": case(
        lambda x: nn.conv3d_transpose(
            x,
            weight(2, 3, 2, 3, 2),
            strides=(2, 2, 1),
            padding=(0, 1, 0),
            output_padding=(1, 1, 0),
            channels=3,
            kernel_size=(2, 3, 2),
        ),
        T(2, 2, 3, 4, 3),
    ),
    "conv3d_transpose-NDHWC": case(
        lambda x: nn.conv3d_transpose(
            x,
            relay.transpose(weight(2, 3, 2, 3, 2), (2, 3, 4, 1, 0)),
            strides=(2, 1, 1),
            data_layout="NDHWC",
            kernel_layout="DHWOI",
        ),
        T(1, 3, 4, 3, 2),
        expected=lambda x: case(
            lambda x: relay.transpose(
                nn.conv3d_transpose(
                    relay.transpose(x, (0, 4, 1, 2, 3)),
                    weight(2, 3, 2, 3, 2),
                    strides=(2, 1, 1),
                    channels=3,
                    kernel_size=(2, 3, 2),
                ),
                (0, 2, 3, 4, 1),
            ),
            x,
        ).reference(),
    ),
    "pool1d": case(lambda x: pools(nn.max_pool1d, x) + pools(nn.avg_pool1d, x), T(2, 3, 9)),
    "pool2d": case(
        lambda x: pools(nn.max_pool2d, x) + pools(nn.avg_pool2d, x, count_include_pad=True),
        T(N, 3, H, W),
    ),
    "pool2d-NHWC": case(
        lambda x: pools(nn.max_pool2d, x, layout="NHWC") + pools(nn.avg_pool2d, x, layout="NHWC"),
        T(2, 7, 6, 3),
    ),
    "pool3d": case(lambda x: pools(nn.max_pool3d, x) + pools(nn.avg_pool3d, x), T(1, 2, 5, 6, 4)),
    "pool2d-ceil": case(
        lambda x: (
            [nn.max_pool2d(x, 3, 2, ceil_mode=True)]
            + [
                nn.avg_pool2d(
                    x, 3, 2, padding=(1, 1, 0, 1), ceil_mode=True, count_include_pad=counted
                )
                for counted in (False, True)
            ]
        ),
        T(1, 2, 8, 6),
    ),
    "pool2d-ceil-any-size": case(lambda x: nn.max_pool2d(x, 3, 2, ceil_mode=True), T(1, 2, H, S)),
    "pool2d-window-in-padding": case(
        lambda x: nn.max_pool2d(x, 2, 2, padding=1, ceil_mode=True),
        T(1, 1, 5, 5),
        left={"nn.max_pool2d": "wholly in the padding"},
    ),
    "pool-global": case(
        lambda x: [
            nn.global_avg_pool2d(x),
            nn.global_max_pool2d(x),
            nn.global_avg_pool2d(x, "NHWC"),
        ],
        T(N, 3, H, W),
    ),
    "pool-global-1d-3d": case(
        lambda a, b: [
            nn.global_avg_pool1d(a),
            nn.global_max_pool1d(a),
            nn.global_avg_pool3d(b),
            nn.global_max_pool3d(b),
        ],
        T(2, 3, 5),
        T(1, 2, 3, 4, 5),
    ),
    "pool-adaptive": case(
        lambda x: [
            pool(x, size)
            for pool in (nn.adaptive_avg_pool2d, nn.adaptive_max_pool2d)
            for size in ((1, 1), (3, 2), (4, 3), (1, 5), None)
        ],
        T(2, 3, 6, 8),
    ),
    "pool-adaptive-3d": case(
        lambda x: [
            nn.adaptive_avg_pool3d(x, (2, 3, 1)),
            nn.adaptive_max_pool3d(x, (2, 2, 2), "NDHWC"),
        ],
        T(1, 4, 4, 5, 6),
    ),
}
