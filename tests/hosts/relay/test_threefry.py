"""Relay's random operators give the very numbers that TVM draws from the same key."""

import numpy as np
import pytest
import tvm
from tvm import relay
from tvm.relay import random

from tests.harness import T, check
from tests.hosts.relay.cases.base import case

pytestmark = pytest.mark.usefixtures("simulate")


def test_draws_from_a_constant_key():
    def build(x, level, chances):
        left, right = relay.TupleWrapper(random.threefry_split(random.threefry_key(2**200 + 7)), 2)
        key, even = relay.TupleWrapper(random.uniform(left, (3, 5), high=level), 2)
        key, picks = relay.TupleWrapper(random.multinomial(key, chances, 9), 2)
        bell = relay.TupleGetItem(random.normal(key, (3, 5), mean=level, scale=2.0), 1)
        key, bits = relay.TupleWrapper(random.threefry_generate(right, (2, 3)), 2)
        return [x * even, x + bell, picks, key, bits]

    model = case(build, T(3, 5), T(), T(2, 7, low=-0.2))
    picks = check(model.module(), model.inputs())[2]
    assert len(np.unique(picks)) > 3


def test_a_key_that_is_an_input_stays_in_tvm():
    key = relay.var("key", shape=(10,), dtype="uint64")
    mod = tvm.IRModule.from_expr(relay.exp(relay.TupleGetItem(random.uniform(key, (4,)), 1)))
    check(mod, [random.threefry_key(1).data.numpy()], {"random.uniform": "no constant"}, 1)
