"""The ONNX file that NVIDIA's parser is given, so that it builds what we build."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import Error
from ...messages import gist


def for_parser(model: Any, shapes: Mapping[str, Sequence[int]], fp16: bool) -> bytes:
    """`model` with these input shapes, and in mixed precision if `fp16`."""
    import onnx
    import onnx_ir as ir

    if model is None:
        raise Error("NVIDIA's parser reads only ONNX; export the model with torch.onnx.export")
    model = ir.to_proto(model)
    for value in model.graph.input:
        if value.name in shapes:
            dims = [onnx.TensorShapeProto.Dimension(dim_value=size) for size in shapes[value.name]]
            value.type.tensor_type.shape.CopyFrom(onnx.TensorShapeProto(dim=dims))
    try:
        return (_halve(model) if fp16 else model).SerializeToString()
    except Error:
        raise
    except Exception as error:  # such as protobuf's limit of 2 GiB
        raise Error(f"the model cannot be prepared for NVIDIA's parser: {gist(error)}") from error


def _halve(model: Any) -> Any:
    """A strongly typed network takes its precision from the file, as no builder flag sets it."""
    try:
        from onnxruntime.transformers import float16, onnx_model
    except ImportError:
        raise Error("its fp16 model is made by onnxruntime: pip install onnxruntime") from None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # one for each weight that is too small for fp16
        model = float16.convert_float_to_float16(model, keep_io_types=True)
    onnx_model.OnnxModel(model).topological_sort()  # The converter appends its casts.
    return model


def has_low_precision(model: Any) -> bool:
    """Whether the model itself computes in 16-bit floats or quantizes."""
    import onnx

    halves = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    graph = model.graph
    return (
        any(value.const_value.dtype in halves for value in graph.initializers.values())
        or any(value.dtype in halves for value in graph.inputs)
        or any("Quantize" in node.op_type for node in graph)
    )
