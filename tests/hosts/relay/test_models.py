import subprocess
import sys
from pathlib import Path

import pytest
from tvm import relay
from tvm.relay import nn

from tests.harness import N, T
from tests.hosts.relay.cases.base import case, weight

pytestmark = pytest.mark.usefixtures("simulate")


def unet(x):
    def block(x, old, new):
        x = nn.bias_add(
            nn.conv2d(x, weight(new, old, 3, 3, low=-0.3, high=0.3), padding=1), weight(new)
        )
        return nn.relu(nn.batch_norm(x, *(weight(new, seed=i, low=0.5) for i in range(4)))[0])

    top = block(x, 3, 4)
    bottom = block(nn.max_pool2d(top, 2, 2), 4, 8)
    up = nn.bias_add(nn.conv2d_transpose(bottom, weight(8, 4, 2, 2), (2, 2)), weight(4))
    x = block(relay.concatenate([top, up], 1), 8, 4)
    return relay.sigmoid(nn.bias_add(nn.conv2d(x, weight(1, 4, 1, 1)), weight(1)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_unet_with_a_one_channel_head(dynamic):
    case(unet, T(N, 3, 8, 8), shapes=[(2, 1, 8, 8)]).check(dynamic)


def test_the_demo():
    script = Path(__file__).parents[3] / "examples" / "resnet18.py"
    result = subprocess.run([sys.executable, script, "--seeded"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for words in ("1 region", "0 left in TVM", "simulated", "The results agree"):
        assert words in result.stdout
