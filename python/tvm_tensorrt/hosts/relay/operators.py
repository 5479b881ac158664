"""The importer's own operators in Relay. kernels.py, noise.py and quantizing.py describe them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relay, te, tir
from tvm.tir.op import _pack_buffer

from .. import kernels, noise, quantizing
from ..expressions import calls

_THREADS = 256  # of a block
ROUND_EVEN = "tensorrt.round_even"  # Relay's own `round` takes halves away from zero


def call(name: str, *args: Any, **attrs: Any) -> Any:
    return relay.Call(relay.op.get(name), args, tvm.ir.make_node("DictAttrs", **attrs))


def size_carrier(vector: Any) -> Any:
    """A tensor whose only use is to have this one size as its length."""
    return call(kernels.EXPAND, relay.const([False]), vector, known=[-1], size_carrier=True)


def is_size_carrier(expr: Any) -> bool:
    return calls(expr, kernels.EXPAND) and "size_carrier" in expr.attrs


def verify(x: Any, flags: Any, *, messages: list[str]) -> Any:
    """The check has a result of unknown size, so that its shape function runs, on the CPU."""
    return call(kernels.AFTER, x, call(kernels.VERIFY, x, flags, messages=messages))


def _asserted(vector: Any, holds: Callable[[Any], Any], message: str) -> Any:
    """A vector of one 0, which is written once the first element of ``vector`` has passed."""

    def body(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        store = tir.BufferStore(outputs[0], tir.const(0, "int64"), [0])
        text = tir.StringImm(kernels.error_text(message))
        return tir.AssertStmt(holds(inputs[0][0]), text, store)

    return te.extern((1,), [vector], body, dtype="int64", name="asserted")


def _size_asserted(size: Any, attrs: Any) -> Any:
    limits = int(attrs["low"]), int(attrs["high"])
    return _asserted(size, lambda n: kernels.within(n, *limits), attrs["message"])


def _verified_shape(attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    shape = _filled((1,), 1)
    for index, message in enumerate(attrs["messages"]):
        zero = _asserted(kernels.one_of(inputs[1], index), lambda flag: flag == 0, str(message))
        shape = kernels.after(shape, zero)
    return [shape]


def _compute_check_size(attrs: Any, _: Any, x: Any, size: Any) -> Any:
    """A GPU kernel cannot raise an error."""
    return tvm.topi.identity(x) if noise.on_gpu() else kernels.after(x, _size_asserted(size, attrs))


def _compute_index(attrs: Any, _: Any, indices: Any, size: Any) -> Any:
    if noise.on_gpu():
        return _index_on_gpu(indices, size, attrs["message"])
    zero = _asserted(kernels.strays(indices, size), lambda count: count == 0, attrs["message"])
    return kernels.after(kernels.from_start(indices, size), zero)


def _index_on_gpu(indices: Any, size: Any, message: str) -> Any:
    """A kernel sets a flag for an index out of range. The host waits for it, as Relax's VM does."""

    def body(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        code = tir.ir_builder.create()
        given, limit, result, flag = map(code.buffer_ptr, (*inputs, *outputs))
        count = math.prod(inputs[0].shape, start=tir.const(1, "int32")).astype("int32")
        with code.new_scope():
            code.scope_attr(te.thread_axis("threadIdx.x"), "thread_extent", 1)
            flag[0] = tir.const(0, "int64")
        with code.new_scope():
            block, thread = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
            code.scope_attr(block, "thread_extent", count // _THREADS + 1)
            code.scope_attr(thread, "thread_extent", _THREADS)
            at = block * _THREADS + thread
            with code.if_scope(at < count):
                index = given[at].astype("int64")
                result[at] = tir.Select(index < 0, index + limit[0], index).astype(indices.dtype)
                with code.if_scope(tir.any(index < -limit[0], index >= limit[0])):
                    flag[0] = tir.const(1, "int64")
        code.emit(assert_zero_on_host(outputs[1], message))
        return code.get()

    shapes, dtypes = [indices.shape, (1,)], [indices.dtype, "int64"]
    return te.extern(shapes, [indices, size], body, dtype=dtypes, name="from_start")[0]


def assert_zero_on_host(flag: Any, message: str) -> Any:
    """A statement that copies a buffer of one int64 from any device, and fails unless it is 0."""
    copy, length = tir.decl_buffer((1,), "int64"), tir.const(8, "uint64")
    read = tir.call_extern("int32", "TVMArrayCopyToBytes", _pack_buffer(flag), copy.data, length)
    steps = [
        tir.BufferStore(copy, tir.const(-1, "int64"), [0]),
        # TIR makes a DLTensor only among the arguments of a packed call. This one has no effect.
        tir.Evaluate(tir.call_packed("runtime.GetDeviceAttr", 1, read, 0)),
        tir.AssertStmt(copy[0] >= 0, tir.StringImm("cannot read from the GPU"), tir.Evaluate(0)),
        tir.AssertStmt(copy[0] == 0, tir.StringImm(kernels.error_text(message)), tir.Evaluate(0)),
    ]
    return tir.LetStmt(copy.data, tir.tvm_stack_alloca("shape", 1), tir.SeqStmt(steps))


def _copy_of(index: int) -> Callable[..., list[Any]]:
    """A shape function that passes on the shape, or the values, of one operand."""
    return lambda _, xs, __: [te.compute(xs[index].shape, lambda *at: xs[index](*at), name="shape")]


def _quantized_type(types: Sequence[Any], attrs: Any) -> Any:
    return relay.TensorType(quantizing.result_shape(types[0].shape, attrs), str(attrs["dtype"]))


def _expanded_type(types: Sequence[Any], attrs: Any) -> Any:
    shape = [int(n) if int(n) >= 0 else relay.Any() for n in attrs["known"]]
    return relay.TensorType(shape, types[0].dtype)


def declare(name: str, count: int, type_: Any) -> None:
    """An operator with `count` operands and a dictionary of attributes, which TVM never fuses."""
    relay.op.op.register(name)
    operator = relay.op.get(name)
    operator.set_num_inputs(count)
    for index in range(count):
        operator.add_argument(f"operand{index}", "Tensor", "")
    operator.set_attrs_type_key("DictAttrs")
    operator.add_type_rel(name, type_)
    relay.op.register_pattern(name, relay.op.OpPattern.OPAQUE)


def _register(
    name: str,
    count: int,
    compute: Callable[..., Any],
    type_: Any = lambda types, _: types[0],
    shape: Any = None,
    reads_vector: bool = False,
    vectorizes: bool = True,
) -> None:
    """`compute` takes the attributes, the result's type and the operands.

    The result has the first operand's shape, unless there is a `shape` function. With
    `reads_vector`, that is given the last operand's values in place of its shape.
    """

    @tvm.target.generic_func
    def schedule_kernels(attrs: Any, outputs: Sequence[Any], target: Any) -> Any:
        # TVM's schedule for a GPU would bind threads a second time in a kernel that is written out.
        if isinstance(outputs[0].op, te.ExternOp) or (not vectorizes and "cpu" in target.keys):
            return te.create_schedule(outputs[0].op)
        return relay.op.strategy.schedule_injective(attrs, outputs, target)

    declare(name, count, type_)
    relay.op.register_compute(name, lambda attrs, xs, result: [compute(attrs, result, *xs)])
    relay.op.op.register_schedule(name, schedule_kernels)
    reads = [False] * (count - 1) + [reads_vector]
    relay.op.op.register_shape_func(name, reads, shape or _copy_of(0))


def _filled(shape: Sequence[Any], value: int) -> Any:
    return te.compute(shape, lambda _: tir.const(value, "int64"), name="filled")


def _checked_shape(attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    return [kernels.after(inputs[0], _size_asserted(inputs[1], attrs))]


def _quantized(name: str, attrs: Any, _: Any, *operands: Any) -> Any:
    return quantizing.compute(name, attrs, *operands)


def _rounded(attrs: Any, _: Any, x: Any) -> Any:
    return te.compute(x.shape, lambda *at: te.nearbyint(x(*at)), name="round")


def _register_to_shape(name: str, kernel: Callable[..., Any]) -> None:
    _register(name, 2, lambda _, t, x, __: kernel(x, t.shape), _expanded_type, _copy_of(1), True)


_register(kernels.CHECK_SIZE, 2, _compute_check_size, shape=_checked_shape, reads_vector=True)
_register(kernels.INDEX, 2, _compute_index)
_register_to_shape(kernels.EXPAND, kernels.expand)
_register_to_shape(kernels.TRIM, kernels.trim)
_register(
    kernels.VERIFY,
    2,
    lambda _, type_, *__: _filled(type_.shape, 0),
    lambda *_: relay.TensorType([relay.Any()], "int64"),
    _verified_shape,
    reads_vector=True,
)
_register(kernels.AFTER, 2, lambda _, __, x, zero: kernels.after(x, zero))
_register(ROUND_EVEN, 1, _rounded)
_register(
    noise.RANDOM_KEY,
    1,
    lambda *_: noise.new_key(tir, tir.LetStmt),
    lambda *_: relay.TensorType(*noise.KEY_TYPE),
    lambda *_: [_filled((1,), *noise.KEY_TYPE[0])],
)
# LLVM refuses a vector that is bound to a variable, and TVM 0.19 writes invalid code for a vector
# of indices that an expression repeats.
_register(noise.SCRAMBLE, 1, lambda _, __, x: noise.scramble(tir, x), vectorizes=False)
for _name in quantizing.OPERATORS:
    _register(_name, 3, functools.partial(_quantized, _name), _quantized_type, vectorizes=False)
