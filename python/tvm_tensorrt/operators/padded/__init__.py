"""Sizes that depend on data, kept inside the engine. docs/reference/control-flow.md has the idea.

Converters see a tensor's true shape, in which a *count* is a symbol like any other. Behind it is a
tensor of the largest shape that the counts allow. `rules` says how each primitive works on that
one, and a primitive that has no rule is given the trimmed tensor.
"""

# ruff: noqa: F401
from .builder import PaddingBuilder
from .counts import capped, ceiling, counted, counts, require_true
from .layout import extended, filled, fitted, padded, room_of, true_first, whole, with_a_row
