"""A case takes a `Case`, adds layers to it, and returns the last layer's expected outputs."""

import functools

import numpy as np

from tests.drivers.networks import Net

CASES = {}


class Case(Net):
    def __init__(self, name):
        super().__init__()
        self.rng = np.random.default_rng(0)
        self.feed = []
        expected = CASES[name](self)
        self.expected = list(expected) if isinstance(expected, tuple) else [expected]
        self.finish()

    def random(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def given(self, array, unknown=()):
        """An input with this value, whose sizes on the `unknown` axes come at run time."""
        self.feed.append(array)
        shape = [-1 if axis in unknown else size for axis, size in enumerate(array.shape)]
        return self.input(array.dtype.name, shape, low=2 if array.size else 0)

    def apply(self, kind, operands, expected, **attrs):
        """One layer on inputs with these values."""
        inputs = [self.given(x) if isinstance(x, np.ndarray) else x for x in operands]
        self.layer(kind, inputs, expected.shape, expected.dtype.name, **attrs)
        return expected


def case(*rows):
    """Registers a case once for each row of arguments."""

    def register(function):
        for index, row in enumerate(rows or [()]):
            row = row if isinstance(row, tuple) else (row,)
            label = "-".join(part for part in row if isinstance(part, str)) or index
            name = f"{function.__name__}-{label}"
            assert name not in CASES
            CASES[name] = functools.partial(lambda row, c: function(c, *row), row)

    return register
