"""The layers that compute. Primitives have checked their operands, and folded what is known."""

from collections.abc import Iterable

import numpy as np

from ...errors import Unsupported
from ...ir import conditions, shapes, sizes
from ...ir.sizes import Shape
from ...ir.tensor import Operand, Tensor, constant, limits
from ...operators import primitives
from .casting import cast, narrowed, widened
from .movement import permutation_of, with_rank
from .tensor import Layer, add_layer, require_float

_COMPARISONS = ("equal", "greater", "less")
_LOGIC = ("and", "or", "xor")
# TensorRT's name for each primitive that it calls otherwise.
OPERATIONS = {
    "add": "sum", "subtract": "sub", "multiply": "prod", "divide": "div", "power": "pow",
    "floor_divide": "floor_div", "maximum": "max", "minimum": "min", "negative": "neg",
    "reciprocal": "recip", **{f"logical_{name}": name for name in (*_LOGIC, "not")},
}  # fmt: skip
NUMPY_NAMES = {operation: name for name, operation in OPERATIONS.items()}


def _unexpanded(*operands: Tensor, whole: int = 0) -> list[Tensor]:
    """The operands before any broadcast to unknown sizes that the layer does by itself.

    The layer does not broadcast their last ``whole`` axes.
    """

    def source(x: Tensor) -> Tensor:
        if not (x.layer and x.layer.broadcasts):
            return x
        before = x.layer.inputs[0]
        same = before.shape[x.rank - whole :] == x.shape[x.rank - whole :]
        return source(before) if same and not sizes.is_static(x.shape + before.shape) else x

    def result(tensors: Iterable[Tensor]) -> Shape:
        with conditions.collecting():  # the broadcasts have required all of this already
            return shapes.broadcast(*(x.shape[: x.rank - whole] for x in tensors))

    sources = [source(x) for x in operands]
    suffices = sources == list(operands) or result(sources) == result(operands)
    return sources if suffices else [*operands]


def _aligned(shape: Shape, *operands: Tensor) -> list[Tensor]:
    """Operands at the result's rank. The runtime aligns constants, so they are passed over."""
    return [x if x.is_constant else with_rank(x, len(shape)) for x in operands]


def elementwise(operation: str, a: Operand, b: Operand) -> Tensor:
    """An ``ElementWiseOperation``, with NumPy's broadcasting. Integer ``div`` truncates."""
    for x in (a, b):  # before any folding, which would take integers for truths
        if operation in _LOGIC and isinstance(x, Tensor) and x.dtype != "bool":
            raise Unsupported(f"TensorRT has no '{operation}' for {x.dtype}")
    return primitives.binary(NUMPY_NAMES.get(operation, operation), a, b)


