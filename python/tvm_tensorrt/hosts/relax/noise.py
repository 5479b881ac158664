"""``tensorrt.random`` in Relax. hosts/noise.py says what it does."""

from typing import Any

import tvm
from tvm import relax, tirx

from ..noise import RANDOM, draw

_OPAQUE = 8  # the pattern that is never fused, and so never computed once for each reader


def random(anchor: Any, shape: Any, *, normal: bool, stream: int) -> Any:
    attrs = tvm.ir.DictAttrs({"normal": int(normal), "stream": stream})
    return relax.Call(tvm.ir.Op.get(RANDOM), [anchor, shape], attrs)


def _type(call: Any, _: Any) -> Any:
    anchor, shape = call.args
    return relax.TensorType(shape, "float32", anchor.ty.vdevice)


def _legalize(builder: Any, call: Any) -> Any:
    normal, stream = bool(call.attrs["normal"]), int(call.attrs["stream"])
    return builder.call_te(
        lambda _, shape: draw(tirx, shape, normal, stream),
        call.args[0],
        list(call.args[1].ty.values),
        primfunc_name_hint="random_numbers",
        primfunc_attrs={"op_pattern": _OPAQUE, "stream": stream},
    )


for _key, _value in {"FInferType": _type, "FLegalize": _legalize, "FPurity": True}.items():
    tvm.ir.register_op_attr(RANDOM, _key, _value)
