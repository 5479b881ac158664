"""Reads model files into the installed TVM. See docs/reference/models.md."""

import importlib.util
import json
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..errors import Error, ModelError, OptionError
from ..hosts import detection
from ..ir.profiles import Profile
from ..messages import install_hint
from . import formats
from .custom import register_operator
from .model import Dimension, Model, Shapes, TensorSpec

__all__ = ["Model", "TensorSpec", "load_model", "read_model", "register_operator"]

# A path, an onnx.ModelProto, a torch.export.ExportedProgram or a torch.nn.Module.
Source: TypeAlias = str | os.PathLike | Any


def load_model(
    path: Source,
    shapes: Shapes | None = None,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    example_inputs: Any = None,
    max_detections: int | None = None,
) -> Any:
    """The installed TVM's module for a model, with weights bound and inputs in file order.

    `path` is an ONNX, GraphDef, .keras, .h5, .tflite or .pt2 file, or a SavedModel's folder. It may
    also be an `onnx.ModelProto`, an `ExportedProgram`, or a `torch.nn.Module`. A module needs
    `example_inputs`: a tuple of arguments, or a dictionary of keywords.
    `shapes` maps input names to shapes, in which None, -1 or a name is an unknown dimension.
    `inputs` and `outputs` name the tensors between which to cut the model out of a larger graph.
    `constants` gives inputs fixed values, such as ``{"keep_prob": 1}``.
    `max_detections` is the most boxes that a NonMaxSuppression has room for. A call that would keep
    more is an error. Unset, there is room for as many as the model allows.

    Raises `errors.ModelError`, naming the file and the cause, where the model cannot be used.
    """
    return read_model(
        path,
        shapes,
        inputs=inputs,
        outputs=outputs,
        constants=constants,
        example_inputs=example_inputs,
        max_detections=max_detections,
    ).module


def read_model(
    path: Source,
    shapes: Shapes | None = None,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    example_inputs: Any = None,
    max_detections: int | None = None,
    ranges: Sequence[Profile] = (),
) -> Model:
    """As `load_model`, but also returns what the file says of its inputs and outputs.

    A `torch.nn.Module` is traced for `ranges`, which are the profiles of `shape_ranges`.
    """
    is_count = isinstance(max_detections, numbers.Integral) and not isinstance(max_detections, bool)
    if max_detections is not None and not (is_count and max_detections > 0):
        raise OptionError(f"max_detections={max_detections!r} must be a whole number above 0")
    given, source = formats.name_of(path), None if isinstance(path, str | os.PathLike) else path
    kind, path = (
        formats.detect(given) if source is None else (formats.format_of_object(path), given)
    )
    if formats.is_torch_module(source) != (example_inputs is not None):
        raise TypeError("a torch.nn.Module, and no other model, takes example_inputs=(x, ...)")
    inputs, outputs = ([n] if isinstance(n, str) else list(n or ()) for n in (inputs, outputs))
    try:
        if detection.generation() is None:
            raise missing_extra("TVM", "relax")
        sizes = {name: _dimensions(name, shape) for name, shape in (shapes or {}).items()}
        cuts = inputs, outputs, dict(constants or {})
        if kind == "pt2":
            if any(cuts):
                raise ModelError(
                    "a PyTorch program cannot be cut or given constants; export it anew"
                )
            _require("torch", "torch", "onnxscript")
            from .torch import import_torch

            model = import_torch(path, source, sizes, example_inputs, ranges)
        elif kind == "onnx":
            _require("onnx", "onnx", "onnx_ir")
            from .onnx import read
            from .onnx.importing import import_onnx

            if source is not None and not (source.graph.output and source.opset_import):
                raise ModelError("it has no graph outputs, or names no operator set")
            source = read(path) if source is None else source
            model = import_onnx(path, source, sizes, *cuts, max_detections)
        else:
            _require("tensorflow", "onnx", "onnx_ir")
            from .tensorflow.reading import import_tensorflow

            model = import_tensorflow(kind, path, sizes, *cuts, max_detections)
        names = json.dumps([spec.name for spec in model.outputs])
        model.module["main"] = model.module["main"].with_attr("tensorrt.output_names", names)
        return model
    except Error as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise ModelError(f"{given}: {error}") from error


def missing_extra(what: str, extra: str) -> ModelError:
    return ModelError(f"reading it needs {what}, which is not installed\n{install_hint(extra)}")


def _require(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise missing_extra(module, extra)


def _dimensions(name: str, shape: Any) -> tuple[Dimension, ...]:
    def dimension(size: Any) -> Dimension:
        if size is None or isinstance(size, str):
            return size or None
        if isinstance(size, numbers.Integral) and int(size) >= -1:
            return None if size == -1 else int(size)
        raise ModelError(f"the shape of {name!r} has {size!r} for a dimension")

    if isinstance(shape, str) or not hasattr(shape, "__iter__"):
        raise ModelError(f"the shape of {name!r} must be a list of dimensions, not {shape!r}")
    return tuple(map(dimension, shape))
