"""A small exported model for the installed TVM: x of shape (2, 3) to relu(x + 1)."""

import numpy as np

from tvm_tensorrt import partition_for_tensorrt
from tvm_tensorrt.hosts.detection import generation

ONES = np.ones((2, 3), "float32")


def export_model(path):
    (_relay if generation() == "relay" else _relax)().export_library(str(path))
    return path


def _relay():
    import tvm
    from tvm import relay

    x = relay.var("x", shape=ONES.shape)
    module = tvm.IRModule.from_expr(relay.nn.relu(x + relay.const(ONES)))
    return relay.build(partition_for_tensorrt(module), target="llvm")


def _relax():
    import tvm
    from tvm import relax

    builder = relax.BlockBuilder()
    x = relax.Var("x", relax.TensorType(ONES.shape, "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_output(relax.op.nn.relu(relax.op.add(x, relax.const(ONES))))
        builder.emit_func_output(y)
    return tvm.compile(relax.transform.RunCodegen()(partition_for_tensorrt(builder.get())), "llvm")
