"""The table of rewrites, and what they share."""

import functools
from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten
_TABLE: dict[Any, Callable[..., Any]] = {}


def decompose(program: Any) -> Any:
    """A new program. The caller's is left as it was."""
    views = program.graph.find_nodes(op="call_function", target=aten.view.default)

    def retarget(target: Any) -> None:
        for node in views:
            node.target = target
        program.graph_module.recompile()

    table = torch.export.default_decompositions()
    table.update(_TABLE)
    # Attention's output may come to have other strides, of which no view can be taken.
    retarget(aten.reshape.default)
    try:
        return program.run_decompositions(table)
    finally:
        retarget(aten.view.default)


def rewrites(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The function receives the operator, then its arguments."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in " ".join(names).split():
            operator = functools.reduce(getattr, name.split("."), aten)
            _TABLE[operator] = functools.partial(function, operator)
        return function

    return register


def as_tensor(value: Any, dtype: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return torch.full((), value, dtype=dtype)
    return value if value.dtype == dtype else value.to(dtype)


def is_static(sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)
