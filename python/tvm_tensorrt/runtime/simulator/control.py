"""Conditionals and loops. Each is one step, made from all its boundary layers."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from ...ir.context import setting
from .reader import Layer
from .steps import Block, Step, typed

MAX_STEPS = 100_000  # of a loop that has no count

# Set for a run on made-up values, on which a loop might never end. Its steps change no shape.
SHAPES_ONLY = ContextVar("shapes_only", default=False)

# By the name of TensorRT's LayerType: the layer's class, and the attribute that holds its owner.
BOUNDARIES = {
    "CONDITION": ("IConditionLayer", "conditional"),
    "CONDITIONAL_INPUT": ("IIfConditionalInputLayer", "conditional"),
    "CONDITIONAL_OUTPUT": ("IIfConditionalOutputLayer", "conditional"),
    "TRIP_LIMIT": ("ITripLimitLayer", "loop"),
    "RECURRENCE": ("IRecurrenceLayer", "loop"),
    "ITERATOR": ("IIteratorLayer", "loop"),
    "LOOP_OUTPUT": ("ILoopOutputLayer", "loop"),
}
ENTRIES = ("CONDITIONAL_INPUT", "RECURRENCE", "ITERATOR")
EXITS = ("CONDITIONAL_OUTPUT", "LOOP_OUTPUT")

# Gives the block that computes these tensors, from the layers inside the conditional or loop.
Inside = Callable[[list[str]], Block]


def owner_of(layer: Layer) -> Any:
    """The IIfConditional or ILoop of a boundary layer."""
    class_name, attribute = BOUNDARIES[layer.kind]
    layer.cast(class_name)
    return getattr(layer, attribute)


def control_step(name: str, boundary: list[Layer], inside: Inside) -> Step:
    kind = BOUNDARIES[boundary[0].kind][1]
    run, reads = (_loop if kind == "loop" else _conditional)(boundary, inside)
    entries = {x.outputs[0].name for x in boundary if x.kind in ENTRIES}
    inputs = [name for name in dict.fromkeys(reads) if name not in entries]
    return Step(
        f"layer {name} ({kind})",
        lambda *arrays: tuple(run(dict(zip(inputs, arrays, strict=True)))),
        list(inputs),
        [typed(x.outputs[0]) for x in boundary if x.kind in EXITS],
    )


def _of(boundary: list[Layer], kind: str) -> list[Layer]:
    return [layer for layer in boundary if layer.kind == kind]


def _names(layers: list[Layer], slot: int) -> list[str]:
    return [layer.inputs[slot].name for layer in layers]


def _sources(entries: list[Layer]) -> dict[str, str]:
    return {layer.outputs[0].name: layer.inputs[0].name for layer in entries}


def _conditional(boundary: list[Layer], inside: Inside) -> tuple[Callable, list[str]]:
    (condition,) = _names(_of(boundary, "CONDITION"), 0)
    sources = _sources(_of(boundary, "CONDITIONAL_INPUT"))
    then, other = (inside(_names(_of(boundary, "CONDITIONAL_OUTPUT"), slot)) for slot in (0, 1))

    def run(values: dict[str, np.ndarray]) -> list[np.ndarray]:
        values |= {name: values[source] for name, source in sources.items()}
        return (then if values[condition] else other).run(values)

    return run, [condition, *sources.values(), *then.inputs, *other.inputs]


def _loop(boundary: list[Layer], inside: Inside) -> tuple[Callable, list[str]]:
    limits = {x.own("kind").name: x.inputs[0].name for x in _of(boundary, "TRIP_LIMIT")}
    recurrences, iterators = _of(boundary, "RECURRENCE"), _of(boundary, "ITERATOR")
    states, scanned = _sources(recurrences), _sources(iterators)
    walks = [(layer.axis, layer.reverse) for layer in iterators]
    exits = _of(boundary, "LOOP_OUTPUT")
    stacks = [layer for layer in exits if layer.has_input(1)]
    lasts = {x: x.inputs[0].name for x in exits if x not in stacks}
    layouts = [
        (x.inputs[1].name, list(x.inputs[0].shape), x.axis, x.own("kind").name == "REVERSE")
        for x in stacks
    ]
    test = inside([limits["WHILE"]] if "WHILE" in limits else [])
    body = inside(_names(recurrences, 1) + _names(stacks, 0))

    def row_shapes(values: dict[str, np.ndarray]) -> list[Any]:
        """For a loop that took no step."""
        if all(-1 not in shape for _, shape, _, _ in layouts):
            return [shape for _, shape, _, _ in layouts]
        for (name, source), (axis, _) in zip(scanned.items(), walks, strict=True):
            values[name] = np.zeros(np.delete(values[source].shape, axis), values[source].dtype)
        with setting(SHAPES_ONLY, True):
            return [row.shape for row in body.run(values)[len(states) :]]

    def run(values: dict[str, np.ndarray]) -> list[np.ndarray]:
        values |= {name: values[source] for name, source in states.items()}
        count = int(values[limits["COUNT"]]) if "COUNT" in limits else None
        steps: list[list[np.ndarray]] = []
        while (count is None or len(steps) < count) and all(test.run(values)):
            if count is None and SHAPES_ONLY.get():
                break
            if count is None and len(steps) == MAX_STEPS:
                raise ValueError(f"it has not ended within the limit of {MAX_STEPS:,} steps")
            for (name, source), (axis, reverse) in zip(scanned.items(), walks, strict=True):
                index = (count or 0) - 1 - len(steps) if reverse else len(steps)
                values[name] = np.moveaxis(values[source], axis, 0)[index, ...]
            results = body.run(values)
            for name, result in zip(states, results, strict=False):
                if result.shape != values[name].shape:
                    raise ValueError(
                        f"a carried value goes from shape {list(values[name].shape)} "
                        f"to {list(result.shape)}"
                    )
                values[name] = result
            steps.append(results[len(states) :])

        outputs = {layer: values[name] for layer, name in lasts.items()}
        shapes = [row.shape for row in steps[0]] if steps else row_shapes(values)
        for i, (length, _, axis, reverse) in enumerate(layouts):
            rows = [step[i] for step in (steps[::-1] if reverse else steps)]
            stack = np.zeros((int(values[length]), *shapes[i]), rows[0].dtype if rows else bool)
            if rows:
                stack[: len(rows)] = rows
            outputs[stacks[i]] = np.moveaxis(stack, 0, axis)
        return [outputs[layer] for layer in exits]

    counts = [limits["COUNT"]] if "COUNT" in limits else []
    sources = [*states.values(), *scanned.values(), *_names(stacks, 1)]
    return run, [*counts, *sources, *test.inputs, *body.inputs]
