"""Relax's attributes as plain values, under the names and meanings that the lowerings use."""

import functools
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx

from ...ir.program import Operator
from .symbols import Symbols

# Relax passes these attributes as arguments. Those of any other operator are named by position.
_ARGUMENT_NAMES = {
    "relax.arange": ("start", "stop", "step"),
    "relax.clip": ("a_min", "a_max"),
    "relax.eye": ("rows", "columns", "k"),
    "relax.eye_like": ("k",),
    "relax.one_hot": ("on", "off"),
    "relax.slice_scatter": ("start", "end", "step"),
    "relax.strided_slice": ("axes", "begin", "end", "strides"),
    "relax.tril": ("k",),
    "relax.triu": ("k",),
}


class _NotPlain(Exception):
    pass


def _plain(value: Any, symbols: Symbols) -> Any:
    if isinstance(value, str):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, tvm_ffi.Array | relax.Tuple):
        return [_plain(item, symbols) for item in getattr(value, "fields", value)]
    if isinstance(value, tirx.FloatImm):
        return float(value.value)
    if isinstance(value, tvm.ir.PrimType):
        return str(value)
    if isinstance(value, tvm.ir.Expr) and symbols.is_size(value):
        if (size := symbols.size(value)) is None:
            raise _NotPlain(value)
        return size
    return None


@functools.cache
def _field_names(attrs_class: Any) -> list[str]:
    return [field.name for field in attrs_class.__tvm_ffi_type_info__.fields]


def _is_attribute(expr: Any, symbols: Symbols) -> bool:
    if isinstance(expr, relax.Tuple):
        return all(map(symbols.is_size, expr.fields))
    return symbols.is_size(expr)


def read_attributes(operator: Operator, call: Any, symbols: Symbols) -> list[Any]:
    """Fill in the operator's attributes, and return the arguments that are its inputs."""
    values, inputs = operator.attrs, []
    names = iter(_ARGUMENT_NAMES.get(operator.label, ()))
    try:
        if isinstance(attrs := call.attrs, tvm.ir.DictAttrs):
            values.update({str(name): _plain(value, symbols) for name, value in attrs.items()})
        elif attrs is not None:
            for name in _field_names(attrs.__class__):
                values[name] = _plain(getattr(attrs, name), symbols)
        for index, argument in enumerate(call.args):
            if _is_attribute(argument, symbols):
                values[next(names, f"arg{index}")] = _plain(argument, symbols)
            else:
                inputs.append(argument)
    except _NotPlain as error:
        operator.refusal = f"its argument {error} is no arithmetic on whole sizes"
    for name in ("dtype", "out_dtype"):
        if values.get(name) in ("", "void"):
            values[name] = None
    if operator.kind == "layout_transform" and (axes := _permutation(call.attrs.index_map)):
        operator.kind, values["axes"] = "transpose", axes
    if not operator.refusal:
        _rename(operator.kind, values)
    return inputs[::-1] if operator.kind == "full" else inputs  # Relax gives the shape first


def _permutation(index_map: Any) -> list[int] | None:
    """The order of the axes, if an index map does nothing but reorder them."""
    given, final = index_map.initial_indices, index_map.final_indices
    axes = [axis for index in final for axis, var in enumerate(given) if var.same_as(index)]
    return axes if len(final) == len(given) and sorted(axes) == [*range(len(given))] else None


def _rename(kind: str, values: dict[str, Any]) -> None:
    match kind:
        case "layer_norm":
            # TVM's kernels for these three apply scale and shift whatever the flags say.
            values.update(axis=values.pop("axes"), center=True, scale=True)
        case "group_norm" | "instance_norm":
            values.update(axis=values.pop("channel_axis"), center=True, scale=True)
        case "tile":
            values["reps"] = values.pop("repeats")
        case "einsum":
            values["equation"] = values.pop("subscripts")
        case "gather_nd" | "scatter_nd":
            values["coordinate_axis"] = -1
        case _ if "_pool" in kind:
            values["drops_empty_window"] = True
