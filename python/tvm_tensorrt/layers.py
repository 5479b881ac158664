"""What a lowering is written with. docs/reference/extending.md describes it.

Each function checks what TensorRT would refuse and raises ``Unsupported``, and computes the result
at once where its operands are known.
"""

from .compiler.layers.arithmetic import activation, elementwise, reduce, select, softmax, unary
from .compiler.layers.casting import cast
from .compiler.layers.movement import broadcast_to, gather
from .compiler.layers.tensor import add_layer
from .ir.tensor import Tensor, constant
from .operators.primitives import concat as concatenate
from .operators.primitives import matmul, reshape, transpose

__all__ = [
    "Tensor", "activation", "add_layer", "broadcast_to", "cast", "concatenate", "constant",
    "elementwise", "gather", "matmul", "reduce", "reshape", "select", "softmax", "transpose",
    "unary",
]  # fmt: skip
