"""Reductions, scans and selection by rank."""

import functools
from collections.abc import Sequence
from typing import Any

from ...errors import Unsupported
from ...ir import sizes
from ...ir.conditions import require
from ...ir.graph import LARGEST_K
from ...ir.shapes import reduced
from ...ir.tensor import Tensor, constant
from ...operators import primitives
from ..layers.arithmetic import reduce
from ..layers.availability import require_feature
from ..layers.casting import BYTES, cast, widened
from ..layers.control import Body
from ..layers.movement import arange
from ..layers.sorting import best, first_best, selectable
from ..layers.tensor import add_layer, require_float, walk, walk_nested
from .arguments import axis_list, int_list
from .registry import register_lowering, register_lowerings

Axes = int | Sequence[int] | None


def _reduce(operation: str, x: Tensor, axis: Axes, keepdims: bool, exclude: bool = False) -> Tensor:
    return reduce(operation, x, axis_list(axis, x.rank, exclude), keepdims)


for _name, _operation in {
    "sum": "sum", "prod": "prod", "max": "max", "min": "min", "mean": "avg",
    "any": "max", "all": "min",
}.items():  # fmt: skip
    register_lowering(_name)(functools.partial(_reduce, _operation))


def _variance(x: Tensor, *mean: Tensor, axis: Axes, keepdims: bool, **attrs: Any) -> Tensor:
    """In float32. Relay gives the mean too."""
    require_float(x)
    axes, wide = axis_list(axis, x.rank, attrs.get("exclude", False)), x.widened()
    centred = wide - (mean[0].widened() if mean else wide.mean(axes))
    if not attrs.get("unbiased"):
        return (centred * centred).mean(axes, keepdims)
    return (centred * centred).sum(axes, keepdims) / (sizes.product(x.shape[i] for i in axes) - 1)


register_lowerings({
    "variance": lambda x, *mean, **attrs: _variance(x, *mean, **attrs).cast(x.dtype),
    "std": lambda x, **attrs: _variance(x, **attrs).sqrt().cast(x.dtype),
}, precise=True)  # fmt: skip


def _position(
    operation: str,
    x: Tensor,
    axis: Axes,
    keepdims: bool,
    result_dtype: str,
    exclude: bool = False,
    select_last_index: bool = False,
) -> Tensor:
    """Over one axis or all."""
    axes = axis_list(axis, x.rank, exclude)
    shape = reduced(x.shape, axes, keepdims)
    if len(axes) == x.rank:
        x, axes = x.flatten(), [0]
    if len(axes) != 1:
        raise Unsupported("it searches several axes but not all", "reshape them into one")
    count = x.shape[axes[0]]
    if x.dtype in ("float32", "float16", "bfloat16") and not select_last_index and count != 0:
        index = first_best(*selectable(x, axes[0]), operation == "max")
        return index.reshape(shape).cast(result_dtype)
    is_best = primitives.equal(x, reduce(operation, x, axes, keep_dims=True))
    loser = 0 if select_last_index else count - 1
    candidates = primitives.where(is_best, arange(count).along(axes[0], x.rank), loser)
    index = reduce("max" if select_last_index else "min", candidates, axes)
    return index.reshape(shape).cast(result_dtype)


register_lowering("argmax", precise=True)(functools.partial(_position, "max"))
register_lowering("argmin", precise=True)(functools.partial(_position, "min"))


@register_lowering("topk", precise=True)
def topk(
    x: Tensor, k: int | Tensor, axis: int, ret_type: str, dtype: str, largest: bool
) -> list[Tensor]:
    """Of equal values the first comes first. Past 3840, it sorts."""
    axis = x.axis(axis)
    (wanted,) = int_list(k, "k")
    size = x.shape[axis]
    count = size if wanted < 1 else min(wanted, size) if isinstance(size, int) else wanted
    if not isinstance(count, int) or count > LARGEST_K or x.dtype == "int64":
        require(size - count, 0, None, f"it asks for {count} of {size} elements")
        order = primitives.argsort(x, largest, axis, "int32").narrow(axis, 0, count)
        return returned(ret_type, x.gather_elements(order, axis), order.cast(dtype))
    source = x.cast("float32") if x.dtype in BYTES else x
    if source.dtype != "int32":
        require_float(source)
    selected = best(*selectable(source, axis), count, largest)
    values, indices = (y.reshape(x.shape_with(axis, count)) for y in selected)
    return returned(ret_type, cast(values, x.dtype), indices.cast(dtype))


def returned(ret_type: str, values: Tensor, indices: Tensor) -> list[Tensor]:
    return {"both": [values, indices], "values": [values], "indices": [indices]}[ret_type]


@register_lowering("argsort", precise=True)
def argsort(
    x: Tensor, axis: int, result_dtype: str, descending: bool = False, is_ascend: bool = True
) -> Tensor:
    """Stable, and of any length."""
    return primitives.argsort(x, bool(descending or not is_ascend), axis, result_dtype)


@register_lowering("sort", precise=True)
def sort(x: Tensor, axis: int, descending: bool = False, is_ascend: bool = True) -> Tensor:
    return x.gather_elements(argsort(x, axis, "int32", descending, is_ascend), x.axis(axis))


@register_lowering("non_max_suppression")
def suppress(*inputs: Tensor, blocks: Sequence[Body]) -> list[Tensor]:
    """ONNX's, as a loop. It stays in float32, since an area soon overflows float16."""
    results, given = blocks[0](*inputs), {x.layer for x in inputs}
    for layer in walk(results, stop=given.__contains__):
        layer.precise = True
        # Exporters move boxes far from the origin by their class, so an overlap needs every digit.
        for inner in [layer, *walk_nested(x for block in layer.blocks for x in block.outputs)]:
            inner.exact_operands = inner.attrs.get("operation") == "greater"
    return results


@register_lowering("cumsum", precise=True)
def cumsum(x: Tensor, axis: int | None, dtype: str | None, exclusive: bool | None) -> Tensor:
    require_feature("cumulative")
    x = cast(x, dtype or x.dtype)
    if x.dtype == "bool":
        raise Unsupported("it sums in bool", "give it an integer dtype")
    wide = widened(x.flatten() if axis is None else x).widened()
    along_axis = constant(wide.axis(axis or 0), "int32")
    result = add_layer(
        "cumulative", [wide, along_axis], wide.dtype, wide.shape,
        operation="sum", exclusive=bool(exclusive), reverse=False,
    )  # fmt: skip
    return result.cast(x.dtype)
