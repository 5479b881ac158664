"""A driver with no TensorRT in it, whose engine copies its input to its output.

With it the CUDA layer is tested on a card that TensorRT refuses.
"""

import json
import math

import tvm_ffi

from tests.gpu import libcuda
from tvm_tensorrt.ir.graph import FORMAT, VERSION, Graph
from tvm_tensorrt.runtime import cuda

WIDTH = 1 << 16
MOST_ROWS = 8


def graph():
    """The region that this driver runs, whatever it is given. TensorRT can build it too."""
    tensor = {"dtype": "float32", "shape": [-1, WIDTH]}
    profile = {"min": [1, WIDTH], "opt": [4, WIDTH], "max": [MOST_ROWS, WIDTH]}
    layer = {"kind": "identity", "name": "copy", "inputs": ["x"], "attrs": {}}
    options = {"tf32": False, "fp16": False, "implicit_batch": True, "workspace": None}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": "copy",
        "options": {**options, "export": "both"},
        "inputs": [{"name": "x", **tensor, "profile": profile}],
        "constants": [],
        "layers": [{**layer, "outputs": [{"name": "y", **tensor}]}],
        "outputs": ["y"],
    }
    return Graph(document, [])


class Context:
    """Copies by way of scratch memory, which calls on different streams must take in turn."""

    def __init__(self):
        self.scratch = cuda.empty((MOST_ROWS, WIDTH), "float32", cuda.function("current_device")())

    def set_shapes(self, shapes):
        self.size = 4 * math.prod(shapes[0])
        return [list(shapes[0])]

    def enqueue(self, addresses, stream):
        x, y = addresses
        assert x % 256 == 0 and y % 256 == 0 and stream > 2
        libcuda.copy(self.scratch.data_ptr(), x, self.size, stream)
        libcuda.copy(y, self.scratch.data_ptr(), self.size, stream)


def register():
    """Makes TVM_TENSORRT_DRIVER=copy choose this driver."""

    def create_context():
        context = Context()
        return {"set_shapes": context.set_shapes, "enqueue": context.enqueue}

    def load(*_):
        return {"create_context": create_context, "runtime_cache": lambda: b""}

    info = {"name": "copy", "flavour": "none", "version": "0", "portable": True, "on_host": False}
    functions = {"describe": lambda: json.dumps(info), "build": lambda *_: [b"plan", b""]}
    for name, function in {**functions, "load": load}.items():
        tvm_ffi.register_global_func(f"tvm_tensorrt.driver.copy.{name}", function, override=True)
