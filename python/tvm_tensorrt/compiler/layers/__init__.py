"""The functions that build a graph of layers. `tvm_tensorrt.layers` has the public ones."""
