"""Random operators are judged by their statistics, at several standard errors."""

import numpy as np
import pytest
import tvm

from tests.harness import offloaded
from tests.importers.onnx.models import parse
from tvm_tensorrt.hosts import api, installed_host
from tvm_tensorrt.hosts.detection import generation
from tvm_tensorrt.importers.onnx import convert

pytestmark = pytest.mark.usefixtures("simulate")

DRAWS = """(float[N, 100] x) => (a, b, u, hit, pick, one) {
    a = RandomNormalLike<mean=3.0, scale=2.0>(x)
    b = RandomNormalLike<mean=3.0, scale=2.0>(x)
    u = RandomUniform<shape=[200, 100], low=-1.0, high=3.0, seed=1.0>()
    hit = Bernoulli<dtype=6>(x)
    logits = Log(chances)
    pick = Multinomial<sample_size=20000>(logits)
    one = RandomUniformLike(scalar)
}"""


@pytest.mark.parametrize("offload", [False, True])
def test_each_draw_has_its_distribution_and_is_new(offload):
    module = convert(parse(DRAWS, chances=np.float32([[0.1, 0, 0.9]]), scalar=np.float32(0)))
    built = api.build(offloaded(module) if offload else module)
    run = installed_host().executor(built, tvm.cpu()).run
    x = np.full((200, 100), 0.2, "float32")
    (a, b, u, hit, pick, one), again = run([x]), run([x])
    close = np.testing.assert_allclose
    close([a.mean(), a.std(), b.mean(), b.std()], [3, 2, 3, 2], atol=0.1)
    close(np.mean(abs(a - 3) < 2), 0.6827, atol=0.02)
    close(np.histogram(u, 4, (-1, 3))[0] / u.size, 0.25, atol=0.02)
    assert u.min() >= -1 and u.max() <= 3 and one.shape == () and 0 <= one < 1
    close(hit.mean(), 0.2, atol=0.02)
    close(np.bincount(pick[0]) / pick.size, [0.1, 0, 0.9], atol=0.02)
    assert hit.dtype == pick.dtype == np.int32 and 1 not in pick
    for left, right in [(a, b), (a, again[0]), (u, again[2]), (a[:, 1:], a[:, :-1])]:
        assert abs(np.corrcoef(left.ravel(), right.ravel())[0, 1]) < 0.04


def test_a_draw_that_two_regions_read_is_made_once():
    model = parse(
        """(float[8] x) => (y) {
            n = RandomNormal<shape=[8]>()
            noisy = Add(x, n)
            kept = Neg(noisy)
            y = Add(kept, n)
        }"""
    )
    label = "relax.negative" if generation() == "relax" else "negative"
    module = offloaded(convert(model), {label: "keep_in_tvm"}, 2, keep_in_tvm=["negative"])
    x = np.arange(8, dtype="float32")
    np.testing.assert_allclose(api.run(api.build(module), [x])[0], -x, atol=1e-5)
