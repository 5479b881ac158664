"""Rewrites what tf2onnx cannot read in a TFLite file, in TFLite's ordinary operators."""

import struct
from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils
from tf_request import Refusal

_MOST_FILLED = 2**28  # elements, as for ONNX's sparse tensors
_TRANSPOSED = b"Convolution2DTransposeBias"  # MediaPipe's
_WIDTHS = {schema.TensorType.FLOAT32: 4, schema.TensorType.FLOAT16: 2, schema.TensorType.INT8: 1}


def _is_densify(code: Any) -> bool:
    return max(code.builtinCode, code.deprecatedBuiltinCode) == schema.BuiltinOperator.DENSIFY


def ordinary(content: bytes) -> bytes:
    """The same model, with dense weights and none of MediaPipe's transposed convolutions."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    codes = model.operatorCodes or []
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors or ()]
    sparse = [tensor for tensor in tensors if tensor.sparsity]
    if not sparse and not any(code.customCode == _TRANSPOSED for code in codes):
        return content
    if sum(np.prod(tensor.shape, dtype=float) for tensor in sparse) > _MOST_FILLED:
        raise Refusal(f"its sparse tensors declare more than {_MOST_FILLED} elements, the limit")
    for tensor in sparse:
        tensor.buffer = _store(model, _dense(tensor, model.buffers[tensor.buffer].data))
        tensor.sparsity = None
    for graph in model.subgraphs:
        for operator in list(graph.operators):
            if _is_densify(codes[operator.opcodeIndex]):
                source, result = (graph.tensors[x[0]] for x in (operator.inputs, operator.outputs))
                result.buffer = source.buffer
                graph.operators.remove(operator)
            elif codes[operator.opcodeIndex].customCode == _TRANSPOSED:
                _as_transpose_conv(model, graph, operator)
    for code in codes:
        if code.customCode == _TRANSPOSED:
            code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.TRANSPOSE_CONV
            code.customCode, code.version = None, 3  # the first with a bias
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def with_float_inputs(content: bytes) -> bytes:
    """The same model, in which no operator quantizes its own input.

    TFLite does that for each row. tf2onnx would do it for the whole batch, so that one sample
    changes another's result, and to the bias too.
    """
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    options = [op.builtinOptions for graph in model.subgraphs for op in graph.operators or ()]
    dynamic = [own for own in options if getattr(own, "asymmetricQuantizeInputs", False)]
    for own in dynamic:
        own.asymmetricQuantizeInputs = False
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model)) if dynamic else content


def _store(model: Any, array: np.ndarray) -> int:
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
    return len(model.buffers) - 1


def _dense(tensor: Any, stored: Any) -> np.ndarray:
    """The format is a tree, with a dense or compressed level for each axis and block axis."""
    layout, shape = tensor.sparsity, list(tensor.shape)
    order, blocked = list(layout.traversalOrder), np.ravel(layout.blockMap).tolist()
    levels: list[np.ndarray] = []  # for each level so far, its coordinate in each branch
    count = 1  # of branches
    for level in layout.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            children = np.full(count, level.denseSize)
            own = np.tile(np.arange(level.denseSize), count)
        else:
            children = np.diff(level.arraySegments.values.astype("int64"))
            own = np.asarray(level.arrayIndices.values if children.any() else [], "int64")
        levels, count = [*(np.repeat(above, children) for above in levels), own], len(own)
    places = [levels[order.index(axis)] for axis in range(len(shape))]
    for inner, axis in zip(range(len(shape), len(order)), blocked, strict=False):
        at = order.index(inner)
        places[axis] = places[axis] * layout.dimMetadata[at].denseSize + levels[at]
    dense = np.zeros(shape, f"u{_WIDTHS[tensor.type]}")
    dense[tuple(places)] = np.frombuffer(b"" if stored is None else bytes(stored), dense.dtype)
    return dense


def _as_transpose_conv(model: Any, graph: Any, operator: Any) -> None:
    """The custom options are a C struct, whose padding is 1 for SAME and 2 for VALID."""
    options = schema.TransposeConvOptionsT()
    padding, options.strideW, options.strideH = struct.unpack_from(
        "<3i", bytes(operator.customOptions)
    )
    options.padding = schema.Padding.SAME if padding == 1 else schema.Padding.VALID
    result, shape = graph.tensors[operator.outputs[0]], schema.TensorT()
    shape.name, shape.shape, shape.type = result.name + b"/shape", [4], schema.TensorType.INT32
    shape.buffer = _store(model, np.asarray(result.shape, "<i4"))
    graph.tensors.append(shape)
    x, kernel, bias = operator.inputs
    operator.inputs, operator.customOptions = [len(graph.tensors) - 1, kernel, x, bias], None
    operator.builtinOptions = options
    operator.builtinOptionsType = schema.BuiltinOptions.TransposeConvOptions
