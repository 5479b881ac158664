"""Simulates the network that NVIDIA's ONNX parser makes of a model, and runs onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, shape_inference

from tests.drivers.parsed_program import ParsedProgram
from tvm_tensorrt.runtime.drivers import library
from tvm_tensorrt.runtime.drivers.diagnostics import LOGGER

trt = library.load()


class ParserRefuses(Exception):
    pass


class Parsed:
    """Keeps the parser, which owns the network's weights."""

    def __init__(self, model):
        self.builder = trt.Builder(LOGGER)
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        self.network = self.builder.create_network(flags)
        self.parser = trt.OnnxParser(self.network, LOGGER)
        if not self.parser.parse(model.SerializeToString()):
            raise ParserRefuses(self.parser.get_error(0).desc())

    def builds(self):
        config = self.builder.create_builder_config()
        return self.builder.build_serialized_network(self.network, config) is not None

    def simulate(self, inputs):
        return ParsedProgram(self.network).run(inputs)


def one_node(operator, inputs, **attributes):
    """A model and its feed. Inputs past the first are initializers, or None."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feed = {name: arrays.pop(name) for name in names[:1]}
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["out"], **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info("out")],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    imports = [helper.make_opsetid("", 21)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    model = shape_inference.infer_shapes(model)
    output = model.graph.output[0].type.tensor_type
    output.elem_type = output.elem_type or model.graph.input[0].type.tensor_type.elem_type
    return model, feed


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def reference(operator, *inputs, **attributes):
    """onnxruntime's result for one operator."""
    model, feed = one_node(operator, inputs, **attributes)
    return session(model).run(None, feed)[0]
