"""A region's conditions on its inputs' sizes: as guards, and as values that satisfy them."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import OptionError
from ..ir import sizes
from ..ir.conditions import Condition
from ..ir.sizes import Dim, Shape, Size
from .analysis import Analysis
from .profiles import points_of

_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16)
_LENGTHS = (32, 64, 224, 256, 384, 512, 48, 24, 16, 12, 8, 7, 6, 5, 4, 3, 2, 1, 1024)


class _Steps:
    """Sizes as the straight-line program that docs/internals/formats.md describes."""

    def __init__(self, inputs: Sequence[Shape]) -> None:
        self.steps: dict[tuple[Any, ...], int] = {}
        self._places: dict[str | None, tuple[int, int]] = {}
        for index, shape in enumerate(inputs):
            for axis, size in enumerate(shape):
                self._places.setdefault(sizes.symbol_name(size), (index, axis))

    def _step(self, *step: Any) -> int:
        return self.steps.setdefault(step, len(self.steps))

    def _in_float32(self, operation: str, *operands: Any) -> int:
        if isinstance(operands[0], float):
            return self._step("const", int(np.float32(operands[0]).view("uint32")))
        is_conversion = operation in ("float32", *sizes.ROUNDINGS)
        return self._step(operation if is_conversion else f"f{operation}", *operands)

    def add(self, size: Size) -> int:
        names = ("add", "mul", "div", "min", "max")
        return sizes.evaluate(
            size,
            lambda name: self._step("dim", *self._places[name]),
            {name: functools.partial(self._step, name) for name in names},
            functools.partial(self._step, "const"),
            self._in_float32,
        )


class Guards:
    """``conditions`` maps each to the first operator that requires it."""

    def __init__(self, inputs: Sequence[Shape], analysis: Analysis) -> None:
        self._inputs = inputs
        self.conditions: dict[Condition, str] = {}
        for operator, required in analysis.conditions.items():
            for condition in required:
                self.conditions.setdefault(condition, f"{operator.kind}:{operator.name}")
        tensors = analysis.tensors.values()
        self._extents = [*dict.fromkeys(n for x in tensors for n in x.shape if isinstance(n, Dim))]

    def to_json(self) -> dict[str, Any]:
        steps, guards = _Steps(self._inputs), []
        for condition, operator in self.conditions.items():
            ours = operator.startswith("tensorrt.")  # the importer's checks name their own node
            message = condition.message if ours else f"{condition.message}, in {operator}"
            limits = {"min": condition.low, "max": condition.high}
            given = {name: limit for name, limit in limits.items() if limit is not None}
            guards.append({"size": steps.add(condition.size), "message": message[:1000], **given})
        return {"sizes": list(steps.steps), "guards": guards} if guards else {}

    def sample(self) -> dict[str, int] | None:
        """Usual values of the symbols that satisfy every condition, for a build while compiling."""
        names = sorted(sizes.symbols(size for shape in self._inputs for size in shape))
        inner = sizes.symbols(size for shape in self._inputs for size in shape[1:])
        usual = [
            {name: length if name in inner else batch for name in names}
            for batch, length in itertools.product(_BATCHES, _LENGTHS if inner else [1])
        ]
        filled = [*self.conditions, *(Condition(size, 1, None, "") for size in self._extents)]
        for wanted in (filled, list(self.conditions)):
            repaired = (self._repaired(values, wanted) for values in usual[:2])
            for values in itertools.chain(usual, repaired):
                if all(condition.holds(values) for condition in wanted):
                    return values
        return None

    def usual(self, profile: Any, sample: Mapping[str, int] | None) -> dict[str, int]:
        """The values of the symbols at which the engine is tuned."""
        return dict(points_of(self._inputs, profile)[1] if profile else sample or {})

    def _repaired(self, values: dict[str, int], wanted: list[Condition]) -> dict[str, int]:
        """Changes one symbol at a time, as long as that lets more of the conditions hold."""

        def leading(values: Mapping[str, int]) -> int:
            return next((i for i, one in enumerate(wanted) if not one.holds(values)), len(wanted))

        while (held := leading(values)) < len(wanted):
            size = wanted[held].size
            near = [*sizes.at([size, *self._extents], values), sizes.offset(size), *_LENGTHS]
            numbers = [abs(n + step) for step in (0, 1) for n in near] + list(range(65))
            # A size of 1 comes last, since it broadcasts and tells least about the usual call.
            numbers = sorted(dict.fromkeys(filter(None, numbers)), key=lambda n: n == 1)
            tries = (values | {name: n} for n in numbers for name in sorted(sizes.symbols([size])))
            better = (one for one in tries if wanted[held].holds(one) and leading(one) > held)
            if not (found := next(better, None)):
                break
            values = found
        return values

    def check_profile(self, profile: Sequence[Sequence[Sequence[int]]]) -> None:
        """TensorRT may build for a range whose ends the model cannot take, and fail on the call."""
        for values in points_of(self._inputs, profile):
            for condition, operator in self.conditions.items():
                if not condition.holds(values):
                    raise OptionError(
                        f"shape_ranges reaches {values}, where {operator} cannot run: "
                        + condition.message
                    )
