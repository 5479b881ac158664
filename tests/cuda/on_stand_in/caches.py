"""A cache of fixed size, for tensors that are on the GPU."""

import numpy as np
import pytest

from tests.cuda import simulated_gpu
from tests.gpu import cache_checks
from tvm_tensorrt.runtime import cuda


@pytest.mark.parametrize("name", [name for name in vars(cache_checks) if name[:6] == "check_"])
def test_the_checks_for_a_gpu(name):
    getattr(cache_checks, name)()


def test_a_cache_that_is_its_own_output_is_never_copied():
    region, total = cache_checks.new_region(), cuda.upload(np.float32([0, 0]))
    inputs = [*map(cuda.upload, (cache_checks.NEW, cache_checks.OLD, np.int32([0, 1])))]
    simulated_gpu.calls()
    for _ in range(4):
        region(*inputs, out=[inputs[1], total])
    assert not [call for call in simulated_gpu.calls() if "Memcpy" in call]
