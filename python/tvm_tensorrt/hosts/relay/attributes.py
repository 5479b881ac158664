"""Relay's attributes as plain values, under the names and meanings that the lowerings use."""

from typing import Any

import tvm

from ...ir.program import Operator


def plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, tvm.ir.Array):
        return [plain(item) for item in value]
    if isinstance(value, tvm.tir.IntImm | tvm.tir.FloatImm | tvm.tir.StringImm):
        return plain(value.value)
    return str(value) if isinstance(value, tvm.DataType) else None


_KEYS: dict[str, list[str]] = {}
_REDUCTIONS = ("argmax", "argmin", "sum", "prod", "max", "min", "mean", "any", "all", "variance")


def _kernel_is_ambiguous(operator: Operator) -> bool:
    """Channels-first kernels ignore ``kernel_layout``, which shows only where both readings fit."""
    attrs, shape = operator.attrs, operator.inputs[1].shape or ()
    swapped = attrs["data_layout"].startswith("NC") and attrs["kernel_layout"].startswith("OI")
    return swapped and shape[0] == shape[1] != 1


def read_attributes(operator: Operator, attrs: Any) -> None:
    values = operator.attrs
    if isinstance(attrs, tvm.ir.DictAttrs):
        values.update({str(name): plain(value) for name, value in attrs.items()})
    elif attrs is not None:
        if operator.label not in _KEYS:
            fields = tvm.ir._ffi_api.AttrsListFieldInfo(attrs)
            _KEYS[operator.label] = [str(field.name) for field in fields]
        values.update({name: plain(getattr(attrs, name)) for name in _KEYS[operator.label]})
    for name in ("dtype", "out_dtype"):
        if values.get(name) in ("", "void"):
            values[name] = None
    match operator.kind:
        case "pad" | "mirror_pad" if operator.label != "dyn.nn.pad":
            values["pad_width"] = [width for pair in values["pad_width"] for width in pair]
        case "pad":
            operator.kind = "dynamic_pad"
        case "group_norm":  # Relay's statistics span only the axes after the channels
            rank = len(operator.inputs[0].shape or ())
            values["axes"] = list(range(values["axis"] % rank + 1, rank))
        case "round":
            values["halves_to_even"] = False
        case kind if kind in _REDUCTIONS:
            values["axis"] = values["axis"] or None  # an empty list means every axis
        case "conv1d_transpose" | "conv3d_transpose" if _kernel_is_ambiguous(operator):
            operator.refusal = "Relay types its kernel as OI and computes with it as IO"
        case "vision.roi_pool":
            values["nudge"] = 1e-5
        case "space_to_batch_nd" | "batch_to_space_nd":
            values["widths"] = values.get("paddings") or values["crops"]
        case "topk":
            values["largest"] = not values["is_ascend"]
        case "gather_nd":
            values["coordinate_axis"] = 0
        case "scatter_nd":
            values.update(coordinate_axis=0, reduction=values["mode"])
        case "resize1d" | "resize2d" | "resize3d":
            del operator.inputs[2:]  # the dynamic form's region of interest, used only in cropping
            values["whole_factors_floor"] = operator.kind == "resize2d"  # whatever its rounding
            aligned = values["coordinate_transformation_mode"] == "align_corners"
            if (values["rounding_method"] or ("round" if aligned else "")) == "round":
                values["rounding_method"] = "round_prefer_ceil"  # Relay rounds halves upward
