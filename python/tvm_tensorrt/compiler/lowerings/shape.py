"""Operators that give the same elements another shape or order."""

import operator
import re
from collections.abc import Sequence
from typing import Any

from ...errors import Unsupported
from ...ir import sizes
from ...ir.conditions import UNBOUNDED, require
from ...ir.shapes import copied
from ...ir.sizes import Size
from ...ir.tensor import Tensor, constant, size_vector
from ...operators import movement, primitives
from ..layers.movement import broadcast_to, with_rank
from .arguments import axis_list, in_any_layout, int_list, relayout, size_list
from .registry import register_lowering, register_lowerings

register_lowerings({
    "shape_of": lambda x, dtype="int64": size_vector(x.shape).cast(dtype),
    "size": lambda x, dtype="int64": constant(sizes.product(x.shape), "int64").cast(dtype),
    "shape_to_tensor": lambda x: size_vector(size_list(x, "shape")),
    "tensor_to_shape": lambda x: size_vector(size_list(x, "shape")),
    "flatten": lambda x: x.flatten(),
    "batch_flatten": lambda x: x.reshape([x.shape[0], sizes.product(x.shape[1:])]),
    "contrib_reverse_reshape":
        lambda x, newshape: x.reshape(_decode(x.shape[::-1], newshape[::-1], False)[::-1]),
    "transpose": lambda x, axes: x.transpose(axes or range(x.rank)[::-1]),
    "stack": lambda *parts, axis: primitives.stack(parts, axis or 0),
    "broadcast_to": lambda x, shape: broadcast_to(x, size_list(shape, "shape")),
    "tensorrt.expand": lambda x, shape: broadcast_to(x, size_list(shape, "shape")),
    "broadcast_to_like": lambda x, like: broadcast_to(x, like.shape),
})  # fmt: skip


@register_lowering("tensorrt.check_size")
def check_size(x: Tensor, size: Tensor, low: int, high: int, message: str) -> Tensor:
    """What the ONNX importer relies on. It becomes a guard of the region."""
    least, most = (limit if abs(limit) < UNBOUNDED else None for limit in (low, high))
    for one in size_list(size, "size"):
        require(one, least, most, message.partition(" (from input")[0])
    return x


