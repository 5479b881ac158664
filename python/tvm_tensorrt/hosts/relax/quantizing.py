"""The importer's quantized operators in Relax. hosts/quantizing.py says what each does."""

import functools
from typing import Any

import tvm
from tvm import relax

from ..quantizing import OPERATORS, compute, result_shape
from .operators import _call


def _type(call: Any, _: Any) -> Any:
    x = call.args[0].ty
    return relax.TensorType(result_shape(x.shape, call.attrs), call.attrs["dtype"], x.vdevice)


def _legalize(builder: Any, call: Any) -> Any:
    name = str(call.op.name)
    return builder.call_te(
        lambda *operands: compute(name, call.attrs, *operands),
        *call.args,
        primfunc_name_hint=name.removeprefix("tensorrt."),
    )


EMITTERS = {name: functools.partial(_call, name) for name in OPERATORS}

for _name in OPERATORS:
    for _key, _value in {"FInferType": _type, "FLegalize": _legalize, "FPurity": True}.items():
        tvm.ir.register_op_attr(_name, _key, _value)
