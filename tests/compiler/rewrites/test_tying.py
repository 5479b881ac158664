import numpy as np
import pytest

from tests.compiler.rewrites.harness import check, noise
from tvm_tensorrt.layers import cast, constant, gather, matmul

pytestmark = pytest.mark.once

TALL, SQUARE = noise(50, 40), noise(40, 40)


def nearly(table):
    table = table.copy()
    table[7, 3] += 1
    return table


@pytest.mark.parametrize(
    ("table", "head", "copies"),
    [
        (TALL, np.ascontiguousarray(TALL.T), 1),
        (TALL, np.ascontiguousarray(TALL.T)[None], 1),
        (TALL, TALL.copy().T, 1),
        (SQUARE, SQUARE.copy(), 1),
        (SQUARE, np.ascontiguousarray(SQUARE.T), 1),
        (TALL, np.ascontiguousarray(nearly(TALL).T), 2),
    ],
)
def test_a_tied_table_is_stored_once(table, head, copies):
    def model(x):
        return matmul(gather(constant(table), cast(x * x, "int32"), 0), constant(head))

    assert sum(x.size == table.size for x in check(model, (2, 3)).constants) == copies
