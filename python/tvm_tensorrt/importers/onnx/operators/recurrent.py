"""RNN, GRU and LSTM, each direction as one loop."""

import functools
from collections.abc import Callable

from ....errors import Unsupported
from ....ir.conditions import require_same_shape
from ....ir.sizes import Shape
from ....ir.tensor import Tensor
from ....operators.primitives import arange, full, scan, split, stack, unary, where
from ..node import Node, converts
from . import activations

Activation = Callable[[Tensor], Tensor]
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_PARAMETRIC: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "affine": (lambda x, a, b: x * a + b, (1.0, 0.0)),
    "elu": (activations.elu, (1.0,)),
    "hardsigmoid": (activations.hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (activations.leaky_relu, (0.01,)),
    "scaledtanh": (lambda x, a, b: (x * b).tanh() * a, (1.0, 1.0)),
    "softplus": (activations.softplus, ()),
    "softsign": (lambda x: x / (x.abs() + 1), ()),
    "thresholdedrelu": (lambda x, a: where(x > a, x, 0), (1.0,)),
}


def _activations(node: Node, directions: int) -> list[Activation]:
    given = [iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    result: list[Activation] = []
    for name in map(str.lower, node.get("activations") or _DEFAULTS[node.op] * directions):
        if name in ("relu", "sigmoid", "tanh"):
            result.append(functools.partial(unary, name))
        elif name in _PARAMETRIC:
            function, defaults = _PARAMETRIC[name]
            values = [
                next(source, default) for source, default in zip(given, defaults, strict=False)
            ]
            result.append(lambda x, f=function, values=values: f(x, *values))  # type: ignore[misc]
        else:
            raise Unsupported(f"the activation {name!r} is not supported")
    return result


def _sized(x: Tensor, shape: Shape) -> Tensor:
    require_same_shape(x.shape, shape)
    return x.reshape(shape)


class _Cell:
    """One direction's weights, and its step from state to state."""

    def __init__(self, node: Node, direction: int, functions: list[Activation]) -> None:
        _, w, r, bias, _, _, _, peepholes = (node.inputs + [None] * 5)[:8]
        self.node, self.size, self.functions = node, r.shape[-1], functions
        self.w, self.r = (x.take(direction, 0).transpose((1, 0)) for x in (w, r))
        width = self.r.shape[1]
        bias = full([2 * width], 0, w.dtype) if bias is None else bias.take(direction, 0)
        self.w_bias, self.r_bias = split(bias, 0, [width, width])
        self.peepholes = peepholes and self._gates(peepholes.take(direction, 0))
        if node.op == "GRU" and not node.get("linear_before_reset"):
            self.r_parts = split(self.r, 1, [2 * self.size, self.size])

    def _gates(self, x: Tensor) -> list[Tensor]:
        return split(x, x.rank - 1, [self.size] * (x.shape[-1] // self.size))

    def _activate(self, index: int, x: Tensor) -> Tensor:
        limit = self.node.get("clip")
        return self.functions[index](x if limit is None else x.clip(-limit, limit))

    def advance(self, *values: Tensor) -> list[Tensor]:
        """From the state and a step's rows to the next state and the output's row."""
        count = 2 if self.node.op == "LSTM" else 1
        state, (projected, *live) = list(values[:count]), values[count:]
        new = self._step(projected, state)
        if not live:
            return [*new, new[0]]
        kept = [where(live[0], a, b) for a, b in zip(new, state, strict=True)]
        return [*kept, where(live[0], new[0], 0)]

    def _step(self, projected: Tensor, state: list[Tensor]) -> list[Tensor]:
        if self.node.op == "GRU":
            return [self._gru(projected, state[0])]
        total = projected + (state[0] @ self.r + self.r_bias)
        return self._lstm(total, state[1]) if self.node.op == "LSTM" else [self._activate(0, total)]

    def _gru(self, projected: Tensor, hidden: Tensor) -> Tensor:
        update, reset, new = self._gates(projected)
        if self.node.get("linear_before_reset"):
            from_hidden = self._gates(hidden @ self.r + self.r_bias)
            new = new + self._activate(0, reset + from_hidden[1]) * from_hidden[2]
        else:
            gate_bias, new_bias = split(self.r_bias, 0, [2 * self.size, self.size])
            from_hidden = self._gates(hidden @ self.r_parts[0] + gate_bias)
            kept = self._activate(0, reset + from_hidden[1]) * hidden
            new = new + kept @ self.r_parts[1] + new_bias
        update = self._activate(0, update + from_hidden[0])
        return (1 - update) * self._activate(1, new) + update * hidden

    def _lstm(self, total: Tensor, cell: Tensor) -> list[Tensor]:
        admit, output, forget, new = self._gates(total)
        if self.peepholes:
            admit, forget = admit + self.peepholes[0] * cell, forget + self.peepholes[2] * cell
        admit = self._activate(0, admit)
        forget = 1 - admit if self.node.get("input_forget") else self._activate(0, forget)
        cell = forget * cell + admit * self._activate(1, new)
        if self.peepholes:
            output = output + self.peepholes[1] * cell
        return [self._activate(0, output) * self.functions[2](cell), cell]


@converts("RNN", "GRU", "LSTM")
def _recurrent(
    node: Node, x: Tensor, w: Tensor, r: Tensor, *rest: Tensor | None
) -> tuple[Tensor, ...]:
    node.ignore("hidden_size", "output_sequence")
    _, lengths, *initial = [*rest, *[None] * 4][: 4 if node.op == "LSTM" else 3]
    batch_first = node.get("layout")

    def swap(t: Tensor) -> Tensor:
        return t.move_axis(0, 1) if batch_first else t

    x = swap(x)
    steps, batch = x.shape[:2]
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    backward = directions[node["direction"]]
    functions, each = _activations(node, len(backward)), len(_DEFAULTS[node.op])
    sequences, finals = [], []
    for direction, reverse in enumerate(backward):
        cell = _Cell(node, direction, functions[direction * each :])
        zeros = full((batch, cell.size), 0, x.dtype)
        state = [
            zeros if t is None else _sized(swap(t).take(direction, 0), zeros.shape) for t in initial
        ]
        # The products with the input need no state, so one product serves every step.
        projected = x @ cell.w + cell.w_bias
        scanned = [projected]
        if lengths is not None:
            places = arange(steps).cast(lengths.dtype).along(0, 3)
            scanned.append(places < _sized(lengths, (batch,)).unsqueeze(1))
        if steps == 1:
            *state, row = cell.advance(*state, *(t.take(0, 0) for t in scanned))
            rows = row.unsqueeze(0)
        else:
            *state, rows = scan(cell.advance, state, scanned, reverse)
        sequences.append(rows)
        finals.append(state)
    sequence = stack(sequences, 1)
    states = [swap(stack(parts, 0)) for parts in zip(*finals, strict=True)]
    return sequence.move_axis(2, 0) if batch_first else sequence, *states
