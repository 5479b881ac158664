"""Operators free of TVM: what each generation's reader yields and the lowerings take."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .sizes import Size
from .specs import shape_text

SHAPE = "shape"  # the dtype of Relax's shape values, which lowerings see as int64 vectors


@dataclass(eq=False)
class Value:
    """A tensor with the type that TVM gives it. Anything that is no tensor has no dtype."""

    name: str
    dtype: str | None
    shape: tuple[Size | None, ...] | None
    data: np.ndarray | None = None
    source: Any = None  # the reader's own handle

    def type_text(self) -> str:
        return type_text(self.dtype, self.shape)


# TVM's tuples are no operators: an expression stands for a value or for a tuple of such.
Tree: TypeAlias = Value | tuple["Tree", ...]


def leaves(tree: Tree) -> Iterator[Value]:
    if isinstance(tree, Value):
        yield tree
    else:
        for branch in tree:
            yield from leaves(branch)


def pack(tree: Tree, leaf: Callable[[Value], Any], make_tuple: Callable[[list[Any]], Any]) -> Any:
    """The expression for a tree, from those of its values."""
    if isinstance(tree, Value):
        return leaf(tree)
    return make_tuple([pack(branch, leaf, make_tuple) for branch in tree])


def unpack(tree: Tree, whole: Any, item: Callable[[Any, int], Any]) -> Iterator[tuple[Value, Any]]:
    """The expression for each value of a tree, from that of the whole."""
    if isinstance(tree, Value):
        yield tree, whole
    else:
        for index, branch in enumerate(tree):
            yield from unpack(branch, item(whole, index), item)


class Origin(NamedTuple):
    """A node of a model's file."""

    op: str
    name: str


@dataclass(eq=False)
class Operator:
    """One call. ``label`` is TVM's name for it, and ``kind`` the name of its lowering."""

    name: str
    label: str
    kind: str
    inputs: list[Value]
    outputs: list[Value]
    attrs: dict[str, Any] = field(default_factory=dict)
    source: Any = None
    refusal: str = ""  # why the reader could not turn it into a lowering's arguments
    remedy: str = ""  # for that refusal
    defines_sizes: bool = False  # what stays in TVM after it may use its symbols unannounced
    region: str | None = None  # the symbol of the region that it calls, in a partitioned module
    blocks: list[Program] = field(default_factory=list)  # its branches or its body
    origin: Origin | None = None  # the node that it was imported from
    precise: bool = False  # it is a step of an operator that mixed precision leaves in float32


@dataclass
class Program:
    """Operators in the order of their dependencies.

    As an operator's block it is closed: it uses its own inputs, constants and sizes, and no more.
    """

    inputs: list[Value]
    operators: list[Operator]
    outputs: list[Value]


def nested(operators: Iterable[Operator]) -> Iterator[Operator]:
    """Each operator, followed by those in its blocks."""
    for operator in operators:
        yield operator
        for block in operator.blocks:
            yield from nested(block.operators)


def type_text(dtype: str | None, shape: tuple[Size | None, ...] | None) -> str:
    return "not a tensor" if dtype is None else dtype + shape_text(shape)


def short_name(operator: str) -> str:
    """``conv2d`` for Relay's ``nn.conv2d`` and Relax's ``relax.nn.conv2d``."""
    for prefix in ("relax.", "dyn.", "nn.", "image.", "qnn."):
        operator = operator.removeprefix(prefix)
    return operator


class Names:
    """Hands out names that differ from all before them."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(taken, 0)

    def reserve(self, names: Iterable[str]) -> None:
        for name in names:
            self._counts.setdefault(name, 0)

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._counts:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self._counts[name] = 0
        return name
