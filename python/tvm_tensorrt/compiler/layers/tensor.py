"""The layers that make tensors.

Layers form a graph that grows as functions are applied. Only what an output depends on is emitted.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import Unsupported
from ...ir.conditions import require_equal
from ...ir.graph import DTYPES, FLOATS, MAX_RANK
from ...ir.sizes import LARGEST, Shape, Size
from ...ir.tensor import Tensor

_COMPARED_BY_VALUE = 1024  # elements; larger constants are the same if their memory is


@dataclass(eq=False, repr=False)
class Layer:
    """One TensorRT layer, as docs/internals/formats.md lists them."""

    kind: str
    inputs: list[Any]  # tensors, with None for a skipped slot
    attrs: dict[str, Any]
    weights: dict[str, Tensor] = field(default_factory=dict)
    outputs: list[Tensor] = field(default_factory=list)
    broadcasts: bool = False  # it only repeats its input along axes of size 1
    origin: str = ""  # the operator that it comes from
    precise: bool = False
    exact_operands: bool = False  # every digit of them counts, so their sources stay float32 too
    blocks: list[Block] = field(default_factory=list)
    check: Check | None = None  # its result is indices that it has forced into range
    # What layers/quantized.py notes about its result:
    kernel_form: KernelForm | None = None
    unfused: str = ""  # it is quantized, and this is why a product reads it as floats
    zero_point: bool = False  # it is the offset of a zero point that is computed at run time


@dataclass(frozen=True)
class Check:
    """A call fails unless ``-size <= indices < size``. compiler/hidden.py adds the layers."""

    indices: Tensor
    size: Size
    message: str  # by default, it names the inputs behind the indices


@dataclass(frozen=True)
class KernelForm:
    """Whole numbers less ``shift``, as the int8 or floats that TensorRT's quantized kernels use."""

    tensor: Tensor
    shift: int


@dataclass(eq=False)
class Block:
    """The layers of a branch or of a loop's body, which lie between these tensors."""

    inputs: list[Tensor]
    outputs: list[Tensor]


def identity(x: Tensor | None) -> Hashable:
    """What known tensors with the same values have in common, and any other tensor itself."""
    if x is None or x.data is None:
        return x
    if not x.is_constant:
        return x.dtype, x.shape, *x.data.flat
    if x.data.size <= _COMPARED_BY_VALUE:
        return x.dtype, x.shape, x.data.tobytes()
    return x.dtype, x.shape, x.data.ctypes.data, x.data.strides


def check_type(dtype: str, shape: Shape) -> None:
    """Refuse a tensor that TensorRT cannot hold."""
    if dtype not in DTYPES:
        nearest = "float32" if "float" in dtype else "int32 or int64"
        raise Unsupported(f"TensorRT has no {dtype} tensors", f"use {nearest} in the model")
    if len(shape) > MAX_RANK:
        raise Unsupported(
            f"a tensor has {len(shape)} dimensions, and TensorRT allows {MAX_RANK}",
            f"reshape it to {MAX_RANK} dimensions or fewer in the model",
        )
    if any(isinstance(size, int) and not 0 < size <= LARGEST for size in shape):
        raise Unsupported(f"a tensor of shape {list(shape)} is empty or too large for TensorRT")


def require_float(*tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.dtype not in FLOATS:
            raise Unsupported(
                f"TensorRT has this operation only for {', '.join(FLOATS)}, not {tensor.dtype}",
                "cast the operands to float32 in the model",
            )


def add_layer(
    kind: str,
    inputs: Sequence[Tensor | None],
    dtype: str,
    shape: Iterable[Size],
    /,
    *,
    weights: dict[str, Tensor] | None = None,
    equal: Iterable[tuple[Size, Size]] = (),
    **attrs: Any,
) -> Tensor:
    """Any layer of the layer graph, given its output's type and the sizes that must agree."""
    for a, b in equal:
        require_equal(a, b)
    layer = Layer(kind, list(inputs), attrs, weights or {})
    output = Tensor(dtype, tuple(shape), layer=layer)
    layer.outputs.append(output)
    for tensor in (*inputs, output):
        if tensor is not None:
            check_type(tensor.dtype, tensor.shape)
    return output


def walk(outputs: Iterable[Tensor], stop: Callable[[Layer], Any] | None = None) -> Iterator[Layer]:
    """The layers that ``outputs`` depend on, each after its inputs. Does not enter ``stop``."""
    seen: set[Layer] = set()
    stack = [(tensor.layer, False) for tensor in reversed(list(outputs)) if tensor.layer]
    while stack:
        layer, ready = stack.pop()
        if ready:
            yield layer
        elif layer not in seen and not (stop and stop(layer)):
            seen.add(layer)
            stack.append((layer, True))
            stack.extend((t.layer, False) for t in reversed(layer.inputs) if t and t.layer)


def walk_nested(outputs: Iterable[Tensor]) -> Iterator[Layer]:
    """As ``walk``, with the layers in each block after the layer that holds it."""
    for layer in walk(outputs):
        yield layer
        for block in layer.blocks:
            yield from walk_nested(block.outputs)


def attribute(outputs: Iterable[Tensor], origin: str, precise: bool = False) -> None:
    """Give the new layers behind ``outputs`` to an operator."""
    for layer in walk(outputs, stop=lambda layer: layer.origin):
        layer.origin = origin
        layer.precise |= precise
        for block in layer.blocks:
            attribute(block.outputs, origin, precise)
