"""One graph for each seed, with inputs for several calls."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from .draft import Draft, Value, model_of
from .loops import RARE_STEPS
from .quantization import QUANTIZATION
from .savings import SAVINGS
from .selections import SELECTIONS
from .steps import STEPS, Step, grow

CALLS = 3


class Sample(NamedTuple):
    model: onnx.ModelProto
    calls: list[dict[str, np.ndarray]]
    guarded: set[int]  # the calls that may be refused


def _take_one(g: Draft, steps: list[Step]) -> None:
    for _ in range(20):
        if g.attempt(g.one_of(*steps)):
            break


def _mix(g: Draft) -> None:
    """Two or all of a selection, a loop and quantization, in any order."""
    kinds = [SELECTIONS, RARE_STEPS, QUANTIZATION]
    for index in g.random.permutation(len(kinds))[: g.between(2, 3)]:
        _take_one(g, kinds[index])


def generate(seed: int, selections: bool = False) -> Sample:
    """The first call has ordinary sizes. In the others, sizes of 0 and 1 are common."""
    quantizes, mixes, saves = seed % 2 == 0, seed % 6 == 0, seed % 10 in (4, 5)
    rare = RARE_STEPS * (seed % 4 == 3) + SELECTIONS * selections + QUANTIZATION * quantizes
    g = Draft(seed, CALLS, STEPS + rare)
    g.quantizes = quantizes
    edges = g.one_of((0, 1, 1, 2, 3, 4), (0, 0, 1, 2, 5), (1, 1, 2, 4, 7))
    usual = g.between(2, 6)
    sizes = {
        name: [
            g.one_of(usual, usual, g.between(2, 6)),
            *(g.one_of(*edges) for _ in range(CALLS - 1)),
        ]
        for name in "NMP"
    }
    declared = []
    for index in range(g.between(1, 3)):
        dtype = g.one_of(*["float32"] * 4, "int64", "int32", "bool") if index else "float32"
        unknown = "NNMP" * (seed % 8 > 0)
        shape = [
            g.one_of(*unknown, 1, 2, 3, 4) for _ in range(g.between(not index, 3 + (seed % 5 == 0)))
        ]
        shapes = [[sizes[n][i] if n in sizes else n for n in shape] for i in range(CALLS)]
        g.values.append(Value(f"x{index}", [g.noise(one, dtype) for one in shapes]))
        declared.append(g.values[-1].info(shape))
    inputs = list(g.values)
    if selections:
        _take_one(g, SELECTIONS)
    if mixes:
        _mix(g)
    if saves:
        _take_one(g, SAVINGS)
    grow(g, g.between(1, 2) if mixes or saves else g.between(2, 5))
    used = {name for node in g.nodes for name in node.input}
    outputs = [value.info() for value in g.values[len(inputs) :] if value.name not in used]
    model = model_of(helper.make_graph(g.nodes, f"random_{seed}", declared, outputs))
    return Sample(model, [{x.name: x.arrays[i] for x in inputs} for i in range(CALLS)], g.guarded)
