from tvm_tensorrt import layers, register_lowering

register_lowering("tanh")(lambda x: layers.activation("sigmoid", x))
