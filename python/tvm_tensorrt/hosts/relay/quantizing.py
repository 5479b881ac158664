"""The importer's quantized operators in Relay. hosts/quantizing.py says what each does."""

import functools
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relay, topi

from ..quantizing import OPERATORS, compute, result_shape
from .operators import _call, _copy, declare


def _type(types: Sequence[Any], attrs: Any) -> Any:
    return relay.TensorType(result_shape(types[0].shape, attrs), str(attrs["dtype"]))


@tvm.target.generic_func
def _schedule(attrs: Any, outputs: Any, target: Any) -> Any:
    return relay.op.strategy.schedule_injective(attrs, outputs, target)


@_schedule.register("cpu")
def _without_vectors(attrs: Any, outputs: Any, target: Any) -> Any:
    """TVM 0.19 writes invalid LLVM code for a vector of indices that an expression repeats."""
    with target:
        return topi.generic.schedule_injective(outputs)


def _register(name: str) -> None:
    declare(name, ("data", "scale", "zero_point"), _type)
    relay.op.register_compute(name, lambda attrs, xs, _: [compute(name, attrs, *xs)])
    relay.op.op.register_schedule(name, _schedule)
    relay.op.op.register_shape_func(name, False, lambda _, shapes, __: [_copy(shapes[0])])


EMITTERS = {name: functools.partial(_call, name) for name in OPERATORS}

for _name in OPERATORS:
    _register(_name)
