"""Traces a torch.nn.Module, with the dimensions that `shapes` or its ranges leave open."""

import contextlib
import functools
import inspect
import re
import types
from collections.abc import Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np
import torch

from ...errors import ModelError
from ...ir.profiles import Profile
from ...ir.program import Names
from ...runtime import exchange
from ..model import Shapes, by_input_name, gist, shape_text
from .assumptions import shape_env
from .exporter import any_size, line_of
from .ranges import hold_throughout
from .structure import leaves, rebuilt, result_names
from .tracing import UPDATED, Trace


class _Flat(torch.nn.Module):
    """A module as torch.export can take it: from a list of tensors to a dictionary of them."""

    def __init__(self, model: Any, examples: Any) -> None:
        """`examples` is one argument, a tuple or list of them, or a dictionary of keywords."""
        super().__init__()
        self.model = model
        if isinstance(examples, Mapping):
            arguments, keywords = [], dict(examples)
        else:
            arguments = list(examples) if isinstance(examples, tuple | list) else [examples]
            keywords = {}
        self.positional, self.keywords = _argument_names(model, len(arguments)), list(keywords)
        # In a namespace, since torch.export would take a module's own tensors for constants.
        values = dict(zip(self.positional, arguments, strict=True)) | keywords
        self.call = call = types.SimpleNamespace(values=values, places={}, examples={})
        names = Names()
        for place, x in leaves(values):
            if isinstance(x, torch.Tensor | np.ndarray):
                name = names.fresh(re.sub(r"\W", "_", "_".join(map(str, place))))
                call.places[name] = place
                call.examples[name] = x if torch.is_tensor(x) else exchange.to_torch(x.copy())

    def forward(self, *tensors: Any) -> dict[str, Any]:
        call = self.call
        given = dict(zip(call.places.values(), tensors, strict=True))
        values = rebuilt(call.values, given)
        result = self.model(
            *(values[name] for name in self.positional), **{k: values[k] for k in self.keywords}
        )
        found = {place: x for place, x in leaves(result) if x is not None}
        found = {place: x for place, x in found.items() if torch.is_tensor(x)} or found
        results = dict(zip(result_names(list(found)), found.values(), strict=True))
        # A cache that is given, and not returned, holds its new tensors itself.
        after = dict(leaves(values))
        for name, place in call.places.items():
            new = after.get(place)
            if torch.is_tensor(new) and not any(new is x for x in (given[place], *found.values())):
                results[name + UPDATED] = new
        for place, old in leaves(call.values):
            owner = place[:-1]
            is_count = type(old) is int and old and any(p[: len(owner)] == owner for p in given)
            if owner and is_count and after.get(place) is not old:
                raise ModelError(
                    f"the model changes the number {'.'.join(map(str, place))}, which a library "
                    "would keep as it is in the example\nHold it in a tensor, or use another cache."
                )
        return results


def _argument_names(model: Any, count: int) -> list[str]:
    names, rest = [], "args"
    for parameter in inspect.signature(model.forward).parameters.values():
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            names.append(parameter.name)
        elif parameter.kind == parameter.VAR_POSITIONAL:
            rest = parameter.name
    return [*names, *(f"{rest}_{index}" for index in range(count))][:count]


def trace_module(
    model: Any, examples: Any, shapes: Shapes, ranges: Sequence[Profile]
) -> tuple[Trace, dict[str, Any]]:
    """Also gives the examples by name.

    Refuses ranges in which the model computes something other than its trace.
    """
    flat = _Flat(model, examples)
    names = list(flat.call.places)
    ranges = [by_input_name(profile, names) for profile in ranges]
    shapes = _open_shapes(ranges) | by_input_name(shapes, names)
    example = {name: x.shape for name, x in flat.call.examples.items()}
    if ranges and any(
        n < 2
        for name in shapes
        for n, size in zip(example[name], shapes[name], strict=False)
        if size is None
    ):
        # A trace at a size of 1 often holds for that size alone.
        example |= {name: ends[-1] for name, ends in ranges[0].items()}
    trace = Trace(_export(flat, shapes, example), shapes, names)
    hold_throughout(trace, ranges, shapes, functools.partial(_export, flat, shapes))
    return trace, flat.call.examples


def _open_shapes(ranges: Sequence[Profile]) -> dict[str, Any]:
    """The inputs' shapes, with None where a size varies."""
    seen: dict[str, list[Any]] = {}
    for profile in ranges:
        for name, ends in profile.items():
            seen.setdefault(name, []).extend(ends)
    return {
        name: [found[0] if len(set(found)) == 1 else None for found in zip(*ends, strict=False)]
        for name, ends in seen.items()
    }


def _export(flat: _Flat, shapes: Shapes, example: Mapping[str, Sequence[int]]) -> Any:
    tensors, dynamic = [], []
    for name, x in flat.call.examples.items():
        own, shape = list(example[name]), shapes.get(name, example[name])
        if len(own) != len(shape):
            raise ModelError(
                f"the example of {name!r} is {shape_text(own)}, not {shape_text(shape)}"
            )
        axes = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
        size = tuple(own[axis] if axis in axes else n for axis, n in enumerate(shape))
        # Tracing reads no values, and would take a tensor that is given twice for one input.
        tensors.append(torch.empty_like(x) if size == x.shape else x.new_empty(size))
        dynamic.append(dict.fromkeys(axes, torch.export.Dim.AUTO))
    try:
        with any_size(), torch.no_grad(), _plain_attention():
            axes_of = (tuple(dynamic),) if any(dynamic) else None
            return torch.export.export(flat, tuple(tensors), dynamic_shapes=axes_of, strict=False)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"torch.export cannot export it{line_of(error)}: {gist(error)}") from error


def _plain_attention() -> Any:
    """Meanwhile attention takes `is_causal=length > 1`, and its choice of a kernel is no guard."""
    attention = torch.nn.functional.scaled_dot_product_attention

    def plain(
        query: Any, key: Any, value: Any, attn_mask: Any = None, *rest: Any, **named: Any
    ) -> Any:
        if "is_causal" in named:
            named["is_causal"] = bool(named["is_causal"])
        scores = (*query.shape[:-1], key.shape[-2])
        for pair in zip(getattr(attn_mask, "shape", ())[::-1], scores[::-1], strict=False):
            if all(isinstance(size, torch.SymInt) for size in pair):
                bool(pair[0] == pair[1])  # This guard makes them one dimension.
        known = shape_env([query, key, value, attn_mask])
        with known.suppress_guards() if known else contextlib.nullcontext():
            return attention(query, key, value, attn_mask, *rest, **named)

    return mock.patch.object(torch.nn.functional, "scaled_dot_product_attention", plain)
