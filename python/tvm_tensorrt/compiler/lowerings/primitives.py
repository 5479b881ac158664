"""Turns primitives into layers, so that a lowering can call the functions of operators/."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ...errors import Unsupported
from ...ir.layer_schema import KINDS
from ...ir.program import Names
from ...ir.sizes import Shape
from ...ir.tensor import Tensor
from ...operators.padded.counts import Counts
from ..layers import arithmetic, movement
from ..layers.casting import cast
from ..layers.norm import standardize
from ..layers.sorting import sorting_order
from . import indexing, reduction, slicing
from .arguments import BIND
from .registry import LOWERINGS, kind_of


def _members(kind: str, emitter: Callable[..., Tensor]) -> dict[str, Callable[..., Tensor]]:
    """An emitter for each operation of a kind of layer."""
    operations = KINDS[kind].attributes["operation"].values
    names = (arithmetic.NUMPY_NAMES.get(operation, operation) for operation in operations)
    return {name: functools.partial(emitter, name) for name in names}


# These are also told the result's shape.
_SHAPED: dict[str, Callable[..., Tensor]] = {
    **_members("elementwise", arithmetic.elementwise_layer),
    **{
        f: functools.partial(arithmetic.reduce_layer, f)
        for f in ("sum", "prod", "max", "min", "mean")
    },
    "concat": movement.concatenation_layer,
    "expand": movement.broadcast_to,
    "broadcast_to": movement.broadcast_to,
    "gather_elements": functools.partial(movement.gather_layer, mode="element"),
    "matmul": arithmetic.product_layer,
    "reshape": lambda x, source, shape: movement.reshape_layer(x, shape),
    "where": arithmetic.select_layer,
}
# Any primitive that is in neither table is the lowering of the same name.
_EMITTERS: dict[str, Callable[..., Any]] = {
    **_members("unary", arithmetic.unary_layer),
    "arange": lambda size: movement.arange(size),
    "argsort": lambda x, axis, descending, dtype: sorting_order(x, axis, descending),
    "cast": cast,
    "clip": lambda x, low, high: LOWERINGS["clip"](x, low, high),
    "cumsum": lambda x, axis, exclusive: reduction.cumsum(x, axis, None, exclusive),
    "pad": lambda x, widths, mode, value: slicing.pad(x, value, [*sum(widths, ())], mode),
    "index": indexing.index,
    "scatter_elements": indexing.scatter_layer,
    "slice": slicing.strided_slice,
    "window": lambda x, cuts: movement.window(x, *zip(*cuts, strict=True)),
    "standardize": standardize,
    "take": lambda x, indices, axis: indexing.take(x, indices, axis, "clip"),
    "transpose": movement.transpose_layer,
}


class LayerBuilder:
    """The part of operators/builder.py's interface that needs neither blocks nor counts."""

    label, infers_types = "an operator", False
    emitters = frozenset({"floor_divide", "floor_mod", "matmul", "round", "standardize", "window"})
    counts = Counts(Names())  # which stays empty

    def read_sizes(self, vector: Tensor) -> NoReturn:
        raise Unsupported("a size in it depends on a tensor's values", BIND)

    def block(self, *_: Any) -> NoReturn:
        raise Unsupported("it needs a loop whose length depends on a tensor's values")

    def call(
        self, name: str, operands: Sequence[Tensor], shape: Shape, dtype: str, /, **attrs: Any
    ) -> Tensor:
        if name in _SHAPED:
            result = _SHAPED[name](*operands, **attrs | {"shape": shape})
        elif name in _EMITTERS:
            result = _EMITTERS[name](*operands, **attrs)
        elif lowering := LOWERINGS.get(kind_of(name)):
            result = lowering(*operands, result_dtype=dtype, **attrs)
        else:
            raise Unsupported(f"TensorRT has no {name}")
        return self.assume(cast(result, dtype), shape)

    def assume(self, tensor: Tensor, shape: Shape) -> Tensor:
        return tensor if tensor.shape == tuple(shape) else tensor.reshape(shape)


LAYERS = LayerBuilder()
