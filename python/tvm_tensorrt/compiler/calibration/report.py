"""What calibration did to each convolution and product."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ...ir.option_schema import QUANTIZED
from ...messages import count_of

ATTRIBUTE = "tensorrt.calibration"  # on the calibrated function, as JSON
ALREADY = "the model has quantized it already"


def wider(precision: str) -> str:
    return "fp16" if precision in QUANTIZED else "fp32"


@dataclass(frozen=True)
class CalibratedLayer:
    region: str
    name: str  # of its node in the model
    quantized: bool  # or for fp16 and bf16, in that type
    smoothed: bool
    reason: str  # why it is not quantized


@dataclass(frozen=True)
class CalibrationReport:
    precision: str
    method: str | None
    samples: int
    held_out: int  # samples that only measured the errors
    errors: dict[str, float | None]  # by output; None where a result was not finite
    max_error: float | None
    kept: list[str]  # the layers that `max_error` keeps wider, the most sensitive first
    layers: list[CalibratedLayer]
    overflows: dict[str, float] = field(default_factory=dict)  # the peaks of nodes that stay fp32

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def of(function: Any) -> "CalibrationReport | None":
        if not function.attrs or ATTRIBUTE not in function.attrs:
            return None
        fields = json.loads(str(function.attrs[ATTRIBUTE]))
        fields["layers"] = [CalibratedLayer(**layer) for layer in fields["layers"]]
        return CalibrationReport(**fields)

    def __str__(self) -> str:
        floats = [layer for layer in self.layers if layer.reason != ALREADY]
        done, smoothed = (sum(getattr(x, k) for x in floats) for k in ("quantized", "smoothed"))
        line = f"{done} of {len(floats)} convolutions and products are {self.precision}"
        if self.samples:
            line += f", calibrated on {count_of(self.samples, 'sample')}"
        line += f" by {self.method}" * bool(self.method) + f"; {smoothed} smoothed" * bool(smoothed)
        others = len(self.layers) - len(floats)
        lines = [line + f"; the model has quantized {others} more" * bool(others)]
        where = f"{self.held_out} held-out samples" if self.held_out else "the first samples"
        limit = "" if self.max_error is None else f", within {self.max_error:g}"
        for name, error in self.errors.items():
            text = "NaN or inf" if error is None else f"{error:.2g}"
            lines.append(f"Error of {name} on {where}: {text}{limit}")
        lines += (f"Kept in {wider(self.precision)} for max_error: {name}" for name in self.kept)
        lines += (f"Kept in fp32, since it reaches {x:.3g}: {n}" for n, x in self.overflows.items())
        return "\n".join(lines)
