"""Shape functions for the operators that Relay has none for, such as ``abs``, or a wrong one.

The VM needs one for each operator that stays in TVM with unknown sizes. An operator's type relation
already knows the answer: given a symbol for each size, it gives the result's sizes as formulas.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from tvm import relay, te, tir

from ...compiler.lowerings.arguments import spatial_letters
from ...errors import Error
from ..patches import supply_shape_functions
from .blocks import typed

# Their relations ask for particular dtypes, which a shape function is not told.
_LIKE_FIRST_INPUT = ("reverse_sequence", "sequence_mask", "strided_set", "trilu")
_CONVOLUTIONS = [f"nn.conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")]


def _convolved(attrs: Any, data: list[Any], kernel: list[Any], transposed: bool) -> list[Any]:
    """By hand, since these relations want a kernel whose sizes are numbers."""
    layout = str(attrs.data_layout)
    size = dict(zip(layout, data, strict=True))
    window = dict(zip(str(attrs.kernel_layout), kernel, strict=True))
    letters, padding = spatial_letters(layout), list(attrs.padding)
    padding *= 2 * len(letters) // len(padding)
    for i, letter in enumerate(letters):
        reach = (window[letter] - 1) * attrs.dilation[i] + 1 - sum(padding[i :: len(letters)])
        if transposed:
            size[letter] = (size[letter] - 1) * attrs.strides[i] + reach + attrs.output_padding[i]
        else:
            size[letter] = (size[letter] - reach) // attrs.strides[i] + 1
    size["C"] = attrs.channels or window["O"] * (attrs.groups if transposed else 1)
    return [size[letter] for letter in str(attrs.out_layout) or layout]


def _broadcast(a: Any, b: Any) -> Any:
    return tir.Select(a.equal(1), b, a)


def _formulas(operator: Any, attrs: Any, shapes: list[list[Any]]) -> list[Sequence[Any]]:
    """The shape of each result."""
    if operator.name in _LIKE_FIRST_INPUT or (
        operator.get_attr("TOpPattern") == relay.op.OpPattern.ELEMWISE
    ):
        return [shapes[0]]
    if operator.name in _CONVOLUTIONS and str(attrs.data_layout + attrs.kernel_layout).isalpha():
        return [_convolved(attrs, shapes[0], shapes[1], operator.name.endswith("transpose"))]
    if operator.name == "where":
        axes = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=tir.const(1))
        return [[functools.reduce(_broadcast, sizes) for sizes in axes][::-1]]
    params = [relay.var("x", shape=shape) for shape in shapes]
    if getattr(attrs, "channels", None) and getattr(attrs, "kernel_size", None):
        params[-1] = relay.var("kernel")  # the relation assigns its type
    arguments = [relay.Tuple(params)] if operator.name in ("einsum", "meshgrid") else params
    result = typed(relay.Function(params, relay.Call(operator, arguments, attrs))).ret_type
    types = result.fields if isinstance(result, relay.TupleType) else [result]
    if any(isinstance(size, tir.Any) for one in types for size in one.shape):
        raise Error(f"Relay cannot run {operator.name} on unknown sizes: give fixed shapes")
    return [one.shape for one in types]


def result_shapes(operator: Any, attrs: Any, inputs: Sequence[Any], _: Any) -> list[Any]:
    shapes = [
        [tir.Var("n", "int32") for _ in range(int(x.shape[0]) if x.shape else 0)] for x in inputs
    ]
    given = {
        size: x[axis].astype("int32")
        for x, shape in zip(inputs, shapes, strict=True)
        for axis, size in enumerate(shape)
    }

    def vector(shape: Sequence[Any]) -> Any:
        def element(*index: Any) -> Any:
            result = tir.const(1, "int64")  # Relay takes a scalar's shape for its size
            for axis, size in enumerate(shape):
                value = tir.stmt_functor.substitute(size, given).astype("int64")
                result = tir.Select(index[0] == axis, value, result)
            return result

        return te.compute((len(shape),) if shape else (), element, name="output_shape")

    return [vector(shape) for shape in _formulas(operator, attrs, shapes)]


supply_shape_functions(result_shapes)
