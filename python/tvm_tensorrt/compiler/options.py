"""The partitioner's options, from keywords and from a ``tensorrt`` target."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..ir.option_schema import OPTIONS
from ..ir.option_schema import Options as Options
from ..ir.option_schema import Range as Range

CARRIER_KEY = "tensorrt"  # marks the target that stands in for the kind; see target.py


def _plain(value: Any) -> Any:
    """A target's attribute as Python values."""
    if isinstance(value, str | int):
        return value
    return value.value if hasattr(value, "value") else [_plain(item) for item in value]


def target_options(target: Any) -> dict[str, Any]:
    """The options in a ``tensorrt`` target. A target of another kind has none."""
    if target is None:
        return {}
    if isinstance(target, list | tuple):
        return {name: value for one in target for name, value in target_options(one).items()}
    if isinstance(target, str) and target.lstrip().startswith("{"):
        target = json.loads(target)
    given: dict[str, Any]
    if isinstance(target, str):
        kind, *words = shlex.split(target) or [""]
        pairs = (word.lstrip("-").partition("=") for word in words)
        given = {name: value if equals else True for name, equals, value in pairs}
    elif isinstance(target, Mapping):
        given = dict(target)
        kind = given.pop("kind", "")
    elif hasattr(target, "kind"):
        if target.kind.name != "tensorrt":
            return json.loads(target.model) if CARRIER_KEY in getattr(target, "keys", ()) else {}
        return {str(k): _plain(v) for k, v in target.attrs.items() if k in OPTIONS}
    else:
        raise OptionError(f"target must be a TVM target, a string or a dict, not {target!r}")
    if kind == "tensorrt":
        return {name: value for name, value in given.items() if name != "keys"}
    import tvm

    if kind not in tvm.target.Target.list_kinds() and kind not in (tvm.target.list_tags() or ()):
        raise OptionError(f"unknown target kind {kind!r}: expected 'tensorrt' or one of TVM's")
    return {}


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


def parse(target: Any = None, **keywords: Any) -> Options:
    """Keywords win over the target."""
    return Options(**parse_given({**target_options(target), **keywords}))
