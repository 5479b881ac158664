"""Splits a function into runs of bindings, each of which is read as one program."""

import itertools
from dataclasses import dataclass
from typing import Any

from tvm import relax

from ...ir.program import Program
from .reader import Reader
from .symbols import Symbols


@dataclass
class Run:
    """Bindings that may be reordered, or else one that has an effect and so has no program."""

    bindings: list[Any]
    reader: Reader
    results: list[Any]
    program: Program
    has_effect: bool


def _has_effect(binding: Any, in_dataflow: bool) -> bool:
    value = binding.value
    if isinstance(value, relax.Call) and "inplace" in getattr(value.op, "name", ""):
        return True
    return not in_dataflow and relax.analysis.contains_impure_call(value)


def read_runs(mod: Any, function: Any) -> list[list[Run]]:
    """Each block's runs. They are read from the last, to know what is used later."""
    symbols = Symbols()
    needed = set(relax.analysis.all_vars(function.body.body))
    blocks: list[list[Run]] = []
    for block in reversed(list(function.body.blocks)):
        in_dataflow = isinstance(block, relax.DataflowBlock)
        groups = itertools.groupby(block.bindings, lambda b: _has_effect(b, in_dataflow))  # noqa: B023
        blocks.insert(0, [])
        for has_effect, bindings in reversed([(key, list(group)) for key, group in groups]):
            reader = Reader(mod, symbols, function.params)
            results = [b.var for b in bindings if has_effect or b.var in needed]
            program = reader.read(bindings, results)
            needed.update(reader.outside, reader.mentioned)
            blocks[0].insert(0, Run(bindings, reader, results, program, has_effect))
    return blocks
