"""Convolutions, transposed convolutions and Col2Im, and the window that pools share with them."""

import math
from collections.abc import Sequence

import numpy as np

from ....errors import Unsupported
from ....ir import sizes as dims
from ....ir.sizes import Shape, Size
from ....ir.tensor import Tensor, constant, current
from ....operators.primitives import concat, sizes_of, split, where, with_size
from ....operators.windows import Window
from ..node import Node, converts, known


def window_of(node: Node, given: Sequence[Size], sizes: Shape) -> Window:
    """A node's window over an input with these spatial sizes, with `auto_pad` worked out."""
    rank = len(sizes)
    strides, dilations = (node.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads, mode = node.get("pads") or [0] * 2 * rank, node.get("auto_pad") or "NOTSET"
    kernel = [dims.static(size, "kernel's size") for size in given]
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {rank}:
        raise Unsupported(f"its kernel, strides, dilations or pads do not fit {rank} spatial axes")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise Unsupported(
            "its kernel, strides and dilations must be positive, and pads not negative"
        )
    window = Window(kernel, strides, dilations, list(zip(pads[:rank], pads[rank:], strict=True)))
    if mode == "VALID":
        window.pads = [(0, 0)] * rank
    elif mode != "NOTSET":
        totals = [
            dims.maximum((size - 1) // stride * stride + span - size, 0)
            for size, span, stride in zip(sizes, window.spans, strides, strict=True)
        ]
        window.pads = [_halves(total, mode) for total in totals]
    return window


def _halves(total: Size, mode: str) -> tuple[Size, Size]:
    """Padding split between the two ends; an odd one goes last only for SAME_UPPER."""
    half = total // 2
    return (half, total - half) if mode == "SAME_UPPER" else (total - half, half)


def _checked(node: Node, x: Tensor, w: Tensor, channels: Size) -> Tensor:
    node.ignore("kernel_shape")
    if x.rank != w.rank or not 3 <= x.rank <= 5:
        raise Unsupported(f"it takes 1 to 3 spatial axes, not {x} with the kernel {w}")
    return with_size(x, 1, channels)


def _call(name: str, x: Tensor, w: Tensor, shape: Shape, **attrs: object) -> Tensor:
    dims.static(dims.product(w.shape), "kernel's size")
    # Relay's layout passes want the kernel's shape among the attributes too.
    attrs |= {"kernel_size": w.shape[2:], "channels": shape[1]}
    return current().call(name, [x, w], shape, x.dtype, **attrs)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.along(1, x.rank)


@converts("Conv")
def convolution(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    groups = node["group"]
    x = _checked(node, x, w, w.shape[1] * groups)
    window = window_of(node, w.shape[2:], x.shape[2:])
    if not window.has_static_pads:
        x = window.padding_written_out(x)
    shape = (x.shape[0], w.shape[0], *window.output(x.shape[2:]))
    return _biased(_call("conv", x, w, shape, groups=groups, **window.attributes()), bias)


@converts("ConvTranspose")
def _transposed(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    x = _checked(node, x, w, w.shape[0])
    window, sizes = window_of(node, w.shape[2:], x.shape[2:]), x.shape[2:]
    extras = node.get("output_padding") or [0] * len(sizes)
    axes = list(zip(sizes, window.strides, window.spans, extras, strict=True))
    wanted, mode = node.get("output_shape"), node.get("auto_pad")
    if wanted or mode in ("SAME_UPPER", "SAME_LOWER"):
        wanted = wanted[-len(sizes) :] if wanted else [size * stride for size, stride, _, _ in axes]
        fulls = [(size - 1) * stride + span + extra for size, stride, span, extra in axes]
        totals = [full - size for full, size in zip(fulls, wanted, strict=True)]
        if not dims.is_static(totals):
            raise Unsupported("with output_shape, the size of its input must be known")
        window.pads = [_halves(total, mode) if total >= 0 else (0, total) for total in totals]
    window.pads = [(a, b - extra) for (a, b), extra in zip(window.pads, extras, strict=True)]
    return _biased(_spread(x, w, window, node["group"]), bias)


def _spread(x: Tensor, w: Tensor, window: Window, groups: int) -> Tensor:
    """A transposed convolution whose pads trim the full result, or extend it where negative."""
    if groups > 1 and x.rank == 3 and not current().groups_any_rank:
        return _spread(x.unsqueeze(2), w.unsqueeze(2), window.with_height(), groups).squeeze(2)
    # Relay has no dilation here, and TensorRT none beside a stride: put zeros into the kernel.
    for axis, (dilation, span) in enumerate(zip(window.dilations, window.spans, strict=True), 2):
        places = np.arange(span)
        w = w.take(constant(places // dilation), axis)
        w = where(constant(places % dilation == 0).along(axis, w.rank), w, 0)
    rank = x.rank - 2
    inner, extras, rest, sizes = [], [], [], []
    axes = zip(x.shape[2:], window.pads, window.spans, window.strides, strict=True)
    for size, (before, after), span, stride in axes:
        assert isinstance(before, int) and isinstance(after, int)
        first, last = min(before, span - 1), min(after, span - 1)
        inner.append((first, max(last, 0)))
        extras.append(min(max(-last, 0), stride - 1))
        rest.append((first - before, max(last, 0) - extras[-1] - after))
        sizes.append((size - 1) * stride + span - sum(inner[-1]) + extras[-1])
    attrs = Window(window.spans, window.strides, [1] * rank, list(inner)).attributes()

    def call(x: Tensor, w: Tensor, groups: int) -> Tensor:
        shape = (x.shape[0], w.shape[1] * groups, *sizes)
        return _call("conv_transpose", x, w, shape, groups=groups, output_padding=extras, **attrs)

    def one_by_one(x: Tensor, w: Tensor) -> list[Tensor]:
        parts = [x.shape[1] // groups] * groups
        pieces = zip(split(x, 1, parts), split(w, 0, parts), strict=True)
        return [concat([call(*piece, 1) for piece in pieces], 1)]

    if groups > 1 and rank == 3 and not current().groups_any_rank:
        (result,) = current().composite(
            "conv3d_transpose", [x, w], one_by_one, groups=groups, output_padding=extras,
            data_layout="NCDHW", kernel_layout="IODHW", out_layout="", out_dtype=None, **attrs,
        )  # fmt: skip
    else:
        result = call(x, w, groups)
    return result.pad([(0, 0), (0, 0), *rest])


@converts("Col2Im")
def _columns_to_image(node: Node, x: Tensor, image: Tensor, given: Tensor) -> Tensor:
    """A transposed convolution that puts each row of a column at its place in the block."""
    sizes, block = tuple(sizes_of(image)), known(given, "block_shape").tolist()
    if len(block) > 3:
        raise Unsupported(f"it takes 1 to 3 spatial axes, not {len(block)}")
    window, count = window_of(node, block, sizes), math.prod(block)
    grid, channels = window.output(sizes), x.shape[1] // count
    columns = x.reshape((x.shape[0] * channels, count, *grid))
    pads, window.pads = window.pads, [(0, 0)] * len(block)
    result = _spread(columns, constant(np.eye(count).reshape(count, 1, *block), x.dtype), window, 1)
    axes = zip(pads, sizes, result.shape[2:], strict=True)
    result = result.pad([(0, 0), (0, 0), *((-a, size + a - full) for (a, _), size, full in axes)])
    return result.reshape((x.shape[0], channels, *sizes))
