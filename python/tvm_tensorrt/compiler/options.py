"""The partitioner's options, from keywords and from a ``tensorrt`` target."""

from __future__ import annotations

import dataclasses
import json
import numbers
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import OptionError

Range = list[list[int]]  # the smallest, best and largest shape

CARRIER_KEY = "tensorrt"  # marks the target that stands in for the kind; see target.py

# The architectures that either flavour of TensorRT serves, from Turing on.
GPUS = [f"sm_{number}" for number in (75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120, 121)]


@dataclass(frozen=True)
class Options:
    """docs/usage.md gives each one's meaning."""

    use_implicit_batch: bool = True
    remove_no_mac_subgraphs: bool = False
    max_workspace_size: int | None = None
    use_fp16: bool = False
    use_tf32: bool = False
    use_uint8: bool = False
    tensorrt_version: list[int] | None = None
    keep_in_tvm: list[str] = field(default_factory=list)
    min_region_size: int = 1
    shape_ranges: dict[str, Range] = field(default_factory=dict)
    export: str = "both"
    gpus: list[str] = field(default_factory=list)
    optimization_level: int | None = None

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, as they are stored in a module."""
        defaults = dataclasses.asdict(Options())
        return {k: v for k, v in dataclasses.asdict(self).items() if v != defaults[k]}

    def for_runtime(self) -> dict[str, Any]:
        """The options that a layer graph carries."""
        changed = self.changed()
        return {
            "tf32": self.use_tf32,
            "fp16": self.use_fp16,
            "implicit_batch": self.use_implicit_batch,
            "workspace": self.max_workspace_size,
            "export": self.export,
        } | {name: changed[name] for name in ("gpus", "optimization_level") if name in changed}


def _flag(value: Any) -> bool:
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError("must be True or False")
    return text in ("true", "1")


def _count(value: Any) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole or (isinstance(value, str) and value.isdecimal())) or not 0 <= int(value) < 2**63:
        raise ValueError("must be a whole number, not negative")
    return int(value)


def _version(value: Any) -> list[int] | None:
    parts = re.split(r"[.,]", value) if isinstance(value, str) else list(value)
    if len(parts) not in (0, 3):
        raise ValueError("must be three numbers, such as (10, 16, 0)")
    return [_count(part) for part in parts] or None


def _no_calibration(value: Any) -> bool:
    if _flag(value):
        raise ValueError("asks for calibration, which TensorRT 11 removed; use an int8 Q/DQ model")
    return False


def _names(value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else list(value)
    if not all(isinstance(name, str) for name in names):
        raise ValueError('must be operator names, such as ["nn.softmax"]')
    return sorted(names)


def _ranges(value: Any) -> dict[str, Range]:
    ranges = {}
    for name, shapes in dict(value).items():
        three = [[_count(size) for size in shape] for shape in shapes]
        if len(three) != 3 or len({len(shape) for shape in three}) != 1:
            raise ValueError(
                f"needs a smallest, a best and a largest shape of one rank for {name!r}"
            )
        if not all(low <= best <= high for low, best, high in zip(*three, strict=True)):
            raise ValueError(f"needs smallest <= best <= largest in each size of {name!r}")
        ranges[str(name)] = three
    return ranges


def _export(value: Any) -> str:
    if value not in ("both", "graph", "plan"):
        raise ValueError("must be 'both', 'graph' or 'plan'")
    return value


def _gpus(value: Any) -> list[str]:
    names = re.findall(r"[^,\s]+", value) if isinstance(value, str) else list(value)
    for name in names:
        if name not in GPUS:
            raise ValueError(f"has the unknown GPU {name!r}; choose from {', '.join(GPUS)}")
    return [name for name in GPUS if name in names]


def _level(value: Any) -> int:
    if str(value) not in ("0", "1", "2", "3", "4", "5"):
        raise ValueError("must be a whole number from 0 to 5")
    return int(value)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "use_implicit_batch": _flag,
    "remove_no_mac_subgraphs": _flag,
    "max_workspace_size": _count,
    "use_fp16": _flag,
    "use_tf32": _flag,
    "use_uint8": _no_calibration,
    "tensorrt_version": _version,
    "keep_in_tvm": _names,
    "min_region_size": _count,
    "shape_ranges": _ranges,
    "export": _export,
    "gpus": _gpus,
    "optimization_level": _level,
}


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
        return {str(k): _plain(v) for k, v in target.attrs.items() if k in _PARSERS}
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
        if name not in _PARSERS:
            raise OptionError(f"unknown option {name!r}; the options are {', '.join(_PARSERS)}")
        try:
            if value is not None:
                values[name] = _PARSERS[name](value)
        except TypeError:
            raise OptionError(f"option {name} cannot be {value!r}") from None
        except ValueError as error:
            raise OptionError(f"option {name}={value!r} {error}") from None
    return values


def parse(target: Any = None, **keywords: Any) -> Options:
    """Keywords win over the target."""
    return Options(**parse_given({**target_options(target), **keywords}))
