"""Primitive operators on tensors. Each works out its result's type, and folds what it can.

Most are also methods of `Tensor`: ``x.cast("int64").reshape(())``.
"""

# ruff: noqa: F403
from .control import *
from .elementwise import *
from .indexing import *
from .layout import *
from .reductions import *
