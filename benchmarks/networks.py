"""Seeded ONNX models of any depth and width."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, external_data_helper, helper, numpy_helper


class _Chain:
    def __init__(self, external: Path | None = None) -> None:
        self._external = external
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def constant(self, array: np.ndarray) -> str:
        tensor = numpy_helper.from_array(array, f"w{len(self.weights)}")
        if self._external and array.ndim > 1:
            external_data_helper.set_external_data(tensor, self._external.name)
            external_data_helper.save_external_data(tensor, str(self._external.parent))
            tensor.ClearField("raw_data")
            tensor = TensorProto.FromString(tensor.SerializeToString())  # frees the bytes
        self.weights.append(tensor)
        return tensor.name

    def weight(self, *shape: int) -> str:
        return self.constant(self._random.random(shape, "float32") / shape[-1])

    def __call__(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def model(self, shape: list[int]) -> onnx.ModelProto:
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name in ("x", self.nodes[-1].name)
        )
        graph = helper.make_graph(self.nodes, "chain", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def convolutional(blocks: int, width: int) -> onnx.ModelProto:
    """Residual blocks of convolution, batch norm and ReLU: 9 width**2 weights each."""
    node, x = _Chain(), "x"
    for _ in range(blocks):
        y = node("Conv", x, node.weight(width, width, 3, 3), pads=[1] * 4)
        y = node("BatchNormalization", y, *(node.weight(width) for _ in range(4)))
        x = node("Relu", node("Add", x, y))
    return node.model([1, width, 14, 14])


def transformer(blocks: int, width: int, external: Path | None = None) -> onnx.ModelProto:
    """Encoder blocks with four heads: 12 width**2 weights each, optionally in a file apart."""
    node, x, length = _Chain(external), "x", 32
    split, joined = (node.constant(np.array([1, length, *end])) for end in ([4, -1], [-1]))

    def dense(x: str, inputs: int = width, outputs: int = width) -> str:
        return node("Add", node("MatMul", x, node.weight(inputs, outputs)), node.weight(outputs))

    def heads(x: str, *order: int) -> str:
        return node("Transpose", node("Reshape", dense(x), split), perm=order)

    def add_and_normalize(x: str, y: str) -> str:
        return node("LayerNormalization", node("Add", x, y), node.weight(width), node.weight(width))

    for _ in range(blocks):
        scores = node("MatMul", heads(x, 0, 2, 1, 3), heads(x, 0, 2, 3, 1))
        mixed = node("MatMul", node("Softmax", scores), heads(x, 0, 2, 1, 3))
        mixed = node("Reshape", node("Transpose", mixed, perm=[0, 2, 1, 3]), joined)
        x = add_and_normalize(x, dense(mixed))
        x = add_and_normalize(x, dense(node("Gelu", dense(x, width, 4 * width)), 4 * width))
    return node.model([1, length, width])
