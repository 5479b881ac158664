"""Gives Relay a region's output shapes from our own shape arithmetic.

Relay sizes a region's dynamic outputs by chaining its operators' shape functions. Some operators
have none, and the chain fails where a shape passes through a tensor. So such a region's body is
*sealed*: ``fn(original, inputs) { tensorrt.outputs(inputs) }(original, inputs)``. The original
stays in place for every reader. Shape inference follows only the arguments in use, and skips it.
"""

import functools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from tvm import relay, te, tir

from ...compiler.layers.tensor import Tensor
from ...ir import sizes
from ...ir.conditions import Condition
from ..expressions import calls
from ..kernels import size_expr, within
from .operators import call, declare

OPERATOR = "tensorrt.outputs"


def relay_type(dtype: str, shape: Sequence[Any]) -> Any:
    return relay.TensorType([n if isinstance(n, int) else relay.Any() for n in shape], dtype)


def _result_shapes(attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    place = json.loads(str(attrs["symbols"]))
    outputs = [shape for _, shape in json.loads(str(attrs["outputs"]))]
    guards = json.loads(str(attrs["guards"]))
    number = functools.partial(tir.IntImm, "int64")
    used = sorted({index for index, _ in place.values()})

    def write(shapes: Sequence[Any], results: Sequence[Any]) -> Any:
        """A statement for each guard: TVM simplifies one long condition in quadratic time."""
        code = tir.ir_builder.create()
        valid = code.allocate("int64", (1,), name="valid", scope="local")

        def lookup(name: str) -> Any:
            index, axis = place[name]
            return shapes[used.index(index)][axis]

        def value(size: Any) -> Any:
            return size_expr(sizes.from_json(size), lookup)

        valid[0] = number(1)
        for size, low, high in guards:
            valid[0] = valid[0] * within(value(size), low, high).astype("int64")
        for result, shape in zip(results, outputs, strict=True):
            if not shape:  # Relay takes a scalar's shape for its size
                code.emit(tir.BufferStore(result, number(1), []))
            for axis, size in enumerate(shape):
                # The VM skips a call whose output is empty. One that breaks a guard has to reach
                # the region.
                own = value(size)
                own = own if isinstance(size, int) else tir.Select(valid[0] == 1, own, number(1))
                code.emit(tir.BufferStore(result, own, [axis]))
        return code.get()

    ranks = [(len(shape),) if shape else () for shape in outputs]
    dtypes = ["int64"] * len(ranks)
    results = te.extern(ranks, [inputs[i] for i in used], write, "output_shapes", dtypes)
    return results if isinstance(results, list) else [results]


def seal(
    body: Any,
    params: list[Any],
    inputs: list[Tensor],
    outputs: list[Tensor],
    required: Iterable[Condition],
    type_: Any,
) -> Any:
    place = {
        name: (index, axis)
        for index, x in enumerate(inputs)
        for axis, name in enumerate(map(sizes.symbol_name, x.shape))
        if name
    }
    types = [(x.dtype, [sizes.to_json(size) for size in x.shape]) for x in outputs]
    guards = [(sizes.to_json(one.size), *one.limits) for one in dict.fromkeys(required)]
    texts = {"symbols": place, "outputs": types, "guards": guards}
    attrs = {name: json.dumps(value) for name, value in texts.items()}
    own = [relay.Var(var.name_hint, var.type_annotation) for var in params]
    typed = call(OPERATOR, relay.Tuple(own), **attrs, result=type_)
    return relay.Function([relay.Var("original"), *own], typed)(body, *params)


def unsealed(body: Any) -> Any:
    is_local_call = isinstance(body, relay.Call) and isinstance(body.op, relay.Function)
    return body.args[0] if is_local_call and calls(body.op.body, OPERATOR) else body


def without_operators(function: Any) -> Any:
    """A sealed region without its operators, for use once it is built. Any other stays whole."""
    body = function.body
    if unsealed(body).same_as(body):
        return function
    empty = relay.Function([relay.Var("original"), *body.op.params[1:]], body.op.body)
    body = empty(relay.Tuple([]), *function.params)
    return relay.Function(function.params, body, function.ret_type, attrs=function.attrs)


declare(OPERATOR, 1, lambda _, attrs: attrs["result"])
relay.op.op.register_shape_func(OPERATOR, False, _result_shapes)
