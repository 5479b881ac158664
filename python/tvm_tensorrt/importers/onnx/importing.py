"""The last step for every format: from an ONNX model in memory to a `Model`."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ...errors import Error, ModelError
from ...ir.conditions import Condition
from ...messages import gist
from ...scratch import scratch_folder
from ..limits import check_ends
from ..model import Framework, Model, Shapes, TensorSpec, by_input_name, module_types
from .convert import convert_with_conditions
from .custom_operators import expand_custom_operators
from .dropout import remove_idle_dropout
from .editing import bind_constants, cut, input_names, open_zero_sizes
from .graphs import as_model
from .signature import shaped_inputs, signature

_INTEGER_PRODUCTS = ("MatMulInteger", "QLinearConv", "QLinearMatMul")


def import_onnx(
    path: Path,
    source: Any,
    shapes: Shapes,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    max_detections: int | None = None,
    assumed: Sequence[Condition] = (),
) -> Model:
    """`source` is an `onnx.ModelProto`, or an onnx-ir model, which is edited in place.

    `assumed` is what the model relies on of its inputs' sizes, though its graph does not show it.
    """
    model = as_model(source)
    bind_constants(model.graph, constants or {})
    if inputs or outputs:
        cut(model, inputs, outputs)
    remove_idle_dropout(model)
    shapes = by_input_name(shapes, input_names(model.graph))
    open_zero_sizes(model.graph, shapes)
    specs = shaped_inputs(model, shapes)
    check_ends(specs, len(model.graph.outputs))
    calls = expand_custom_operators(model, specs)
    try:
        module, conditions = convert_with_conditions(model, shapes, max_detections, assumed)
        types = module_types(module)[1]
    except Error:
        raise
    except Exception as error:
        raise ModelError(f"TVM cannot import the model: {gist(error)}") from error
    results = [
        TensorSpec(declared.name, found.shape, found.dtype)
        for declared, found in zip(signature(model)[1], types, strict=True)
    ]

    @functools.cache
    def session() -> Any:
        try:
            import onnxruntime
        except ImportError:
            raise Error("it is not installed (pip install onnxruntime)") from None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Its fusions trade accuracy for speed in quantized models.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if any(node.op_type in _INTEGER_PRODUCTS for node in model.graph.all_nodes()):
            # Without VNNI its products of uint8 and int8 saturate, unless an optimizer mends them.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
            options.add_session_config_entry("session.x64quantprecision", "1")
        with scratch_folder() as folder:  # A message holds at most 2 GB.
            file = str(Path(folder, "model.onnx"))
            ir.save(model, file, external_data="weights", size_threshold_bytes=4096)
            return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        try:
            return session().run(None, {s.name: a for s, a in zip(specs, arrays, strict=True)})
        except Exception as error:
            raise Error(gist(error)) from error

    frameworks = [Framework("onnxruntime", run)]
    return Model(path, module, specs, results, model, frameworks, calls, conditions=conditions)
