"""Which profile a call runs in."""

import pytest

from tests.runtime.graphs import adder, assert_adds, builds
from tvm_tensorrt import runtime

pytestmark = pytest.mark.once

ONE = {"min": [1], "opt": [1], "max": [1], "build_max": [2]}
FEW = {"min": [1], "opt": [4], "max": [8]}
MANY = {"min": [16], "opt": [16], "max": [32]}


@pytest.mark.parametrize("export", ["both", "plan"])
def test_a_call_uses_the_first_that_fits(spy, export):
    made = runtime.create_module(adder([-1], fields={"profiles": [ONE, FEW, MANY]}, export=export))
    made["build"]()
    module = runtime.load_module(runtime.save_module(made))
    for size in (1, 2, 8, 32, 16, 1):
        assert_adds(module, [size])
    assert spy.profiles == [1, 2, 0]
    assert (builds(module), len(spy.loaded)) == (0, 1)
    built = spy.networks[0]["inputs"][0]["profiles"]
    assert built == [{"min": [1], "opt": [1], "max": [2]}, FEW, MANY]
    with pytest.raises(ValueError, match=r"no profile fits.*\(9\), outside profile 2 of \(16\)"):
        assert_adds(module, [9])


@pytest.mark.parametrize(
    ("profiles", "message"),
    [([FEW] * 33, "32"), ([FEW | {"build_max": [7]}, MANY], "max <= build_max"), ([3], "profiles")],
)
def test_malformed_profiles_are_refused(profiles, message):
    with pytest.raises(ValueError, match=message):
        runtime.create_module(adder([-1], fields={"profiles": profiles}))
