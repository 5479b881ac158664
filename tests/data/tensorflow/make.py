"""Writes the files of this folder: python make.py, with tensorflow-cpu 2.22 and keras 3.16.

Each .npz holds the inputs by name, and TensorFlow's outputs under "expected/" and their names.
"""

import os
import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1
random = np.random.default_rng(0)


def rand(*shape):
    return random.standard_normal(shape).astype("float32")


def record(name, inputs, outputs):
    np.savez(name, **inputs, **{f"expected/{key}": value for key, value in outputs.items()})


def hash_table():
    module = tf.Module()
    pairs = tf.lookup.KeyValueTensorInitializer(tf.constant([3, 5], tf.int64), [1.0, 2.0])
    module.table = tf.lookup.StaticHashTable(pairs, 0.0)
    spec = tf.TensorSpec([2], tf.int64, "ids")
    serve = tf.function(lambda ids: module.table.lookup(ids) * 2, [spec], autograph=False)
    tf.saved_model.save(module, "hash_table", signatures=serve)


def two_heads():
    """Inputs and outputs out of alphabetical order, which signatures sort and Keras does not."""
    z, a = keras.Input((5,), name="z"), keras.Input((5,), name="a")
    hidden = keras.layers.Dense(4, activation="tanh")(keras.layers.Subtract()([z, a]))
    heads = [keras.layers.Dense(n, name=name)(hidden) for n, name in ((2, "score"), (3, "box"))]
    model = keras.Model([z, a], heads)
    model.set_weights([rand(*weight.shape) for weight in model.weights])
    model.save("two_heads.h5")
    model.save_weights("only.weights.h5")
    inputs = {"z": rand(3, 5), "a": rand(3, 5)}
    record("two_heads", inputs, dict(zip(("score", "box"), model([*inputs.values()]), strict=True)))


def switches():
    """A TensorFlow 1 graph that is told through placeholders whether it is training."""
    with tf.Graph().as_default() as graph:
        v1.disable_control_flow_v2()
        x = v1.placeholder(tf.float32, (None, 6), "tower/input")
        keep = v1.placeholder(tf.float32, None, "keep_prob")
        training = v1.placeholder_with_default(False, (), "is_training")
        hidden = tf.matmul(x, rand(6, 4))
        hidden = v1.cond(training, lambda: hidden - tf.reduce_mean(hidden, 0), lambda: hidden - 0.5)
        tf.nn.softmax(v1.nn.dropout(hidden, keep_prob=keep), name="tower/output")
        inputs = {"tower/input": rand(3, 6)}
        with v1.Session() as session:
            y = session.run("tower/output:0", {x: inputs["tower/input"], keep: 1.0})
    Path("switches.pbtxt").write_text(str(graph.as_graph_def()))
    record("switches", inputs, {"tower/output": y})


def session():
    """A SavedModel of TensorFlow 1, with a variable that is no resource."""
    with tf.Graph().as_default(), v1.Session() as s:
        x = v1.placeholder(tf.float32, (None, 3))
        y = tf.matmul(x, v1.Variable(rand(3, 2), use_resource=False))
        s.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(s, "session", {"in": x}, {"out": y})
        inputs = {"in": rand(2, 3)}
        record("session", inputs, {"out": s.run(y, {x: inputs["in"]})})


def mediapipe():
    """Sparse weights, in blocks and not, and a transposed convolution as MediaPipe writes it."""
    kernel, bias = rand(4, 2, 2, 3), rand(4)
    pruned = rand(64, 8) * np.repeat(random.random((16, 8)) < 0.2, 4, 0)
    scattered = rand(8, 16) * (random.random((8, 16)) < 0.2)

    @tf.function(input_signature=[tf.TensorSpec([1, 2, 2, 3], name="x")])
    def model(x):
        up = tf.nn.conv2d_transpose(x, kernel.transpose(1, 2, 0, 3), [1, 4, 4, 4], 2) + bias
        return tf.tanh(tf.reshape(up, [1, 64]) @ pruned) @ scattered

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()])
    converter.optimizations = [tf.lite.Optimize.EXPERIMENTAL_SPARSITY]
    lite = flatbuffer_utils.read_model_from_bytearray(converter.convert())
    graph = lite.subgraphs[0]
    assert sum(bool(tensor.sparsity) for tensor in graph.tensors) == 2
    (up,) = (operator for operator in graph.operators if len(operator.inputs) == 4)
    code, (_, weights, x, shift) = lite.operatorCodes[up.opcodeIndex], up.inputs
    code.builtinCode = code.deprecatedBuiltinCode = 32  # CUSTOM
    code.customCode, code.version = "Convolution2DTransposeBias", 1
    up.inputs, up.builtinOptions, up.builtinOptionsType = [x, weights, shift], None, 0
    up.customOptions = np.int32([1, 2, 2]).view("uint8")
    flatbuffer_utils.write_model(lite, "mediapipe.tflite")
    inputs = {"x": rand(1, 2, 2, 3)}
    record("mediapipe", inputs, {graph.tensors[graph.outputs[0]].name.decode(): model(inputs["x"])})


def quantized():
    """One network, with everything in int8 and with only its weights so."""
    keras.utils.set_random_seed(0)
    layers, x = keras.layers, keras.Input((8, 8, 3), batch_size=1, name="x")
    a = layers.Conv2D(16, 3, padding="same", activation="relu")(x)
    b = layers.DepthwiseConv2D(3, padding="same", activation="relu6")(a)
    y = layers.MaxPool2D()(layers.Add()([a, layers.Conv2D(16, 1)(b)]))
    y = layers.Concatenate()([y, layers.Conv2D(16, 3, 2, "same", activation="sigmoid")(a)])
    model = keras.Model(x, layers.Dense(32)(layers.GlobalAveragePooling2D()(y)))
    model.set_weights([rand(*weight.shape) * 0.2 for weight in model.weights])
    function = tf.function(model, input_signature=[tf.TensorSpec(x.shape, name="x")])
    frozen = convert_variables_to_constants_v2(function.get_concrete_function())
    for name in ("int8", "int8_weights"):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        value = rand(*x.shape)
        if name == "int8":
            converter.representative_dataset = lambda: ([rand(*x.shape)] for _ in range(16))
            converter.inference_input_type, converter.inference_output_type = tf.uint8, tf.int8
            value = random.integers(60, 200, x.shape, "uint8")
        Path(f"{name}.tflite").write_bytes(converter.convert())
        lite = tf.lite.Interpreter(f"{name}.tflite")
        (source,), (result,) = lite.get_input_details(), lite.get_output_details()
        lite.allocate_tensors()
        lite.set_tensor(source["index"], value)
        lite.invoke()
        record(name, {source["name"]: value}, {result["name"]: lite.get_tensor(result["index"])})


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    shutil.rmtree("session", ignore_errors=True)
    hash_table()
    two_heads()
    switches()
    session()
    mediapipe()
    quantized()
