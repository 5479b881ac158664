"""Matrix products, Einsum and the Fourier transforms."""

import operator

from ....errors import Unsupported
from ....ir.sizes import static
from ....ir.tensor import Tensor, current
from ....operators.einsum import einsum
from ....operators.fourier import fourier, short_time
from ..node import Node, converts, converts_to, known

converts_to("MatMul", operator.matmul)
converts("Einsum")(lambda node, *operands: einsum(*operands, equation=node["equation"]))


@converts("Gemm")
def _gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    node.ignore("broadcast", "beta")
    a = a.transpose((1, 0)) if node["transA"] else a
    if node["transB"] and "dense" in current().emitters and a.shape[1] == b.shape[1] != 0:
        result = current().call("dense", [a, b], (a.shape[0], b.shape[0]), a.dtype)
    else:
        result = a @ (b.transpose((1, 0)) if node["transB"] else b)
    result = _scaled(result, node["alpha"])
    return result if c is None or not node["beta"] else result + _scaled(c, node["beta"])


def _scaled(x: Tensor, factor: float) -> Tensor:
    if not x.is_float and not factor.is_integer():
        raise Unsupported(f"it scales integers by {factor}")
    return x * factor


@converts("DFT")
def _dft(
    node: Node, x: Tensor, given: Tensor | None = None, given_axis: Tensor | None = None
) -> Tensor:
    (axis,) = node.integers("axis", given_axis) or [-2]
    axis = x.axis(axis)
    size = static(x.shape[axis], "transform's length")
    one_sided, inverse = node["onesided"], node["inverse"]
    length = 2 * (size - 1) if one_sided and inverse else size
    length = length if given is None else known(given, "dft_length").item()
    if length < 1:
        raise Unsupported(f"its transform has {length} points")
    used = min(size, length // 2 + 1 if one_sided and inverse else length)
    x = x.narrow(axis, 0, used).move_axis(axis, -2)
    return fourier(x, length, one_sided, inverse).move_axis(-2, axis)


@converts("STFT")
def _stft(
    node: Node, x: Tensor, hop: Tensor, window: Tensor | None = None, given: Tensor | None = None
) -> Tensor:
    x = x.unsqueeze(-1) if x.rank == 2 else x
    length = x.shape[1] if window is None else window.shape[0]
    length = static(length if given is None else known(given, "frame_length").item(), "frame size")
    return short_time(x, length, known(hop, "frame_step").item(), window, node["onesided"])
