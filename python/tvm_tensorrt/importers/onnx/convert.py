"""Turns an ONNX model into a module of the installed TVM."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ...errors import ModelError, Unsupported
from ...hosts import installed_host
from ...ir.conditions import Condition, require, required
from ...ir.program import Origin
from ...ir.sizes import Size, symbol, symbol_name
from ...ir.specs import Dimension, TensorSpec
from ...ir.sums import stated_sums
from ...ir.tensor import DTYPES, Tensor, current
from ...operators.primitives import with_shape
from .graphs import as_model
from .operators import noise
from .signature import Shapes, resized, shaped_inputs, signature
from .walker import Walker


def convert(
    model: onnx.ModelProto | ir.Model,
    shapes: Shapes | None = None,
    max_detections: int | None = None,
) -> Any:
    """The installed TVM's module, with weights bound and inputs in the file's order.

    `shapes` maps input names to shapes, in which None, -1 or a name is an unknown size.
    """
    return convert_with_conditions(model, shapes, max_detections)[0]


def convert_with_conditions(
    model: onnx.ModelProto | ir.Model,
    shapes: Shapes | None,
    max_detections: int | None,
    assumed: Sequence[Condition] = (),
) -> tuple[Any, list[Condition]]:
    """The module, and what every call needs of its sizes."""
    model = as_model(model)
    for kind, specs in zip(("input", "output"), signature(model), strict=True):
        for spec in specs:
            if spec.dtype not in DTYPES and (kind, spec.dtype) != ("output", "undefined"):
                raise ModelError(_unsupported_type(model, kind, spec.name, spec.dtype))
    inputs = _name_dimensions(shaped_inputs(model, shapes))
    builder = installed_host().builder()
    builder.counts.max_detections = max_detections and int(max_detections)
    typed = [(spec.name, tuple(map(_as_size, spec.shape or ())), spec.dtype) for spec in inputs]
    with builder.active(), np.errstate(all="ignore"):
        params = _with_sums(builder.start(typed), inputs, shapes or {})
        for condition in assumed:
            require(condition.size, condition.low, condition.high, condition.message)
        with noise.keyed(model):
            outputs = Walker(model).run(params)
        for value, output in zip(model.graph.outputs, outputs, strict=True):
            dtype = output.dtype if isinstance(output, Tensor) else "sequence or optional"
            if dtype not in DTYPES:
                raise ModelError(_unsupported_type(model, "output", value.name, dtype))
        try:
            return builder.finish(builder.results(outputs)), required()
        except Unsupported as refusal:
            raise ModelError(f"cannot import an output: {refusal}") from refusal


def _with_sums(params: list[Tensor], inputs: list[TensorSpec], shapes: Shapes) -> list[Tensor]:
    """The inputs, where each dimension that the user gave as a sum is checked and is that sum."""
    given = {size for shape in shapes.values() for size in shape}
    stated, results = stated_sums(spec.shape for spec in inputs), []
    sums = {name: size for name, size in stated.items() if name in given}
    for x, spec in zip(params, inputs, strict=True):
        current().origin = Origin("Input", spec.name)
        shape = tuple(sums.get(symbol_name(size) or "", size) for size in x.shape)
        for axis, (own, wanted) in enumerate(zip(x.shape, shape, strict=True)):
            require(own - wanted, 0, 0, f"dimension {axis} must be {own}")
        results.append(with_shape(x, shape))
    return results


def _name_dimensions(inputs: list[TensorSpec]) -> list[TensorSpec]:
    """Gives each unknown dimension that has no name one of its own."""
    taken = {size for spec in inputs for size in spec.shape or ()}

    def named(spec: TensorSpec, axis: int, size: Dimension) -> Dimension:
        if size is None:
            size = f"{spec.name}_{axis}"
            while size in taken:
                size += "_"
            taken.add(size)
        return size

    return [resized(spec, functools.partial(named, spec)) for spec in inputs]


def _as_size(size: Dimension) -> Size:
    return size if isinstance(size, int) else symbol(str(size))


def _unsupported_type(model: ir.Model, kind: str, name: str, dtype: str) -> str:
    users = {
        node.op_type
        for node in model.graph
        if any(x is not None and x.name == name for x in (*node.inputs, *node.outputs))
    }
    of = f" (of {', '.join(sorted(users))})" if users else ""
    return f"{kind} {name!r}{of} has the type {dtype}, which is not supported"
