"""Einstein summation."""

import string
from collections import Counter

from ..errors import Unsupported
from ..ir.sizes import product
from ..ir.tensor import Tensor
from .primitives import arange, broadcast_shapes


def einsum(*operands: Tensor, equation: str) -> Tensor:
    """As transposes and matrix products, which know about broadcasting and unknown sizes."""
    terms, output = _parse_equation(equation, operands)
    pairs = [_diagonals(x, term) for x, term in zip(operands, terms, strict=True)]
    x, labels = pairs.pop(0)
    while pairs:
        y, others = pairs.pop(0)
        needed = output + "".join(term for _, term in pairs)
        x, labels = _contract(
            *_sum_out(x, labels, needed + others), *_sum_out(y, others, needed + labels), needed
        )
    x, labels = _sum_out(x, labels, output)
    return x.transpose([labels.index(label) for label in output])


def _parse_equation(equation: str, operands: tuple[Tensor, ...]) -> tuple[list[str], str]:
    """One label for each axis. Digits stand for the axes of an ellipsis, counted from the last."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms, widest = [], ""
    for term, x in zip(left.split(","), operands, strict=True):
        spread = string.digits[: max(x.rank - len(term) + 3, 0)][::-1] if "..." in term else ""
        terms.append(term.replace("...", spread))
        widest = max(widest, spread, key=len)
        if len(terms[-1]) != x.rank:
            raise Unsupported(f"the term {term!r} does not fit {x}")
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    return terms, right.replace("...", widest)


def _diagonals(x: Tensor, labels: str) -> tuple[Tensor, str]:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            rest = [axis for axis in range(x.rank) if axis not in (first, last)]
            size, x = x.shape[first], x.transpose([*rest, first, last])
            x = x.reshape((*x.shape[:-2], size * size)).take(arange(size) * (size + 1), -1)
            labels = "".join(labels[axis] for axis in rest) + label
    return x, labels


def _sum_out(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(axes, keep=False), "".join(c for c in labels if c in needed)


def _contract(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    batch = [label for label in left if label in right and label in needed]
    summed = [label for label in left if label in right and label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    a = a.transpose([left.index(label) for label in batch + rows + summed])
    b = b.transpose([right.index(label) for label in batch + summed + columns])
    start = len(batch)
    row_sizes, column_sizes = a.shape[start : start + len(rows)], b.shape[start + len(summed) :]
    depth = broadcast_shapes(a.shape[start + len(rows) :], b.shape[start : start + len(summed)])
    a = a.broadcast_to(depth)
    b = b.broadcast_to(depth + column_sizes)
    a = a.reshape((*a.shape[:start], product(row_sizes), product(depth)))
    b = b.reshape((*b.shape[:start], product(depth), product(column_sizes)))
    result = a @ b if summed else a * b
    result = result.reshape(result.shape[:start] + row_sizes + column_sizes)
    return result, "".join(batch + rows + columns)
