"""Our runtime beside TensorRT used directly and PyTorch, on a GPU."""

WEIGHTS_FILE = "weights.bin"
PRECISIONS = ("fp32", "fp16", "int8", "fp8", "int4")
