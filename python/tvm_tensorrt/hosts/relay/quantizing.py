"""The importer's quantized operators in Relay. hosts/quantizing.py says what each does."""

import functools
from collections.abc import Sequence
from typing import Any

from tvm import relay

from ..quantizing import OPERATORS, compute, result_shape
from .operators import _call, _copy


def _type(types: Sequence[Any], attrs: Any) -> Any:
    return relay.TensorType(result_shape(types[0].shape, attrs), str(attrs["dtype"]))


def _register(name: str) -> None:
    relay.op.op.register(name)
    operator = relay.op.get(name)
    operator.set_num_inputs(3)
    for argument in ("data", "scale", "zero_point"):
        operator.add_argument(argument, "Tensor", "")
    operator.set_attrs_type_key("DictAttrs")
    operator.add_type_rel(name, _type)
    relay.op.register_pattern(name, relay.op.OpPattern.OPAQUE)
    relay.op.register_compute(name, lambda attrs, xs, _: [compute(name, attrs, *xs)])
    relay.op.op.register_injective_schedule(name)
    relay.op.op.register_shape_func(name, False, lambda _, shapes, __: [_copy(shapes[0])])


EMITTERS = {name: functools.partial(_call, name) for name in OPERATORS}

for _name in OPERATORS:
    _register(_name)
