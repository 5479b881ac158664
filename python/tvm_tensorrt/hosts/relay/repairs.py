"""Rewrites the expressions that Relay itself gets wrong.

Unless it is told ``channels`` and ``kernel_size``, it leaves the groups out of a transposed
convolution's channels, and in 3-D swaps the kernel's height and width. And it cannot load a library
that holds an empty constant whose first size is not 0.
"""

from typing import Any

from tvm import relay
from tvm.relay import dataflow_pattern

from ...compiler.lowerings.arguments import spatial_letters
from ...ir.program import Operator
from .blocks import nodes
from .reader import Reader
from .writer import changed_body


def _is_empty_constant(expr: Any) -> bool:
    """Any of rank 2 or more, since folding could transpose it. A vector may serve as a shape."""
    return isinstance(expr, relay.Constant) and len(shape := expr.data.shape) > 1 and 0 in shape


class _EmptyAsZeros(dataflow_pattern.DFPatternCallback):
    def __init__(self) -> None:
        super().__init__(rewrite_once=True)
        self.pattern = dataflow_pattern.is_constant()

    def callback(self, _: Any, expr: Any, __: Any) -> Any:
        return relay.zeros(expr.data.shape, expr.data.dtype) if _is_empty_constant(expr) else expr


def without_empty_constants(function: Any) -> Any:
    has_one = any(map(_is_empty_constant, nodes(function)))
    return _EmptyAsZeros().rewrite(function) if has_one else function


def _completed(operator: Operator) -> Any:
    """The call's attributes with both, or None if its type is right as it is."""
    attrs = operator.attrs
    if not (operator.label.startswith("nn.conv") and operator.label.endswith("d_transpose")):
        return None
    kernel, layout = operator.inputs[1].shape or (), attrs["kernel_layout"]
    if (attrs["channels"] and attrs["kernel_size"]) or None in kernel or not layout.isalpha():
        return None
    size: dict[str, Any] = dict(zip(layout, kernel, strict=True))
    if attrs["groups"] == 1 and ("D" not in size or size["H"] == size["W"]):
        return None
    return attrs | {
        "channels": size["O"] * attrs["groups"],
        "kernel_size": [size[letter] for letter in spatial_letters(layout)],
        "out_dtype": attrs["out_dtype"] or "",
    }


def with_true_types(function: Any, reader: Reader) -> Any:
    """The function with such calls completed, or None if it has none."""
    if not any(map(_completed, reader.program.operators)):
        return None

    def complete(operator: Operator, call: Any) -> Any:
        attrs = _completed(operator)
        return getattr(relay.nn, operator.kind)(*call.args, **attrs) if attrs else call

    body = changed_body(function, reader, complete)
    return relay.Function(function.params, body, attrs=function.attrs)
