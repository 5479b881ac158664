"""A Llama checkpoint as an ONNX model of onnxruntime's fused operators, for generating.

One call takes some tokens and gives the likeliest next one. Each input has an output that is its
value for the next call, so generating feeds the results straight back:

    tokens    int64[1, sequence]    next_tokens    the one new token
    length    int32[1]              next_length    how many tokens the cache holds
    keys.N    float[1, ...]         next_keys.N    layer N's cache, of a fixed capacity
    values.N                        next_values.N
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Weights = Callable[[str, tuple[int, ...]], np.ndarray]  # from a checkpoint's name, and a shape
MICROSOFT = "com.microsoft"


class _Writer:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(MICROSOFT, 1)]
        self.model = helper.make_model(onnx.GraphProto(name="llama"), opset_imports=opsets)
        self.model.ir_version = 10
        self.graph = self.model.graph

    def constant(self, array: np.ndarray, name: str = "") -> str:
        name = name or f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def state(self, name: str, dtype: int, shape: list[Any], next_shape: list[Any]) -> None:
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        self.graph.output.append(helper.make_tensor_value_info(f"next_{name}", dtype, next_shape))

    def __call__(self, op: str, *inputs: Any, out: str = "", also: Any = (), **attrs: Any) -> str:
        """Adds a node and returns its first output. A list is a constant of integers."""
        names = [x if isinstance(x, str) else self.constant(np.int64(x)) for x in inputs]
        out = out or f"{op}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, names, [out, *also], **attrs))
        return out


def llama(
    config: Mapping[str, Any], weights: Weights, capacity: int, half: bool = False
) -> onnx.ModelProto:
    """`config` is the checkpoint's config.json. The cache holds `capacity` tokens.

    With `half` the cache and attention are in float16, so that no call has to convert the cache.
    """
    for key in ("rope_scaling", "attention_bias", "mlp_bias"):
        if config.get(key):
            raise ValueError(f"this example has no {key}")
    width, inner, words = (config[f"{key}_size"] for key in ("hidden", "intermediate", "vocab"))
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    size, op = width // heads, _Writer()
    cached = TensorProto.FLOAT16 if half else TensorProto.FLOAT

    def weight(name: str, *shape: int) -> str:
        return op.constant(weights(f"{name}.weight", shape), name)

    def norm(x: str, name: str) -> str:
        gain = weight(name, width)
        return op("SimplifiedLayerNormalization", x, gain, epsilon=config["rms_norm_eps"])

    def dense(x: str, name: str, inputs: int, outputs: int) -> str:
        return op("MatMul", x, op("Transpose", weight(name, outputs, inputs)))

    op.state("tokens", TensorProto.INT64, [1, "sequence"], [1, 1])
    op.state("length", TensorProto.INT32, [1], [1])
    count = op("Cast", op("Shape", "tokens", start=1), to=TensorProto.INT32)
    length = op("Add", "length", count, out="next_length")
    ends = op("Sub", length, op.constant(np.int32([1]))), op("Squeeze", length, [0])
    turns = np.outer(np.arange(capacity), config["rope_theta"] ** -(np.arange(0, size, 2) / size))
    dtype = helper.tensor_dtype_to_np_dtype(cached)
    tables = [op.constant(wave(turns).astype(dtype)) for wave in (np.cos, np.sin)]

    table = weight("model.embed_tokens", words, width)
    x = op("Gather", table, "tokens")
    for index in range(config["num_hidden_layers"]):
        layer, cache = f"model.layers.{index}", [f"keys.{index}", f"values.{index}"]
        for name in cache:
            op.state(name, cached, *[[1, groups, capacity, size]] * 2)
        y = norm(x, f"{layer}.input_layernorm")
        parts = [
            op("Cast", dense(y, f"{layer}.self_attn.{part}_proj", width, number * size), to=cached)
            for part, number in (("q", heads), ("k", groups), ("v", groups))
        ]
        y = op(
            "GroupQueryAttention", *parts, *cache, *ends, *tables,
            also=[f"next_{name}" for name in cache],
            domain=MICROSOFT, num_heads=heads, kv_num_heads=groups, do_rotary=1,
        )  # fmt: skip
        y = op("Cast", y, to=TensorProto.FLOAT)
        x = op("Add", x, dense(y, f"{layer}.self_attn.o_proj", width, width))
        y = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (dense(y, f"{layer}.mlp.{part}_proj", width, inner) for part in ("gate", "up"))
        y = op("Mul", op("Mul", gate, op("Sigmoid", gate)), up)
        x = op("Add", x, dense(y, f"{layer}.mlp.down_proj", inner, width))

    x = norm(op("Gather", x, -1, axis=1), "model.norm")
    head = table if config.get("tie_word_embeddings") else weight("lm_head", words, width)
    op("ArgMax", op("Gemm", x, head, transB=1), axis=1, out="next_tokens")
    return op.model


def profiles(capacity: int) -> list[dict[str, Any]]:
    """`shape_ranges`: one profile for a single new token, and one for a prompt."""
    prompt = [(1, 1), (1, min(64, capacity)), (1, capacity)]
    return [{"tokens": [(1, 1)] * 3}, {"tokens": prompt}]
