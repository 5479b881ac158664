"""Rewrites torch's operators into forms that TVM's importer reads rightly.

That importer ignores type promotion, negative indices and several arguments, without a word. Each
rewrite returns NotImplemented for a call that is already in a safe form.
"""

from . import elementwise, layers, movement, resizing  # noqa: F401  (they fill the table)
from .table import decompose

__all__ = ["decompose"]
