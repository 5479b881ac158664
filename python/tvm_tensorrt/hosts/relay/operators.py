"""The importer's own operators in Relay. kernels.py says what each does."""

from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relay, te, tir

from ...ir.sizes import Shape
from .. import kernels


def _call(name: str, *args: Any, **attrs: Any) -> Any:
    return relay.Call(relay.op.get(name), args, tvm.ir.make_node("DictAttrs", **attrs))


def check_size(x: Any, size: Any, *, low: int, high: int, message: str) -> Any:
    low, high = tir.IntImm("int64", low), tir.IntImm("int64", high)
    return _call(kernels.CHECK_SIZE, x, size, low=low, high=high, message=message)


def index(indices: Any, size: Any, *, message: str) -> Any:
    return _call(kernels.INDEX, indices, size, message=message)


def _known(shape: Shape) -> list[int]:
    return [n if isinstance(n, int) else -1 for n in shape]


def expand(x: Any, vector: Any, shape: Shape) -> Any:
    return _call(kernels.EXPAND, x, vector, known=_known(shape))


def ruler(vector: Any) -> Any:
    """A tensor whose only use is to have this one size as its length."""
    return _call(kernels.EXPAND, relay.const([False]), vector, known=[-1], ruler=True)


def is_ruler(expr: Any) -> bool:
    name = getattr(expr.op, "name", "") if isinstance(expr, relay.Call) else ""
    return name == kernels.EXPAND and "ruler" in expr.attrs


def trim(x: Any, vector: Any, shape: Shape, reason: str) -> Any:
    return _call(kernels.TRIM, x, vector, known=_known(shape), reason=reason)


def verify(x: Any, flags: Any, *, messages: list[str]) -> Any:
    """The check has a result of unknown size, so that its shape function runs, on the CPU."""
    return _call(kernels.AFTER, x, _call(kernels.VERIFY, x, flags, messages=messages))


def _asserted(vector: Any, holds: Callable[[Any], Any], message: str) -> Any:
    """A vector of one 0, which is written once the first element of ``vector`` has passed."""

    def body(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        store = tir.BufferStore(outputs[0], tir.const(0, "int64"), [0])
        return tir.AssertStmt(
            holds(inputs[0][0]), tir.StringImm(kernels.error_text(message)), store
        )

    return te.extern((1,), [vector], body, dtype="int64", name="asserted")


def _size_asserted(size: Any, attrs: Any) -> Any:
    limits = int(attrs["low"]), int(attrs["high"])
    return _asserted(size, lambda n: kernels.within(n, *limits), attrs["message"])


def _verified_shape(attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    shape = te.compute((1,), lambda _: tir.const(1, "int64"), name="one")
    for index, message in enumerate(attrs["messages"]):
        zero = _asserted(kernels.one_of(inputs[1], index), lambda flag: flag == 0, str(message))
        shape = kernels.after(shape, zero)
    return [shape]


def _on_cpu() -> bool:
    """A GPU kernel cannot raise an error."""
    return "cpu" in tvm.target.Target.current().keys


def _compute_check_size(attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    x, size = inputs
    return [kernels.after(x, _size_asserted(size, attrs)) if _on_cpu() else tvm.topi.identity(x)]


def _compute_index(attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    indices = kernels.from_start(*inputs)
    if not _on_cpu():
        last = (inputs[1][0] - 1).astype(indices.dtype)
        return [te.compute(indices.shape, lambda *at: tir.max(tir.min(indices(*at), last), 0))]
    zero = _asserted(kernels.strays(*inputs), lambda count: count == 0, attrs["message"])
    return [kernels.after(indices, zero)]


def _copy(shape: Any) -> Any:
    return te.compute(shape.shape, lambda *at: shape(*at), name="output_shape")


def _expanded_type(types: Sequence[Any], attrs: Any) -> Any:
    shape = [int(n) if int(n) >= 0 else relay.Any() for n in attrs["known"]]
    return relay.TensorType(shape, types[0].dtype)


def declare(name: str, arguments: Sequence[str], type_: Any) -> None:
    """An operator with a dictionary of attributes, which TVM fuses with no other."""
    relay.op.op.register(name)
    operator = relay.op.get(name)
    operator.set_num_inputs(len(arguments))
    for argument in arguments:
        operator.add_argument(argument, "Tensor", "")
    operator.set_attrs_type_key("DictAttrs")
    operator.add_type_rel(name, type_)
    relay.op.register_pattern(name, relay.op.OpPattern.OPAQUE)


def _register(name: str, type_: Any, compute: Any, shape: Any, reads_vector: bool = False) -> None:
    declare(name, ("data", "sizes"), type_)
    relay.op.register_compute(name, compute)
    relay.op.op.register_injective_schedule(name)
    relay.op.op.register_shape_func(name, [False, reads_vector], shape)


_register(
    kernels.CHECK_SIZE,
    lambda types, _: types[0],
    _compute_check_size,
    lambda attrs, inputs, _: [kernels.after(inputs[0], _size_asserted(inputs[1], attrs))],
    reads_vector=True,
)
_register(
    kernels.INDEX,
    lambda types, _: types[0],
    _compute_index,
    lambda _, inputs, __: [_copy(inputs[0])],
)
_register(
    kernels.EXPAND,
    _expanded_type,
    lambda _, inputs, type_: [kernels.expand(inputs[0], type_.shape)],
    lambda _, inputs, __: [_copy(inputs[1])],
    reads_vector=True,
)
_register(
    kernels.TRIM,
    _expanded_type,
    lambda _, inputs, type_: [kernels.trim(inputs[0], type_.shape)],
    lambda _, inputs, __: [_copy(inputs[1])],
    reads_vector=True,
)
_register(
    kernels.VERIFY,
    lambda types, _: relay.TensorType([relay.Any()], "int64"),
    lambda _, __, type_: [te.compute(type_.shape, lambda _: tir.const(0, "int64"))],
    _verified_shape,
    reads_vector=True,
)
_register(
    kernels.AFTER,
    lambda types, _: types[0],
    lambda _, inputs, __: [kernels.after(*inputs)],
    lambda _, inputs, __: [_copy(inputs[0])],
)