def elementwise_layer(name: str, a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    operation, dtype = OPERATIONS.get(name, name), a.dtype
    if operation == "pow":
        require_float(a)
    a, b = _unexpanded(a, b)
    if same := primitives.unchanged(name, a, b, shape):
        return same
    if (operation in _LOGIC) != (dtype == "bool"):
        if operation not in (*_COMPARISONS, "max", "min", "prod"):
            raise Unsupported(f"TensorRT has no '{operation}' for {dtype}")
        a, b = cast(a, "int32"), cast(b, "int32")
    inputs = _aligned(shape, widened(a), widened(b))
    own = "bool" if operation in _COMPARISONS else inputs[0].dtype
    result = add_layer("elementwise", inputs, own, shape, operation=operation)
    return narrowed(result, dtype) if operation in ("max", "min") else result


def unary(operation: str, x: Tensor) -> Tensor:
    """A ``UnaryOperation``. ``round`` takes halves to the even neighbour."""
    x = cast(x, "bool") if operation == "not" else x
    return primitives.unary(NUMPY_NAMES.get(operation, operation), x)


def unary_layer(name: str, x: Tensor) -> Tensor:
    operation = OPERATIONS.get(name, name)
    if operation == "neg" and "int" in x.dtype:  # TensorRT negates only floats
        return 0 - x
    if operation in ("abs", "sign") and x.dtype != "bool":
        x = widened(x)
    elif operation != "not":
        require_float(x)
    dtype = "bool" if operation in ("isinf", "isnan") else x.dtype
    return add_layer("unary", [x], dtype, x.shape, operation=operation)


def activation(type: str, x: Tensor, alpha: float = 0.0, beta: float = 0.0) -> Tensor:
    """An ``ActivationType``, with TensorRT's meaning of ``alpha`` and ``beta``."""
    require_float(x)
    if not np.isfinite(constant([alpha, beta], "float32").data).all():  # type: ignore[arg-type]
        raise Unsupported(f"its coefficients {alpha} and {beta} are not both finite")
    return add_layer(
        "activation", [x], x.dtype, x.shape, type=type, alpha=float(alpha), beta=float(beta)
    )


def select(condition: Tensor, then: Operand, otherwise: Operand) -> Tensor:
    return primitives.where(cast(condition, "bool"), then, otherwise)


def select_layer(condition: Tensor, a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    condition, a, b = _unexpanded(condition, a, b)
    inputs = _aligned(shape, condition, widened(a), widened(b))
    return narrowed(add_layer("select", inputs, inputs[1].dtype, shape), a.dtype)


def reduce(operation: str, x: Tensor, axes: Iterable[int], keep_dims: bool = False) -> Tensor:
    """A ``ReduceOperation``. 16-bit floats are summed and multiplied in float32."""
    if 0 in x.shape and operation not in ("sum", "prod"):
        raise Unsupported("the tensor is empty")
    return primitives.reduce(operation.replace("avg", "mean"), x, [*axes], keep_dims)


def reduce_layer(name: str, x: Tensor, shape: Shape, axis: list[int], keepdims: bool) -> Tensor:
    wide = widened(x) if name in ("max", "min") else widened(x).widened()
    attrs = {"operation": name.replace("mean", "avg"), "axes": axis, "keep_dims": keepdims}
    result = add_layer("reduce", [wide], wide.dtype, shape, **attrs)  # type: ignore[arg-type]
    if name in ("max", "min") and wide is not x and sizes.symbols(x.shape[i] for i in axis):
        # An empty axis gives the limit of int32, in the place of that of the narrower type.
        low, high = limits(x.dtype)
        return (
            primitives.maximum(result, low) if name == "max" else primitives.minimum(result, high)
        )
    return result


def softmax(x: Tensor, axis: int) -> Tensor:
    require_float(x)
    if x.rank == 1:
        return softmax(x.unsqueeze(0), x.axis(axis) + 1).squeeze(0)
    return add_layer("softmax", [x], x.dtype, x.shape, axis=x.axis(axis))


def swap_last_axes(x: Tensor) -> Tensor:
    return x.move_axis(-1, -2)


def untransposed(product: Layer, *operands: Tensor) -> list[Tensor]:
    """A product's operands, or others in their place, with its transposes written out."""
    pairs = zip(operands or product.inputs, ("op0", "op1"), strict=True)
    return [swap_last_axes(x) if product.attrs[name] == "transpose" else x for x, name in pairs]


def _matrix_operand(x: Tensor) -> tuple[Tensor, str]:
    """Leave a transpose to the product, so that neither weights nor activations are copied."""
    if x.data is not None:
        flipped = not x.data.flags.c_contiguous and x.data.swapaxes(-1, -2).flags.c_contiguous
    else:
        flipped = permutation_of(x) == [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return (swap_last_axes(x), "transpose") if flipped else (x, "none")


def product_layer(a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    require_float(a)
    if a.shape[-1] == 1 and b.shape[-2:] == (1, 1):
        return a * b  # as a product, TensorRT-RTX may fail to fuse it with its neighbours
    (left, op0), (right, op1) = map(_matrix_operand, _aligned(shape, *_unexpanded(a, b, whole=2)))
    return add_layer("matrix_multiply", [left, right], a.dtype, shape, op0=op0, op1=op1)
