"""Convolutions and transposed convolutions, in any layout that only orders the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Unsupported
from ...ir import sizes
from ...ir.conditions import require
from ...ir.sizes import Size, static
from ...ir.tensor import Tensor, constant
from ...operators.windows import Window
from ..layers.tensor import add_layer, require_float
from .arguments import constant_value, in_any_layout, per_axis, relayout, spatial_letters, window_of
from .integer_products import also_of_integers
from .registry import register_lowering


def _layer(
    kind: str, x: Tensor, kernel: Tensor, shape: Sequence[Size], window: Window, groups: int
) -> Tensor:
    """The layer, on channels-first operands. TensorRT has no 1-D form, so that gains a height."""
    if x.rank == 3:
        x, kernel, shape = x.unsqueeze(2), kernel.unsqueeze(2), [*shape[:2], 1, shape[2]]
        return _layer(kind, x, kernel, shape, window.with_height(), groups).squeeze(2)
    static(x.shape[1], "number of channels")
    for size in kernel.shape:
        static(size, "kernel's shape")
    inputs, weights = ([x], {"kernel": kernel}) if kernel.is_constant else ([x, kernel], {})
    return add_layer(
        kind, inputs, x.dtype, shape, stride=window.strides, dilation=window.dilations,
        pre_padding=window.sides[0], post_padding=window.sides[1], groups=groups, weights=weights,
    )  # fmt: skip


def accumulating(out_dtype: str | None, *operands: Tensor) -> list[Tensor]:
    """Operands in the type of a product's result."""
    require_float(*operands)
    return [x.cast(out_dtype or operands[0].dtype) for x in operands]


def _with_channels(x: Tensor, count: Size) -> Tensor:
    """TensorRT must know the number of channels while it builds. The kernel tells it."""
    if isinstance(x.shape[1], int) or not isinstance(count, int):
        return x
    require(x.shape[1] - count, 0, 0, f"its kernel takes {count} channels, not {x.shape[1]}")
    return x.narrow(1, 0, count)


@register_lowering("conv1d", "conv2d", "conv3d")
@also_of_integers
@in_any_layout
def convolution(
    x: Tensor, kernel: Tensor, groups: int, kernel_layout: str, out_dtype: str | None, **attrs: Any
) -> Tensor:
    x, kernel = accumulating(out_dtype, x, kernel)
    kernel = relayout(kernel, kernel_layout, "OI" + spatial_letters(kernel_layout))
    window = window_of(kernel.shape[2:], **attrs)
    if groups == 1 or kernel.shape[1] == 1 or kernel.shape[0] != groups:  # else it is ambiguous
        x = _with_channels(x, kernel.shape[1] * groups)
    if kernel.shape[1] * groups != x.shape[1]:
        if not groups == x.shape[1] == kernel.shape[0]:
            raise Unsupported(f"its kernel {list(kernel.shape)} does not fit {x.shape[1]} channels")
        # Relay's depthwise kernel may be (channels, multiplier, ...).
        kernel = kernel.reshape([-1, 1, *kernel.shape[2:]])
    shape = (x.shape[0], kernel.shape[0], *window.output(x.shape[2:]))
    return _layer("convolution", x, kernel, shape, window, groups)


def _spread(kernel: Tensor, dilation: Sequence[int]) -> Tensor:
    """The kernel with its dilation written out as zeros."""
    data = constant_value(kernel, "strided and dilated kernel")
    steps = [1, 1, *dilation]
    spread = np.zeros([(n - 1) * d + 1 for n, d in zip(data.shape, steps, strict=True)], data.dtype)
    spread[tuple(slice(None, None, step) for step in steps)] = data
    return constant(spread)


@register_lowering("conv1d_transpose", "conv2d_transpose", "conv3d_transpose")
@also_of_integers
@in_any_layout
def transposed_convolution(
    x: Tensor, kernel: Tensor, groups: int, kernel_layout: str, out_dtype: str | None, **attrs: Any
) -> Tensor:
    """Both strided and dilated only with a constant kernel."""
    x, kernel = accumulating(out_dtype, x, kernel)
    dtype = x.dtype
    if dtype == "bfloat16":
        x, kernel = x.widened(), kernel.widened()
    kernel = relayout(kernel, kernel_layout, "IO" + spatial_letters(kernel_layout))
    x = _with_channels(x, kernel.shape[0])
    if kernel.shape[0] != x.shape[1]:
        raise Unsupported(f"its kernel {list(kernel.shape)} does not fit {x.shape[1]} channels")
    rank, shape = x.rank - 2, [x.shape[0], kernel.shape[1] * groups]
    padding = per_axis(attrs.pop("padding"), rank)
    window = window_of(kernel.shape[2:], padding=[0], **attrs)
    zeros: list[tuple[Size, Size]] = [(0, 0), (0, 0)]
    for i, extra in enumerate(per_axis(attrs["output_padding"], rank)):
        size, before, after = x.shape[2 + i], padding[i], padding[i - rank]
        require(size, 1, None, "a transposed convolution takes no empty image")
        # Output padding gives back rows that padding trimmed. Only those past the end are zero.
        window.pads[i] = sizes.maximum(before, 0), sizes.maximum(after - extra, 0)
        zeros.append((sizes.maximum(-before, 0), sizes.maximum(extra - after, 0)))
        shape.append((size - 1) * window.strides[i] + window.spans[i] - sum(window.pads[i]))
    if max(window.strides) > 1 and max(window.dilations) > 1:
        kernel, window.dilations = _spread(kernel, window.dilations), [1] * rank
    return _layer("deconvolution", x, kernel, shape, window, groups).pad(zeros).cast(dtype)
