"""If, Loop and Scan. Loops are unrolled, so their number of steps must be known."""

import itertools
from typing import Any

from ....hosts.builder import current
from ....hosts.tensor import Refusal, Tensor, constant
from .. import primitives
from ..node import Node, converts, known

MAX_STEPS = 1024


@converts("If")
def _if(node: Node, condition: Tensor) -> tuple[Any, ...]:
    then, otherwise = node["then_branch"], node["else_branch"]
    if condition.is_constant:
        return tuple(node.run_graph(then if known(condition, "cond").item() else otherwise, []))

    def tensors(graph: Any) -> list[Tensor]:
        results = node.run_graph(graph, [])
        if not all(isinstance(result, Tensor) for result in results):
            raise Refusal("it chooses between sequences or optionals at run time")
        return results

    test = primitives.reshape(condition, ())
    return tuple(current().branch(test, lambda: tensors(then), lambda: tensors(otherwise)))


@converts("Loop")
def _loop(
    node: Node, count: Tensor | None = None, going: Tensor | None = None, *state: Any
) -> tuple[Any, ...]:
    body, carried, stoppable = node["body"], list(state), going is not None
    limit = None if count is None else known(count, "M (the trip count)").item()
    going = constant(True) if going is None else going
    scans: list[list[Tensor]] = []
    for step in itertools.count():
        if (limit is not None and step >= limit) or (stoppable and going.is_all(False)):
            break
        if stoppable and not going.is_constant:
            raise Refusal("it is unrolled, and its condition is known only at run time")
        if step == MAX_STEPS:
            raise Refusal(f"it is unrolled, and takes more than {MAX_STEPS} steps")
        going, *results = node.run_graph(body, [constant(step, "int64"), going, *carried])
        carried = results[: len(carried)]
        scans.append(results[len(carried) :])
    return *carried, *(primitives.stack(parts, 0) for parts in zip(*scans, strict=True))


@converts("Scan")
def _scan(node: Node, *inputs: Tensor) -> tuple[Tensor, ...]:
    if node.version < 9:
        raise Refusal("its form before operator set 9 is not supported")
    split = len(inputs) - node["num_scan_inputs"]
    state, scanned = list(inputs[:split]), inputs[split:]

    def each(name: str, count: int) -> list[int]:
        return node.get(name) or [0] * count

    axes, backward = (each(f"scan_input_{name}", len(scanned)) for name in ("axes", "directions"))
    steps = scanned[0].shape[axes[0]]
    if not isinstance(steps, int) or not 0 < steps <= MAX_STEPS:
        raise Refusal(f"it is unrolled, so give the input a fixed length of at most {MAX_STEPS}")
    scans = []
    for step in range(steps):
        elements = [
            primitives.take(x, constant(steps - 1 - step if reverse else step, "int64"), axis)
            for x, axis, reverse in zip(scanned, axes, backward, strict=True)
        ]
        results = node.run_graph(node["body"], [*state, *elements])
        state = results[:split]
        scans.append(results[split:])
    axes, backward = (each(f"scan_output_{name}", len(scans[0])) for name in ("axes", "directions"))
    outputs = zip(zip(*scans, strict=True), axes, backward, strict=True)
    return *state, *(
        primitives.stack(xs[::-1] if reverse else xs, axis) for xs, axis, reverse in outputs
    )
