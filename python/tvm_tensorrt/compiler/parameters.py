"""Checks the ``params`` that a user binds to a function's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ModelError
from ..ir.program import Value, type_text


def matching_parameters(inputs: Sequence[Value], params: Mapping[Any, Any]) -> dict[Value, Any]:
    """The TVM tensor or NumPy array for each input that ``params`` names.

    As in TVM, a name that is no input is passed over: importers return weights that went unused.
    """
    given = {}
    for value in inputs:
        if value.name not in params:
            continue
        if sum(other.name == value.name for other in inputs) > 1:
            raise ModelError(f"params names {value.name!r}, which several inputs are called")
        data = params[value.name]
        if not type(data).__module__.startswith("tvm"):
            data = np.asarray(data, None if hasattr(data, "dtype") else value.dtype)
        dtype, shape = str(data.dtype), tuple(data.shape)
        wanted = shape if value.shape is None else value.shape
        fits = len(shape) == len(wanted) and all(
            not isinstance(size, int) or size == own
            for size, own in zip(wanted, shape, strict=True)
        )
        if not fits or value.dtype not in (None, dtype):
            raise ModelError(
                f"params[{value.name!r}] is {type_text(dtype, shape)}, "
                f"and that input is {value.type_text()}"
            )
        given[value] = data
    return given
