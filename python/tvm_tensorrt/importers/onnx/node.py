"""A node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx

from ...errors import Unsupported
from ...ir.packed import PackedArray
from ...ir.tensor import Tensor
from .signature import dtype_name, spec_of

Value: TypeAlias = Tensor | list[Tensor] | None
"""A tensor, a sequence of them, or an empty optional."""


@dataclass(frozen=True)
class Subgraph:
    """A branch or a loop's body, as the value of an attribute."""

    run: Callable[[Sequence[Value]], list[Any]]  # its outputs for these inputs
    may_unroll: Callable[[int], bool]  # whether so many steps keep the model within its limits


@dataclass
class Node:
    """Attributes include the schema's defaults. The walker refuses those that nobody read."""

    op: str
    version: int
    inputs: list[Any]
    wanted: list[bool]
    attributes: dict[str, Any]
    in_main: bool  # whether it is in the model's own graph, and not in a body or a function
    source: Any = None  # onnx-ir's node
    read: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Any:
        if name not in self.attributes:
            raise Unsupported(f"the attribute {name} is missing")
        return self.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return self.attributes.get(name, default)

    def ignore(self, *names: str) -> None:
        """Marks attributes that cannot change the result."""
        self.read.update(names)

    def wants(self, output: int) -> bool:
        return output < len(self.wanted) and self.wanted[output]

    def keeps_size(self, output: int, input: int, axis: int) -> bool:
        """Whether the file declares one size, on this axis, for an input and an output."""
        values = [*self.source.outputs[output : output + 1], self.source.inputs[input]]
        found = [shape[axis] for value in values if (shape := spec_of(value).shape)]
        return len(found) == 2 and found[0] is not None and found[0] == found[1]

    def dtype(self, name: str, default: str = "") -> str:
        """An attribute that holds an element type."""
        code = self.get(name)
        if isinstance(code, str):
            code = onnx.TensorProto.DataType.Value(code)
        return dtype_name(code) if code else default

    def integers(self, name: str, given: Tensor | None) -> list[int] | None:
        """What older operator sets hold in an attribute, and newer ones in a constant input."""
        if given is None:
            return None if self.get(name) is None else np.ravel(self[name]).tolist()
        return [] if given.shape == (0,) else known(given, name).astype("int64").ravel().tolist()


def known(tensor: Tensor, name: str) -> np.ndarray:
    """The values of an input that must be a constant."""
    if not tensor.is_constant:
        raise Unsupported(f"its input {name} is known only at run time: make it an initializer")
    return np.asarray(tensor.data)


def unpacked(x: Any) -> Any:
    """A value with its elements, if it is a weight of a packed type."""
    is_packed = isinstance(x, Tensor) and isinstance(x.data, PackedArray)
    return replace(x, data=x.data.unpack()) if is_packed else x


def bytes_of(weight: Tensor) -> Tensor:
    """The uint8 vector in which a module of either generation carries a weight of a packed type."""
    packed = weight.data if isinstance(weight.data, PackedArray) else PackedArray.pack(weight.data)
    return Tensor("uint8", packed.bytes.shape, packed.bytes, name=weight.name)


TAKE_PACKED: set[tuple[str, str]] = set()
CONVERTERS: dict[tuple[str, str], Callable[..., Any]] = {}
_Converter = TypeVar("_Converter", bound=Callable[..., Any])


def converts(
    *names: str, domain: str = "", packed: bool = False
) -> Callable[[_Converter], _Converter]:
    """Registers `f(node, *inputs)`, which returns a value, or a tuple with one for each output.

    With `packed`, a weight of a packed type comes with a `PackedArray` for its `data`.
    """

    def register(function: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(((domain, name) for name in names), function))
        TAKE_PACKED.update((domain, name) for name in names if packed)
        return function

    return register


def converts_to(name: str, function: Callable[..., Any], *attributes: str, **optional: Any) -> None:
    """For an operator that is `function` of its inputs and then of these attributes.

    The `optional` ones are given with their defaults, and are passed by name.
    """

    @converts(name)
    def convert(node: Node, *inputs: Any) -> Any:
        named = {key: node.get(key, default) for key, default in optional.items()}
        return function(*inputs, *(node[key] for key in attributes), **named)
