"""The last step for every format but .pt2: from an ONNX model in memory to a `Model`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Error, ModelError
from .dropout import remove_idle_dropout
from .edit import all_nodes, bind_constants, cut, input_names, open_zero_sizes
from .expand import expand_custom_operators
from .limits import Expansion, check_ends
from .model import Framework, Model, Shapes, TensorSpec, by_input_name, gist, module_types
from .onnx import convert, signature
from .onnx.signature import shaped_inputs

_INTEGER_PRODUCTS = ("MatMulInteger", "QLinearConv", "QLinearMatMul")


def import_onnx(
    path: Path,
    proto: Any,
    shapes: Shapes,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
) -> Model:
    """Edits `proto` in place."""
    Expansion(proto).count(proto.graph.node)  # Shape inference and inlining would not stop.
    bind_constants(proto.graph, constants or {})
    if inputs or outputs:
        cut(proto, inputs, outputs)
    remove_idle_dropout(proto.graph)
    shapes = by_input_name(shapes, input_names(proto.graph))
    open_zero_sizes(proto.graph, shapes)
    specs = [TensorSpec(*spec) for spec in shaped_inputs(proto, shapes)]
    check_ends(specs, len(proto.graph.output))
    calls = expand_custom_operators(proto, specs)
    try:
        module = convert(proto, shapes)
        types = module_types(module)[1]
    except Error:
        raise
    except Exception as error:
        raise ModelError(f"TVM cannot import the model: {gist(error)}") from error
    results = [
        TensorSpec(declared.name, found.shape, found.dtype)
        for declared, found in zip(signature(proto)[1], types, strict=True)
    ]

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        try:
            import onnxruntime
        except ImportError:
            raise Error("it is not installed (pip install onnxruntime)") from None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Its fusions trade accuracy for speed in quantized models.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if any(node.op_type in _INTEGER_PRODUCTS for node in all_nodes(proto.graph)):
            # Without VNNI its products of uint8 and int8 saturate, unless an optimizer mends them.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
            options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            session = onnxruntime.InferenceSession(
                proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
            return session.run(None, {s.name: a for s, a in zip(specs, arrays, strict=True)})
        except Exception as error:
            raise Error(gist(error)) from error

    return Model(path, module, specs, results, proto, [Framework("onnxruntime", run)], calls)
