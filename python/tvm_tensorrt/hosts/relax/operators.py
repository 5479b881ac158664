"""The importer's own operators in Relax. kernels.py, noise.py and quantizing.py describe them."""

from collections.abc import Callable
from typing import Any

import tvm
from tvm import relax, tirx

from .. import kernels, noise, patches, quantizing

_ASSERT_EQUAL = 0  # the VM's code for comparing a size with a number
_OPAQUE = 8  # the pattern that is never fused, and so never computed once for each reader


def call(name: str, *args: Any, **attrs: Any) -> Any:
    return relax.Call(tvm.ir.Op.get(name), args, tvm.ir.DictAttrs(attrs) if attrs else None)


def _after_zero(builder: Any, x: Any, shape: Any, message: str) -> Any:
    """``x``, once the VM has found that a shape is ``(0,)``. That works on every device."""

    def builtin(name: str, *args: Any, type_: Any) -> Any:
        return builder.emit(relax.call_pure_packed(f"vm.builtin.{name}", *args, ty_args=type_))

    numbers = map(relax.prim_value, (1, _ASSERT_EQUAL, 0))
    text, nothing = tvm.ir.StringImm(kernels.error_text(message)), relax.op.null_value()
    done = builtin("match_shape", shape, nothing, *numbers, text, type_=relax.AnyType())
    # A call whose result is unused would be removed.
    zero = relax.const([0], "int64")
    pair = builtin("make_tuple", zero, done, type_=relax.AnyType())
    zero = builtin("tuple_getitem", pair, relax.prim_value(0), type_=zero.ty)
    return builder.call_te(kernels.after, x, zero)


def _legalize_check_size(builder: Any, call: Any) -> Any:
    (size,), attrs = call.args[1].ty.values, call.attrs
    outside = tirx.Not(kernels.within(size, attrs["low"], attrs["high"])).astype("int64")
    return _after_zero(builder, call.args[0], relax.ShapeExpr([outside]), attrs["message"])


def _legalize_index(builder: Any, call: Any) -> Any:
    count = builder.emit(relax.op.tensor_to_shape(builder.emit_te(kernels.strays, *call.args)))
    indices = builder.emit_te(kernels.from_start, *call.args)
    return _after_zero(builder, indices, count, call.attrs["message"])


def _legalize_verify(builder: Any, call: Any) -> Any:
    (x, flags), zero = call.args, relax.const([0], "int64")
    for index, message in enumerate(call.attrs["messages"]):
        flag = builder.emit(relax.op.tensor_to_shape(builder.emit_te(kernels.one_of, flags, index)))
        zero = builder.emit(_after_zero(builder, zero, flag, message))
    return builder.call_te(kernels.after, x, zero)


def _legalize_to_shape(builder: Any, call: Any) -> Any:
    kernel = kernels.trim if call.op.name == kernels.TRIM else kernels.expand
    return builder.call_te(kernel, call.args[0], list(call.args[1].ty.values))


def _one_kernel(compute: Callable[..., Any], attrs: Any = None) -> Callable[[Any, Any], Any]:
    """The legalization for `compute`, which takes a call and its operands."""
    return lambda builder, call: builder.call_te(
        lambda *operands: compute(call, *operands),
        *call.args,
        primfunc_name_hint=call.op.name.removeprefix("tensorrt."),
        primfunc_attrs=attrs,
    )


def _new_key(*_: Any) -> Any:
    return noise.new_key(tirx, lambda var, value, body: tirx.SeqStmt([tirx.Bind(var, value), body]))


def _same_type(call: Any, _: Any) -> Any:
    return call.args[0].ty


def _expanded_type(call: Any, _: Any) -> Any:
    x, shape = call.args
    return relax.TensorType(shape, x.ty.dtype, x.ty.vdevice)


def _quantized_type(call: Any, _: Any) -> Any:
    x, attrs = call.args[0].ty, call.attrs
    return relax.TensorType(quantizing.result_shape(x.shape, attrs), attrs["dtype"], x.vdevice)


def register(name: str, type_: Any, legalize: Any) -> None:
    for key, value in {"FInferType": type_, "FLegalize": legalize, "FPurity": True}.items():
        tvm.ir.register_op_attr(name, key, value)


register(kernels.CHECK_SIZE, _same_type, _legalize_check_size)
register(kernels.INDEX, _same_type, _legalize_index)
register(kernels.VERIFY, _same_type, _legalize_verify)
register(kernels.EXPAND, _expanded_type, _legalize_to_shape)
register(kernels.TRIM, _expanded_type, _legalize_to_shape)
register(
    noise.RANDOM_KEY,
    lambda call, _: relax.TensorType(*noise.KEY_TYPE, call.args[0].ty.vdevice),
    _one_kernel(_new_key, {"op_pattern": _OPAQUE, "tirx.is_scheduled": True}),
)
_scramble = _one_kernel(lambda _, x: noise.scramble(tirx, x), {"op_pattern": _OPAQUE})
register(noise.SCRAMBLE, _same_type, _scramble)
_quantize = _one_kernel(lambda call, *xs: quantizing.compute(call.op.name, call.attrs, *xs))
for _name in quantizing.OPERATORS:
    register(_name, _quantized_type, _quantize)
patches.allow_roundings_in_shapes()
