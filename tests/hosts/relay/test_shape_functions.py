"""Operators that stay in TVM run on unknown sizes, though Relay has no right shape function."""

import pytest
from tvm import relay

from tests.harness import H, N, T, W, assert_close, run
from tests.hosts.relay.cases.base import case, weight

nn = relay.nn
ROWS, IMAGE, VOLUME = T(N, 4, W), T(N, 4, H, W), T(N, 2, 4, H, W)
CASES = {
    "elementwise": case(lambda x: relay.erf(relay.sin(relay.abs(x))), ROWS),
    "any": case(lambda x: relay.any(relay.isnan(relay.log10(x)), axis=1), ROWS),
    "log_softmax": case(nn.log_softmax, ROWS),
    "reverse": case(lambda x: relay.reverse(x, 2), ROWS),
    "trilu": case(lambda x: relay.trilu(x, relay.const(0)), ROWS),
    "max_pool1d": case(lambda x: nn.max_pool1d(x, 3, 2, padding=1), ROWS),
    "avg_pool3d": case(lambda x: nn.avg_pool3d(x, 2, 2), VOLUME),
    "adaptive": case(lambda x: nn.adaptive_avg_pool2d(x, (2, 2)), IMAGE),
    "depth_to_space": case(lambda x: nn.depth_to_space(x, 2), IMAGE),
    "space_to_depth": case(lambda x: nn.space_to_depth(x, 2), IMAGE),
    "lrn": case(lambda x: nn.lrn(x, 3), IMAGE),
    "upsampling": case(lambda x: nn.upsampling(x, 2, 2), T(N, 4, 3, 3)),
    "einsum": case(lambda x: relay.einsum([x, weight(4, 3)], "ncw,cd->ndw"), ROWS),
    "ndarray_size": case(relay.ndarray_size, ROWS),
    "conv1d": case(lambda x: nn.conv1d(x, weight(3, 4, 2), strides=2), ROWS),
    "conv3d": case(lambda x: nn.conv3d(x, weight(3, 2, 2, 2, 2), padding=1), T(N, 2, 3, 3, 3)),
    "uneven padding": case(
        lambda x: nn.conv2d(x, weight(2, 4, 3, 3), padding=(0, 1, 2, 0)), T(N, 4, 5, 5)
    ),
    "depthwise": case(
        lambda x: nn.conv2d(x, weight(4, 1, 3, 3), groups=4, channels=4, kernel_size=3),
        T(N, 4, 5, 5),
    ),
    "conv1d_transpose": case(
        lambda x: nn.conv1d_transpose(
            x, weight(4, 3, 3), (2,), (0, 1), channels=3, kernel_size=(3,)
        ),
        ROWS,
    ),
    "grouped transpose": case(
        lambda x: nn.conv2d_transpose(
            x, weight(4, 3, 2, 2), groups=2, channels=6, kernel_size=(2, 2)
        ),
        T(N, 4, 3, 3),
    ),
    "ceil_mode": case(lambda x: nn.max_pool2d(x, 3, 2, ceil_mode=True), IMAGE),
    "dilated pool": case(lambda x: nn.avg_pool2d(x, 2, dilation=2), IMAGE),
    "conv3d_transpose": case(
        lambda x: nn.conv3d_transpose(x, weight(2, 3, 2, 2, 2), channels=3, kernel_size=(2, 2, 2)),
        T(N, 2, 3, 3, 3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_runs_on_unknown_sizes(name):
    model = CASES[name]
    assert_close(run(model.module(dynamic=True), model.inputs()), model.reference())
