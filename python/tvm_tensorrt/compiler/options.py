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
        implied = {"use_fp16": precision not in ("fp32", "tf32")}
        implied |= {"use_tf32": True} if precision == "tf32" else {}
        for name, value in implied.items():
            if given.setdefault(name, value) != value:
                raise OptionError(f"precision={precision!r} contradicts {name}={given[name]}")
    options = Options(**given)
    if conflict := options.conflict():
        raise OptionError(conflict)
    return options


def check_calibration(options: Options, has_data: bool) -> None:
    """Refuses what calibration lacks, and what it would not use."""
    precision = options.precision
    given: dict[str, Any] = {"calibration": has_data or None, "max_error": options.max_error}
    given |= {"calibration_method": options.calibration_method}
    for name, value in given.items():
        if value is not None and precision not in QUANTIZED:
            raise OptionError(f"{name} needs the precision int8, fp8 or int4")
    if precision == "int4" and options.calibration_method:
        raise OptionError("int4 quantizes only weights, and so has no calibration_method")
    if not has_data and (precision in ("int8", "fp8") or options.max_error is not None):
        what = "max_error" if precision == "int4" else f"the precision {precision}"
        raise OptionError(
            f"{what} needs sample inputs: give --calibration DATA, or calibration= in Python\n"
            "A Q/DQ model is quantized already, and needs neither."
        )
