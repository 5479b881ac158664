"""Zero mean and unit variance over some axes, in TensorRT's own layer wherever that fits."""

from collections.abc import Sequence

from ...ir import sizes
from ...ir.tensor import Tensor, constant
from ...operators.norms import standardized
from .casting import cast
from .movement import broadcast_to, with_rank
from .tensor import add_layer, require_float, walk


def _parameter_shape(x: Tensor, axes: list[int], *parameters: Tensor) -> list[sizes.Size] | None:
    """The shape of scale and bias in the layer's two forms: layer norm and instance norm."""
    if x.rank < 2 or not axes or axes[0] == 0 or axes != list(range(axes[0], x.rank)):
        return None
    if sizes.product(x.shape[axes[0] :]) == 1:
        return None  # TensorRT cannot build the layer for a single element
    varying = {i for p in parameters for i, n in enumerate(with_rank(p, x.rank).shape) if n != 1}
    for own in ([[1]] if axes[0] == 2 and x.rank > 3 else []) + [axes]:
        shape = [size if i in own else 1 for i, size in enumerate(x.shape)]
        if varying <= set(own) and not sizes.symbols(shape):
            return shape
    return None


def _column(x: Tensor) -> Tensor:
    """At rank 4, which the form of an instance norm needs."""
    return x.reshape((*with_rank(x, 3).shape, 1))


def standardize(
    x: Tensor,
    axes: Sequence[int],
    epsilon: float,
    gain: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """``(x - mean) / sqrt(variance + epsilon) * gain + bias``, computed in float32."""
    require_float(x)
    wide, axes = x.widened(), sorted(axes)
    one, zero = constant(1, "float32"), constant(0, "float32")
    gain, bias = (gain or one).widened(), (bias or zero).widened()
    if shape := _parameter_shape(x, axes, gain, bias):
        inputs = [wide, broadcast_to(gain, shape), broadcast_to(bias, shape)]
        result = add_layer(
            "normalization", inputs, "float32", x.shape, axes=axes, epsilon=epsilon, groups=1
        )
    elif (
        axes == [2]
        and x.rank == 3
        and _parameter_shape(_column(x), [2, 3], *map(_column, (gain, bias)))
    ):
        result = standardize(_column(wide), [2, 3], epsilon, _column(gain), _column(bias))
        result = result.reshape(x.shape)
    elif _parameter_shape(x, axes):
        result = standardize(wide, axes, epsilon) * gain + bias
    else:
        plain = standardized(wide, axes, epsilon)
        for layer in walk([plain], stop=lambda layer: layer is wide.layer):
            layer.precise = True
        result = plain * gain + bias
    return cast(result, x.dtype)
