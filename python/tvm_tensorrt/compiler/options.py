"""The partitioner's options, checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..ir.option_schema import OPTIONS, QUANTIZED
from ..ir.option_schema import Options as Options
from ..ir.option_schema import Range as Range


def parse_given(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options, as plain values. None stands for an option's default."""
    values = {}
    for name, value in given.items():
        if name not in OPTIONS:
            raise OptionError(f"unknown option {name!r}; the options are {', '.join(OPTIONS)}")
        try:
            if value is not None:
                values[name] = OPTIONS[name].type.parse(value)
        except TypeError:
            raise OptionError(f"option {name} cannot be {value!r}") from None
        except ValueError as error:
            raise OptionError(f"option {name}={value!r} {error}") from None
    return values


def parse(calibration: Any = None, **keywords: Any) -> Options:
    """`calibration` comes among the options, but is data, and does not travel with them."""
    given = parse_given(keywords)
    precision = given.get("precision")
    if precision is not None:
        implied = {"use_fp16": precision in ("fp16", *QUANTIZED), "use_bf16": precision == "bf16"}
        implied |= {"use_tf32": True} if precision == "tf32" else {}
        for name, value in implied.items():
            if given.setdefault(name, value) != value:
                raise OptionError(f"precision={precision!r} contradicts {name}={given[name]}")
    options = Options(**given)
    if conflict := options.conflict():
        raise OptionError(conflict)
    if options.use_bf16 and "sm_75" in options.gpus:
        raise OptionError("bf16 needs sm_80 or later, and gpus has sm_75: use fp16 for that card")
    return options


def check_calibration(options: Options, has_data: bool) -> None:
    """Refuses what calibration lacks, and what it would not use."""
    precision = options.precision
    for name, value in {"calibration": has_data, "max_error": options.max_error}.items():
        if value and not (options.use_fp16 or options.use_bf16):
            raise OptionError(f"{name} needs the precision fp16, bf16, int8, fp8 or int4")
    if options.calibration_method and precision not in ("int8", "fp8"):
        raise OptionError("calibration_method needs the precision int8 or fp8")
    if not has_data and (precision in ("int8", "fp8") or options.max_error is not None):
        what = f"the precision {precision}" if precision in ("int8", "fp8") else "max_error"
        raise OptionError(
            f"{what} needs sample inputs: give --calibration DATA, or calibration= in Python\n"
            "A Q/DQ model is quantized already, and needs neither."
        )
