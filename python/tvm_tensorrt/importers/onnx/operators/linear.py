"""Matrix products, Einsum and the Fourier transforms."""

import string
from collections import Counter

import numpy as np

from ....hosts.builder import current
from ....hosts.tensor import Refusal, Tensor, constant
from ....ir.sizes import product
from .. import primitives
from ..node import Node, converts, known


@converts("MatMul")
def _matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return primitives.matmul(a, b)


@converts("Gemm")
def _gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    node.ignore("broadcast", "beta")
    a = primitives.transpose(a, (1, 0)) if node["transA"] else a
    if node["transB"] and "dense" in current().emitters and a.shape[1] == b.shape[1] != 0:
        result = current().call("dense", [a, b], (a.shape[0], b.shape[0]), a.dtype)
    else:
        result = primitives.matmul(a, primitives.transpose(b, (1, 0)) if node["transB"] else b)
    result = _scaled(result, node["alpha"])
    return result if c is None or not node["beta"] else result + _scaled(c, node["beta"])


def _scaled(x: Tensor, factor: float) -> Tensor:
    if not x.is_float and not factor.is_integer():
        raise Refusal(f"it scales integers by {factor}")
    return x * factor


@converts("Einsum")
def _einsum(node: Node, *operands: Tensor) -> Tensor:
    """As transposes and matrix products, which know about broadcasting and unknown sizes."""
    terms, output = _parse_equation(node["equation"], operands)
    pairs = [_diagonals(x, term) for x, term in zip(operands, terms, strict=True)]
    x, labels = pairs.pop(0)
    while pairs:
        y, others = pairs.pop(0)
        needed = output + "".join(term for _, term in pairs)
        x, labels = _contract(
            *_sum_out(x, labels, needed + others), *_sum_out(y, others, needed + labels), needed
        )
    x, labels = _sum_out(x, labels, output)
    return primitives.transpose(x, [labels.index(label) for label in output])


def _parse_equation(equation: str, operands: tuple[Tensor, ...]) -> tuple[list[str], str]:
    """One label for each axis. Digits stand for the axes of an ellipsis, counted from the last."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms, widest = [], ""
    for term, x in zip(left.split(","), operands, strict=True):
        spread = string.digits[: max(x.rank - len(term) + 3, 0)][::-1] if "..." in term else ""
        terms.append(term.replace("...", spread))
        widest = max(widest, spread, key=len)
        if len(terms[-1]) != x.rank:
            raise Refusal(f"the term {term!r} does not fit {x}")
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        right = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    return terms, right.replace("...", widest)


def _diagonals(x: Tensor, labels: str) -> tuple[Tensor, str]:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            rest = [axis for axis in range(x.rank) if axis not in (first, last)]
            size, x = x.shape[first], primitives.transpose(x, [*rest, first, last])
            x = primitives.take(
                primitives.reshape(x, (*x.shape[:-2], size * size)),
                primitives.arange(size) * (size + 1),
                -1,
            )
            labels = "".join(labels[axis] for axis in rest) + label
    return x, labels


def _sum_out(x: Tensor, labels: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return primitives.reduce("sum", x, axes, keep=False), "".join(c for c in labels if c in needed)


def _contract(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    batch = [label for label in left if label in right and label in needed]
    summed = [label for label in left if label in right and label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    a = primitives.transpose(a, [left.index(label) for label in batch + rows + summed])
    b = primitives.transpose(b, [right.index(label) for label in batch + summed + columns])
    start = len(batch)
    row_sizes, column_sizes = a.shape[start : start + len(rows)], b.shape[start + len(summed) :]
    depth = primitives.broadcast_shapes(
        a.shape[start + len(rows) :], b.shape[start : start + len(summed)]
    )
    a = primitives.broadcast_to(a, depth)
    b = primitives.broadcast_to(b, depth + column_sizes)
    a = primitives.reshape(a, (*a.shape[:start], product(row_sizes), product(depth)))
    b = primitives.reshape(b, (*b.shape[:start], product(depth), product(column_sizes)))
    result = primitives.matmul(a, b) if summed else a * b
    result = primitives.reshape(result, result.shape[:start] + row_sizes + column_sizes)
    return result, "".join(batch + rows + columns)


_LONGEST_TRANSFORM = 4096


def _fourier(x: Tensor, length: int, bins: int, inverse: bool) -> Tensor:
    """The transform of (..., samples, 1 or 2) along the samples, as one matrix product."""
    samples, parts = x.shape[-2:]
    if not isinstance(samples, int) or not isinstance(parts, int):
        raise Refusal("the length of its transform is known only at run time")
    if length > _LONGEST_TRANSFORM:
        raise Refusal(f"its transform has {length} points, and the limit is {_LONGEST_TRANSFORM}")
    turns = np.outer(np.arange(samples), np.arange(bins)) % length / length
    waves = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    waves = np.stack([waves, 1j * waves][:parts], 1)
    matrix = np.stack([waves.real, waves.imag], -1).reshape(samples * parts, 2 * bins)
    flat = primitives.reshape(x, (product(x.shape[:-2]), samples * parts))
    return primitives.reshape(
        primitives.matmul(flat, constant(matrix, x.dtype)), (*x.shape[:-2], bins, 2)
    )


@converts("DFT")
def _dft(
    node: Node, x: Tensor, given: Tensor | None = None, given_axis: Tensor | None = None
) -> Tensor:
    (axis,) = node.integers("axis", given_axis) or [-2]
    axis = primitives.axis_of(axis, x.rank)
    if node["inverse"] and node["onesided"]:
        raise Refusal("the inverse of a one-sided transform is not supported")
    size = x.shape[axis]
    if not isinstance(size, int):
        raise Refusal("the length of its transform is known only at run time")
    length = size if given is None else known(given, "dft_length").item()
    x = primitives.move_axis(primitives.narrow(x, axis, 0, min(size, length)), axis, -2)
    bins = length // 2 + 1 if node["onesided"] else length
    return primitives.move_axis(_fourier(x, length, bins, node["inverse"]), -2, axis)


@converts("STFT")
def _stft(
    node: Node, x: Tensor, hop: Tensor, window: Tensor | None = None, given: Tensor | None = None
) -> Tensor:
    x = primitives.unsqueeze(x, -1) if x.rank == 2 else x
    length = x.shape[1] if window is None else window.shape[0]
    length = length if given is None else known(given, "frame_length").item()
    if not isinstance(length, int):
        raise Refusal("the length of its frames is known only at run time")
    step = known(hop, "frame_step").item()
    starts = primitives.arange((x.shape[1] - length) // step + 1) * step
    frames = primitives.take(x, primitives.unsqueeze(starts, 1) + primitives.arange(length), 1)
    if window is not None:
        frames = frames * primitives.unsqueeze(window, 1)
    bins = _fourier(frames, length, length // 2 + 1 if node["onesided"] else length, False)
    # Models take the phase as atan(imaginary / real), and count on rounding noise to keep that from
    # being 0 / 0. A product can cancel exactly, so each real part gets a trace of the frame's sum.
    total = primitives.narrow(primitives.narrow(bins, bins.rank - 2, 0, 1), bins.rank - 1, 0, 1)
    return bins + total * constant(np.array([2.0**-60, 0]), bins.dtype)
