"""How far a result may be from its reference."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...compiler.calibration.agreement import FLOOR, Agreement, difference
from ...ir.program import Program


@dataclass(frozen=True)
class Tolerance:
    """An error may reach `absolute`, or `relative` times its value's scale.

    For integers, `relative` is the share of values that may differ. Quantization errs by about the
    same amount in large and small values. So with `on_own_scale`, an error may reach that share of
    its value's scale, if it stays within `relative` times the output's largest magnitude.
    """

    relative: float
    absolute: float
    on_own_scale: float = 0

    @property
    def floor(self) -> float:
        """The scale below which the absolute tolerance is the wider."""
        return self.absolute / self.relative if self.relative else FLOOR

    def difference(self, ours: np.ndarray, theirs: np.ndarray) -> float:
        return difference([ours], [theirs], self.floor)

    def allows(self, one: Agreement) -> bool:
        if one.error <= self.relative or (not one.is_exact and one.gap <= self.absolute):
            return True
        return one.error <= self.on_own_scale and one.overall <= self.relative

    def accepts(self, ours: np.ndarray, theirs: np.ndarray) -> bool:
        return self.allows(Agreement(self.floor).add(ours, theirs))

    def drowns(self, theirs: np.ndarray) -> bool:
        """Whether the absolute tolerance would let an output of this size be a tenth off."""
        largest = np.abs(_finite(theirs)).max(initial=0)
        return theirs.dtype.kind not in "biu" and largest < 10 * self.absolute

    def replaced(self, relative: float | None, absolute: float | None) -> "Tolerance":
        """With the user's values. A stricter relative one alone tightens the absolute one too."""
        on_own_scale = self.on_own_scale if relative is None else 0
        if relative is None:
            relative = self.relative
        absolute = min(self.absolute, relative / 10) if absolute is None else absolute
        return Tolerance(relative, absolute, on_own_scale)


# By the narrowest type that the model computes in, the strictest first.
DEFAULTS = {
    "float32": Tolerance(1e-4, 1e-5),
    "tf32": Tolerance(1e-2, 1e-3),
    "float16": Tolerance(2e-2, 1e-3),
    "bfloat16": Tolerance(1e-1, 1e-2),
    "int8": Tolerance(0.2, 1e-2, 0.4),
    "fp8": Tolerance(0.2, 1e-2, 0.4),
    "int4": Tolerance(0.4, 1e-2, 0.6),
}

_MOST_ROUNDING = 1e-2
_IMPLIED = {"use_tf32": "tf32", "use_bf16": "bfloat16"}


def uses_fp16(options: Mapping[str, Any]) -> bool:
    is_set = os.environ.get("TVM_TENSORRT_USE_FP16", "0") not in ("", "0")
    return bool(options.get("use_fp16") or is_set) and not options.get("use_bf16")


def default_tolerance(program: Program, options: Mapping[str, Any]) -> Tolerance:
    types = {str(value.dtype) for operator in program.operators for value in operator.outputs}
    if uses_fp16(options):
        types.add("float16")
    types |= {type_ for key, type_ in _IMPLIED.items() if options.get(key)}
    types |= {"float32", options.get("precision", "")}
    usual = [DEFAULTS[name] for name in DEFAULTS if name in types][-1]
    if "max_error" not in options:
        return usual
    on_own_scale = max(usual.on_own_scale, 2 * options["max_error"])
    return replace(usual.replaced(options["max_error"], None), on_own_scale=on_own_scale)


def rounding(ours: np.ndarray, plain: np.ndarray, framework: np.ndarray) -> float:
    """The relative difference that rounding alone explains, judged by the two references.

    Where a model amplifies rounding, all three results scatter. A fault of offloading leaves the
    references together instead, and one of importing leaves our result with plain TVM's.
    """
    spread = difference([plain], [framework])
    if framework.dtype.kind in "biu" or not spread <= _MOST_ROUNDING:
        return 0.0
    return min(4 * spread, _MOST_ROUNDING) if difference([ours], [plain]) >= spread / 4 else 0.0


def why_blank(reference: np.ndarray, made_up: bool = False) -> str:
    """Why agreeing with this output says nothing of what computed it, or ""."""
    if not reference.size:
        return "is empty"
    if not (values := _finite(reference)).size:
        return "has no finite value"
    is_saturated = made_up and reference.dtype.kind not in "biu" and values.size > 1
    if not values.any() or (is_saturated and values.min() == values.max()):
        return f"is {values[0] + 0:g} throughout"
    return ""


def _finite(array: np.ndarray) -> np.ndarray:
    values = array.astype(np.float64)
    return values[np.isfinite(values)]
