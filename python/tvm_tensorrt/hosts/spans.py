"""Carries the name of the model's own node on each call that it was imported as, in TVM's spans."""

import re
from typing import Any

import tvm

from ..ir.program import Origin

_NODE = re.compile(r"node (.+?): (.*)", re.DOTALL)


def span_of(origin: Origin | None) -> Any:
    if origin is None:
        return None
    return tvm.ir.Span(tvm.ir.SourceName(f"node {origin.op}: {origin.name}"), 0, 0, 0, 0)


def source_name(expr: Any) -> str:
    """Also as TVM's own importers write it. Empty where there is none."""
    source = getattr(expr.span, "source_name", None)
    return str(source.name) if source else ""


def origin_of(expr: Any) -> Origin | None:
    found = _NODE.fullmatch(source_name(expr))
    return Origin(*found.groups()) if found else None
