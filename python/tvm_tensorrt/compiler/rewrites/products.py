"""Matrix products at the rank that the model meant.

Relay multiplies only at ranks 2 and 3, so its importers flatten the operands and unflatten the
result. TensorRT recognizes attention only without those reshapes.
"""

from ...ir import sizes
from ...ir.tensor import Tensor
from ...operators.primitives import matmul, reshape
from ..layers.arithmetic import select, unary, untransposed
from ..layers.casting import HALVES, cast
from ..layers.movement import before_reshape, permutation_of
from ..layers.tensor import Layer, attribute
from .matching import argument, as_affine
from .rewriting import Uses, rule


def _product(like: Layer, a: Tensor, b: Tensor) -> Tensor:
    """The product ``like`` on other operands."""
    result = matmul(*untransposed(like, a, b))
    if result.layer:
        result.layer.origin, result.layer.precise = like.origin, like.precise
    return result


def _unflattened(product: Layer) -> tuple[Tensor, Tensor] | None:
    a, b = product.inputs
    whole = before_reshape(a)
    if min(a.rank, b.rank) < 2 or whole.rank <= a.rank or whole.shape[-1] != a.shape[-1]:
        return None
    if a.shape[-1] == 1:
        return None  # TensorRT-RTX fails on some batched outer products after a convolution
    same_rows = whole.shape[-2] == a.shape[-2]
    if sizes.product(b.shape[:-2]) == 1:
        if same_rows or product.attrs["op0"] == "none":
            return whole, reshape(b, (1,) * (whole.rank - 2) * (not b.is_constant) + b.shape[-2:])
    elif same_rows and a.shape[:-2] == b.shape[:-2]:
        return whole, reshape(b, whole.shape[:-2] + b.shape[-2:])
    return None


@rule("shuffle")
def unflatten(layer: Layer, uses: Uses) -> Tensor | None:
    flat, result = layer.inputs[0], layer.outputs[0]
    product = flat.made_by("matrix_multiply")
    if not product or before_reshape(result) is not flat or uses.shared(flat):
        return None
    operands = _unflattened(product)
    if not operands or result.shape[: operands[0].rank - 2] != operands[0].shape[:-2]:
        return None
    return reshape(_product(product, *operands), result.shape)


@rule("matrix_multiply")
def absorb_transposes(layer: Layer, uses: Uses) -> Tensor | None:
    """Takes in a swap of an operand's last axes that another rewrite has left before it."""
    for x in layer.inputs:
        if permutation_of(x) == [*range(x.rank - 2), x.rank - 1, x.rank - 2]:
            return _product(layer, *layer.inputs)
    return None


@rule("cast")
def narrow_before_guard(layer: Layer, uses: Uses) -> Tensor | None:
    """TensorRT-RTX cannot build 16-bit attention whose softmax loses its NaNs in float32."""
    guard, dtype = layer.inputs[0].made_by("select"), layer.outputs[0].dtype
    if not guard or dtype not in HALVES:
        return None
    lost, replacement, wide = guard.inputs
    tested = argument(lost, "isnan")
    if not tested or tested is not wide or not tested.made_by("softmax"):
        return None
    shares = cast(tested, dtype)
    return select(unary("isnan", shares), cast(replacement, dtype), shares)


@rule("matrix_multiply")
def scale_once(layer: Layer, uses: Uses) -> Tensor | None:
    """PyTorch scales both the query and the key, and TensorRT then copies the key twice more."""
    steps = [
        s for x in layer.inputs if x.layer and not uses.shared(x) and (s := as_affine(x.layer))
    ]
    if len(steps) != 2 or any(step.gain.size != 1 or step.bias.any() for step in steps):
        return None
    gains = [step.gain.item() for step in steps]
    if not all(1 / 16 <= abs(gain) <= 1 for gain in gains):  # so that 16-bit floats hold the result
        return None
    scaled = steps[0].x * (gains[0] * gains[1])
    attribute([scaled], layer.inputs[0].layer.origin, layer.inputs[0].layer.precise)
    return _product(layer, scaled, steps[1].x)


RULES = (unflatten, scale_once, absorb_transposes, narrow_before_guard)
