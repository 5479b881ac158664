"""What both generations' expressions have in common.

Each call carries, in TVM's span, the name of the model's own node that it was imported as.
"""

import re
from typing import Any

import tvm

from ..ir.program import Origin

_NODE = re.compile(r"node (.+?): (.*)", re.DOTALL)


def calls(expr: Any, *operators: str) -> bool:
    """Whether it is a call of one of these. Asking any other kind for its `op` would be slow."""
    return type(expr).__name__ == "Call" and getattr(expr.op, "name", "") in operators


def span_of(origin: Origin | None, precise: bool = False) -> Any:
    """Its line is 1 for a call that mixed precision must leave alone."""
    return origin and named_span(f"node {origin.op}: {origin.name}", int(precise))


def named_span(name: str, line: int = 0) -> Any:
    """A constant has no name of its own either, so its span carries the weight's."""
    return tvm.ir.Span(tvm.ir.SourceName(name), line, line, 0, 0) if name else None


def source_name(expr: Any) -> str:
    """Also as TVM's own importers write it. Empty where there is none."""
    source = getattr(expr.span, "source_name", None)
    return str(source.name) if source else ""


def origin_of(expr: Any) -> Origin | None:
    found = _NODE.fullmatch(source_name(expr))
    return Origin(*found.groups()) if found else None


def is_precise(expr: Any) -> bool:
    return origin_of(expr) is not None and expr.span.line == 1
