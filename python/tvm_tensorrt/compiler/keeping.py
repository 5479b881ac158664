"""Which operators the names in `keep_in_tvm` and `keep_in_fp32` stand for."""

import difflib
import functools
from collections.abc import Iterable, Sequence

from ..errors import OptionError
from ..ir.program import Operator, nested, short_name
from ..messages import quoted
from .layers.tensor import Layer
from .lowerings.registry import kind_of


def is_named(operator: Operator, *names: str) -> bool:
    """By either generation's name for it, its node's op type, or its name in the report."""
    kinds, own = (operator.kind, kind_of(operator.label)), operator.origin or (operator.name,)
    return any(kind_of(name) in kinds or name in own for name in names)


def unmatched(names: Iterable[str], operators: Sequence[Operator]) -> list[str]:
    return [name for name in names if not any(is_named(op, name) for op in operators)]


def require_matches(option: str, names: Iterable[str], operators: Sequence[Operator]) -> None:
    for name in unmatched(names, operators):
        known = dict.fromkeys(one for op in operators for one in (*(op.origin or ()), op.label))
        nearest = sorted(known, key=functools.partial(_likeness, name), reverse=True)[:3]
        raise OptionError(
            f"{option} names {name!r}, which is no operator or node of the model"
            + f"; the nearest are {quoted(nearest)}" * bool(nearest)
        )


def mark_float32(layers: Iterable[Layer], operators: list[Operator], names: Sequence[str]) -> None:
    """Takes the layers of the named operators out of mixed precision."""
    named = [op for op in nested(operators) if is_named(op, *names)]
    origins = {f"{op.kind}:{op.name}" for op in nested(named)}
    for layer in layers if origins else ():
        layer.precise |= layer.origin in origins


def _likeness(a: str, b: str) -> float:
    return difflib.SequenceMatcher(None, short_name(a).lower(), short_name(b).lower()).ratio()
