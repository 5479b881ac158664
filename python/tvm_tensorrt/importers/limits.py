"""The limits on a model's size, which docs/reference/models.md lists."""

import math
from collections.abc import Sequence
from typing import Any

from ..errors import ModelError

MAX_NODES = 100_000  # with functions expanded and loops unrolled
MAX_DEPTH = 64
MAX_ENDS = 16_384  # inputs, and outputs
MAX_ELEMENTS = 2**40  # of an input
MAX_FILLED = 2**28  # elements that a file declares without storing them


def check_nodes(count: int, how: str = "") -> None:
    if count > MAX_NODES:
        raise ModelError(f"the model has more than {MAX_NODES:,} nodes{how}, which is the limit")


def check_ends(inputs: Sequence[Any], outputs: int) -> None:
    """`inputs` have a name and a shape."""
    for count, what in ((len(inputs), "inputs"), (outputs, "outputs")):
        if count > MAX_ENDS:
            raise ModelError(f"the model has {count:,} {what}, and the limit is {MAX_ENDS:,}")
    for spec in inputs:
        if math.prod(n for n in spec.shape or () if isinstance(n, int) and n) > MAX_ELEMENTS:
            raise ModelError(f"the input {spec} is past the limit of 2^40 elements")


def check_filled(count: int, name: str) -> None:
    if count > MAX_FILLED:
        raise ModelError(
            f"filling in {name!r} takes the model to {count:,} elements that its file does not "
            f"store, and the limit is {MAX_FILLED:,}"
        )