def _decode(old: Sequence[Size], codes: Sequence[Size], allowzero: bool) -> list[Size]:
    """Relay's codes: 0 copies a size, -2 all the rest, -3 merges two and -4 splits one."""
    shape: list[Size] = []
    rest, position = list(codes), 0
    while rest:
        code = rest.pop(0)
        if code == -2:
            shape += old[position:]
            position = len(old) - 1
        elif code == -3:
            shape.append(old[position] * old[position + 1])
            position += 1
        elif code == -4:
            a, b = rest.pop(0), rest.pop(0)
            shape += [old[position] // b if a == -1 else a, old[position] // a if b == -1 else b]
        else:
            shape.append(code if allowzero else copied(old, position, code))
        position += 1
    return shape


@register_lowering("reshape")
def reshape_(x: Tensor, newshape: Any, allowzero: bool = True) -> Tensor:
    return x.reshape(_decode(x.shape, size_list(newshape, "new shape"), allowzero))


@register_lowering("reshape_like")
def reshape_like(
    x: Tensor,
    like: Tensor,
    lhs_begin: int,
    lhs_end: int | None,
    rhs_begin: int,
    rhs_end: int | None,
) -> Tensor:
    shape = list(x.shape)
    shape[lhs_begin:lhs_end] = like.shape[rhs_begin:rhs_end]
    return x.reshape(shape)


@register_lowering("expand_dims")
def expand_dims(x: Tensor, axis: Any, num_newaxis: int = 1) -> Tensor:
    named = int_list(axis, "axis")
    first = axis_list(named, x.rank + len(named))
    return x.unsqueeze(*(one + i for one in first for i in range(num_newaxis)))


@register_lowering("squeeze")
def squeeze(x: Tensor, axis: Any) -> Tensor:
    if axis is None and sizes.symbols(x.shape):
        raise Unsupported(
            "which dimensions are 1 is unknown until run time",
            "name the axes to squeeze in the model",
        )
    axes = axis_list(axis and int_list(axis, "axes"), x.rank)
    kept = [n for i, n in enumerate(x.shape) if i not in axes or (isinstance(n, int) and n != 1)]
    return x.reshape(kept)


@register_lowering("layout_transform")
def layout_transform(x: Tensor, src_layout: str = "", dst_layout: str = "") -> Tensor:
    """Between named layouts, blocked ones too."""
    if not src_layout:
        raise Unsupported("it is given by an index map", "use permute_dims and reshape")
    source, target = (re.findall(r"(\d*)([A-Za-z])", text) for text in (src_layout, dst_layout))
    plain = [letter for _, letter in source if letter.isupper()]

    def grouped(layout: list[tuple[str, str]]) -> list[str]:
        present = [letter for _, letter in layout]
        return [one for letter in plain for one in (letter, letter.lower()) if one in present]

    size = dict(zip((letter for _, letter in source), x.shape, strict=True))
    x = relayout(x, "".join(size), "".join(grouped(source)))
    size = {letter: size[letter] * size.get(letter.lower(), 1) for letter in plain}
    for block, letter in target:
        if block:
            if size[letter.upper()] % int(block) != 0:
                raise Unsupported(f"axis {letter.upper()} is no multiple of its block of {block}")
            size[letter], size[letter.upper()] = int(block), size[letter.upper()] // int(block)
    x = x.reshape([size[letter] for letter in grouped(target)])
    return relayout(x, "".join(grouped(target)), "".join(letter for _, letter in target))


@register_lowering("concatenate")
def concatenate_(*parts: Tensor, axis: int | None) -> Tensor:
    return primitives.concat([x.flatten() for x in parts] if axis is None else parts, axis or 0)


@register_lowering("tile")
def tile(x: Tensor, reps: Any) -> Tensor:
    counts = size_list(reps, "repeats")
    x = with_rank(x, len(counts))
    return primitives.tile(x, [1] * (x.rank - len(counts)) + counts)


@register_lowering("repeat")
def repeat(x: Tensor, repeats: Size, axis: int | None) -> Tensor:
    x = x.flatten() if axis is None else x
    return primitives.repeat(x, x.axis(axis or 0), repeats)


@register_lowering("meshgrid")
def meshgrid(*vectors: Tensor, indexing: str | None) -> list[Tensor]:
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [sizes.product(vectors[axis].shape) for axis in axes]
    return [broadcast_to(x.along(a, len(axes)), shape) for x, a in zip(vectors, axes, strict=True)]


@register_lowering("depth_to_space")
@in_any_layout
def depth_to_space(x: Tensor, block_size: int, mode: str) -> Tensor:
    return movement.depth_to_space(x, block_size, mode == "DCR")


@register_lowering("pixel_shuffle")
def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    images = x.reshape([sizes.product(x.shape[:-3]), *x.shape[-3:]])
    result = movement.depth_to_space(images, upscale_factor, depth_first=False)
    return result.reshape(x.shape[:-3] + result.shape[1:])


@register_lowering("space_to_depth")
@in_any_layout
def space_to_depth(x: Tensor, block_size: int) -> Tensor:
    return movement.space_to_depth(x, block_size, depth_first=True)


@register_lowering("space_to_batch_nd")
def space_to_batch(
    x: Tensor, block_shape: Sequence[int], widths: Sequence[Any], pad_value: float
) -> Tensor:
    count = len(block_shape)
    x = x.pad([(0, 0), *map(tuple, widths), *[(0, 0)] * (x.rank - 1 - count)], value=pad_value)
    outer, rest = [*map(operator.floordiv, x.shape[1:], block_shape)], x.shape[1 + count :]
    split = [n for pair in zip(outer, block_shape, strict=True) for n in pair]
    x = x.reshape([x.shape[0], *split, sizes.product(rest)])
    x = x.transpose([*range(2, x.rank - 1, 2), 0, *range(1, x.rank - 1, 2), -1])
    return x.reshape([sizes.product(x.shape[: count + 1]), *outer, *rest])


@register_lowering("batch_to_space_nd")
def batch_to_space(x: Tensor, block_shape: Sequence[int], widths: Sequence[Any]) -> Tensor:
    count, batch = len(block_shape), x.shape[0] // sizes.product(block_shape)
    outer, rest = x.shape[1 : 1 + count], x.shape[1 + count :]
    x = x.reshape([*block_shape, batch, *outer, sizes.product(rest)])
    x = x.transpose([count, *(axis for i in range(count) for axis in (count + 1 + i, i)), -1])
    x = x.reshape([batch, *(n * b for n, b in zip(outer, block_shape, strict=True)), *rest])
    return x.pad([(0, 0), *((-a, -b) for a, b in widths), *[(0, 0)] * len(rest)])
