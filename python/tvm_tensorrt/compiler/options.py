"""The partitioner's options, checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..ir.option_schema import OPTIONS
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


def parse(**keywords: Any) -> Options:
    options = Options(**parse_given(keywords))
    if conflict := options.conflict():
        raise OptionError(conflict)
    return options
